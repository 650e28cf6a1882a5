"""`mobius acl`"""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared import ranges
from mobius._shared.output import say, warn
from mobius._shared.ranges import Ranges
from mobius._shared.wording import counted
from mobius.cli.options import refuse_overwriting
from mobius.compiler.program import compile_policy
from mobius.errors import MobiusError, printable
from mobius.firewalls.conversion import Conversion, convert
from mobius.firewalls.model import Options
from mobius.policy import document
from mobius.policy.fields import parse_switch_ports
from mobius.policy.file import define

app, acl = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(acl, name="acl", help="Turn another firewall's rules into a policy file.")


@acl.command("import")
def import_firewall(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="POLICY", show_default="standard output"),
    ] = None,
    chain: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The chain, access list or group.", show_default="FORWARD"
        ),
    ] = None,
    interfaces: Annotated[
        list[str] | None,
        typer.Option(
            "--interface", metavar="NAME=PORT", help="An interface's port, or `none`. May repeat."
        ),
    ] = None,
    skip_unsupported: Annotated[
        bool, typer.Option("--skip-unsupported", help="Leave out what cannot be said exactly.")
    ] = False,
) -> None:
    """Read iptables-save, nft -j, Cisco IOS and ASA, or AWS's JSON. A packet must pass all."""
    options = Options(chain, _interfaces(interfaces or []))
    made = convert(files, options, output.stem if output else "policy")
    if made.omitted and not skip_unsupported:
        print("\n".join(map(printable, made.omitted)), file=sys.stderr)
        raise MobiusError(
            f"{counted(len(made.omitted), 'line')} cannot be said exactly, so nothing is written; "
            "--skip-unsupported leaves such lines out"
        )
    _check(made)
    if output:
        _write(made, output, files)
    elif made.lists:
        raise MobiusError("long sets of addresses need files beside the policy; give -o")
    for line in (*made.omitted, *made.notes):
        warn(line)
    say([f"{counted(made.rules, 'rule')} in {output}"] if output else made.text.splitlines())


def _interfaces(given: list[str]) -> dict[str, Ranges]:
    ports: dict[str, Ranges] = {}
    for each in given:
        name, _, port = each.rpartition("=")
        try:
            if not name or name in ports or not (port == "none" or port[:1].isdigit()):
                raise MobiusError(f"'{each}' is not NAME=PORT, or repeats a name")
            ports[name] = () if port == "none" else ranges.union(parse_switch_ports(port))
        except MobiusError as error:
            raise typer.BadParameter(error.message, param_hint="--interface") from None
    return ports


def _check(made: Conversion) -> None:
    """That the switch can hold it."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in made.lists.items():
            Path(folder, name).write_text(text)
        try:
            compile_policy(define(document.parse(made.text.encode(), "policy"), Path(folder)))
        except MobiusError as error:
            rule = made.text.splitlines()[error.location.line - 1] if error.location else ""
            raise MobiusError(f"{error.message}: {rule.strip()[:200]}") from None


def _write(made: Conversion, output: Path, inputs: list[Path]) -> None:
    texts = {output.with_name(name): text for name, text in made.lists.items()} | {
        output: made.text
    }
    for path in texts:
        refuse_overwriting(path, [each.stat() for each in inputs])
    for path, text in texts.items():
        path.write_text(text, "utf-8")

"""`mobius trace`"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared.output import columns, say, say_json
from mobius.cli import options
from mobius.cli.reading import CaptureOption, reading
from mobius.explain.sightings import Scanner
from mobius.explain.silence import explain_rule
from mobius.explain.trace import trace_packet
from mobius.host.capture import Capture
from mobius.runtime import offline

app = typer.Typer()


@app.command()
def trace(
    source: CaptureOption,
    packet: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show this packet's way; from 1.")
    ] = None,
    sid: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Say how far this rule got.")
    ] = None,
    gid: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Where several rules have that sid.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="With --sid, print one JSON object.")
    ] = False,
    rules: options.RulesOption = None,
    policy: options.PolicyOption = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: options.MidstreamOption = False,
    inline: options.InlineOption = False,
    target: options.TargetOption = options.Software.EMBEDDED,
) -> None:
    """Say why a rule fired or stayed silent, or show one packet's way."""
    if (packet is None) == (sid is None):
        raise typer.BadParameter("give either --sid or --packet")
    if packet and (as_json or gid is not None):
        raise typer.BadParameter("--json and --gid go with --sid")
    configs = suricata_config, classification, thresholds
    sources = options.Sources(policy, rules, variables, *configs, midstream, inline)
    if packet:
        with reading(source) as capture:
            rows = trace_packet(capture, sources.deployment(offline.PROFILE), target, packet)
        say(columns(rows, ""))
        return
    assert sid is not None
    with tempfile.TemporaryDirectory() as folder:
        files = [_rereadable(name, Path(folder, f"input-{n}")) for n, name in enumerate(source)]
        with reading(files):
            deployment = sources.deployment(offline.PROFILE, may_lack_rules=True)
            found = explain_rule(Scanner(partial(Capture, *files), target), deployment, sid, gid)
    if as_json:
        say_json(found)
    else:
        say(columns(list(_rows(found)), ""))


def _rereadable(name: str, copy: Path) -> str:
    """A pipe is copied, as the capture is read several times."""
    if name != "-" and not Path(name).is_fifo():
        return name
    with (
        sys.stdin.buffer if name == "-" else Path(name).open("rb") as pipe,
        copy.open("wb") as file,
    ):
        shutil.copyfileobj(pipe, file)
    return str(copy)


def _rows(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield f"sid {found['sid']}", found.get("location", "is not loaded")
    yield found["cause"], found["why"]
    if "header" in found:
        yield "", found["header"]
        yield from (("", f"${name} is {value}") for name, value in found["variables"].items())
    for flow in found["flows"]:
        protocol = f", {flow['app_proto']}" if flow["app_proto"] else ""
        yield f"packet {flow['packet']}", flow["flow"] + protocol
        for buffer in flow["buffers"]:
            start = f", from {buffer['offset']:,}" if buffer["offset"] else ""
            end = f", matched up to {buffer['match_end']:,}" if buffer["match_end"] else ""
            yield (
                "",
                f'{buffer["name"]} ({buffer["size"]:,} bytes{start}{end}): "{buffer["bytes"]}"',
            )

"""`mobius ctl`"""

import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from mobius._shared.output import say, say_json
from mobius._shared.sockets import control_socket
from mobius.cli import ctl_inside as inside
from mobius.cli import ctl_report as report
from mobius.cli import ctl_words as words
from mobius.cli.ctl_block import block
from mobius.cli.ctl_request import Json, run
from mobius.cli.worker import SocketOption
from mobius.daemon import channel

app = typer.Typer()
ctl, acl, policy, plugin = (typer.Typer(no_args_is_help=True) for _ in range(4))
app.add_typer(ctl, name="ctl")
ctl.add_typer(acl, name="acl", help="The classifier's rules. The first that matches wins.")
ctl.add_typer(block, name="block", help="Addresses that are denied before any rule.")
ctl.add_typer(policy, name="policy", help="The policies that chains are made of.")
ctl.add_typer(plugin, name="plugin", help="The plugins, in the controller and in every worker.")

_CLEAR_SCREEN = "\x1b[H\x1b[J"

T = TypeVar("T")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Protocol = Annotated[str, typer.Argument(metavar="tcp|udp")]
Core = Annotated[str, typer.Argument(metavar="PORT[:QUEUE]")]
End = Annotated[str, typer.Argument(metavar="ADDRESS:PORT")]


def _pairs_of(keys: Iterable[str]) -> Any:
    return typer.Argument(metavar="KEY VALUE ...", help=f"The keys: {', '.join(keys)}.")


RuleWords = Annotated[list[str], _pairs_of(words.RULE_KEYS)]
PolicyWords = Annotated[list[str], _pairs_of(words.POLICY_KEYS)]
PluginWords = Annotated[list[str] | None, _pairs_of(words.PLUGIN_KEYS)]


@ctl.callback()
def _choose_daemon(context: typer.Context, socket: SocketOption = None) -> None:
    """Look into a running `mobius run` or `mobius serve`, and change what it runs."""
    context.obj = socket or control_socket()


def _parsed(parse: Callable[..., T], *given: Any) -> T:
    try:
        return parse(*given)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


@acl.command("list")
def list_rules(context: typer.Context, as_json: Json = False) -> None:
    """Each rule, with the packets that it matched."""
    run(context, as_json, "list_rules", report.rules)


@acl.command("add")
def add_rule(
    context: typer.Context,
    given: RuleWords,
    last: Annotated[bool, typer.Option("--last", help="Add it after all others.")] = False,
    as_json: Json = False,
) -> None:
    """Add a rule before all others."""
    run(context, as_json, "add_rule", rule=_parsed(words.rule, given), last=last)


@acl.command("delete")
def delete_rule(
    context: typer.Context,
    which: Annotated[str, typer.Argument(metavar="NAME|NUMBER")],
    as_json: Json = False,
) -> None:
    """Delete a rule."""
    run(context, as_json, "delete_rule", which=which)


@policy.command("list")
def list_policies(context: typer.Context, as_json: Json = False) -> None:
    """Each policy, with the packets that matched it and that did not."""
    run(context, as_json, "list_policies", report.policies)


@policy.command("add")
def add_policy(
    context: typer.Context, name: Name, given: PolicyWords, as_json: Json = False
) -> None:
    """Add a policy. Packets reach it once a rule or another policy names it."""
    name, item = _parsed(words.checked, name), _parsed(words.policy, given)
    run(context, as_json, "set_policy", name=name, policy=item, replace=False)


@policy.command("replace")
def replace_policy(
    context: typer.Context, name: Name, given: PolicyWords, as_json: Json = False
) -> None:
    """Put a policy in the place of the one of that name."""
    name, item = _parsed(words.checked, name), _parsed(words.policy, given)
    run(context, as_json, "set_policy", name=name, policy=item, replace=True)


@policy.command("delete")
def delete_policy(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """Delete a policy that nothing leads to."""
    run(context, as_json, "delete_policy", name=name)


@plugin.command("list")
def list_plugins(context: typer.Context, as_json: Json = False) -> None:
    """Each plugin, with its packets and errors."""
    run(context, as_json, "list_plugins", report.plugins)


@plugin.command("load")
def load_plugin(
    context: typer.Context, name: Name, given: PluginWords = None, as_json: Json = False
) -> None:
    """Load a plugin, or replace the one of that name. `use` is NAME unless given."""
    run(context, as_json, "load_plugin", name=name, plugin=_parsed(words.plugin, name, given or []))


@plugin.command("unload")
def unload_plugin(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """Unload a plugin that nothing leads to."""
    run(context, as_json, "unload_plugin", name=name)


@ctl.command()
def reload(context: typer.Context, as_json: Json = False) -> None:
    """Read the policy and rule files again. What ctl has changed stays."""
    run(context, as_json, "reload")


@ctl.command()
def health(context: typer.Context, as_json: Json = False) -> None:
    """Say what is wrong, and exit with 1 if anything is."""
    result = channel.ask(Path(context.obj), "health")
    if as_json:
        say_json(result)
    else:
        say(result["faults"] or ["healthy"])
    raise typer.Exit(1 if result["faults"] else 0)


@ctl.command()
def reset(context: typer.Context, as_json: Json = False) -> None:
    """Forget all that ctl has changed."""
    run(context, as_json, "reset")


@ctl.command()
def cores(context: typer.Context, as_json: Json = False) -> None:
    """Each core, with its state and load."""
    run(context, as_json, "cores", report.cores)


@ctl.command()
def drain(context: typer.Context, core: Core, as_json: Json = False) -> None:
    """Move a core's flows to the others of its service, and give it no more."""
    run(context, as_json, "drain", core=core, drained=True)


@ctl.command()
def undrain(context: typer.Context, core: Core, as_json: Json = False) -> None:
    """Put a drained core back in service."""
    run(context, as_json, "drain", core=core, drained=False)


@ctl.command()
def flows(context: typer.Context, as_json: Json = False) -> None:
    """The heaviest flows of services with several cores, and those that ctl has shunted."""
    run(context, as_json, "flows", report.flows)


@ctl.command()
def flow(
    context: typer.Context,
    one: End,
    other: End,
    vlans: Annotated[
        list[int] | None,
        typer.Option("--vlan", metavar="ID", help="The flow's VLAN; may repeat, outermost first."),
    ] = None,
    as_json: Json = False,
) -> None:
    """What the switch's registers hold for the TCP or UDP flow between two ends."""
    ends = {"one": _parsed(words.end, one), "other": _parsed(words.end, other)}
    run(context, as_json, "flow", inside.flows, **ends, vlans=vlans or [])


@ctl.command()
def tables(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    as_json: Json = False,
) -> None:
    """The switch's tables by their P4 names, or the entries of one."""
    run(context, as_json, "tables", inside.tables, name=name)


@ctl.command()
def shunt(
    context: typer.Context, protocol: Protocol, one: End, other: End, as_json: Json = False
) -> None:
    """Forward the rest of a flow without inspection."""
    run(context, as_json, "shunt", flow=_parsed(words.flow, protocol, one, other), shunted=True)


@ctl.command()
def unshunt(
    context: typer.Context, protocol: Protocol, one: End, other: End, as_json: Json = False
) -> None:
    """Inspect a shunted flow again."""
    run(context, as_json, "shunt", flow=_parsed(words.flow, protocol, one, other), shunted=False)


@ctl.command()
def rules(
    context: typer.Context,
    with_silent: Annotated[bool, typer.Option("--all", help="Also those with no alert.")] = False,
    as_json: Json = False,
) -> None:
    """Each signature's alerts, over all workers."""
    run(context, as_json, "signatures", report.signatures, with_silent=with_silent)


@ctl.command()
def stats(
    context: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", help="Every second, with rates.")] = False,
    as_json: Json = False,
) -> None:
    """The counters of the switches, the controller and the workers."""
    if not watch:
        run(context, as_json, "stats", report.stats)
        return
    earlier, then = None, time.monotonic()
    with suppress(KeyboardInterrupt):
        while True:
            latest, now = channel.ask(context.obj, "stats"), time.monotonic()
            if as_json:
                say_json(latest)
            else:
                sys.stdout.write(_CLEAR_SCREEN if sys.stdout.isatty() else "")
                say([*report.stats(latest, earlier, now - then), ""])
            earlier, then = latest, now
            time.sleep(1)

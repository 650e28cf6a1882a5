"""`mobius ctl block`"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared.wording import counted
from mobius.cli import ctl_report as report
from mobius.cli.ctl_request import Json, run
from mobius.errors import MobiusError
from mobius.policy.addresses import parse_span
from mobius.policy.lists import read_feed

block = typer.Typer(no_args_is_help=True)

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Addresses = Annotated[
    list[str] | None,
    typer.Argument(metavar="ADDRESS...", help="Addresses, prefixes or ranges."),
]
Files = Annotated[
    list[Path] | None,
    typer.Option("--file", metavar="FILE", help="A list of them, one on each line. May repeat."),
]


def _bounds(addresses: list[str] | None, files: list[Path] | None) -> list[int]:
    """The first and the last address of each."""
    if not addresses and not files:
        raise typer.BadParameter("give addresses, or --file")
    try:
        bounds = [bound for text in addresses or () for bound in parse_span(text)]
    except MobiusError as error:
        raise typer.BadParameter(error.message) from None
    return bounds + [bound for path in files or () for span in read_feed(path) for bound in span]


def _seconds(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd]?)", text)
    if not found or not float(found[1]):
        message = f"'{text}' is not a time such as 90, 15m, 12h or 7d"
        raise typer.BadParameter(message, param_hint="--ttl")
    return float(found[1]) * _UNITS[found[2]]


def _changed(result: dict[str, Any]) -> Iterator[str]:
    verb = "added" if "added" in result else "deleted"
    yield f"{verb} {result[verb]:,}; the list has {counted(result['blocked'], 'entry', 'entries')}"
    yield from report.done(result)


def _listed(items: list[dict[str, Any]]) -> Iterator[str]:
    for item in items:
        yield item["address"] + ("" if item["ttl"] is None else f"  # {item['ttl']:.0f} s left")
    if not items:
        yield "# no address is blocked"


@block.command()
def add(
    context: typer.Context,
    addresses: Addresses = None,
    files: Files = None,
    ttl: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Seconds, or 15m, 12h, 7d.", show_default="for ever"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Drop all packets from and to these addresses."""
    seconds = None if ttl is None else _seconds(ttl)
    run(context, as_json, "block", _changed, bounds=_bounds(addresses, files), ttl=seconds)


@block.command()
def delete(
    context: typer.Context, addresses: Addresses = None, files: Files = None, as_json: Json = False
) -> None:
    """Take addresses off the list, as they were added."""
    bounds = _bounds(addresses, files)
    run(context, as_json, "unblock", _changed, bounds=bounds, must_exist=not files)


@block.command("list")
def list_blocks(context: typer.Context, as_json: Json = False) -> None:
    """Each blocked address, in the form that --file reads."""
    run(context, as_json, "list_blocks", _listed)

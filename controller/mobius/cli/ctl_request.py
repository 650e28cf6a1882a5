"""One request of `mobius ctl`, and its answer."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared.output import say, say_json
from mobius.cli import ctl_report as report
from mobius.daemon import channel

Json = Annotated[bool, typer.Option("--json", help="Print one line of JSON.")]


def run(
    context: typer.Context,
    as_json: bool,
    command: str,
    show: Callable[[Any], Iterable[str]] = report.done,
    **arguments: Any,
) -> None:
    result = channel.ask(Path(context.obj), command, **arguments)
    if as_json:
        say_json(result)
    else:
        say(show(result))

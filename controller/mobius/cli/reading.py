"""What the commands that read a capture share."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.output import warn
from mobius.errors import MobiusError, printable
from mobius.host.capture import Capture
from mobius.host.settings import MOST_WORKERS

CaptureOption = Annotated[
    list[str],
    typer.Option(
        "--read",
        "-r",
        metavar="CAPTURE",
        help="A pcap or pcapng file, a folder of them, or -; may repeat.",
    ),
]
FilterArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILTER]...", help="Read only these packets, in tcpdump's syntax."),
]
FilterOption = Annotated[
    str, typer.Option("--filter", "--bpf", metavar="FILTER", help="The same, as one word.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MOST_WORKERS,
        help="Threads to divide the flows among.",
        show_default="the cores, up to 8",
    ),
]


@contextmanager
def reading(sources: Sequence[str], *bpf: str) -> Iterator[Capture]:
    """Gives the capture's warnings at the end. Ctrl-C in the caller becomes a MobiusError."""
    # As when a shell has expanded `-r *.pcap`.
    if misplaced := next((w for w in bpf if "." in w and len(w) < 256 and Path(w).is_file()), None):
        raise typer.BadParameter(f"{printable(misplaced)} is a file, and not a filter; repeat -r")
    try:
        capture = Capture(*sources, bpf=" ".join(bpf).strip())
        try:
            yield capture
        finally:
            for warning in capture.warnings:
                warn(warning)
    except KeyboardInterrupt:
        raise MobiusError("interrupted") from None


def follow(capture: Capture, pauses: Iterator[None]) -> Iterator[None]:
    """Passes on a run's pauses, with a progress bar on a terminal.

    Ctrl-C or SIGTERM raises KeyboardInterrupt only once all that was read is handled. A second
    signal acts at once.
    """
    interrupted = False

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        capture.reader.stop()
        restore()

    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number in usual:
            signal.signal(number, stop)
        yield from _with_progress(capture, pauses) if sys.stderr.isatty() else pauses
    finally:
        restore()
    if interrupted:
        raise KeyboardInterrupt


def _with_progress(capture: Capture, pauses: Iterator[None]) -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Reading", total=capture.size)
        for _ in pauses:
            progress.update(task, completed=capture.reader.position())
            yield

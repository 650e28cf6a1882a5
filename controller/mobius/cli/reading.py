"""What the commands that read a capture share."""

import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from mobius._shared.output import warn
from mobius.errors import MobiusError
from mobius.host.capture import Capture

CaptureOption = Annotated[
    str,
    typer.Option(
        "--read", "-r", metavar="CAPTURE", help="A pcap or pcapng file, a folder of them, or -."
    ),
]


@contextmanager
def reading(source: str) -> Iterator[Iterator[bytes]]:
    """A capture's batches, with a progress bar on a terminal, and its warnings at the end.

    Ctrl-C, here or in the caller, becomes a MobiusError.
    """
    try:
        with Capture(source) as capture:
            shown = _with_progress(capture) if sys.stderr.isatty() else (b for b in capture)
            try:
                with closing(shown), closing(_interruptible(shown)) as batches:
                    yield batches
            finally:
                for warning in capture.warnings:
                    warn(warning)
    except KeyboardInterrupt:
        raise MobiusError("interrupted") from None


def _interruptible(batches: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Ctrl-C or SIGTERM raises KeyboardInterrupt only here, once all that was read is handled.

    A second signal acts at once.
    """
    interrupted = False

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        restore()

    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number in usual:
            signal.signal(number, note)
        for batch in batches:
            yield batch
            if interrupted:
                break
    except MobiusError:
        if not interrupted:  # a signal makes a waiting read fail
            raise
    finally:
        restore()
    if interrupted:
        raise KeyboardInterrupt


def _with_progress(capture: Capture) -> Generator[bytes, None, None]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Reading", total=capture.size)
        for batch in capture:
            progress.update(task, completed=capture.position)
            yield batch

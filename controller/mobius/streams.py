"""The TCP streams of a capture, as blocks. See docs/reassembly.md."""

from collections.abc import Iterator

from mobius._shared import native
from mobius.errors import MobiusError
from mobius.host.capture import Capture, StrPath
from mobius.host.settings import MOST_WORKERS
from mobius.host.streams import Reassembly, Settings, read_block
from mobius.plugin import Block

__all__ = ["Block", "Blocks", "Settings", "blocks"]

_PACKETS_AHEAD = 4096  # of the caller


class Blocks(Iterator[Block]):
    """What `blocks` returns: an iterator, with the counts and warnings so far."""

    def __init__(self, capture: Capture, settings: Settings, workers: int) -> None:
        queues = [native.BlockQueue() for _ in range(workers)]
        self._capture = capture
        self._reassembly = Reassembly(capture, settings, queues)
        self._blocks = _read(capture, self._reassembly, queues)

    def __next__(self) -> Block:
        return next(self._blocks)

    @property
    def stats(self) -> dict[str, int]:
        return self._reassembly.stats()

    @property
    def warnings(self) -> list[str]:
        return self._capture.warnings


def _read(
    capture: Capture, reassembly: Reassembly, queues: list[native.BlockQueue]
) -> Iterator[Block]:
    while not reassembly.replay.is_finished:
        for _ in reassembly.replay.run(capture.reader.packets() + _PACKETS_AHEAD):
            yield from (read_block(block) for queue in queues for block in queue.take_blocks())


def blocks(capture: StrPath, settings: Settings | None = None, *, workers: int = 1) -> Blocks:
    """The blocks of a capture's TCP connections. Those of one connection come in order.

    A damaged capture gives the blocks before the damage, and then raises MobiusError.
    """
    if not 1 <= workers <= MOST_WORKERS:
        raise MobiusError(f"workers: there must be 1 to {MOST_WORKERS}")
    return Blocks(Capture(capture), settings or Settings(), workers)

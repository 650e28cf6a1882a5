"""The memory that reassembly needs for a capture, by timeout and block size."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mobius._shared import native
from mobius.errors import MobiusError
from mobius.host.capture import Capture, Replay
from mobius.host.streams import Settings, block_settings

TIMEOUTS = tuple(2**power for power in range(9))
BLOCK_SIZES = tuple(1024 * 2**power for power in range(9))


class Peak(NamedTuple):
    timeout: float
    block_size: int
    connections: int
    buffered: int  # payload alone, which is what the paper counts
    memory: int  # with control blocks and overhead, which is what the memory cap counts


@dataclass(frozen=True)
class Estimate:
    seconds: float
    wire_bytes: int
    peaks: list[Peak]

    @property
    def mbps(self) -> float | None:
        return self.wire_bytes * 8 / self.seconds / 1e6 if self.seconds else None


class Sizing:
    """The real reassembler, once for each pair of settings, on one reading of the capture."""

    def __init__(
        self, capture: Capture, timeouts: Iterable[float], block_sizes: Iterable[int]
    ) -> None:
        merger, self._workers = native.Merger(None), {}
        for timeout, size in sorted(itertools.product(timeouts, block_sizes)):
            settings = block_settings(Settings(timeout=timeout, block_size=size, memory_cap=2**60))
            settings.blocks.sizing = settings.reads_captures = True
            self._workers[timeout, size] = native.Worker(settings, merger, native.Discard())
        self.replay = Replay(capture, [*self._workers.values()], share_flows=False)

    def estimate(self) -> Estimate:
        """Once the replay has run."""
        peaks = []
        for pair, worker in self._workers.items():
            counts = worker.stats()["counts"]
            if not counts["segments"]:
                raise MobiusError("the capture holds no TCP segment")
            peaks.append(Peak(*pair, *(counts[f"peak_{name}"] for name in Peak._fields[2:])))
        traffic = self.replay.traffic()
        seconds = (traffic["last_ns"] - traffic["first_ns"]) / 1e9
        return Estimate(seconds, traffic["wire_bytes"], peaks)

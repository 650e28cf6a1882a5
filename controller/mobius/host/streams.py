"""TCP reassembly. See docs/reassembly.md."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mobius._shared import native
from mobius._shared.files import make_folder
from mobius._shared.totals import total
from mobius.errors import MobiusError
from mobius.host.capture import Capture, Replay
from mobius.host.settings import MIB, worker_settings
from mobius.plugin import Block, Conflict, Flow, SubBlock
from mobius.rules.traffic import TrafficSettings

# Files are named by addresses and ports, as tcpflow's are, and are written in large pieces.
FOR_FILES: dict[str, Any] = {"block_size": 64 * 1024, "by_vlan": False}
_UNLIMITED = 2**62
_HELD_SHARE = 8  # one direction may hold this fraction of the memory cap behind its gaps


class Settings(BaseModel):
    """Sizes are in bytes and times in seconds. None means no limit."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    block_size: Annotated[int, Field(ge=1, le=64 * MIB)] = 16 * 1024
    timeout: Annotated[float, Field(gt=0, le=10**9)] | None = 64
    depth: Annotated[int, Field(ge=1, le=2**60)] | None = None
    memory_cap: Annotated[int, Field(ge=64 * 1024, le=2**60)] = 256 * MIB
    gap_segments: Annotated[int, Field(ge=0, le=2**60)] | None = None
    by_vlan: bool = True

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            first = error.errors()[0]
            raise MobiusError(f"{first['loc'][0]}: {first['msg'].lower()}") from None


def block_settings(
    settings: Settings, traffic: TrafficSettings | None = None, workers: int = 1
) -> native.WorkerSettings:
    made = worker_settings(traffic or TrafficSettings(), workers)
    flows, streams = made.flows, made.streams
    flows.midstream, flows.keeps_records = True, False
    flows.by_vlan &= settings.by_vlan
    flows.timeout_ns = _UNLIMITED if settings.timeout is None else round(settings.timeout * 1e9)
    flows.memory_cap = settings.memory_cap // workers
    streams.look_back, streams.follows_acknowledgments = 0, False
    streams.most_held = flows.memory_cap // _HELD_SHARE
    streams.gap_segments = _UNLIMITED if settings.gap_segments is None else settings.gap_segments
    streams.gap_bytes = made.blocks.block_size = settings.block_size
    made.blocks.depth = settings.depth or _UNLIMITED
    return made


class Reassembly:
    """A capture's way into sinks, through a worker for each and no switch."""

    def __init__(
        self, capture: Capture, settings: Settings, sinks: Sequence[native.BlockSink]
    ) -> None:
        merger, made = native.Merger(None), block_settings(settings, workers=len(sinks))
        made.reads_captures = True
        self._workers = []
        for index, sink in enumerate(sinks):
            made.index = index
            self._workers.append(native.Worker(made, merger, sink))
        self.replay = Replay(capture, self._workers)

    def stats(self) -> dict[str, int]:
        return total([worker.stats()["counts"] for worker in self._workers])

    def lost(self) -> dict[str, dict[str, int]]:
        return total([worker.stats()["lost"] for worker in self._workers])


def read_block(fields: "native._Block") -> Block:
    flow, parts, conflicts = fields[:3]
    return Block(
        Flow(*flow),
        tuple(map(SubBlock._make, parts)),
        tuple(map(Conflict._make, conflicts)),
        *fields[3:],
    )


class Flaws(NamedTuple):
    """What is wrong with a stream file."""

    file: str
    gaps: int
    gap_bytes: int
    conflicts: int
    first_offset: int


def stream_files(folder: Path) -> native.StreamFiles:
    return native.StreamFiles(os.fsencode(make_folder(folder)))

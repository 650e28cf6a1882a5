"""A compiled P4 program, as a switch is given it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

from google.protobuf import text_format

from mobius._shared.messages import p4i

Cell = tuple[str, int]  # a counter array and an index


@dataclass(frozen=True)
class Pipeline:
    p4info: p4i.P4Info
    device_config: bytes
    # Where it keeps a cell of one of v1model's counters; None if it does not count that.
    find_cell: Callable[[str, int], Cell | None] = lambda name, index: (name, index)

    @cached_property
    def cookie(self) -> int:
        """Tells a controller whether a switch already runs this pipeline."""
        content = self.p4info.SerializeToString(deterministic=True) + self.device_config
        return int.from_bytes(hashlib.sha256(content).digest()[:8])


@cache
def v1model() -> Pipeline:
    folder = files("mobius.pipeline")
    p4info = text_format.Parse((folder / "v1model.txtpb").read_text(), p4i.P4Info())
    return Pipeline(p4info, (folder / "v1model.json").read_bytes())

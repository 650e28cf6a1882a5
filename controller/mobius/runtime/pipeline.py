"""A compiled P4 program, as a switch is given it."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

from google.protobuf import text_format

from mobius._shared.messages import p4i
from mobius.pipeline import constants

Cell = tuple[str, int]  # a counter array and an index

# BMv2 makes an object of every register cell, all at the start.
BMV2_FLOW_BUCKETS, BMV2_STREAMS = 1 << 14, 1 << 16
BMV2_LIST_TABLE_SIZE = 1 << 15  # and of every entry that a table could hold
_LISTS = re.compile(r"(listed|blocked)_\w+\.ipv[46]")


@dataclass(frozen=True)
class Pipeline:
    p4info: p4i.P4Info
    device_config: bytes
    # Where it keeps a cell of one of v1model's counters; None if it does not count that.
    find_cell: Callable[[str, int], Cell | None] = lambda name, index: (name, index)
    # A chip's agents want bytestrings at full width, and counters read an array at a time.
    is_chip: bool = False

    @cached_property
    def cookie(self) -> int:
        """Tells a controller whether a switch already runs this pipeline."""
        content = self.p4info.SerializeToString(deterministic=True) + self.device_config
        return int.from_bytes(hashlib.sha256(content).digest()[:8])


def sized_for_bmv2(pipeline: Pipeline) -> Pipeline:
    """The same program with a smaller flow table and smaller lists of addresses."""
    names = {table.preamble.alias for table in pipeline.p4info.tables}
    if pipeline.p4info.pkg_info.arch != "v1model" or "flow_table_size" not in names:
        return pipeline
    program, p4info = json.loads(pipeline.device_config), p4i.P4Info()
    p4info.CopyFrom(pipeline.p4info)
    flows = constants.FLOW_BUCKETS // BMV2_FLOW_BUCKETS
    divisors = {"flow": flows, "side": flows, "stream": constants.STREAMS // BMV2_STREAMS}
    own = {register.preamble.name for register in v1model().p4info.registers}

    def divisor(name: str) -> int:
        return divisors.get(name.partition("_")[0], 1) if name in own else 1

    for array in program["register_arrays"]:
        array["size"] //= divisor(array["name"])
    for register in p4info.registers:
        register.size //= divisor(register.preamble.name)
    tables = [table for control in program["pipelines"] for table in control["tables"]]
    for table in tables:
        if _LISTS.fullmatch(table["name"]):
            table["max_size"] = BMV2_LIST_TABLE_SIZE
    for info in p4info.tables:
        if _LISTS.fullmatch(info.preamble.name):
            info.size = BMV2_LIST_TABLE_SIZE
    sizes = next(table for table in tables if table["name"] == "flow_table_size")
    sizes["default_entry"]["action_data"] = [hex(BMV2_FLOW_BUCKETS), hex(BMV2_STREAMS)]
    return Pipeline(p4info, json.dumps(program).encode())


@cache
def v1model() -> Pipeline:
    folder = files("mobius.pipeline")
    p4info = text_format.Parse((folder / "v1model.txtpb").read_text(), p4i.P4Info())
    return Pipeline(p4info, (folder / "v1model.json").read_bytes())

"""The TNA program as a Tofino's P4Runtime agent is given it, and the switch's port numbers."""

import re
import struct
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory, text_format

from mobius._shared.messages import p4i
from mobius.compiler.profile import TOFINO, Profile
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna
from mobius.runtime.pipeline import Cell, Pipeline

_PROGRAM, _PIPELINE = "mobius", "pipe"
_PIPES = range(4)
_DEVICE_PORTS = 512
_PORTS_OF_A_PIPE = 128
_PORT_PAIR = re.compile(r"(cpu|[0-9]{1,9})\s*=\s*([0-9]{1,9})")

# The fields of BfPipelineConfig in Stratum's bf.proto.
_STRATUM_SCHEMA = """
    name: "mobius/stratum.proto" package: "mobius" syntax: "proto3"
    message_type {
        name: "Profile"
        field { name: "name" number: 1 type: TYPE_STRING }
        field { name: "context" number: 2 type: TYPE_BYTES }
        field { name: "binary" number: 3 type: TYPE_BYTES }
        field { name: "pipes" number: 4 type: TYPE_UINT32 label: LABEL_REPEATED }
    }
    message_type {
        name: "Config"
        field { name: "program" number: 1 type: TYPE_STRING }
        field { name: "schema" number: 2 type: TYPE_BYTES }
        field { name: "profiles" number: 3 type_name: "Profile" label: LABEL_REPEATED }
    }
"""


class _Build(NamedTuple):
    binary: bytes
    context: bytes
    schema: bytes
    p4info: bytes


_BUILD_FILES = f"{_PIPELINE}/tofino.bin", f"{_PIPELINE}/context.json", "bfrt.json", "p4info.txtpb"


@cache
def committed_p4info() -> p4i.P4Info:
    return text_format.Parse((files("mobius.pipeline") / "tna.txtpb").read_text(), p4i.P4Info())


def pipeline(folder: Path, agent: str) -> Pipeline:
    """`folder` is the output of bf-p4c, which unlike `make tofino` also runs the assembler."""
    for name in _BUILD_FILES:
        if not (folder / name).is_file():
            raise MobiusError(f"{folder} has no {name}; docs/tofino.md says how to build it")
    build = _Build(*((folder / name).read_bytes() for name in _BUILD_FILES))
    try:
        p4info = text_format.Parse(build.p4info, p4i.P4Info())
    except (text_format.ParseError, UnicodeError):
        raise MobiusError(f"{folder / _BUILD_FILES[-1]} is not a P4Info as text") from None
    if _outline(p4info) != _outline(committed_p4info()):
        raise MobiusError(
            f"{folder} was not built from this release's p4src/tna "
            "with --p4runtime-force-std-externs"
        )
    config = {"stratum": _for_stratum, "bf_switchd": _for_bf_switchd}[agent](build)
    return with_config(p4info, config)


def with_config(p4info: p4i.P4Info, device_config: bytes) -> Pipeline:
    return Pipeline(p4info, device_config, _find_cell)


def _outline(p4info: p4i.P4Info) -> tuple[Any, ...]:
    """What the controller relies on. IDs and annotations may differ between compilers."""
    return (
        {
            table.preamble.alias: (table.size, [(f.name, f.bitwidth) for f in table.match_fields])
            for table in p4info.tables
        },
        {a.preamble.name: [(p.name, p.bitwidth) for p in a.params] for a in p4info.actions},
        {counter.preamble.alias: counter.size for counter in p4info.counters},
    )


def _for_stratum(build: _Build) -> bytes:
    schema = text_format.Parse(_STRATUM_SCHEMA, descriptor_pb2.FileDescriptorProto())
    profile = {"name": _PIPELINE, "context": build.context, "binary": build.binary, "pipes": _PIPES}
    config: Any = message_factory.GetMessages([schema])["mobius.Config"]
    return bytes(
        config(program=_PROGRAM, schema=build.schema, profiles=[profile]).SerializeToString()
    )


def _for_bf_switchd(build: _Build) -> bytes:
    chunks = _PROGRAM.encode(), build.binary, build.context, _PIPELINE.encode(), build.schema
    return b"".join(struct.pack("<I", len(chunk)) + chunk for chunk in chunks)


def _find_cell(counter: str, index: int) -> Cell | None:
    """A trip adds to an array only once, so several of v1model's are in parts here."""
    if counter in ("rule_hits", "branches"):
        width = 1 if counter == "rule_hits" else 2
        numbers = constants.ACL_RULES if counter == "rule_hits" else constants.POLICY_IDS
        bank, rest = divmod(index, width * numbers)
        return counter, bank * width * tna.NUMBERS + rest
    if counter == "events":
        return _EVENT_PARTS.get(index, counter), index
    if counter == "core_events":
        core, cell = divmod(index, constants.CORE_CELLS)
        if (core, cell) == (constants.NO_CORE, constants.CORE_GIVEN):
            return "unserved", 0
        return (_CORE_PARTS[cell], core) if cell in _CORE_PARTS else None
    if counter == "priority_load":
        priority, cell = divmod(index, constants.LOAD_CELLS)
        return ("chains_cut", priority) if cell == constants.LOAD_CUT else None
    return counter, index


_EVENT_PARTS = {
    constants.EVENT_RECEIVED: "events_received",
    constants.EVENT_COPIED: "events_copied",
    constants.EVENT_FLAGGED: "events_flagged",
}
_CORE_PARTS = {
    constants.CORE_GIVEN: "core_given",
    constants.CORE_WAITED: "core_given",  # not known, so only a core with no traffic is lent
    constants.CORE_OVERLOADED: "core_overloaded",
    constants.CORE_RELIEVED: "core_relieved",
}


def profile(port_map: str) -> Profile:
    """`port_map` gives the chip's number for each of the policy's: `1=128,2=136,cpu=192`."""
    ports: dict[int, int] = {}
    for item in filter(None, map(str.strip, port_map.split(","))):
        found = _PORT_PAIR.fullmatch(item.lower())
        if not found:
            raise MobiusError(f"'{item}' in the port map is not PORT=DEVICE_PORT")
        port, device_port = (
            constants.CPU_PORT if found[1] == "cpu" else int(found[1]),
            int(found[2]),
        )
        if found[1] != "cpu" and port >= constants.LOOP_PORT:
            raise MobiusError(
                f"a policy's ports are under {constants.LOOP_PORT}, and {port} is not"
            )
        if device_port >= _DEVICE_PORTS or device_port % _PORTS_OF_A_PIPE >= tna.RECIRCULATION_PORT:
            raise MobiusError(f"{device_port} is not a front or CPU port of a Tofino")
        if port in ports or device_port in ports.values():
            raise MobiusError(f"'{item}' repeats a port of the port map")
        ports[port] = device_port
    if constants.CPU_PORT not in ports:
        raise MobiusError("the port map needs cpu=192 (two pipes) or cpu=320 (four)")
    return replace(TOFINO, device_ports=ports)

"""A TNA program as a Tofino's P4Runtime agent is given it, and the switch's port numbers."""

import hashlib
import json
import re
import struct
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory, text_format

from mobius._shared.messages import p4i
from mobius.compiler.profile import TOFINO, Profile
from mobius.compiler.tna.ports import PORTS_OF_A_PIPE, is_in_loop
from mobius.compiler.tna.programs import name_of
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna
from mobius.runtime.pipeline import Cell, Pipeline

MANIFEST = "build.json"
_PIPELINE = "pipe"
_PIPES = range(4)
_DEVICE_PORTS = 512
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
    program: str
    binary: bytes
    context: bytes
    schema: bytes
    p4info: bytes


_BUILD_FILES = f"{_PIPELINE}/tofino.bin", f"{_PIPELINE}/context.json", "bfrt.json", "p4info.txtpb"


def manifest(folder: Path, program: str, loop_ports: int) -> dict[str, Any]:
    """What `make tofino` notes of a program that has compiled and assembled."""
    return {
        "source": (files("mobius.pipeline") / f"tna_{program}.sha256").read_text().strip(),
        "loop_ports": loop_ports,
        **{name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in _BUILD_FILES},
    }


def pipeline(builds: Path, agent: str, profile: Profile) -> Pipeline:
    """An agent stops the running pipeline before it checks a new one, so this checks it first."""
    program = name_of(profile)
    folder = builds / program
    remedy = (
        "run `make tofino" + f" LOOP_PORTS={profile.loop_ports}" * (profile.loop_ports > 1) + "`"
    )
    for name in (*_BUILD_FILES, MANIFEST):
        if not (folder / name).is_file():
            raise MobiusError(f"{folder} has no {name}; {remedy}")
    try:
        noted = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (ValueError, TypeError):
        raise MobiusError(f"{folder / MANIFEST} is damaged; {remedy}") from None
    faults = {
        "source": f"{folder} was not built from this release's p4src/tna",
        "loop_ports": f"{folder} was built for --loop-ports {noted.get('loop_ports')}",
    }
    for key, value in manifest(folder, program, profile.loop_ports).items():
        if noted.get(key) != value:
            fault = faults.get(key, f"{folder / key} has changed since it was built")
            raise MobiusError(f"{fault}; {remedy}")
    build = _Build(program, *((folder / name).read_bytes() for name in _BUILD_FILES))
    config = {"stratum": _for_stratum, "bf_switchd": _for_bf_switchd}[agent](build)
    return with_config(text_format.Parse(build.p4info, p4i.P4Info()), config)


def with_config(p4info: p4i.P4Info, device_config: bytes) -> Pipeline:
    arrays = frozenset(counter.preamble.alias for counter in p4info.counters)
    return Pipeline(p4info, device_config, partial(_find_cell, arrays), is_chip=True)


def _for_stratum(build: _Build) -> bytes:
    schema = text_format.Parse(_STRATUM_SCHEMA, descriptor_pb2.FileDescriptorProto())
    profile = {"name": _PIPELINE, "context": build.context, "binary": build.binary, "pipes": _PIPES}
    config: Any = message_factory.GetMessages([schema])["mobius.Config"]
    return bytes(
        config(program=build.program, schema=build.schema, profiles=[profile]).SerializeToString()
    )


def _for_bf_switchd(build: _Build) -> bytes:
    chunks = build.program.encode(), build.binary, build.context, _PIPELINE.encode(), build.schema
    return b"".join(struct.pack("<I", len(chunk)) + chunk for chunk in chunks)


def _find_cell(arrays: frozenset[str], counter: str, index: int) -> Cell | None:
    return next((cell for cell in _possible_cells(counter, index) if cell[0] in arrays), None)


def _possible_cells(counter: str, index: int) -> list[Cell]:
    """A trip adds to an array only once, so several of v1model's are in parts here."""
    if counter in ("rule_hits", "branches"):
        width = 1 if counter == "rule_hits" else 2
        numbers = constants.ACL_RULES if counter == "rule_hits" else constants.POLICY_IDS
        bank, rest = divmod(index, width * numbers)
        return [(counter, bank * width * tna.NUMBERS + rest)]
    if (counter, index) == ("events", constants.EVENT_BLOCKED):
        return [("events_blocked", 0)]
    if counter == "events":
        return [(array, index) for array in (*_EVENT_PARTS.get(index, ()), counter)]
    if counter in _AMONG_EVENTS:
        return [(counter, index), (_AMONG_EVENTS[counter], tna.REASONS + index)]
    if counter == "core_events":
        core, cell = divmod(index, constants.CORE_CELLS)
        if (core, cell) == (constants.NO_CORE, constants.CORE_GIVEN):
            return [("unserved", 0), ("core_given", core)]
        return [(_CORE_PARTS[cell], core)] if cell in _CORE_PARTS else []
    if counter == "priority_load":
        priority, cell = divmod(index, constants.LOAD_CELLS)
        return [("chains_cut", priority)] if cell == constants.LOAD_CUT else []
    return [(counter, index)]


_AMONG_EVENTS = {"dropped": "events", "shed": "events_beside"}  # in the broker
_EVENT_PARTS = {
    constants.EVENT_RECEIVED: ["events_received"],
    constants.EVENT_COPIED: ["events_copied", "events_beside"],
    constants.EVENT_UNJUDGED: ["events_beside"],
    constants.EVENT_FLAGGED: ["events_flagged"],
}
_CORE_PARTS = {
    constants.CORE_GIVEN: "core_given",
    constants.CORE_WAITED: "core_given",  # not known, so only a core with no traffic is lent
    constants.CORE_OVERLOADED: "core_overloaded",
    constants.CORE_RELIEVED: "core_relieved",
}


def profile(port_map: str, program: Profile = TOFINO, agent: str = "stratum") -> Profile:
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
        if device_port >= _DEVICE_PORTS or device_port % PORTS_OF_A_PIPE >= tna.RECIRCULATION_PORT:
            raise MobiusError(f"{device_port} is not a front or CPU port of a Tofino")
        if is_in_loop(device_port, program):
            raise MobiusError(f"{device_port} in the port map is taken by the loop's ports")
        if port in ports or device_port in ports.values():
            raise MobiusError(f"'{item}' repeats a port of the port map")
        ports[port] = device_port
    if constants.CPU_PORT not in ports:
        raise MobiusError("the port map needs cpu=192 (two pipes) or cpu=320 (four)")
    return replace(program, device_ports=ports, mirrors_to_zero=agent != "stratum")

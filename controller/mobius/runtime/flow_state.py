"""Reads a flow's registers, by packets, since BMv2 lets a controller reach them in no other way."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from mobius._shared.batch import Record, pack, unpack
from mobius.errors import MobiusError
from mobius.pipeline import constants, host_headers
from mobius.policy.settings import Core
from mobius.runtime.connection import Connection
from mobius.runtime.frames import End, Report, empty_packet, from_host, names

_VERDICTS = (None, "watched", "shunted", "dropped")


@dataclass(frozen=True)
class Direction:
    source: End
    next_sequence: int | None  # None if the switch does not follow this direction's bytes
    hole: tuple[int, int] | None  # the sequence numbers of its first byte, and of the one after it
    history: bytes  # the bytes that end at `next_sequence`
    finished: bool
    spared_packets: int  # of a released flow, since its worker was last told
    spared_bytes: int


@dataclass(frozen=True)
class FlowState:
    """One entry of the flow table."""

    protocol: str
    tunnels: int  # that enclose it
    handshake: str
    closed: bool
    verdict: str | None
    released: str | None  # as which protocol
    core: str | None
    sensor: str | None
    expires_in: float  # seconds
    to_server: Direction
    to_client: Direction

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for way in ("to_server", "to_client"):
            fields[way]["history"] = fields[way]["history"].hex()
        return fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        typed = dict(fields)
        for name in ("to_server", "to_client"):
            way = dict(fields[name])
            way["history"] = bytes.fromhex(way["history"])
            way["source"], way["hole"] = tuple(way["source"]), way["hole"] and tuple(way["hole"])
            typed[name] = Direction(**way)
        return cls(**typed)


def read_flows(
    connection: Connection, one: End, other: End, vlans: Sequence[int] = (), time_ns: int = 0
) -> list[FlowState]:
    """The TCP and UDP flows between them, bare or in tunnels. `time_ns` is for virtual time."""
    if len(vlans) > 3 or not all(0 <= vlan < 4096 for vlan in vlans):
        raise MobiusError("a flow has at most three VLAN IDs, each from 0 to 4095")
    kinds = list(itertools.product(("tcp", "udp"), range(constants.MAX_DEPTH + 1)))
    ways = (one, other), (other, one)
    asked = [(depth, empty_packet(kind, *way, vlans)) for kind, depth in kinds for way in ways]
    questions = (
        from_host(constants.OP_FLOW_STATE, frame, core=depth, number=number, time_ns=time_ns)
        for number, (depth, frame) in enumerate(asked, 1)
    )
    batch = pack(Record(constants.CPU_PORT, question) for question in questions)
    answers = [Report.read(answer.frame) for answer in unpack(connection.exchange(batch))]
    if not answers or len(answers) % len(asked):
        raise MobiusError("the switch does not tell of its flows; on Tofino, it cannot")

    def entry_in(answer: Report) -> host_headers.FlowState | None:
        depth, frame = asked[answer.number - 1]
        # On a tunnel's port, the switch takes the question for one about the tunnel itself.
        if answer.frame == frame or answer.history_length >> constants.DEPTH_SHIFT != depth:
            return None
        entry = host_headers.FlowState.read(answer.frame)
        return entry if entry.expires_in_ns else None

    flows = []
    # Each worker's switch may answer in turn.
    for first, second in zip(answers[::2], answers[1::2], strict=True):
        if (ours := entry_in(first)) and (theirs := entry_in(second)):
            directions = [_direction(ours, one), _direction(theirs, other)]
            flows.append(_flow(ours, *kinds[first.number // 2], directions))
    return flows


def _direction(entry: host_headers.FlowState, source: End) -> Direction:
    has_hole = entry.is_followed and entry.hole_start != entry.hole_end
    return Direction(
        source,
        entry.next if entry.is_followed else None,
        (entry.hole_start, entry.hole_end) if has_hole else None,
        entry.history[: entry.history_length][::-1] if entry.is_followed else b"",
        bool(entry.has_finished),
        entry.spared_packets,
        entry.spared_bytes,
    )


def _flow(
    entry: host_headers.FlowState, protocol: str, depth: int, directions: list[Direction]
) -> FlowState:
    def core(number: int) -> str | None:
        return None if number == constants.NO_CORE else str(Core.from_id(number))

    return FlowState(
        protocol,
        depth,
        names("HANDSHAKE_")[entry.handshake],
        bool(entry.is_closed),
        _VERDICTS[entry.verdict],
        names("SHED_").get(entry.release),
        core(entry.worker_core),
        core(entry.sensor_core),
        entry.expires_in_ns / 1e9,
        *(directions if entry.is_client else directions[::-1]),
    )

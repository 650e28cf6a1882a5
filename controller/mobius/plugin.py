"""What a plugin is given and what it may do. See docs/plugins.md."""

import enum
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mobius._shared import native

__all__ = ["Block", "Conflict", "Context", "Flow", "Packet", "Plugin", "SubBlock", "Verdict"]


class Verdict(enum.Enum):
    PASS = "pass"  # on to the next plugins; the same as returning None
    HAND_BACK = "hand_back"  # forward it, and show it to no later plugin
    DROP = "drop"  # this packet; for a block, the same as DROP_FLOW
    DROP_FLOW = "drop_flow"  # this and the rest of its flow
    SHUNT = "shunt"  # forward this and the rest of its flow without inspection


class Flow(NamedTuple):
    """Ports are 0 where the protocol has none."""

    protocol: int
    source: str
    source_port: int
    destination: str
    destination_port: int
    vlans: tuple[int, ...]


@dataclass(frozen=True)
class Packet:
    """An Ethernet frame. In a tunnel, `flow` and `payload` are those of the innermost packet."""

    frame: bytes
    wire_length: int
    time_ns: int
    number: int  # in a capture, from 1; 0 for live traffic
    ingress_port: int
    flagged: bool  # the switch found a pattern
    held: bool  # the switch forwards it only if no plugin drops it
    _settings: native.WorkerSettings = field(
        default_factory=native.WorkerSettings, repr=False, compare=False
    )

    @property
    def flow(self) -> Flow | None:
        """None if the packet is not IP."""
        fields = self._decoded[0]
        return Flow(*fields) if fields else None

    @property
    def payload(self) -> bytes:
        return self._decoded[1]

    @cached_property
    def _decoded(self) -> "tuple[native._Flow | None, bytes]":
        return native.describe_frame(self.frame, self.wire_length - len(self.frame), self._settings)


class SubBlock(NamedTuple):
    """Bytes from one end of a connection. `gap` bytes just before `offset` never came."""

    to_server: bool
    offset: int
    data: bytes
    gap: int


class Conflict(NamedTuple):
    """A segment brought other bytes for a part of the stream. The first ones were kept."""

    to_server: bool
    offset: int
    length: int


@dataclass(frozen=True, slots=True)
class Block:
    """The next bytes of a TCP connection, as they alternated between client and server."""

    flow: Flow  # from client to server
    parts: tuple[SubBlock, ...]
    conflicts: tuple[Conflict, ...]
    reason: str  # full, fin, reset, timeout, reused, memory or end
    connection: int  # tells apart connections that use the same ports
    last: bool  # no more blocks of this connection follow
    handshake: bool  # a SYN was seen, so client and server are no guess
    time_ns: int
    ingress_port: int = 0


@dataclass(frozen=True, slots=True)
class Context:
    """A plugin's place in the host."""

    name: str
    log_dir: Path
    emit: Callable[[dict[str, Any]], None]  # takes an EVE event
    interfaces: Mapping[int, str] = field(default_factory=dict)  # under `run`, by ingress port


class Plugin:
    """Override `on_packet` or `on_block`. Options come as keyword arguments of `__init__`."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def on_packet(self, packet: Packet) -> Verdict | None:
        return None

    def on_block(self, block: Block) -> Verdict | None:
        return None

    def close(self) -> None:
        """Called once, after the last packet or block."""

    def alert(
        self, about: Packet | Block, message: str, *, sid: int = 0, severity: int = 3
    ) -> None:
        """Write an EVE alert. Its action becomes `blocked` if this call goes on to drop."""
        event: dict[str, Any] = {"timestamp": native.timestamp(about.time_ns)}
        event |= {"event_type": "alert", "plugin": self.context.name}
        if isinstance(about, Packet) and about.number:
            event["pcap_cnt"] = about.number
        if interface := self.context.interfaces.get(about.ingress_port):
            event["in_iface"] = interface
        if flow := about.flow:
            if flow.vlans:
                event["vlan"] = list(flow.vlans)
            event |= {"src_ip": _in_full(flow.source), "dest_ip": _in_full(flow.destination)}
            if flow.source_port or flow.destination_port:
                event |= {"src_port": flow.source_port, "dest_port": flow.destination_port}
            event["proto"] = native.protocol_name(flow.protocol)
        event["alert"] = {
            "action": "allowed",
            "gid": 1,
            "signature_id": int(sid),
            "rev": 0,
            "signature": str(message),
            "category": "",
            "severity": int(severity),
        }
        self.context.emit(event)


def _in_full(address: str) -> str:
    """As in the alerts of rules."""
    return socket.inet_pton(socket.AF_INET6, address).hex(":", 2) if ":" in address else address

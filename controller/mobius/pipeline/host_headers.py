"""Written by `make p4` from the host's headers in p4src/."""

import struct
from typing import NamedTuple, Self

_FROM_HOST = struct.Struct("!BBHIIHHQQ")


class FromHost(NamedTuple):
    op: int = 0
    flags: int = 0
    ingress_port: int = 0
    argument: int = 0
    wire_length: int = 0
    ether_type: int = 0
    core: int = 0
    time_ns: int = 0
    number: int = 0
    frame: bytes = b""  # what follows the header

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls._make((*_FROM_HOST.unpack_from(data), data[_FROM_HOST.size :]))

    def pack(self) -> bytes:
        return _FROM_HOST.pack(*self[:-1]) + self.frame


_TO_HOST = struct.Struct("!BBHHHBBBBHHQQIIHBBIB31s")


class ToHost(NamedTuple):
    op: int = 0
    flags: int = 0
    ingress_port: int = 0
    plugin: int = 0
    policy: int = 0
    uncertain: int = 0
    dropped: int = 0
    handshake: int = 0
    passes: int = 0
    ether_type: int = 0
    out_port: int = 0
    time_ns: int = 0
    number: int = 0
    wire_length: int = 0
    rule: int = 0
    core: int = 0
    service: int = 0
    shed: int = 0
    core_sequence: int = 0
    history_length: int = 0
    history: bytes = b""
    frame: bytes = b""  # what follows the header

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls._make((*_TO_HOST.unpack_from(data), data[_TO_HOST.size :]))

    def pack(self) -> bytes:
        return _TO_HOST.pack(*self[:-1]) + self.frame


_TOP_FLOW = struct.Struct("!32sBBIBHH")


class TopFlow(NamedTuple):
    addresses: bytes = b""
    ipv6: int = 0
    protocol: int = 0
    ports: int = 0
    service: int = 0
    core: int = 0
    samples: int = 0
    frame: bytes = b""  # what follows the header

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls._make((*_TOP_FLOW.unpack_from(data), data[_TOP_FLOW.size :]))

    def pack(self) -> bytes:
        return _TOP_FLOW.pack(*self[:-1]) + self.frame


_SPARED = struct.Struct("!HHIHHIQ")


class Spared(NamedTuple):
    sender_flags: int = 0
    sender_packets: int = 0
    sender_bytes: int = 0
    receiver_flags: int = 0
    receiver_packets: int = 0
    receiver_bytes: int = 0
    idle_ns: int = 0
    frame: bytes = b""  # what follows the header

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls._make((*_SPARED.unpack_from(data), data[_SPARED.size :]))

    def pack(self) -> bytes:
        return _SPARED.pack(*self[:-1]) + self.frame


_FLOW_STATE = struct.Struct("!QBBBBBHHBBIIIB31sHI")


class FlowState(NamedTuple):
    expires_in_ns: int = 0
    handshake: int = 0
    is_client: int = 0
    is_closed: int = 0
    verdict: int = 0
    release: int = 0
    worker_core: int = 0
    sensor_core: int = 0
    has_finished: int = 0
    is_followed: int = 0
    next: int = 0
    hole_start: int = 0
    hole_end: int = 0
    history_length: int = 0
    history: bytes = b""
    spared_packets: int = 0
    spared_bytes: int = 0
    frame: bytes = b""  # what follows the header

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls._make((*_FLOW_STATE.unpack_from(data), data[_FLOW_STATE.size :]))

    def pack(self) -> bytes:
        return _FLOW_STATE.pack(*self[:-1]) + self.frame

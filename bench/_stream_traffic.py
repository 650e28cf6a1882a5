"""Generated captures for the benchmarks: ordinary web traffic, and costly kinds."""

import random
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

FIN, SYN, ACK = 0x01, 0x02, 0x10
_SEGMENT = 1460
_CLIENT, _SERVER = bytes([10, 0, 0, 0]), bytes([192, 0, 2, 1])
# Most replies are short, and most bytes are in long ones.
_REPLIES = [300] * 12 + [2_000] * 8 + [10_000] * 6 + [40_000] * 3 + [200_000]


class Traffic(NamedTuple):
    """Each client sends `frames` from its own address. `at_once` of them take turns."""

    frames: list[bytes]
    clients: int
    at_once: int

    @property
    def packets(self) -> int:
        return len(self.frames) * self.clients

    @property
    def wire_bytes(self) -> int:
        return sum(map(len, self.frames)) * self.clients

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
            for first in range(0, self.clients, self.at_once):
                numbers = range(first, min(first + self.at_once, self.clients))
                addresses = b"".join(number.to_bytes(3) for number in numbers)
                file.writelines(_from_each(frame, addresses) for frame in self.frames)


def _from_each(frame: bytes, addresses: bytes) -> bytearray:
    record = struct.pack("<IIII", 1, 0, len(frame), len(frame)) + frame
    records = bytearray(record * (len(addresses) // 3))
    client = 16 + (26 if frame[26:30] == _CLIENT else 30)
    for byte in range(3):
        records[client + 1 + byte :: len(record)] = addresses[byte::3]
    return records


def _frame(to_server: bool, payload: bytes, fragment: int = 0) -> bytes:
    header = struct.pack("!BxHHHBBH", 0x45, 20 + len(payload), 1, fragment, 64, 6, 0)
    addresses = _CLIENT + _SERVER if to_server else _SERVER + _CLIENT
    return bytes(12) + b"\x08\0" + header + addresses + payload


class _Connection:
    def __init__(self, port: int = 40000) -> None:
        self._port = port
        self._next = {True: 1000, False: 5000}

    def send(self, to_server: bool, data: int | bytes = 0, flags: int = ACK) -> bytes:
        """A number stands for as many zeros."""
        payload = bytes(data)
        ports = (self._port, 80) if to_server else (80, self._port)
        numbers = (self._next[to_server], self._next[not to_server] if flags & ACK else 0)
        self._next[to_server] += len(payload) + bool(flags & (SYN | FIN))
        header = struct.pack("!HHIIBBHI", *ports, *numbers, 0x50, flags, 65535, 0)
        return _frame(to_server, header + payload)

    def open(self) -> list[bytes]:
        return [self.send(True, flags=SYN), self.send(False, flags=SYN | ACK)]


def _visit(port: int, reply: int) -> Iterator[bytes]:
    talk = _Connection(port)
    yield from [*talk.open(), talk.send(True), talk.send(True, 400)]
    for number, start in enumerate(range(0, reply, 2 * _SEGMENT), 1):
        sizes = (min(_SEGMENT, reply - at) for at in (start, start + _SEGMENT) if at < reply)
        pair = [talk.send(False, size) for size in sizes]
        yield from reversed(pair) if number % 25 == 0 else pair
        yield talk.send(True)
    yield from [talk.send(False, flags=FIN | ACK), talk.send(True, flags=FIN | ACK)]
    yield talk.send(False)


def _repeated(frames: list[bytes], packets: int, at_once: int) -> Traffic:
    return Traffic(frames, packets // len(frames), at_once)


def ordinary(packets: int) -> Traffic:
    replies = random.Random(1).sample(_REPLIES, len(_REPLIES))
    frames = [frame for port, reply in enumerate(replies, 40000) for frame in _visit(port, reply)]
    return _repeated(frames, packets, 150)


def short_flows(flows: int, last_flags: int) -> Traffic:
    talk = _Connection()
    frames = [*talk.open(), talk.send(True, 60, last_flags), talk.send(False, 100, last_flags)]
    return Traffic(frames, flows, 1000)


def _single_bytes(count: int) -> tuple[list[bytes], list[bytes]]:
    talk = _Connection()
    return talk.open(), [talk.send(True, 1) for _ in range(count)]


def one_byte_segments(packets: int) -> Traffic:
    handshake, segments = _single_bytes(packets // 100)
    return Traffic(handshake + segments, 100, 100)


def backwards(packets: int) -> Traffic:
    """With no handshake, so that each segment moves the start of its stream."""
    return Traffic(_single_bytes(packets // 100)[1][::-1], 100, 100)


def holes(packets: int) -> Traffic:
    handshake, segments = _single_bytes(packets // 5)
    return Traffic(handshake + random.Random(1).sample(segments[1::2], packets // 10), 10, 10)


def uploads(segments: list[bytes], clients: int) -> Traffic:
    """All the connections are open before any of them sends data."""
    talk = _Connection()
    frames = [*talk.open(), talk.send(True), *(talk.send(True, data) for data in segments)]
    return Traffic(frames, clients, clients)


def syn_flood(packets: int) -> Traffic:
    return _repeated(_Connection().open()[:1], packets, 1000)


def fragments(packets: int) -> Traffic:
    """Datagrams that lack every other fragment."""
    return _repeated([_frame(True, bytes(8), 0x2000 | at) for at in range(0, 20, 2)], packets, 1000)


# From a size: a count of packets, or of flows where the name says so.
KINDS: dict[str, Callable[[int], Traffic]] = {
    "ordinary": ordinary,
    "short flows": lambda flows: short_flows(flows, FIN | ACK),
    "short flows, never closed": lambda flows: short_flows(flows, ACK),
    "SYN flood": syn_flood,
    "one-byte segments": one_byte_segments,
    "one-byte segments, backwards": backwards,
    "endless holes": holes,
    "endless fragments": fragments,
}

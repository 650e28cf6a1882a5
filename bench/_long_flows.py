"""Long encrypted downloads: a real handshake from the corpus, and then random ciphertext."""

import random
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_FLOW_BYTES = 1_000_000
_SEGMENT, _DATAGRAM, _RECORD = 1448, 1250, 16384
_PAUSE = 100
_TLS = "tls-chrome-34-google.pcap"
_QUIC = "quic-curl-8.1.2-dev-http3-www-google-de.pcap"
_SYN, _FIN, _RST, _ACK = 2, 1, 4, 16
_TCP = 6
_IP = 14  # where it starts in a frame


class Timed(NamedTuple):
    pause: int  # microseconds before it
    frame: bytes
    wire_length: int


class _Flow:
    """Repeats a capture's one flow on another client port, and lets either end say more."""

    def __init__(self, opening: list[Timed], port: int) -> None:
        first = opening[0].frame
        self._is_v4 = first[_IP] >> 4 == 4
        self._ports = _IP + (20 if self._is_v4 else 40)
        self._is_tcp = first[_IP + (9 if self._is_v4 else 6)] == _TCP
        self._client = first[self._ports : self._ports + 2]
        self._port = port.to_bytes(2)
        self._headers: dict[bool, bytes] = {}  # these two by whether the client sends
        self._next = {True: 0, False: 0}
        self.opening = [
            each._replace(frame=self._follow(each.frame)) for each in self._open(opening)
        ]

    def _open(self, packets: list[Timed]) -> Iterator[Timed]:
        for each in packets:
            if self._is_tcp and each.frame[self._ports + 13] & (_FIN | _RST):
                return
            yield each

    def _follow(self, frame: bytes) -> bytes:
        at = self._ports
        is_client = frame[at : at + 2] == self._client
        own = at + (0 if is_client else 2)
        frame = frame[:own] + self._port + frame[own + 2 :]
        self._headers[is_client] = frame[: at + 4]
        if self._is_tcp:
            stated = int.from_bytes(frame[_IP + (2 if self._is_v4 else 4) :][:2])
            length = stated - 20 * self._is_v4 - 4 * (frame[at + 12] >> 4)
            is_syn = bool(frame[at + 13] & _SYN)
            self._next[is_client] = int.from_bytes(frame[at + 4 : at + 8]) + length + is_syn
        return frame

    def send(self, is_client: bool, payload: bytes = b"", flags: int = _ACK) -> Timed:
        if self._is_tcp:
            numbers = self._next[is_client] % 2**32, self._next[not is_client] % 2**32
            rest = struct.pack("!IIBBHI", *numbers, 0x50, flags, 65535, 0)
            self._next[is_client] += len(payload) + (flags & _FIN)
        else:
            rest = struct.pack("!HH", 8 + len(payload), 0)
        frame = bytearray(self._headers[is_client] + rest + payload)
        at, before = (_IP + 2, _IP) if self._is_v4 else (_IP + 4, _IP + 40)
        frame[at : at + 2] = (len(frame) - before).to_bytes(2)
        return Timed(_PAUSE, bytes(frame), len(frame))


def _tls(flow: _Flow, size: int, rng: random.Random) -> Iterator[Timed]:
    head = b"\x17\x03\x03" + _RECORD.to_bytes(2)
    stream = b"".join(head + rng.randbytes(_RECORD) for _ in range(size // _RECORD))
    for count, at in enumerate(range(0, len(stream), _SEGMENT)):
        yield flow.send(False, stream[at : at + _SEGMENT])
        if count % 2:
            yield flow.send(True)
    yield from (flow.send(True, flags=_FIN | _ACK), flow.send(False, flags=_FIN | _ACK))
    yield flow.send(True)


def _quic(flow: _Flow, size: int, rng: random.Random) -> Iterator[Timed]:
    for count in range(size // _DATAGRAM):
        yield flow.send(False, b"\x40" + rng.randbytes(_DATAGRAM - 1))
        if count % 2:
            yield flow.send(True, b"\x40" + rng.randbytes(32))


def long_flows(captures: Mapping[str, list[Timed]], size: int) -> Iterator[Timed]:
    """About `size` bytes, in flows of a megabyte. Two of three are TLS."""
    rng, port = random.Random(1), 20000
    while size > 0:
        name, more = (_TLS, _tls) if (port := port + 1) % 3 else (_QUIC, _quic)
        flow = _Flow(captures[name], port)
        for each in (*flow.opening, *more(flow, min(size, _FLOW_BYTES), rng)):
            size -= len(each.frame)
            yield each

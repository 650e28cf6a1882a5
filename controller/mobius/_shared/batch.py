"""The Python side of native/common/batch.hpp."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_HEAD = struct.Struct("=IIQ")


class Record(NamedTuple):
    port: int
    frame: bytes
    time_ns: int = 0


def pack(records: Iterable[Record]) -> bytes:
    return b"".join(_HEAD.pack(len(r.frame), r.port, r.time_ns) + r.frame for r in records)


def unpack(batch: bytes) -> Iterator[Record]:
    end = 0
    while end < len(batch):
        length, port, time_ns = _HEAD.unpack_from(batch, end)
        end += _HEAD.size + length
        yield Record(port, batch[end - length : end], time_ns)

"""Real traffic, repeated with changed addresses: `python -m bench._repeated OUT.pcap MB`"""

import itertools
import struct
import sys
from pathlib import Path

from bench._corpus import corpus
from mobius._shared.batch import unpack
from mobius.host.capture import Capture
from mobius.pipeline.host_headers import FromHost

_MICROSECONDS = 10**6
_START = 1_700_000_000 * _MICROSECONDS
_TAGS = (0x8100, 0x88A8, 0x9100)
_ADDRESS_ENDS = {0x0800: (16, 20), 0x86DD: (24, 40)}


def _address_tails(frame: bytes) -> list[int]:
    """Where the last two bytes of each IP address are."""
    at = 12
    while (kind := int.from_bytes(frame[at : at + 2])) in _TAGS:
        at += 4
    return [at + end for end in _ADDRESS_ENDS.get(kind, ()) if at + end + 2 <= len(frame)]


def write_repeated(path: Path, size: int) -> None:
    """The corpus's captures in turn, up to `size` bytes or one packet. Pauses are cut to 1 s."""
    packets = []
    for source in sorted(corpus("captures").glob("*.pcap*")):
        records = [record for batch in Capture(source) for record in unpack(batch)]
        for before, record in zip([records[0], *records], records, strict=False):
            captured = FromHost.read(record.frame)
            pause = min(max(0, record.time_ns - before.time_ns) // 1000, _MICROSECONDS)
            tails = _address_tails(captured.frame)
            packets.append((pause, captured.frame, captured.wire_length, tails))
    now = _START
    with path.open("wb") as file:
        file.write(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1))
        for turn in itertools.count():
            for pause, frame, wire_length, tails in packets:
                changed = bytearray(frame)
                for at in tails:
                    changed[at] ^= turn & 0xFF
                    changed[at + 1] ^= turn >> 8
                now += pause
                file.write(struct.pack("<4I", *divmod(now, _MICROSECONDS), len(frame), wire_length))
                file.write(changed)
                if file.tell() >= size:
                    return


if __name__ == "__main__":
    write_repeated(Path(sys.argv[1]), int(sys.argv[2]) * 10**6)

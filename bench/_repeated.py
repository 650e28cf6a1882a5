"""Real traffic, repeated with changed addresses.

python -m bench._repeated OUT.pcap MB [ENCRYPTED_SHARE]
"""

import itertools
import struct
import sys
from pathlib import Path

from bench._corpus import corpus
from bench._long_flows import Timed, long_flows
from mobius._shared.batch import unpack
from mobius.host.capture import Capture
from mobius.pipeline.host_headers import FromHost

_MICROSECONDS = 10**6
_START = 1_700_000_000 * _MICROSECONDS
_TAGS = (0x8100, 0x88A8, 0x9100)
_ADDRESS_ENDS = {0x0800: (16, 20), 0x86DD: (24, 40)}
_GRE, _INNER_IPV4 = b"\x2f", b"\x08\x00\x45"  # a mirrored frame's EtherType, and what follows it
_ENCRYPTED = ("tls", "quic", "ssh")  # in the names of captures


def _address_tails(frame: bytes) -> list[int]:
    """Where the last two bytes of each IP address are."""
    at = 12
    while (kind := int.from_bytes(frame[at : at + 2])) in _TAGS:
        at += 4
    tails = [at + end for end in _ADDRESS_ENDS.get(kind, ()) if at + end + 2 <= len(frame)]
    is_gre = kind == 0x0800 and frame[at + 11 : at + 12] == _GRE
    if is_gre and (inner := frame.find(_INNER_IPV4, at + 22, at + 80)) > 0:
        tails += [inner + end for end in _ADDRESS_ENDS[0x0800]]
    return tails


def _read(source: Path) -> list[Timed]:
    """Pauses are cut to a second."""
    records = [record for batch in Capture(source) for record in unpack(batch)]
    packets = []
    for before, record in zip([records[0], *records], records, strict=False):
        captured = FromHost.read(record.frame)
        pause = min(max(0, record.time_ns - before.time_ns) // 1000, _MICROSECONDS)
        packets.append(Timed(pause, captured.frame, captured.wire_length))
    return packets


def _one_turn(encrypted_share: float) -> list[Timed]:
    sources = [
        c for name in ("captures", "protocols") for c in sorted(corpus(name).glob("*.pcap*"))
    ]
    captures = {source.name: _read(source) for source in sources}
    sizes = {name: sum(len(each.frame) for each in own) for name, own in captures.items()}
    encrypted = sum(size for name, size in sizes.items() if any(w in name for w in _ENCRYPTED))
    missing = (encrypted_share * sum(sizes.values()) - encrypted) / (1 - encrypted_share)
    return [*itertools.chain(*captures.values()), *long_flows(captures, int(missing))]


def write_repeated(path: Path, size: int, encrypted_share: float = 0) -> None:
    """The corpus's captures in turn, up to `size` bytes or one packet.

    Long TLS and QUIC flows are added to each turn, until they make up that share of its bytes.
    """
    packets = [(*each, _address_tails(each.frame)) for each in _one_turn(encrypted_share)]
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
    write_repeated(Path(sys.argv[1]), int(sys.argv[2]) * 10**6, *map(float, sys.argv[3:]))

"""Frames, captures and reports for the host's tests, built without scapy to be quick."""

import ipaddress
import struct

from mobius._shared.batch import Record, pack
from mobius.pipeline import constants as c
from mobius.pipeline.host_headers import FromHost, ToHost

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
SECOND = 10**9
CLIENT, SERVER = ("10.0.0.1", 40000), ("10.0.0.2", 80)


def ethernet(ether_type, payload, vlans=()):
    tags = b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans)
    return bytes(12) + tags + struct.pack("!H", ether_type) + payload


def ip(source, destination, protocol, payload):
    addresses = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + addresses + payload
    header = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(payload), 0, 64, protocol, 0)
    return header + addresses + payload


def tcp(source, destination, sequence, data=b"", flags=ACK, vlans=(), acknowledged=0):
    numbers = (source[1], destination[1], sequence % 2**32, acknowledged % 2**32)
    header = struct.pack("!HHIIBBHI", *numbers, 0x50, flags, 65535, 0)
    packet = ip(source[0], destination[0], 6, header + data)
    return ethernet(0x86DD if ":" in source[0] else 0x0800, packet, vlans)


class Talk:
    """One connection. Offsets count from each direction's first byte."""

    def __init__(self, client=CLIENT, server=SERVER, isn=(1000, 5000), vlans=()):
        self.client, self.server, self.isn, self.vlans = client, server, isn, vlans

    def up(self, offset, data=b"", flags=ACK):
        return tcp(self.client, self.server, self.isn[0] + 1 + offset, data, flags, self.vlans)

    def down(self, offset, data=b"", flags=ACK, acknowledged=None):
        number = 0 if acknowledged is None else self.isn[0] + 1 + acknowledged
        sequence = self.isn[1] + 1 + offset
        return tcp(self.server, self.client, sequence, data, flags, self.vlans, number)

    def handshake(self):
        return [self.up(-1, flags=SYN), self.down(-1, flags=SYN | ACK), self.up(0)]

    def exchange(self, request, reply):
        return [
            *self.handshake(),
            self.up(0, request),
            self.down(0, reply),
            self.up(len(request), flags=FIN | ACK),
            self.down(len(reply), flags=FIN | ACK),
            self.up(len(request) + 1),
        ]


def with_checksum(frame):
    """An untagged IPv4 segment, with its TCP checksum right."""
    summed = (
        frame[26:34] + struct.pack("!HH", 6, len(frame) - 34) + frame[34:] + bytes(len(frame) % 2)
    )
    return frame[:50] + (-int.from_bytes(summed) % 0xFFFF).to_bytes(2) + frame[52:]


def pcap(frames, *, link=1, order="<", nano=False, snap=262144):
    """A frame may be a pair of its time in nanoseconds and its bytes."""
    magic = 0xA1B23C4D if nano else 0xA1B2C3D4
    parts = [struct.pack(f"{order}IHHIIII", magic, 2, 4, 0, 0, snap, link)]
    for index, item in enumerate(frames):
        time_ns, frame = item if isinstance(item, tuple) else (SECOND + index * 1000, item)
        seconds, rest = divmod(time_ns, SECOND)
        lengths = (len(frame[:snap]), len(frame))
        parts.append(struct.pack(f"{order}IIII", seconds, rest if nano else rest // 1000, *lengths))
        parts.append(frame[:snap])
    return b"".join(parts)


def report(frame, *, flags=c.FLAG_TO_CORE, plugin=1, number=1, time_ns=SECOND, wire_length=0):
    header = ToHost(c.OP_PACKET, flags, 3, plugin, ether_type=c.HOST_ETHER_TYPE, frame=frame)
    header = header._replace(time_ns=time_ns, number=number, wire_length=wire_length or len(frame))
    return Record(c.CPU_PORT, header.pack(), time_ns)


def reports(frames, **fields):
    return pack(report(frame, number=number, **fields) for number, frame in enumerate(frames, 1))


def from_host(record):
    """The fields of from_host_t, and the frame."""
    header = FromHost.read(record.frame)
    names = ("op", "ingress_port", "wire_length", "ether_type", "time_ns", "number", "frame")
    return {name: getattr(header, name) for name in names}

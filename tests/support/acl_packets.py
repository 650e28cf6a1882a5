"""Packets that a kernel accepts, each with the fields that an ACL tests."""

import ipaddress
import struct
from dataclasses import dataclass, replace

from support.host_traffic import ACK, FIN, SYN, ethernet

PSH = 0x08
ICMP, TCP, UDP, GRE, ICMPV6 = 1, 6, 17, 47, 58


def _checksum(data):
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


@dataclass(frozen=True)
class Packet:
    source: str
    destination: str
    protocol: int
    ports: tuple[int, int] | None = None
    flags: int | None = None
    icmp: tuple[int, int] | None = None  # type and code
    identifier: int = 0  # of an echo
    quoted: "Packet | None" = None
    port: int = 1
    vlan: int = 0
    extension: bool = False
    numbers: tuple[int, int] = (0, 0)  # sequence and acknowledgment
    data: bytes = b""

    @property
    def ipv6(self):
        return ":" in self.source

    def reply(self, **changes):
        ends = {"source": self.destination, "destination": self.source, "port": 3 - self.port}
        return replace(self, **ends, ports=self.ports and self.ports[::-1], **changes)

    def error(self, sender=None):
        """Port unreachable, to this packet's sender."""
        protocol, kind = (ICMPV6, (1, 4)) if self.ipv6 else (ICMP, (3, 3))
        place = {"port": 3 - self.port, "vlan": self.vlan}
        source = sender or self.destination
        return Packet(source, self.source, protocol, icmp=kind, quoted=self, **place)

    def ip(self, mark=0):
        """`mark` becomes the IP ID, or the flow label."""
        ends = b"".join(ipaddress.ip_address(a).packed for a in (self.source, self.destination))
        body, protocol = self._transport(ends), self.protocol
        if self.extension:
            body, protocol = bytes([protocol, 0, 1, 4, 0, 0, 0, 0]) + body, 60
        if self.ipv6:
            return struct.pack("!IHBB", 6 << 28 | mark, len(body), protocol, 64) + ends + body
        head = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(body), mark, 0, 64, protocol)
        return head + _checksum(head + ends) + ends + body

    def __bytes__(self):
        return ethernet(0x86DD if self.ipv6 else 0x0800, self.ip(), [self.vlan] * bool(self.vlan))

    def _transport(self, ends):
        if self.protocol == TCP:
            head = struct.pack("!HHIIBBH", *self.ports, *self.numbers, 0x50, self.flags, 65535)
            rest = bytes(2) + self.data
        elif self.protocol == UDP:
            head, rest = struct.pack("!HHH", *self.ports, 8 + len(self.data)), self.data
        elif self.icmp:
            head = bytes(self.icmp)
            rest = struct.pack("!HH", self.identifier, 0)
            rest += self.quoted.ip() if self.quoted else bytes(24)
        else:
            return bytes(24)
        pseudo = ends + struct.pack("!HH", self.protocol, len(head) + 2 + len(rest))
        total = _checksum((b"" if self.protocol == ICMP else pseudo) + head + rest)
        return head + (b"\xff\xff" if total == bytes(2) else total) + rest


def segment(source, destination, service, flags=SYN, source_port=40000, **more):
    return Packet(source, destination, TCP, (source_port, service), flags, **more)


def datagram(source, destination, service, source_port=40000, **more):
    return Packet(source, destination, UDP, (source_port, service), **more)


def echo(source, destination, identifier=1, **more):
    """A request and its reply."""
    protocol, asks, answers = (ICMPV6, 128, 129) if ":" in source else (ICMP, 8, 0)
    request = Packet(source, destination, protocol, icmp=(asks, 0), identifier=identifier, **more)
    return [request, request.reply(icmp=(answers, 0))]


def connection(syn):
    """From its SYN to its last ACK, with four bytes each way."""

    def up(flags, sent, received, data=b""):
        return replace(syn, flags=flags, numbers=(1001 + sent, 5001 + received), data=data)

    def down(flags, sent, received, data=b""):
        return syn.reply(flags=flags, numbers=(5001 + sent, 1001 + received), data=data)

    return [
        replace(syn, flags=SYN, numbers=(1000, 0)),
        down(SYN | ACK, -1, 0),
        up(ACK, 0, 0),
        up(PSH | ACK, 0, 0, b"ping"),
        down(PSH | ACK, 0, 4, b"pong"),
        up(FIN | ACK, 4, 4),
        down(FIN | ACK, 4, 5),
        up(ACK, 5, 5),
    ]

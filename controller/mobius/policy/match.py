"""Header conditions, as people write them."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mobius.errors import MobiusError

Values = str | int | Iterable[str | int]
"""One value, a list, or text with commas or spaces between the values."""

PROTOCOLS = {
    "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51,
    "icmpv6": 58, "icmp6": 58, "ipv6-icmp": 58, "eigrp": 88, "ospf": 89, "pim": 103,
    "vrrp": 112, "sctp": 132,
}  # fmt: skip
_WITH_PORTS = {6, 17, 132}
_TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr")
_PORT_RANGE = re.compile(r"([0-9]{1,9})(?:[-:]([0-9]{1,9}))?")


class Prefix(NamedTuple):
    """`value` is 128 bits wide; an IPv4 address takes the top 32."""

    ipv6: bool
    value: int
    length: int

    def shortened(self, length: int) -> "Prefix":
        return Prefix(self.ipv6, self.value >> (128 - length) << (128 - length), length)


EVERY_ADDRESS = (Prefix(False, 0, 0), Prefix(True, 0, 0))
EVERY_PORT = ((0, 65535),)


def _words(values: Values) -> list[str] | None:
    """The values one by one, or None if they include `any`."""
    items = [values] if isinstance(values, str | int) else values
    text = re.sub(r"\s*-\s*|\s+:\s+", "-", ",".join(dict.fromkeys(map(str, items)))).lower()
    words = text.replace(",", " ").split()
    if not words:
        raise MobiusError("an empty list matches nothing; write `any` to match everything")
    return None if "any" in words or "*" in words else words


def parse_prefix(text: str) -> Prefix:
    try:
        interface = ipaddress.ip_interface(text)
    except ValueError:
        raise MobiusError(f"'{text}' is not an address or a CIDR prefix") from None
    network = interface.network
    if int(interface.ip) != int(network.network_address):
        raise MobiusError(f"'{text}' has host bits set; its network is {network}")
    ipv6 = network.version == 6
    return Prefix(ipv6, int(network.network_address) << (0 if ipv6 else 96), network.prefixlen)


def parse_addresses(values: Values) -> tuple[Prefix, ...]:
    words = _words(values)
    return EVERY_ADDRESS if words is None else tuple(dict.fromkeys(map(parse_prefix, words)))


def port_range(low: int, high: int) -> tuple[int, int]:
    if max(low, high) > 65535:
        raise MobiusError(f"port {max(low, high)} is over 65535")
    if low > high:
        raise MobiusError(f"the port range {low}-{high} is reversed")
    return low, high


def parse_ports(values: Values) -> tuple[tuple[int, int], ...]:
    words = _words(values)
    if words is None:
        return EVERY_PORT
    ranges = []
    for word in words:
        found = _PORT_RANGE.fullmatch(word)
        if not found:
            raise MobiusError(f"'{word}' is not a port or a range such as 1024-2047")
        ranges.append(port_range(int(found[1]), int(found[2] or found[1])))
    return tuple(dict.fromkeys(ranges))


def parse_protocols(values: Values) -> tuple[tuple[int, int], ...]:
    """Pairs of value and mask."""
    words = _words(values)
    if words is None or "ip" in words:
        return ((0, 0),)
    numbers = []
    for word in words:
        number = int(word) if re.fullmatch("[0-9]{1,3}", word) else PROTOCOLS.get(word, 256)
        if number > 255:
            names = ", ".join(PROTOCOLS)
            raise MobiusError(f"'{word}' is not a protocol: use 0 to 255, or one of {names}")
        numbers.append((number, 255))
    return tuple(dict.fromkeys(numbers))


def parse_tcp_flags(values: Values) -> tuple[int, int]:
    """Value and mask, from names such as `syn, !ack`."""
    value = mask = 0
    for word in _words(values) or ():
        name = word.removeprefix("!")
        if name not in _TCP_FLAGS:
            raise MobiusError(f"'{word}' is not a TCP flag: use {', '.join(_TCP_FLAGS)}")
        bit = 1 << _TCP_FLAGS.index(name)
        if mask & bit:
            raise MobiusError(f"the TCP flag {name} is given twice")
        mask |= bit
        value |= bit if word == name else 0
    return value, mask


class TransportTest(NamedTuple):
    protocol: tuple[int, int]
    source_ports: tuple[int, int]
    destination_ports: tuple[int, int]

    @property
    def needs_ports(self) -> bool:
        return (self.source_ports, self.destination_ports) != EVERY_PORT * 2

    def covers(self, other: "TransportTest") -> bool:
        (value, mask), (source_low, source_high), (low, high) = self
        return (
            low <= other.destination_ports[0]
            and other.destination_ports[1] <= high
            and source_low <= other.source_ports[0]
            and other.source_ports[1] <= source_high
            and other.protocol[1] & mask == mask
            and other.protocol[0] & mask == value
        )


@dataclass(frozen=True, slots=True)
class Condition:
    """A parsed Match: each field lists alternatives."""

    sources: tuple[Prefix, ...]
    destinations: tuple[Prefix, ...]
    protocols: tuple[tuple[int, int], ...]
    source_ports: tuple[tuple[int, int], ...]
    destination_ports: tuple[tuple[int, int], ...]
    tcp_flags: tuple[int, int] = (0, 0)

    def address_pairs(self) -> Iterator[tuple[Prefix, Prefix]]:
        return ((s, d) for s in self.sources for d in self.destinations if s.ipv6 == d.ipv6)

    def transport_tests(self) -> list[TransportTest]:
        return [
            TransportTest(protocol, source, destination)
            for protocol in self.protocols
            for source in self.source_ports
            for destination in self.destination_ports
        ]

    @property
    def combinations(self) -> int:
        pairs = sum(
            sum(s.ipv6 == ipv6 for s in self.sources)
            * sum(d.ipv6 == ipv6 for d in self.destinations)
            for ipv6 in (False, True)
        )
        return pairs * len(self.protocols) * len(self.source_ports) * len(self.destination_ports)


def condition(
    sources: tuple[Prefix, ...],
    destinations: tuple[Prefix, ...],
    protocols: tuple[tuple[int, int], ...],
    source_ports: tuple[tuple[int, int], ...],
    destination_ports: tuple[tuple[int, int], ...],
    tcp_flags: tuple[int, int],
) -> Condition:
    """Refuses fields that contradict each other."""
    if tcp_flags[1]:
        if not {(0, 0), (6, 255)} & set(protocols):
            raise MobiusError("TCP flags are given, but the protocol is not tcp")
        protocols = ((6, 255),)
    if {prefix.ipv6 for prefix in sources}.isdisjoint(prefix.ipv6 for prefix in destinations):
        raise MobiusError("one of source and destination is IPv4 and the other IPv6")
    if (source_ports, destination_ports) != (EVERY_PORT, EVERY_PORT):
        for number, mask in protocols:
            if mask and number not in _WITH_PORTS:
                raise MobiusError(f"ports are given, but protocol {number} has none")
    return Condition(sources, destinations, protocols, source_ports, destination_ports, tcp_flags)


class Match:
    """A condition on an IP packet's outer headers. Every field that is given must hold.

    >>> web = Match(destination="10.0.0.0/8", protocol="tcp", destination_port="80, 8000-8099")
    """

    def __init__(
        self,
        *,
        source: Values = "any",
        destination: Values = "any",
        protocol: Values = "any",
        source_port: Values = "any",
        destination_port: Values = "any",
        tcp_flags: Values = "any",
    ) -> None:
        self._condition = condition(
            parse_addresses(source),
            parse_addresses(destination),
            parse_protocols(protocol),
            parse_ports(source_port),
            parse_ports(destination_port),
            parse_tcp_flags(tcp_flags),
        )

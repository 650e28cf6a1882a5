"""Sets of packets that one ACL rule can name: a set of values for each field."""

import functools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.policy import fields
from mobius.policy.addresses import BOTH_FAMILIES, EVERY_IPV4, EVERY_IPV6, IPV6
from mobius.policy.wellknown import ICMPV6

ANY_BYTE = ((0, 255),)


class Packets(NamedTuple):
    """Ports, flags and ICMP types are narrowed only along with a protocol that has them."""

    source: Ranges = BOTH_FAMILIES
    destination: Ranges = BOTH_FAMILIES
    ingress_port: Ranges = fields.EVERY_SWITCH_PORT
    egress_port: Ranges = fields.EVERY_SWITCH_PORT
    vlan: Ranges = fields.EVERY_VLAN
    state: Ranges = fields.EVERY_STATE
    ipv6_extensions: Ranges = ((0, 1),)
    protocol: Ranges = ANY_BYTE
    source_port: Ranges = fields.EVERY_PORT
    destination_port: Ranges = fields.EVERY_PORT
    tcp_flags: Ranges = ANY_BYTE
    icmp_type: Ranges = ((0, 0xFFFF),)  # type and code

    @property
    def families(self) -> Ranges:
        """All addresses of the families that both ends can have."""
        ipv4 = self.source[0][0] < IPV6 and self.destination[0][0] < IPV6
        ipv6 = self.source[-1][0] >= IPV6 and self.destination[-1][0] >= IPV6
        return (EVERY_IPV4,) * ipv4 + (EVERY_IPV6,) * ipv6

    def overlap(self, other: "Packets") -> "Packets | None":
        shared = []
        for mine, theirs in zip(self, other, strict=True):
            if not (values := intersect(mine, theirs)):
                return None
            shared.append(values)
        return Packets(*shared)._of_one_family()

    def covers(self, other: "Packets") -> bool:
        return all(
            mine is theirs or intersect(mine, theirs) == theirs
            for mine, theirs in zip(self, other, strict=True)
        )

    def without(self, other: "Packets") -> Iterator["Packets"]:
        """In parts that do not overlap."""
        shared = self.overlap(other)
        if shared is None:
            yield self
            return
        for index, (mine, both) in enumerate(zip(self, shared, strict=True)):
            if mine != both:
                rest = ranges.subtract(mine, both)
                part = Packets._make([*shared[:index], rest, *self[index + 1 :]])
                yield from filter(None, [part._of_one_family()])

    def _of_one_family(self) -> "Packets | None":
        families = self.families
        if len(families) != 1:
            return self if families else None
        ends = intersect(self.source, families), intersect(self.destination, families)
        return Packets(*ends, *self[2:])


EVERYTHING = Packets()
IPV4_PACKETS = Packets((EVERY_IPV4,), (EVERY_IPV4,))
IPV6_PACKETS = Packets((EVERY_IPV6,), (EVERY_IPV6,))
NEIGHBOR_DISCOVERY = IPV6_PACKETS._replace(
    protocol=((ICMPV6, ICMPV6),), icmp_type=((135 << 8, 136 << 8 | 255),)
)


def intersect(first: Ranges, second: Ranges) -> Ranges:
    """Quick when one of them is short."""
    if first is second:
        return first
    few, many = (first, second) if len(first) <= len(second) else (second, first)
    shared: list[tuple[int, int]] = []
    for low, high in few:
        start = bisect_left(many, low, key=itemgetter(1))
        if part := list(many[start : bisect_right(many, high, start, key=itemgetter(0))]):
            part[0] = max(low, part[0][0]), part[0][1]
            part[-1] = part[-1][0], min(high, part[-1][1])
            shared += part
    return tuple(shared)


def one(value: int) -> Ranges:
    return ((value, value),)


def where(holds: Callable[[int], object]) -> Ranges:
    """The values of a byte."""
    return ranges.of_values(filter(holds, range(256)))


@functools.cache
def with_flags(value: int, mask: int) -> Ranges:
    return where(lambda flags: flags & mask == value)


def in_states(*names: str) -> Ranges:
    return ranges.of_values(map(fields.STATES.index, names))


def overlaps(these: Iterable[Packets], those: Iterable[Packets]) -> list[Packets]:
    those = list(those)
    return [both for this in these for that in those if (both := this.overlap(that))]


def joined(parts: Iterable[Packets]) -> list[Packets]:
    """The same packets. Parts that differ only in one port or address become one."""
    parts = list(parts)
    for field in ("destination_port", "source_port", "icmp_type", "destination", "source"):
        alike: defaultdict[Packets, list[tuple[int, int]]] = defaultdict(list)
        for part in parts:
            alike[part._replace(**{field: ()})] += getattr(part, field)
        parts = [rest._replace(**{field: ranges.union(values)}) for rest, values in alike.items()]
    return parts

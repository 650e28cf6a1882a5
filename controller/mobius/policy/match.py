"""Conditions on a packet's headers."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mobius._shared.ranges import Ranges
from mobius.errors import MobiusError
from mobius.policy import fields
from mobius.policy.addresses import Prefix
from mobius.policy.fields import (
    ANY_FLAGS,
    EVERY_ADDRESS,
    EVERY_PORT,
    EVERY_PROTOCOL,
    EVERY_STATE,
    EVERY_SWITCH_PORT,
    EVERY_VLAN,
    NO_LIST,
    ListFile,
    Masked,
    Values,
)
from mobius.policy.wellknown import TCP, WITH_PORTS


def _within(inner: tuple[int, int], outer: tuple[int, int]) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _implies(narrow: tuple[int, int], wide: tuple[int, int]) -> bool:
    """Both are a value and a mask."""
    return narrow[1] & wide[1] == wide[1] and narrow[0] & wide[1] == wide[0]


class Details(NamedTuple):
    """One combination of what a condition tests beyond the five-tuple."""

    tcp_flags: tuple[int, int] = ANY_FLAGS[0]
    icmp: tuple[int, ...] = ()  # the lowest and highest type and code, if it tests them
    ingress_ports: tuple[int, int] = EVERY_SWITCH_PORT[0]
    egress_ports: tuple[int, int] = EVERY_SWITCH_PORT[0]
    vlans: tuple[int, int] = EVERY_VLAN[0]
    refused_states: int = 0  # a bit for each of fields.STATES
    extensions: tuple[int, int] = (0, 0)  # value and mask
    source_list: ListFile = NO_LIST
    destination_list: ListFile = NO_LIST

    def covers(self, other: "Details") -> bool:
        return (
            _implies(other.tcp_flags, self.tcp_flags)
            and (not self.icmp or self.icmp == other.icmp)
            and _within(other.ingress_ports, self.ingress_ports)
            and _within(other.egress_ports, self.egress_ports)
            and _within(other.vlans, self.vlans)
            and not self.refused_states & ~other.refused_states
            and _implies(other.extensions, self.extensions)
            and self.source_list in (NO_LIST, other.source_list)
            and self.destination_list in (NO_LIST, other.destination_list)
        )


class TransportTest(NamedTuple):
    protocol: tuple[int, int]
    source_ports: tuple[int, int]
    destination_ports: tuple[int, int]
    details: tuple[Details, ...] = ()  # one, or none

    @property
    def needs_ports(self) -> bool:
        return (self.source_ports, self.destination_ports) != EVERY_PORT * 2

    def covers(self, other: "TransportTest") -> bool:
        (value, mask), (source_low, source_high), (low, high), details = self
        return (
            low <= other.destination_ports[0]
            and other.destination_ports[1] <= high
            and source_low <= other.source_ports[0]
            and other.source_ports[1] <= source_high
            and other.protocol[1] & mask == mask
            and other.protocol[0] & mask == value
            and (not details or (bool(other.details) and details[0].covers(other.details[0])))
        )


@dataclass(frozen=True, slots=True)
class Condition:
    """A parsed Match: each field lists alternatives."""

    sources: tuple[Prefix, ...]
    destinations: tuple[Prefix, ...]
    protocols: Masked
    source_ports: Ranges
    destination_ports: Ranges
    tcp_flags: Masked = ANY_FLAGS
    icmp_types: Ranges | None = None  # as from fields.parse_icmp_types; they name the protocol
    ingress_ports: Ranges = EVERY_SWITCH_PORT
    egress_ports: Ranges = EVERY_SWITCH_PORT
    vlans: Ranges = EVERY_VLAN
    states: Ranges = EVERY_STATE
    ipv6_extensions: bool | None = None
    source_list: ListFile = NO_LIST
    destination_list: ListFile = NO_LIST

    def address_pairs(self) -> Iterator[tuple[Prefix, Prefix]]:
        return ((s, d) for s in self.sources for d in self.destinations if s.ipv6 == d.ipv6)

    def transport_tests(self) -> list[TransportTest]:
        if not self.further_keys():
            plain = itertools.product(self.protocols, self.source_ports, self.destination_ports)
            return [TransportTest(*each) for each in plain]
        kinds: list[tuple[tuple[int, int], tuple[int, ...]]] = [(p, ()) for p in self.protocols]
        if self.icmp_types:
            kinds = [((a >> 16, 255), (a & 0xFFFF, b & 0xFFFF)) for a, b in self.icmp_types]
        refused = sum(1 << n for n in range(len(fields.STATES))) - sum(
            (2 << last) - (1 << first) for first, last in self.states
        )
        extensions = (0, 0) if self.ipv6_extensions is None else (int(self.ipv6_extensions), 1)
        rest = refused, extensions, self.source_list, self.destination_list
        return [
            TransportTest(protocol, source, to, (Details(flags, icmp, came, goes, vlan, *rest),))
            for protocol, icmp in kinds
            for source, to, flags, came, goes, vlan in itertools.product(*self._alternatives())
        ]

    def _alternatives(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        places = self.ingress_ports, self.egress_ports, self.vlans
        return self.source_ports, self.destination_ports, self.tcp_flags, *places

    def further_keys(self) -> list[str]:
        """What it tests beyond the five-tuple, by the policy file's names."""
        tested = (
            ("tcp_flags", self.tcp_flags != ANY_FLAGS),
            ("icmp_type", self.icmp_types),
            ("ingress_port", self.ingress_ports != EVERY_SWITCH_PORT),
            ("egress_port", self.egress_ports != EVERY_SWITCH_PORT),
            ("vlan", self.vlans != EVERY_VLAN),
            ("state", self.states != EVERY_STATE),
            ("ipv6_extensions", self.ipv6_extensions is not None),
            ("file", self.source_list.file or self.destination_list.file),
        )
        return [key for key, is_tested in tested if is_tested]

    @property
    def combinations(self) -> int:
        pairs = sum(
            sum(s.ipv6 == ipv6 for s in self.sources)
            * sum(d.ipv6 == ipv6 for d in self.destinations)
            for ipv6 in (False, True)
        )
        kinds = len(self.icmp_types or self.protocols)
        return pairs * kinds * math.prod(map(len, self._alternatives()))


def _admits(protocols: Masked, number: int) -> bool:
    return any(number & mask == value for value, mask in protocols)


def condition(
    source: tuple[Prefix, ...] | ListFile,
    destination: tuple[Prefix, ...] | ListFile,
    protocol: Masked,
    source_port: Ranges,
    destination_port: Ranges,
    tcp_flags: Masked,
    icmp_type: Ranges | None = None,
    ingress_port: Ranges = EVERY_SWITCH_PORT,
    egress_port: Ranges = EVERY_SWITCH_PORT,
    vlan: Ranges = EVERY_VLAN,
    state: Ranges = EVERY_STATE,
    ipv6_extensions: bool | None = None,
) -> Condition:
    """From the parsed values of a policy file's keys. Refuses those that contradict each other."""
    sources = EVERY_ADDRESS if isinstance(source, ListFile) else source
    destinations = EVERY_ADDRESS if isinstance(destination, ListFile) else destination
    if {prefix.ipv6 for prefix in sources}.isdisjoint(prefix.ipv6 for prefix in destinations):
        raise MobiusError("one of source and destination is IPv4 and the other IPv6")
    if tcp_flags != ANY_FLAGS:
        if not _admits(protocol, TCP):
            raise MobiusError("TCP flags are given, but the protocol is not tcp")
        protocol = ((TCP, 255),)
    if icmp_type:
        icmp_type = tuple(each for each in icmp_type if _admits(protocol, each[0] >> 16))
        if not icmp_type:
            raise MobiusError("ICMP types are given, but the protocol has none of them")
        protocol = tuple(dict.fromkeys((low >> 16, 255) for low, _ in icmp_type))
    if (source_port, destination_port) != (EVERY_PORT, EVERY_PORT):
        protocol = _with_ports(protocol)
    return Condition(
        *(sources, destinations, protocol, source_port, destination_port, tcp_flags, icmp_type),
        *(ingress_port, egress_port, vlan, state, ipv6_extensions),
        source if isinstance(source, ListFile) else NO_LIST,
        destination if isinstance(destination, ListFile) else NO_LIST,
    )


def _with_ports(protocols: Masked) -> Masked:
    if protocols == EVERY_PROTOCOL:
        return protocols
    kept = tuple((number, 255) for number in WITH_PORTS if _admits(protocols, number))
    is_negation = any(mask != 255 for _, mask in protocols)
    for number, _ in () if is_negation and kept else protocols:
        if number not in WITH_PORTS:
            raise MobiusError(f"ports are given, but protocol {number} has none")
    return kept if is_negation else protocols


class Match:
    """A condition on an IP packet's outer headers. Every field that is given must hold.

    >>> web = Match(destination="10.0.0.0/8", protocol="tcp", destination_port="80, 8000-8099")
    """

    def __init__(
        self,
        *,
        source: Values | Mapping[str, Any] = "any",
        destination: Values | Mapping[str, Any] = "any",
        protocol: Values = "any",
        source_port: Values = "any",
        destination_port: Values = "any",
        tcp_flags: Values = "any",
        icmp_type: Values = "any",
        ingress_port: Values = "any",
        egress_port: Values = "any",
        vlan: Values = "any",
        state: Values = "any",
        ipv6_extensions: bool | str = "any",
    ) -> None:
        self._condition = condition(
            fields.parse_addresses(source),
            fields.parse_addresses(destination),
            fields.parse_protocols(protocol),
            fields.parse_ports(source_port),
            fields.parse_ports(destination_port),
            fields.parse_tcp_flags(tcp_flags),
            fields.parse_icmp_types(icmp_type),
            fields.parse_switch_ports(ingress_port),
            fields.parse_switch_ports(egress_port),
            fields.parse_vlans(vlan),
            fields.parse_states(state),
            fields.parse_switch(ipv6_extensions),
        )

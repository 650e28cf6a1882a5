"""The packets that an nftables expression matches."""

import functools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.firewalls import netfilter
from mobius.firewalls.model import Options, UnsupportedError, host_bits, masked_addresses, number
from mobius.firewalls.packets import (
    ANY_BYTE,
    EVERYTHING,
    IPV4_PACKETS,
    IPV6_PACKETS,
    Packets,
    intersect,
    joined,
    one,
    overlaps,
    where,
)
from mobius.policy.addresses import IPV6, parse_address
from mobius.policy.fields import EVERY_PORT, STATES
from mobius.policy.wellknown import ICMP, ICMPV6, PROTOCOLS, TCP, TCP_FLAGS, WITH_PORTS

_MOST_PARTS = 4096
_STATE_BITS = {"invalid": 1, "established": 2, "related": 4, "new": 8, "untracked": 64}
_FLAG_BITS = {name: 1 << n for n, name in enumerate(TCP_FLAGS)} | {"ecn": 0x40}
_ICMP_CODES = {
    ICMP: {
        "net-unreachable": 0, "host-unreachable": 1, "prot-unreachable": 2, "port-unreachable": 3,
        "frag-needed": 4, "net-prohibited": 9, "host-prohibited": 10, "admin-prohibited": 13,
    },
    ICMPV6: {
        "no-route": 0, "admin-prohibited": 1, "addr-unreachable": 3, "port-unreachable": 4,
        "policy-fail": 5, "reject-route": 6,
    },
}  # fmt: skip
_FAMILY_NAMES = {"ipv4": 0, "ip": 0, "ipv6": 1, "ip6": 1, "arp": 2}
_OPAQUE_HEADERS = ranges.union([(51, 51), *netfilter.OPAQUE_HEADERS])
_EXTENSIONS = ranges.union([(0, 0), (43, 44), (60, 60), *_OPAQUE_HEADERS])
_WITH_PORTS = ranges.of_values(WITH_PORTS)


class _Field(NamedTuple):
    values: Ranges  # all that it can have
    read: Callable[[Any], Ranges]  # one value
    packets: Callable[[Ranges], list[Packets]]  # those that have these values
    bits: Mapping[str, int] | None = None  # if it is a set of flags


def _of(base: Packets, name: str) -> Callable[[Ranges], list[Packets]]:
    return lambda values: [base._replace(**{name: values})]


def _named(names: Mapping[str, int], most: int) -> Callable[[Any], Ranges]:
    def read(value: Any) -> Ranges:
        if isinstance(value, str) and value not in names:
            raise UnsupportedError(f"the value '{value}' is not known")
        return one(names[value] if isinstance(value, str) else number(value, most, "in range"))

    return read


class Matcher:
    def __init__(
        self,
        sets: Mapping[str, Any],
        updated: Collection[str],
        chain: Mapping[str, Any],
        options: Options,
    ) -> None:
        """`updated` are the sets that rules add to, and `chain` is where packets enter."""
        self._sets, self._updated, self._chain, self._options = sets, updated, chain, options

    def match(self, body: Mapping[str, Any], so_far: list[Packets]) -> list[Packets]:
        """`so_far` are the packets that the rule's earlier tests have left."""
        left, op, right = body["left"], body["op"], body["right"]
        if "concat" in left:
            return self._concatenation(left, op, right, so_far)
        left, mask = left.get("&", (left, None))
        field = self._field(left, so_far)
        if field.bits:
            return field.packets(self._flags(field, mask, op, right))
        values = ranges.union(s for item in self._elements(right) for s in _values(field, item))
        if mask is not None:
            if not spell(left).endswith("addr") or op not in ("==", "!=") or not values:
                raise UnsupportedError(f"the switch does not mask {spell(left)}")
            values = _masked(values, parse_address(mask))
        return field.packets(_compared(field.values, op, values))

    def choices(
        self, body: Mapping[str, Any], so_far: list[Packets]
    ) -> list[tuple[list[Packets], Any]]:
        """The packets of each verdict of a map."""
        keys: dict[str, tuple[list[Any], Any]] = {}
        pairs = [(_plain(key), verdict) for key, verdict in self._elements(body["data"])]
        for key, verdict in pairs:
            if key != "*":
                keys.setdefault(str(verdict), ([], verdict))[0].append(key)
        tests = [("==", *each) for each in keys.values()]
        others = [key for key, _ in pairs if key != "*"]
        tests += [("!=", others, verdict) for key, verdict in pairs if key == "*"]
        return [
            (self.match({"left": body["key"], "op": op, "right": {"set": each}}, so_far), verdict)
            for op, each, verdict in tests
        ]

    def _elements(self, right: Any) -> list[Any]:
        if isinstance(right, str) and right.startswith("@"):
            if right[1:] not in self._sets:
                raise ValueError(f"the set {right} is not in the listing")
            named = self._sets[right[1:]]
            if right in self._updated or {"timeout", "dynamic"} & set(_listed(named, "flags")):
                raise UnsupportedError(f"the set {right} changes while the firewall runs")
            return [_plain(each) for each in _listed(named, "elem")]
        if isinstance(right, dict) and "set" in right:
            return [_plain(each) for each in _listed(right, "set")]
        return right if isinstance(right, list) else [right]

    def _flags(self, field: _Field, mask: Any, op: str, right: Any) -> Ranges:
        def bits(value: Any) -> int:
            if isinstance(value, dict | list):
                parts = value["|"] if isinstance(value, dict) else value
                return functools.reduce(operator.or_, map(bits, parts))
            return field.read(value)[0][0]

        is_set = str(right).startswith("@") or (isinstance(right, dict) and "set" in right)
        kept = 255 if mask is None else bits(mask)
        if op in ("in", "!") and not is_set:
            wanted = bits(right)
            return where(lambda value: bool(value & kept & wanted) == (op == "in"))
        named = ranges.of_values(map(bits, self._elements(right) if is_set else [right]))
        passing = _compared(ANY_BYTE, op, named)
        return where(lambda value: ranges.contains(passing, value & kept))

    def _concatenation(
        self, left: Any, op: str, right: Any, so_far: list[Packets]
    ) -> list[Packets]:
        elements = self._elements(right)
        if op not in ("==", "!=", "in") or "*" in elements:
            raise UnsupportedError(f"the switch cannot compare {spell(left)} in this way")
        found: list[Packets] = []
        for element in elements:
            parts = so_far
            for key, value in zip(left["concat"], element["concat"], strict=True):
                test = {"left": key, "op": "==", "right": value}
                parts = overlaps(parts, self.match(test, parts))
            found += parts
        if op != "!=":
            return joined(found)
        rest = so_far
        for key in left["concat"]:
            field = self._field(key, rest)
            rest = overlaps(rest, field.packets(field.values))
        for each in joined(found):
            rest = [part for packets in rest for part in packets.without(each)]
            if len(rest) > _MOST_PARTS:
                raise UnsupportedError(f"its negation takes more than {_MOST_PARTS:,} rules")
        return rest

    def _field(self, left: Any, so_far: list[Packets]) -> _Field:
        name = spell(left)
        layer, _, key = name.partition(" ")
        hook = self._chain.get("hook")
        if layer in ("ip", "ip6") and key in ("saddr", "daddr"):
            family = IPV4_PACKETS if layer == "ip" else IPV6_PACKETS
            end = "source" if key == "saddr" else "destination"
            return _Field(family.source, lambda v: one(parse_address(v)), _of(family, end))
        if layer in ("tcp", "udp", "sctp", "th") and key in ("sport", "dport"):
            if layer == "th" and any(ranges.subtract(p.protocol, _WITH_PORTS) for p in so_far):
                raise UnsupportedError("it reads ports of protocols other than TCP, UDP and SCTP")
            base = Packets(protocol=_WITH_PORTS if layer == "th" else one(PROTOCOLS[layer]))
            end = "source_port" if key == "sport" else "destination_port"
            return _Field(EVERY_PORT, lambda v: one(netfilter.port_number(v)), _of(base, end))
        if layer in ("icmp", "icmpv6") and key in ("type", "code"):
            return _icmp(PROTOCOLS[layer], key)
        if name in ("ip protocol", "ip6 nexthdr", "meta l4proto"):
            return _protocol(name, any(p.source[-1][0] >= IPV6 for p in so_far))
        if name in ("meta nfproto", "meta protocol", "ether type"):
            return _Field(((0, 1),), _family, _families)
        if name == "tcp flags":
            flagged = _of(Packets(protocol=one(TCP)), "tcp_flags")
            return _Field(ANY_BYTE, _named(_FLAG_BITS, 255), flagged, _FLAG_BITS)
        if name == "ct state":
            is_early = self._chain.get("prio", 0) <= netfilter.CONNTRACK_PRIORITY
            if hook == "ingress" or (hook in ("prerouting", "output") and is_early):
                raise UnsupportedError(netfilter.BEFORE_CONNTRACK)
            return _Field(ANY_BYTE, _named(_STATE_BITS, 255), _states, _STATE_BITS)
        if layer == "meta" and key in ("iif", "iifname", "oif", "oifname"):
            if key[0] == "o" and hook in ("ingress", "prerouting", "input"):
                raise UnsupportedError("it tests the outgoing interface before there is one")
            ports = _of(EVERYTHING, "ingress_port" if key[0] == "i" else "egress_port")
            return _Field(
                EVERYTHING.ingress_port, lambda v: self._options.ports(str(v), "*"), ports
            )
        if name == "vlan id" and self._chain["family"] in ("bridge", "netdev"):
            return _Field(((1, 4095),), _named({}, 4095), _of(EVERYTHING, "vlan"))
        raise UnsupportedError(f"the switch does not test `{name}`")


def _listed(holder: Mapping[str, Any], key: str) -> list[Any]:
    """A list of one may stand for itself."""
    value = holder.get(key, [])
    return value if isinstance(value, list) else [value]


def _plain(element: Any) -> Any:
    """Without its comment or counter."""
    return element["elem"]["val"] if isinstance(element, dict) and "elem" in element else element


def _values(field: _Field, item: Any) -> Ranges:
    if item == "*":
        return field.values
    if not isinstance(item, dict):
        return field.read(item)
    if "range" in item:
        low, high = map(field.read, item["range"])
        return ((low[0][0], high[0][0]),)
    if "prefix" in item:
        address = parse_address(item["prefix"]["addr"])
        return masked_addresses(address, host_bits(address, item["prefix"]["len"]))
    raise UnsupportedError(f"the switch cannot compare with {spell(item)}")


def _masked(values: Ranges, mask: int) -> Ranges:
    if values != one(values[0][0]):
        raise UnsupportedError("the switch compares a masked address with one value only")
    free = host_bits(mask) & ~mask
    return () if values[0][0] & free else masked_addresses(values[0][0], free)


def _compared(everything: Ranges, op: str, values: Ranges) -> Ranges:
    if op in ("==", "in"):
        return intersect(everything, values)
    if op == "!=":
        return ranges.subtract(everything, values)
    ((value, _),), top = values, everything[-1][1]
    spans = {"<": (0, value - 1), "<=": (0, value), ">": (value + 1, top), ">=": (value, top)}
    return intersect(everything, ranges.union([spans[op]]))


def _family(value: Any) -> Ranges:
    if value not in _FAMILY_NAMES:
        raise UnsupportedError(f"an ACL does not test frames of the type {value}")
    return one(_FAMILY_NAMES[value])


def _families(values: Ranges) -> list[Packets]:
    both = enumerate([IPV4_PACKETS, IPV6_PACKETS])
    return [family for index, family in both if ranges.contains(values, index)]


def _states(values: Ranges) -> list[Packets]:
    held = (n for n, name in enumerate(STATES) if ranges.contains(values, _STATE_BITS[name]))
    return [Packets(state=ranges.of_values(held))]


def _icmp(protocol: int, key: str) -> _Field:
    base = (IPV4_PACKETS if protocol == ICMP else IPV6_PACKETS)._replace(protocol=one(protocol))

    def packets(values: Ranges) -> list[Packets]:
        spans: Iterator[tuple[int, int]] = ((low << 8, high << 8 | 255) for low, high in values)
        if key == "code":
            spans = ((n << 8 | low, n << 8 | high) for n in range(256) for low, high in values)
        return [base._replace(icmp_type=ranges.union(spans))]

    if key == "code":
        return _Field(ANY_BYTE, _named(_ICMP_CODES[protocol], 255), packets)
    return _Field(ANY_BYTE, lambda v: one(netfilter.icmp_numbers(protocol, v)[0]), packets)


def _protocol(name: str, may_be_ipv6: bool) -> _Field:
    def read(value: Any) -> Ranges:
        values = one(netfilter.protocol_number(value))
        if name != "ip protocol" and may_be_ipv6:
            netfilter.refuse_headers(values, _EXTENSIONS if "nexthdr" in name else _OPAQUE_HEADERS)
        return values

    def first_headers(values: Ranges) -> list[Packets]:
        """`ip6 nexthdr` is the first header, which may be an extension."""
        extensions = intersect(values, _EXTENSIONS)
        if extensions not in ((), _EXTENSIONS):
            netfilter.refuse_headers(values, _EXTENSIONS)
        direct = IPV6_PACKETS._replace(protocol=values, ipv6_extensions=one(0))
        return [direct, *[IPV6_PACKETS._replace(ipv6_extensions=one(1))] * bool(extensions)]

    if name == "ip6 nexthdr":
        return _Field(ANY_BYTE, read, first_headers)
    family = IPV4_PACKETS if name == "ip protocol" else EVERYTHING
    return _Field(ANY_BYTE, read, _of(family, "protocol"))


def spell(node: Any) -> str:
    """Much as nft's text has it."""
    if isinstance(node, list):
        return " ".join(filter(None, map(spell, node)))
    if not isinstance(node, dict):
        return "" if node is None else str(node)
    if len(node) != 1:
        return spell(list(node.values()))
    ((kind, body),) = node.items()
    if kind == "match":
        return spell(
            [body["left"], None if body["op"] in ("==", "in") else body["op"], body["right"]]
        )
    if kind == "set" and isinstance(body, list):
        return "{ " + ", ".join(map(spell, body[:8])) + (", ... }" if body[8:] else " }")
    if joint := {"range": "-", "concat": " . ", "&": " & ", "|": "|"}.get(kind):
        return joint.join(map(spell, body))
    if kind == "prefix" and isinstance(body, dict):
        return f"{body['addr']}/{body['len']}"
    if kind == "counter":
        return ""
    return spell([None if kind in ("payload", "key", "target", "elem") else kind, body])

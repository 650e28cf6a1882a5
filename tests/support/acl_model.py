"""A plain model of the ACL: a scan of the rules in order, and a dict of connections."""

import ipaddress
from dataclasses import dataclass, field

from mobius.policy.fields import EVERY_PORT, STATES
from mobius.policy.model import Verdict
from support.acl_packets import ICMP, ICMPV6, TCP
from support.host_traffic import ACK, FIN, RST, SYN

_REQUESTS = {(ICMP, 8): 0, (ICMP, 13): 14, (ICMP, 15): 16, (ICMP, 17): 18, (ICMPV6, 128): 129}
_REPLIES = {(protocol, reply): request for (protocol, request), reply in _REQUESTS.items()}
_ERRORS = {(ICMP, n) for n in (3, 4, 5, 11, 12)} | {(ICMPV6, n) for n in (1, 2, 3, 4)}
_NEIGHBOURS = {(ICMPV6, n) for n in (*range(130, 138), 143)}
_URG = 0x20
_SOUND_FLAGS = {f | u for f in (SYN, ACK, FIN | ACK) for u in (0, _URG)} | {
    SYN | ACK,
    RST,
    RST | ACK,
}


@dataclass
class _Connection:
    is_open: bool
    replied: bool = False
    reset: bool = False
    finished: set = field(default_factory=set)


def _key(packet):
    """As its sender has it. None for ICMP that is neither a request nor a reply."""
    ports = packet.ports
    if packet.icmp:
        kind = packet.protocol, packet.icmp[0]
        query = _REPLIES.get(kind, kind[1]), packet.identifier
        if kind not in _REQUESTS and kind not in _REPLIES:
            return None
        ports = (query, None) if kind in _REQUESTS else (None, query)
    first, second = ports or (0, 0)
    return packet.protocol, packet.vlan, (packet.source, first), (packet.destination, second)


def _reversed(key):
    return (*key[:2], key[3], key[2])


def _within(value, spans):
    return any(low <= value <= high for low, high in spans)


class Model:
    def __init__(self, policy):
        self._definition = policy._definition
        self._connections = {}

    def judge(self, packet):
        """The number of the rule that it matches, and whether it passes."""
        state, opened = self._track(packet)
        rules = enumerate(self._definition.acl, 1)
        matching = ((n, r.next) for n, r in rules if self._matches(r.condition, packet, state))
        number, action = next(matching, (0, self._definition.start))
        if opened and action is not Verdict.DROP:
            self._connections.pop(_reversed(_key(packet)), None)
            self._connections[_key(packet)] = opened
        return number, action is not Verdict.DROP

    def _track(self, packet):
        """Its state, and the connection that it would open."""
        kind = packet.icmp and (packet.protocol, packet.icmp[0])
        if kind in _ERRORS:
            key = packet.quoted and _key(packet.quoted)
            is_known = key and (key in self._connections or _reversed(key) in self._connections)
            is_related = is_known and packet.quoted.source == packet.destination
            return "related" if is_related else "invalid", None
        key = _key(packet)
        if key is None:
            return "untracked" if kind in _NEIGHBOURS else "invalid", None
        is_reply = _reversed(key) in self._connections
        key = _reversed(key) if is_reply else key
        known = self._connections.get(key)
        flags = packet.flags & 0x37 if packet.protocol == TCP else None
        if flags is not None and flags not in _SOUND_FLAGS:
            return "invalid", None
        flags = flags and flags & ~_URG
        if not known or (flags == SYN and (known.reset or len(known.finished) == 2)):
            opens = kind not in _REPLIES and flags in (None, SYN, ACK)
            return ("new", _Connection(flags != SYN)) if opens else ("invalid", None)
        if flags and not self._follow(known, flags, is_reply):
            return "invalid", None
        if known.reset and not known.replied:
            del self._connections[key]
        known.replied |= is_reply
        return "established" if known.replied else "new", None

    def _follow(self, known, flags, is_reply):
        if flags & RST:
            known.reset = True
        elif flags == SYN:
            return not (is_reply and known.is_open)
        elif flags == SYN | ACK:
            known.is_open |= is_reply
            return is_reply
        elif not known.is_open:
            return is_reply and flags == ACK
        elif flags & FIN:
            known.finished.add(is_reply)
        return True

    def _matches(self, condition, packet, state):
        ends = (
            (packet.source, condition.sources, condition.source_list),
            (packet.destination, condition.destinations, condition.destination_list),
        )
        ports = condition.source_ports, condition.destination_ports
        out = self._definition.settings.ports.partners().get(packet.port, 511)
        icmp = packet.icmp and packet.protocol << 16 | packet.icmp[0] << 8 | packet.icmp[1]
        return (
            any(packet.protocol & mask == value for value, mask in condition.protocols)
            and (
                ports == (EVERY_PORT, EVERY_PORT)
                or (packet.ports and all(map(_within, packet.ports, ports)))
            )
            and any((packet.flags or 0) & mask == value for value, mask in condition.tcp_flags)
            and (not condition.icmp_types or (icmp and _within(icmp, condition.icmp_types)))
            and _within(packet.port, condition.ingress_ports)
            and _within(out, condition.egress_ports)
            and _within(packet.vlan, condition.vlans)
            and _within(STATES.index(state), condition.states)
            and condition.ipv6_extensions in (None, packet.extension)
            and all(self._has(*end) for end in ends)
        )

    def _has(self, text, prefixes, listed):
        address = ipaddress.ip_address(text)
        ipv6, number = address.version == 6, int(address)
        if listed.file:
            addresses = self._definition.lists[listed.file]
            spans = addresses.ipv6 if ipv6 else addresses.ipv4
            return _within(number, zip(spans.lows, spans.highs, strict=True)) != listed.negate
        top = number if ipv6 else number << 96
        return any(p.ipv6 == ipv6 and (top ^ p.value) >> 128 - p.length == 0 for p in prefixes)

"""The protocols and buffers that the worker's parsers declare."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from mobius._shared import native, ranges
from mobius.rules.model import TCP, UDP
from mobius.rules.trigger import Ranges

EVENTS = "app-layer-event"
Way = tuple[str, bool]
"""A protocol, and whether the direction is to the server."""


class Protocol(NamedTuple):
    transports: Ranges
    has_records: bool
    events: list[str]


class Buffer(NamedTuple):
    ways: frozenset[Way]
    repeats: bool = False  # named twice, it may match two values
    is_lower_case: bool = False
    is_common: bool = False  # it has few different values


PROTOCOLS: dict[str, Protocol] = {}
BUFFERS: dict[str, Buffer] = {}
# These three give the name of a buffer.
STICKY_KEYWORDS: dict[str, str] = {}
MODIFIERS: dict[str, str] = {}
PCRE_FLAGS: dict[str, str] = {}


def _read_declarations() -> None:
    ways: defaultdict[str, set[Way]] = defaultdict(set)
    for protocol, on_tcp, on_udp, has_records, buffers, events in native.protocols():
        transports = ranges.of_values([TCP] * on_tcp + [UDP] * on_udp)
        PROTOCOLS[protocol] = Protocol(transports, has_records, events)
        ways[EVENTS] |= {(protocol, True), (protocol, False)}
        for name, up, down, old_names, modifier, flags, repeats, hidden, lower, common in buffers:
            ways[name] |= {(protocol, way) for way, has in ((True, up), (False, down)) if has}
            BUFFERS[name] = Buffer(frozenset(ways[name]), repeats, lower, common)
            if not hidden:
                STICKY_KEYWORDS.update(dict.fromkeys([name, *old_names.split()], name))
            MODIFIERS.update(dict.fromkeys(modifier.split(), name))
            PCRE_FLAGS.update(dict.fromkeys(flags, name))
    BUFFERS[EVENTS] = Buffer(frozenset(ways[EVENTS]), repeats=True)


_read_declarations()

# What a name in a rule's header stands for. DCERPC also travels in SMB.
NAMED: dict[str, frozenset[str]] = {name: frozenset([name]) for name in PROTOCOLS}
for _name, _meant in {"http1": ["http"], "ssl": ["tls"], "dcerpc": ["dcerpc", "smb"]}.items():
    if PROTOCOLS.keys() >= set(_meant):
        NAMED[_name] = frozenset(_meant)


@cache
def with_transports(names: frozenset[str]) -> tuple[frozenset[str], Ranges]:
    """One copy of `names` for all rules, and the IP protocols that can carry one of them."""
    either = ranges.of_values((TCP, UDP))
    carriers = (PROTOCOLS[name].transports if name in PROTOCOLS else either for name in names)
    return names, ranges.union(span for each in carriers for span in each)

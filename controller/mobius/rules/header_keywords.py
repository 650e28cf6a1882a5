"""Keywords that test a packet's headers or its flow."""

import re
from collections.abc import Callable
from functools import cache

from mobius._shared import ranges
from mobius.errors import MobiusError
from mobius.rules.comparisons import comparison
from mobius.rules.draft import Draft, Keyword
from mobius.rules.model import ICMP, ICMPV6, SCTP, TCP, UDP, FieldTest
from mobius.rules.syntax import U16, U32, arguments, negation, one_of, shown
from mobius.rules.trigger import Ranges

_YES: Ranges = ((1, 1),)
_NO: Ranges = ((0, 0),)
_TCP_FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16, "U": 32, "E": 64, "C": 128}
_TCP_FLAGS |= {"2": 64, "1": 128, "0": 0}
_FRAGMENT_BITS = {"M": 1, "D": 2, "R": 4}
# By the low five bits of an option's type.
_IP_OPTIONS = {"eol": 0, "nop": 1, "sec": 2, "lsrr": 3, "ts": 4, "esec": 5, "rr": 7}
_IP_OPTIONS |= {"satid": 8, "ssrr": 9}
_PROTOCOL_NAMES = {"icmp": ICMP, "igmp": 2, "ipencap": 4, "tcp": TCP, "egp": 8, "udp": UDP}
_PROTOCOL_NAMES |= {"ipv6": 41, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51, "ipv6-icmp": ICMPV6}
_PROTOCOL_NAMES |= {"eigrp": 88, "ospf": 89, "pim": 103, "vrrp": 112, "l2tp": 115, "sctp": SCTP}


def _test(draft: Draft, test: FieldTest, *protocols: int) -> None:
    draft.rule.field_tests += (test,)
    draft.needs_packet = True
    if protocols:
        draft.protocols = ranges.intersect(draft.protocols, ranges.of_values(protocols))


def _field(name: str, largest: int, *protocols: int) -> Keyword:
    def read(draft: Draft, value: str) -> None:
        value = value.strip('"')
        if name == "tos":
            value = re.sub(r"(?<!0)[xX]", "0x", value)
        _test(draft, FieldTest(name, comparison(value, largest)), *protocols)

    return read


def _dsize(draft: Draft, value: str) -> None:
    lengths = comparison(value, U16)
    if lengths[-1][1] == U16:  # offload makes longer packets than IP can
        lengths = (*lengths[:-1], (lengths[-1][0], U32))
    if value.startswith(("!", ">")):  # as in Suricata, these ask for a payload
        lengths = ranges.subtract(lengths, _NO)
    draft.payload_lengths = ranges.intersect(draft.payload_lengths, lengths)
    draft.needs_packet = True


def _bits(text: str, names: dict[str, int]) -> int:
    value = 0
    for letter in text.upper():
        if letter not in names:
            raise MobiusError(f"{shown(letter)} is not one of {''.join(names)}")
        value |= names[letter]
    return value


def _bit_test(text: str, names: dict[str, int]) -> Callable[[int], bool]:
    """Letters, with + (all of them), * (any) or ! (not all) before or after."""
    modifiers = re.findall(r"[+*!]", text)
    letters = re.sub(r"[+*!\s]", "", text)
    if len(modifiers) > 1 or not letters:
        raise MobiusError(f"{shown(text)} is not letters with at most one of + * !")
    wanted = _bits(letters, names)
    tests: dict[str, Callable[[int], bool]] = {
        "": lambda bits: bits == wanted,
        "+": lambda bits: bits & wanted == wanted if wanted else not bits,
        "*": lambda bits: bits & wanted != 0,
        "!": lambda bits: bits & wanted != wanted if wanted else bool(bits),
    }
    return tests["".join(modifiers)]


@cache
def _flag_bytes(value: str) -> frozenset[int]:
    wanted, _, ignored = value.partition(",")
    passes = _bit_test(wanted, _TCP_FLAGS)
    kept = ~_bits(ignored.strip(), _TCP_FLAGS)
    return frozenset(flags for flags in range(256) if passes(flags & kept))


def _flags(draft: Draft, value: str) -> None:
    passing = _flag_bytes(value)
    draft.tcp_flags = passing if draft.tcp_flags is None else passing & draft.tcp_flags
    draft.protocols = ranges.intersect(draft.protocols, ((TCP, TCP),))
    draft.needs_packet = True


def _fragbits(draft: Draft, value: str) -> None:
    passes = _bit_test(value, _FRAGMENT_BITS)
    _test(draft, FieldTest("fragbits", ranges.of_values(filter(passes, range(8)))))


def _ipopts(draft: Draft, value: str) -> None:
    name = one_of(value, "any", *_IP_OPTIONS)
    mask = U32 if name == "any" else 1 << _IP_OPTIONS[name]
    _test(draft, FieldTest("ipopts", ((1, U32),), mask))


def _ip_proto(draft: Draft, value: str) -> None:
    negated, name = negation(value)
    if name.lower() in _PROTOCOL_NAMES:
        value = "!" * negated + str(_PROTOCOL_NAMES[name.lower()])
    draft.protocols = ranges.intersect(draft.protocols, comparison(value, 255))
    draft.needs_packet = True


def _l3_proto(draft: Draft, value: str) -> None:
    draft.ip_version = int(one_of(value, "ipv4", "ip4", "ipv6", "ip6")[-1])


def _stream_size(draft: Draft, value: str) -> None:
    parts = arguments(value)
    if len(parts) != 3:
        raise MobiusError("expected SIDE,OPERATOR,NUMBER")
    side = one_of(parts[0], "client", "server", "both", "either")
    values = comparison(parts[1] + parts[2], U32)
    for name in ("client", "server") if side == "both" else (side,):
        draft.rule.field_tests += (FieldTest(f"{name}_size", values),)
    draft.has_position = True


def _flow_age(draft: Draft, value: str) -> None:
    _test(draft, FieldTest("flow_age", comparison(value, U32)))


_FLOW_GROUPS = (
    ("to_server", "from_client", "to_client", "from_server"),
    ("established", "not_established", "stateless"),
    ("only_stream", "no_stream"),
    ("only_frag", "no_frag"),
)
_FLOW_WORDS = {word: group for group in _FLOW_GROUPS for word in group}
_FLOW_TESTS = {
    "not_established": FieldTest("established", _NO),
    "only_stream": FieldTest("in_stream", _YES),
    "only_frag": FieldTest("defragmented", _YES),
    "no_frag": FieldTest("defragmented", _NO),
}


def _flow(draft: Draft, value: str) -> None:
    words = [one_of(word, *_FLOW_WORDS) for word in arguments(value)]
    if len({_FLOW_WORDS[word] for word in words}) < len(words):
        raise MobiusError(f"{shown(value)} contradicts or repeats itself")
    for word in words:
        if word in _FLOW_GROUPS[0]:
            draft.to_server = word in ("to_server", "from_client")
        elif word in _FLOW_TESTS:
            draft.rule.field_tests += (_FLOW_TESTS[word],)
    draft.established |= "established" in words
    draft.needs_stream |= "only_stream" in words
    draft.needs_packet |= "no_stream" in words
    draft.has_condition = True


_TCP_FIELDS = {"seq": U32, "ack": U32, "window": U16}
WITH_VALUE: dict[str, Keyword] = {
    "flow": _flow,
    "flow.age": _flow_age,
    "dsize": _dsize,
    "flags": _flags,
    "tcp.flags": _flags,
    **{
        prefix + name: _field(name, largest, TCP)
        for name, largest in _TCP_FIELDS.items()
        for prefix in ("", "tcp.")
    },
    "tcp.mss": _field("mss", U16, TCP),
    "stream_size": _stream_size,
    "itype": _field("itype", 255, ICMP, ICMPV6),
    "icode": _field("icode", 255, ICMP, ICMPV6),
    "icmp_id": _field("icmp_id", U16, ICMP, ICMPV6),
    "icmp_seq": _field("icmp_seq", U16, ICMP, ICMPV6),
    "ttl": _field("ttl", 255),
    "tos": _field("tos", 255),
    "id": _field("id", U16),
    "fragoffset": _field("fragoffset", U16),
    "fragbits": _fragbits,
    "ipopts": _ipopts,
    "ip_proto": _ip_proto,
    "l3_proto": _l3_proto,
}
WITHOUT_VALUE: dict[str, Keyword] = {
    "sameip": lambda draft, value: _test(draft, FieldTest("sameip", _YES)),
}

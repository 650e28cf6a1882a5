"""The values of a condition's fields, as people write them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.errors import MobiusError
from mobius.policy import addresses
from mobius.policy.addresses import Prefix
from mobius.policy.wellknown import ICMP, ICMP_TYPES, ICMPV6, PROTOCOLS, SERVICES, TCP_FLAGS

Values = str | int | Iterable[str | int]
"""One value, a list, or text with commas or spaces between the values."""

Masked = tuple[tuple[int, int], ...]
"""Alternatives, each a value and a mask."""

EVERY_ADDRESS = (Prefix(False, 0, 0), Prefix(True, 0, 0))
EVERY_PORT = ((0, 65535),)
EVERY_PROTOCOL = ANY_FLAGS = ((0, 0),)
EVERY_SWITCH_PORT = ((0, 511),)
EVERY_VLAN = ((0, 4095),)
EVERY_ICMP = tuple((protocol << 16, protocol << 16 | 0xFFFF) for protocol in (ICMP, ICMPV6))
STATES = ("new", "established", "related", "invalid", "untracked")
EVERY_STATE = ((0, len(STATES) - 1),)

_RANGE = re.compile(r"([0-9]{1,9})(?:[-:]([0-9]{1,9}))?")
_ICMP_NUMBERS = re.compile(r"([0-9]{1,3})(?:-([0-9]{1,3})|/([0-9]{1,3})(?:-([0-9]{1,3}))?)?")


class ListFile(NamedTuple):
    """The addresses that a file lists, or all others."""

    file: str = ""
    negate: bool = False


NO_LIST = ListFile()


def _words(values: Values) -> list[str] | None:
    """The values one by one, or None if they are `any` with no exception."""
    items = [values] if isinstance(values, str | int) else values
    text = " ".join(",".join(dict.fromkeys(map(str, items))).lower().split())
    words = re.sub(r" ?- ?| : ", "-", text).replace("! ", "!").replace(",", " ").split()
    if not words:
        raise MobiusError("an empty list matches nothing; write `any` to match everything")
    if "any" in words or "*" in words:
        return [word for word in words if word.startswith("!")] or None
    return words


def _set_of(
    values: Values, read: Callable[[str], Iterable[tuple[int, int]]], everything: Ranges
) -> Ranges:
    """What the plain values name, or else everything, less what those after `!` name."""
    words = _words(values)
    if words is None:
        return everything
    named = [each for word in words if word[0] != "!" for each in read(word)]
    excepted = [each for word in words if word[0] == "!" for each in read(word[1:])]
    if not excepted:
        return tuple(dict.fromkeys(named))
    left = ranges.subtract(ranges.union(named or everything), ranges.union(excepted))
    if not left:
        raise MobiusError("the values after `!` leave nothing to match")
    return left


def parse_addresses(values: Values | Mapping[str, Any]) -> tuple[Prefix, ...] | ListFile:
    if isinstance(values, Mapping):
        return _list_file(values)
    spans = _set_of(values, lambda word: [addresses.parse_span(word)], addresses.BOTH_FAMILIES)
    return tuple(dict.fromkeys(addresses.prefixes(spans)))


def _list_file(given: Mapping[str, Any]) -> ListFile:
    file = given.get("file")
    if not (file and isinstance(file, str | os.PathLike)) or given.keys() - {"file", "negate"}:
        raise MobiusError("a list in a file is `{file: NAME}` or `{file: NAME, negate: true}`")
    return ListFile(os.fspath(file), bool(parse_switch(given.get("negate", False))))


def parse_switch(value: Any) -> bool | None:
    """None for `any`."""
    meanings = {"true": True, "yes": True, "false": False, "no": False, "any": None}
    if (word := str(value).lower()) not in meanings:
        raise MobiusError(f"'{word[:40]}' is neither true nor false")
    return meanings[word]


def port_range(low: int, high: int) -> tuple[int, int]:
    return _checked(low, high, "port", 65535)


def _checked(low: int, high: int, noun: str, most: int) -> tuple[int, int]:
    if max(low, high) > most:
        raise MobiusError(f"{noun} {max(low, high)} is over {most}")
    if low > high:
        raise MobiusError(f"the {noun} range {low}-{high} is reversed")
    return low, high


def _numbers(word: str, noun: str, most: int, names: Mapping[str, int], hint: str) -> Ranges:
    if word in names:
        return ((names[word], names[word]),)
    found = _RANGE.fullmatch(word)
    if not found:
        raise MobiusError(f"'{word}' is not a {noun}{hint}")
    return (_checked(int(found[1]), int(found[2] or found[1]), noun, most),)


def parse_ports(values: Values) -> Ranges:
    hint = ", a range such as 1024-2047, or a service such as https"
    return _set_of(values, lambda word: _numbers(word, "port", 65535, SERVICES, hint), EVERY_PORT)


def parse_switch_ports(values: Values) -> Ranges:
    hint = " of the switch: use a number from 0 to 255"
    return _set_of(values, lambda word: _numbers(word, "port", 255, {}, hint), EVERY_SWITCH_PORT)


def parse_vlans(values: Values) -> Ranges:
    hint = ": use an ID, a range, or `none`"
    return _set_of(values, lambda word: _numbers(word, "VLAN", 4095, {"none": 0}, hint), EVERY_VLAN)


def parse_protocols(values: Values) -> Masked:
    def read(word: str) -> Ranges:
        if word == "ip":
            return ((0, 255),)
        number = int(word) if re.fullmatch("[0-9]{1,3}", word) else PROTOCOLS.get(word, 256)
        if number > 255:
            names = ", ".join(PROTOCOLS)
            raise MobiusError(f"'{word}' is not a protocol: use 0 to 255, or one of {names}")
        return ((number, number),)

    spans = _set_of(values, read, ((0, 255),))
    if (0, 255) in spans:
        return EVERY_PROTOCOL
    blocks = (block for span in spans for block in ranges.aligned_blocks(*span))
    return tuple((start, 256 - (1 << free)) for start, free in blocks)


def parse_tcp_flags(values: Values) -> Masked:
    """From names that must all hold, as `syn, !ack`, with `|` between alternatives."""
    text = ",".join(map(str, [values] if isinstance(values, str | int) else values))
    return tuple(dict.fromkeys(map(_flags, text.split("|"))))


def _flags(text: str) -> tuple[int, int]:
    value = mask = 0
    for word in _words(text) or ():
        name = word.removeprefix("!")
        if name not in TCP_FLAGS:
            raise MobiusError(f"'{word}' is not a TCP flag: use {', '.join(TCP_FLAGS)}")
        bit = 1 << TCP_FLAGS.index(name)
        if mask & bit:
            raise MobiusError(f"the TCP flag {name} is given twice")
        mask |= bit
        value |= bit if word == name else 0
    return value, mask


def parse_icmp_types(values: Values) -> Ranges | None:
    """Ranges of protocol, type and code, a byte each. None for `any`."""
    words = _words(values)
    return None if words is None else _set_of(words, icmp_messages, EVERY_ICMP)


def icmp_messages(word: str) -> Ranges:
    """What a name, `TYPE` or `TYPE/CODE` means in ICMP and in ICMPv6."""
    meant = []
    for protocol, names in ICMP_TYPES.items():
        if found := _ICMP_NUMBERS.fullmatch(names.get(word, word)):
            types = _checked(int(found[1]), int(found[2] or found[1]), "ICMP type", 255)
            codes = int(found[3] or 0), int(found[4] or found[3] or 255)
            low, high = _checked(*codes, "ICMP code", 255)
            base = protocol << 16
            meant.append((base | types[0] << 8 | low, base | types[1] << 8 | high))
    if not meant:
        raise MobiusError(f"'{word}' is not an ICMP type: use 8, 3/4, or a name as echo-request")
    return tuple(meant)


def parse_states(values: Values) -> Ranges:
    """Positions in `STATES`. `established` takes in `related`."""

    def read(word: str) -> Ranges:
        if word not in STATES:
            raise MobiusError(f"'{word}' is not a state: use {', '.join(STATES)}")
        return ((STATES.index(word), STATES.index("related" if word == "established" else word)),)

    return ranges.union(_set_of(values, read, EVERY_STATE))

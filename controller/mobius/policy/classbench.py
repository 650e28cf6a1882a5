"""ClassBench filter sets and header traces."""

import ipaddress
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mobius.errors import Location, MobiusError
from mobius.pipeline import constants
from mobius.policy.addresses import parse_span, prefixes
from mobius.policy.fields import port_range
from mobius.policy.match import Condition
from mobius.policy.model import AclRule, Verdict

_MASKED = r"0x([0-9a-f]{1,4})\s*/\s*0x([0-9a-f]{1,4})"
_RANGE = r"([0-9]{1,9})\s*:\s*([0-9]{1,9})"
_FILTER = re.compile(
    rf"@\s*(\S+)\s+(\S+)\s+{_RANGE}\s+{_RANGE}\s+{_MASKED}(?:\s+{_MASKED})?", re.IGNORECASE
)


class Header(NamedTuple):
    source: ipaddress.IPv4Address | ipaddress.IPv6Address
    destination: ipaddress.IPv4Address | ipaddress.IPv6Address
    source_port: int
    destination_port: int
    protocol: int


def _lines(path: Path) -> Iterator[tuple[Location, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise MobiusError("not UTF-8 text", Location(str(path), number))
            if text := line.partition("#")[0].strip():
                yield Location(str(path), number), text


def read_filters(path: Path) -> list[AclRule]:
    """The flags column is accepted but not matched: traces carry no flags."""
    rules = []
    for location, text in _lines(path):
        try:
            rules.append(AclRule(_condition(text), Verdict.OUT, location))
        except MobiusError as error:
            raise MobiusError(error.message, location) from None
        if len(rules) >= constants.ACL_RULES:
            raise MobiusError(f"more than {constants.ACL_RULES - 1:,} rules", location)
    return rules


def _condition(text: str) -> Condition:
    found = _FILTER.fullmatch(text)
    if not found:
        raise MobiusError("expected `@SOURCE DESTINATION LOW : HIGH LOW : HIGH 0xPROTOCOL/0xMASK`")
    sources, destinations = (tuple(prefixes([parse_span(text)])) for text in found.group(1, 2))
    if sources[0].ipv6 != destinations[0].ipv6:
        raise MobiusError("one of source and destination is IPv4 and the other IPv6")
    protocol, mask = int(found[7], 16), int(found[8], 16)
    if max(protocol, mask) > 255:
        raise MobiusError("a protocol and its mask are at most 0xFF")
    return Condition(
        sources,
        destinations,
        ((protocol & mask, mask),),
        (port_range(int(found[3]), int(found[4])),),
        (port_range(int(found[5]), int(found[6])),),
    )


def read_trace(path: Path) -> Iterator[Header]:
    """Columns after the fifth are not read. An address is a number, as published, or text."""
    for location, text in _lines(path):
        try:
            header = _header(text.split())
        except ValueError:
            expected = "expected `SOURCE DESTINATION SOURCE_PORT DESTINATION_PORT PROTOCOL`"
            raise MobiusError(expected, location) from None
        yield header


def _header(words: list[str]) -> Header:
    source, destination = (
        ipaddress.IPv4Address(int(word)) if word.isdecimal() else ipaddress.ip_address(word)
        for word in words[:2]
    )
    source_port, destination_port, protocol = map(int, words[2:5])
    in_range = 0 <= source_port < 65536 and 0 <= destination_port < 65536 and 0 <= protocol < 256
    if not in_range or source.version != destination.version:
        raise ValueError
    return Header(source, destination, source_port, destination_port, protocol)

"""Addresses of both families on one line of numbers: IPv4 from 0, and IPv6 from `IPV6`."""

import ipaddress
import socket
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mobius._shared import ranges
from mobius.errors import MobiusError

IPV6 = 1 << 128
EVERY_IPV4 = 0, (1 << 32) - 1
EVERY_IPV6 = IPV6, 2 * IPV6 - 1
BOTH_FAMILIES = EVERY_IPV4, EVERY_IPV6


class Prefix(NamedTuple):
    """`value` is 128 bits wide; an IPv4 address takes the top 32."""

    ipv6: bool
    value: int
    length: int

    def shortened(self, length: int) -> "Prefix":
        return Prefix(self.ipv6, self.value >> (128 - length) << (128 - length), length)


def parse_address(text: str) -> int:
    try:
        if ":" in text:
            return IPV6 + int.from_bytes(socket.inet_pton(socket.AF_INET6, text))
        return int.from_bytes(socket.inet_pton(socket.AF_INET, text))
    except (OSError, ValueError):
        raise _unreadable(text) from None


def parse_span(text: str) -> tuple[int, int]:
    """The first and last address of an address, a CIDR prefix, or a range `FIRST-LAST`."""
    if "/" in text:
        return _parse_network(text)
    if "-" not in text:
        address = parse_address(text)
        return address, address
    first, _, last = text.partition("-")
    try:
        low, high = parse_address(first.rstrip()), parse_address(last.lstrip())
    except MobiusError:
        raise _unreadable(text) from None
    if (low < IPV6) != (high < IPV6):
        raise MobiusError(f"one end of '{text}' is IPv4 and the other IPv6")
    if low > high:
        raise MobiusError(f"the range '{text}' is reversed")
    return low, high


def _parse_network(text: str) -> tuple[int, int]:
    address, _, length = text.partition("/")
    try:
        if not (length.isascii() and length.isdigit()):  # a netmask
            length = str(ipaddress.ip_interface(text).network.prefixlen)
        low = parse_address(address)
        free = (1 << (32 if low < IPV6 else 128) - int(length)) - 1
    except (MobiusError, ValueError):
        raise _unreadable(text) from None
    if low & free:
        network = spell_span(low & ~free, low | free)
        raise MobiusError(f"'{text}' has host bits set; its network is {network}")
    return low, low | free


def _unreadable(text: str) -> MobiusError:
    return MobiusError(f"'{text[:100]}' is not an address, a CIDR prefix or a range")


def prefixes(spans: Iterable[tuple[int, int]]) -> Iterator[Prefix]:
    for low, high in spans:
        for start, free in ranges.aligned_blocks(low, high):
            if start < IPV6:
                yield Prefix(False, start << 96, 32 - free)
            else:
                yield Prefix(True, start - IPV6, 128 - free)


def spell_address(address: int) -> str:
    if address < IPV6:
        return socket.inet_ntop(socket.AF_INET, address.to_bytes(4))
    return socket.inet_ntop(socket.AF_INET6, (address - IPV6).to_bytes(16))


def spell_span(low: int, high: int) -> str:
    """As `parse_span` reads it."""
    if low == high:
        return spell_address(low)
    free = low ^ high
    if free & free + 1 or low & free:
        return f"{spell_address(low)}-{spell_address(high)}"
    return f"{spell_address(low)}/{(32 if low < IPV6 else 128) - free.bit_length()}"

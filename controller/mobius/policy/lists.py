"""Long lists of addresses, and the feeds that they are read from."""

import io
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, MutableSequence
from dataclasses import dataclass
from pathlib import Path

from mobius._shared import ranges
from mobius.errors import Location, MobiusError
from mobius.policy.addresses import IPV6, parse_span

MAX_BYTES = 256 << 20
MAX_ITEMS = 2_000_000


@dataclass(frozen=True)
class Spans:
    """Ranges of one family, in order, that neither overlap nor touch."""

    bits: int
    lows: MutableSequence[int]
    highs: MutableSequence[int]

    @classmethod
    def empty(cls, bits: int) -> "Spans":
        return cls(bits, array("I"), array("I")) if bits == 32 else cls(bits, [], [])

    def overlapping(self, low: int, high: int) -> slice:
        return slice(bisect_left(self.highs, low), bisect_right(self.lows, high))

    def replaced(self, low: int, high: int, inside: Iterable[tuple[int, int]]) -> "Spans":
        """A copy that has only `inside` between two addresses."""
        near = self.overlapping(low - 1, high + 1)
        old = tuple(zip(self.lows[near], self.highs[near], strict=True))
        middle = Spans.empty(self.bits)
        for first, last in ranges.union([*ranges.subtract(old, ((low, high),)), *inside]):
            middle.lows.append(first)
            middle.highs.append(last)
        lows, highs = self.lows[:], self.highs[:]
        lows[near], highs[near] = middle.lows, middle.highs
        return Spans(self.bits, lows, highs)


@dataclass(frozen=True, eq=False)
class AddressList:
    """A set of addresses. A million of IPv4 take 8 MB."""

    ipv4: Spans
    ipv6: Spans

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]] = ()) -> "AddressList":
        narrow, wide = [], []  # a range as one number, which sorts quickly
        for low, high in spans:
            if low < IPV6:
                narrow.append(low << 32 | high)
            else:
                wide.append(low - IPV6 << 128 | high - IPV6)
        return cls(_merged(narrow, 32), _merged(wide, 128))

    def __len__(self) -> int:
        """Its ranges."""
        return len(self.ipv4.lows) + len(self.ipv6.lows)

    def spans(self) -> Iterator[tuple[int, int]]:
        for base, family in ((0, self.ipv4), (IPV6, self.ipv6)):
            for low, high in zip(family.lows, family.highs, strict=True):
                yield base + low, base + high

    def replaced(self, low: int, high: int, inside: Iterable[tuple[int, int]]) -> "AddressList":
        """A copy that has only `inside` between two addresses of one family."""
        if low < IPV6:
            return AddressList(self.ipv4.replaced(low, high, inside), self.ipv6)
        moved = ((first - IPV6, last - IPV6) for first, last in inside)
        return AddressList(self.ipv4, self.ipv6.replaced(low - IPV6, high - IPV6, moved))


def _merged(packed: list[int], bits: int) -> Spans:
    packed.sort()
    spans, mask, end = Spans.empty(bits), (1 << bits) - 1, -2
    for each in packed:
        low, high = each >> bits, each & mask
        if low > end + 1:
            spans.lows.append(low)
            spans.highs.append(end := low if high == low else high)  # one object for both
        elif high > end:
            spans.highs[-1] = end = high
    return spans


def read_feed(path: Path) -> Iterator[tuple[int, int]]:
    """An address, a prefix or a range on each line, with comments after `#` or `;`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MobiusError(f"{path}: {error.strerror}") from None
    except ValueError:
        raise MobiusError(f"{str(path)!r} cannot be the name of a file") from None
    if len(data) > MAX_BYTES:
        raise MobiusError(f"{path}: a list may be at most {MAX_BYTES >> 20} MB")
    items = 0
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace"), 1):
        if text := line.partition("#")[0].partition(";")[0].strip():
            try:
                yield parse_span(text)
            except MobiusError as error:
                message = "not UTF-8 text" if "\0" in line else error.message
                raise MobiusError(message, Location(str(path), number)) from None
            if (items := items + 1) > MAX_ITEMS:
                raise MobiusError(f"more than {MAX_ITEMS:,} items", Location(str(path), number))

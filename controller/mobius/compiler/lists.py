"""Lists of addresses, as the entries of p4src/v1model/lists.p4.

The addresses are halved until a prefix has no more ranges than an entry has slots. An entry
depends only on the addresses under its prefix, so a small change to a list changes few entries.
"""

import functools
import heapq
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mobius.compiler.entries import Entry, Key, entry
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.fields import ListFile
from mobius.policy.lists import AddressList, Spans
from mobius.policy.model import AclRule

ENDS = "sources", "destinations"
FAMILIES = "ipv4", "ipv6"
_SLOTS = {32: constants.IPV4_SLOTS, 128: constants.IPV6_SLOTS}
_GROUP_BITS = 32 - constants.LIST_TOP_BITS  # of IPv4, under the bits that are matched exactly


class _Node(NamedTuple):
    """A prefix."""

    start: int
    free: int  # bits

    @property
    def end(self) -> int:
        return self.start | (1 << self.free) - 1

    def halves(self) -> tuple["_Node", "_Node"]:
        free = self.free - 1
        return _Node(self.start, free), _Node(self.start | 1 << free, free)


class ListBits:
    """Gives each list that an ACL names a bit, among those of its end."""

    def __init__(self, rules: Sequence[AclRule]) -> None:
        files: tuple[set[str], set[str]] = set(), set()
        for rule in rules:
            named = rule.condition.source_list, rule.condition.destination_list
            for known, (file, _) in zip(files, named, strict=True):
                known.update([file] if file else ())
                if len(known) > constants.LISTS:
                    message = f"more than {constants.LISTS} lists of sources, or of destinations"
                    raise MobiusError(message, rule.location)
        self._files = [sorted(each) for each in files]

    @property
    def used(self) -> int:
        """A bit for each end that has lists."""
        return sum(1 << end for end, files in enumerate(self._files) if files)

    def keys(self, *named: ListFile) -> dict[str, Key]:
        """For a source's list and a destination's."""
        keys: dict[str, Key] = {}
        for end, files, (file, negate) in zip(ENDS, self._files, named, strict=True):
            if file:
                bit = 1 << files.index(file)
                keys[f"{end[:-1]}_lists"] = 0 if negate else bit, bit
        return keys

    def entries(self, lists: Mapping[str, AddressList]) -> Iterator[Entry]:
        for end, files in zip(ENDS, self._files, strict=True):
            if files:
                yield from _listed(f"listed_{end}", tuple(lists[file] for file in files))


@functools.lru_cache(len(ENDS))  # most changes of a policy keep its lists
def _listed(control: str, lists: tuple[AddressList, ...]) -> list[Entry]:
    entries: list[Entry] = []
    for family in FAMILIES:
        spans, members = overlaid([getattr(each, family) for each in lists])
        entries += _entries(control, spans, _Node(0, spans.bits), members)
        for start in range(0, 1 << 32, 1 << _GROUP_BITS) if spans.bits == 32 else ():
            entries += _maps(control, spans, _Node(start, _GROUP_BITS))
    return entries


def overlaid(lists: Sequence[Spans]) -> tuple[Spans, list[int] | None]:
    """Ranges that do not overlap, and a bit for each list that has each of them."""
    if len(lists) == 1:
        return lists[0], None

    def edges(index: int, spans: Spans) -> Iterator[tuple[int, int]]:
        for low, high in zip(spans.lows, spans.highs, strict=True):
            yield from ((low, 1 << index), (high + 1, 1 << index))

    parts, members, inside, start = Spans.empty(lists[0].bits), [], 0, 0
    for point, bit in heapq.merge(*(edges(*each) for each in enumerate(lists))):
        if inside and point > start:
            parts.lows.append(start)
            parts.highs.append(point - 1)
            members.append(inside)
        inside, start = inside ^ bit, point
    return parts, members


def _fits(spans: Spans, node: _Node, part: slice) -> bool:
    is_narrow = node.free <= spans.bits - constants.LIST_TOP_BITS
    return is_narrow and part.stop - part.start <= _SLOTS[spans.bits]


def _entries(
    control: str, spans: Spans, top: _Node, members: Sequence[int] | None = None
) -> Iterator[Entry]:
    waiting, bits = [top], spans.bits
    family = FAMILIES[bits == 128]
    while waiting:
        node = waiting.pop()
        part = spans.overlapping(node.start, node.end)
        if part.start == part.stop:
            continue
        first = max(node.start, spans.lows[part.start])
        last = min(node.end, spans.highs[part.stop - 1])
        if _fits(spans, node, part):
            yield entry(
                f"{control}.{family}",
                {
                    "top": node.start >> bits - constants.LIST_TOP_BITS,
                    "address": (node.start, bits - node.free),
                },
                f"{family}_ranges",
                lows=_packed([first, *spans.lows[part][1:]], bits),
                highs=_packed([*spans.highs[part][:-1], last], bits),
                lists=_packed(
                    members[part] if members else [1] * (part.stop - part.start), constants.LISTS
                ),
            )
        else:
            if part.stop - part.start > _SLOTS[bits]:  # skips the halvings that part nothing
                free = (first ^ last).bit_length()
                node = _Node(first >> free << free, free)
            waiting += node.halves()


def _maps(control: str, spans: Spans, group: _Node) -> Iterator[Entry]:
    """For each /16 of a group that needs several entries, the /24s that have an address."""
    if _fits(spans, group, spans.overlapping(group.start, group.end)):
        return
    lows, highs = spans.lows, spans.highs
    for top in range(group.start >> 16, (group.end >> 16) + 1):
        part, occupied = spans.overlapping(top << 16, top << 16 | 0xFFFF), 0
        index, base = part.start, top << 8
        while index < part.stop:
            last = min(255, (highs[index] >> 8) - base)
            occupied |= (2 << last) - (1 << max(0, (lows[index] >> 8) - base))
            index = bisect_right(highs, base + last << 8 | 255, index + 1, part.stop)
        yield entry(f"{control}.ipv4_map", {"top": top}, "ipv4_networks", occupied=occupied)


def _packed(values: Sequence[int], bits: int) -> int:
    packed = 0
    for value in reversed(values):
        packed = packed << bits | value
    return packed


def differences(
    control: str, old: AddressList, new: AddressList
) -> Iterator[tuple[list[Entry], list[Entry]]]:
    """The old and the new entries of each prefix under which two lists differ."""
    for before, after in ((old.ipv4, new.ipv4), (old.ipv6, new.ipv6)):
        waiting = [] if before is after else [_Node(0, before.bits)]
        while waiting:
            node = waiting.pop()
            was, now = (each.overlapping(node.start, node.end) for each in (before, after))
            if (
                was.stop - was.start == now.stop - now.start
                and before.lows[was] == after.lows[now]
                and before.highs[was] == after.highs[now]
            ):
                continue
            if before.bits == 32 and node.free == _GROUP_BITS:
                yield list(_maps(control, before, node)), list(_maps(control, after, node))
            if _fits(before, node, was) or _fits(after, node, now):
                yield list(_entries(control, before, node)), list(_entries(control, after, node))
            else:
                waiting += node.halves()

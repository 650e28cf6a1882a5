"""Sorts signatures' header conditions into classes, one bit each, and fills the class tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

from mobius.compiler.entries import Entry, Key, entry
from mobius.pipeline import constants
from mobius.rules.trigger import ANY_PORT, Addresses, Ranges, Scope

TCP, UDP = 6, 17
_ALL_FLAGS = frozenset(range(256))


def overlap(first: Scope, second: Scope) -> bool:
    """Whether one flow, in either direction, could have packets in both scopes."""
    turned = Scope(
        second.protocols,
        second.destinations,
        second.sources,
        second.destination_ports,
        second.source_ports,
    )
    return any(
        _meet(first.protocols, other.protocols)
        and _meet(first.source_ports, other.source_ports)
        and _meet(first.destination_ports, other.destination_ports)
        and any(
            _meet(getattr(first.sources, family), getattr(other.sources, family))
            and _meet(getattr(first.destinations, family), getattr(other.destinations, family))
            for family in ("v4", "v6")
        )
        for other in (second, turned)
    )


def _meet(first: Ranges, second: Ranges) -> bool:
    return any(a <= d and c <= b for a, b in first for c, d in second)


def within(ranges: Ranges, allowed: Iterable[int]) -> bool:
    return all(set(range(low, high + 1)) <= set(allowed) for low, high in ranges)


def _join(values: list[Any]) -> Any:
    """The least condition that all of one field's `values` imply."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        return distinct[0]
    if None in distinct or isinstance(distinct[0], bool):
        return None
    if isinstance(distinct[0], Addresses):
        return Addresses(_join([a.v4 for a in distinct]), _join([a.v6 for a in distinct]))
    if isinstance(distinct[0], frozenset):
        return frozenset().union(*distinct)
    merged: list[tuple[int, int]] = []
    for low, high in sorted(pair for ranges in distinct for pair in ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def _union(scopes: Sequence[Scope]) -> Scope:
    joined = {f.name: _join([getattr(scope, f.name) for scope in scopes]) for f in fields(Scope)}
    joined["established"] = bool(joined["established"])
    return Scope(**joined)


class Classes:
    """A class may be wider than its members, unless it was added as exact."""

    def __init__(self) -> None:
        self.scopes: list[Scope] = []
        self.exact = 0

    def add(self, members: Sequence[Scope], exact: bool = False) -> int:
        bit = 1 << len(self.scopes)
        self.scopes.append(_union(members))
        self.exact |= bit if exact else 0
        return bit

    def share(self, groups: Sequence[Sequence[Scope]], bits: int) -> list[int]:
        """A class for each group. If bits are short, the last groups share with similar ones."""
        own = len(groups) if len(groups) <= bits else bits * 3 // 4
        masks = [self.add(group) for group in groups[:own]] + [0] * (len(groups) - own)
        rest = sorted(range(own, len(groups)), key=lambda index: _likeness(groups[index][0]))
        size = -(-len(rest) // max(1, bits - own))
        for start in range(0, len(rest), size or 1):
            chunk = rest[start : start + size]
            bit = self.add([scope for index in chunk for scope in groups[index]])
            for index in chunk:
                masks[index] = bit
        return masks

    def entries(self) -> Iterator[Entry]:
        yield from self._kind_entries()
        yield from self._flow_state_entries()
        for table, name in (("source", "sources"), ("destination", "destinations")):
            for ipv6, family, width in ((0, "v4", 32), (1, "v6", 128)):
                spans = _spans(self._masks(getattr(getattr(s, name), family) for s in self.scopes))
                for value, length, mask in _prefixes(spans, width):
                    prefix = value << (128 - width), length
                    match: dict[str, Key] = {"ipv6": ipv6, "value": prefix}
                    yield entry(f"{table}_classes", match, "allow", classes=mask)
        for table, name in (
            ("source_port", "source_ports"),
            ("destination_port", "destination_ports"),
            ("length", "payload_lengths"),
        ):
            for low, high, mask in _spans(self._masks(getattr(s, name) for s in self.scopes)):
                if mask:
                    yield entry(
                        f"{table}_classes", {"value": (low, high)}, "allow", 1, classes=mask
                    )

    @staticmethod
    def _masks(values: Iterable[Any]) -> dict[Any, int]:
        masks: defaultdict[Any, int] = defaultdict(int)
        for index, value in enumerate(values):
            masks[value] |= 1 << index
        return masks

    def _kind_entries(self) -> Iterator[Entry]:
        kinds = [0] * 512
        for low, high, mask in _spans(self._masks(s.protocols for s in self.scopes)):
            kinds[low : high + 1] = [mask] * (high + 1 - low)
        for flags, mask in self._masks(s.tcp_flags for s in self.scopes).items():
            for value in _ALL_FLAGS if flags is None else flags:
                kinds[256 + value] |= mask & kinds[TCP]
        for kind, mask in enumerate(kinds):
            if mask:
                yield entry("kind_classes", {"value": kind}, "allow", classes=mask)

    def _flow_state_entries(self) -> Iterator[Entry]:
        flow_states = {
            constants.FLOW_STATE_UNKNOWN: (None, False),
            constants.FLOW_STATE_OPENING_TO_CLIENT: (False, False),
            constants.FLOW_STATE_OPENING_TO_SERVER: (True, False),
            constants.FLOW_STATE_OPEN_TO_CLIENT: (False, True),
            constants.FLOW_STATE_OPEN_TO_SERVER: (True, True),
        }
        for flow_state, (to_server, is_open) in flow_states.items():
            mask = 0
            for index, scope in enumerate(self.scopes):
                certain = scope.to_server in (None, to_server) and scope.established <= is_open
                # The host may call a connection open, or turn it round, before the switch does.
                possible = not is_open or scope.to_server in (None, to_server)
                mask |= (certain if self.exact >> index & 1 else possible) << index
            yield entry("flow_state_classes", {"value": flow_state}, "allow", classes=mask)


def address_lists(scopes: Iterable[Scope]) -> list[list[Scope]]:
    """Group scopes that differ in one address field only, whose union is therefore exact."""
    nothing = Addresses((), ())
    choices = {s: (replace(s, sources=nothing), replace(s, destinations=nothing)) for s in scopes}
    takers = Counter(rest for pair in choices.values() for rest in pair)
    groups: defaultdict[Scope, list[Scope]] = defaultdict(list)
    for scope, pair in choices.items():
        groups[max(pair, key=takers.__getitem__)].append(scope)
    return list(groups.values())


def _likeness(scope: Scope) -> tuple[Any, ...]:
    ports = scope.source_ports, scope.destination_ports
    return scope.protocols, [side == ANY_PORT for side in ports], str(scope.to_server), ports


def _spans(masks: Mapping[Ranges, int]) -> list[tuple[int, int, int]]:
    """Disjoint spans from 0 up, each with the bits of the ranges that hold it."""
    toggles: defaultdict[int, int] = defaultdict(int, {0: 0})
    for ranges, mask in masks.items():
        for low, high in ranges:
            toggles[low] ^= mask
            toggles[high + 1] ^= mask
    spans, current = [], 0
    for low, end in pairwise(sorted(toggles)):
        current ^= toggles[low]
        spans.append((low, end - 1, current))
    return spans


def _prefixes(spans: list[tuple[int, int, int]], width: int) -> Iterator[tuple[int, int, int]]:
    """LPM entries for the spans. Each block gets its commonest mask, then its exceptions."""
    end = spans[-1][1] + 1 if spans else 0
    if end < 1 << width:
        spans = [*spans, (end, (1 << width) - 1, 0)]
    # Cutting at /8 keeps a long list of hosts to one entry each, inside HOME_NET and outside it.
    shift = width - 8
    blocks: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for low, high, mask in spans:
        for block in range(low >> shift, (high >> shift) + 1):
            blocks[block].append(
                (max(low, block << shift), min(high, (block + 1 << shift) - 1), mask)
            )
    everywhere = _commonest(spans)
    if everywhere:
        yield 0, 0, everywhere
    for block, parts in blocks.items():
        usual = _commonest(parts)
        if usual != everywhere:
            yield block << shift, 8, usual
        for low, high, mask in parts:
            while mask != usual and low <= high:
                size = min(low & -low or 1 << width, 1 << (high + 1 - low).bit_length() - 1)
                yield low, width + 1 - size.bit_length(), mask
                low += size


def _commonest(spans: Iterable[tuple[int, int, int]]) -> int:
    cost: Counter[int] = Counter()
    for low, high, mask in spans:
        cost[mask] += (high + 1 - low).bit_length()
    return cost.most_common(1)[0][0]

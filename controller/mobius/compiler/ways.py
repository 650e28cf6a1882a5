"""Which of the classifier's ways holds each pair of a source and a destination prefix.

The switch takes the best answer of all ways, so any choice is correct. It decides only how much is
copied: within a way, a pair is copied under each narrower pair.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from mobius.pipeline import constants
from mobius.policy.addresses import Prefix

_WIDE = {False: 8, True: 16}  # the longest wide prefix, for IPv4 and IPv6
_TOLERATED_COPIES = 8  # of each test, on average
_MOST_ROUNDS = 8

T = TypeVar("T")


class Pair(NamedTuple):
    source: Prefix
    destination: Prefix


class Prefixes(Generic[T]):
    def __init__(self, values: Mapping[Prefix, T]) -> None:
        self.values = values
        self.lengths = sorted({prefix.length for prefix in values})

    def covering(self, prefix: Prefix) -> Iterator[T]:
        for length in self.lengths:
            if length > prefix.length:
                return
            if (value := self.values.get(prefix.shortened(length))) is not None:
                yield value


def by_width(pairs: Iterable[Pair]) -> dict[Pair, int]:
    """By which of the two prefixes are wide. This suits most ACLs."""
    return {
        pair: 2 * (pair.source.length <= (wide := _WIDE[pair.source.ipv6]))
        + (pair.destination.length <= wide)
        for pair in pairs
    }


def choices(tests: Mapping[Pair, int]) -> Iterator[dict[Pair, int]]:
    """A way for each pair, given its number of tests. The choice likelier to fit comes first."""
    usual = by_width(tests)
    copies = _Copies(tests, usual)
    tolerable = copies.total() <= _TOLERATED_COPIES * sum(tests.values())
    if tolerable:
        yield usual
    copies.reduce()
    yield dict(zip(tests, copies.ways, strict=True))
    if not tolerable:
        yield usual  # the estimate does not know that equal lists are stored once


def _chains(prefixes: list[Prefix]) -> tuple[list[int], list[list[int]]]:
    """Each item's prefix as a number, and for each number those that cover it, itself last."""
    numbers = {prefix: number for number, prefix in enumerate(dict.fromkeys(prefixes))}
    nested = Prefixes(numbers)
    return [numbers[p] for p in prefixes], [list(nested.covering(p)) for p in numbers]


class _Copies:
    """An estimate of the entries that copying adds. Pairs and prefixes go by their numbers."""

    def __init__(self, tests: Mapping[Pair, int], ways: Mapping[Pair, int]) -> None:
        self.ways = [ways[pair] for pair in tests]
        self._tests = list(tests.values())
        self._sources, source_chains = _chains([pair.source for pair in tests])
        destinations, destination_chains = _chains([pair.destination for pair in tests])
        self._wider_sources = [chain[:-1] for chain in source_chains]

        under: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for pair, (source, destination) in enumerate(zip(self._sources, destinations, strict=True)):
            under[source][destination] = pair
        self._wider_pairs = [
            [
                other
                for wider in source_chains[source]
                for other in map(under[wider].get, destination_chains[destination])
                if other is not None and other != pair
            ]
            for pair, (source, destination) in enumerate(
                zip(self._sources, destinations, strict=True)
            )
        ]
        # A source inherits once, however many pairs it has, so they share that cost.
        self._shares = [1 / len(under[source]) for source in self._sources]

        every_way = range(constants.ACL_WAYS)
        self._pairs_at = [[0] * len(source_chains) for _ in every_way]
        self._sources_below = [[0.0] * len(source_chains) for _ in every_way]
        self._pairs_below = [[0] * len(self.ways) for _ in every_way]
        for pair in range(len(self.ways)):
            self._count(pair, 1)

    def total(self) -> float:
        return sum(self._given(pair, way) for pair, way in enumerate(self.ways))

    def reduce(self) -> None:
        """Move each pair to the way where it costs least, until none gains."""
        for _ in range(_MOST_ROUNDS):
            before = list(self.ways)
            for pair, way in enumerate(before):
                costs = self._costs(pair)
                if min(costs) < costs[way] - 0.01:
                    self._count(pair, -1)
                    self.ways[pair] = costs.index(min(costs))
                    self._count(pair, 1)
            if self.ways == before:
                return

    def _count(self, pair: int, sign: int) -> None:
        way, source = self.ways[pair], self._sources[pair]
        self._pairs_at[way][source] += sign
        for wider in self._wider_sources[source]:
            self._sources_below[way][wider] += sign * self._shares[pair]
        for wider in self._wider_pairs[pair]:
            self._pairs_below[way][wider] += sign

    def _given(self, pair: int, way: int) -> float:
        """Its destination goes to each narrower source, and its tests to each narrower pair."""
        destinations = self._sources_below[way][self._sources[pair]]
        return destinations + self._tests[pair] * self._pairs_below[way][pair]

    def _costs(self, pair: int) -> list[float]:
        """In each way, what it would give and what it would inherit."""
        wider_sources = self._wider_sources[self._sources[pair]]
        costs = [
            self._given(pair, way) + self._shares[pair] * sum(at[wider] for wider in wider_sources)
            for way, at in enumerate(self._pairs_at)
        ]
        for wider in self._wider_pairs[pair]:
            costs[self.ways[wider]] += self._tests[wider]
        return costs

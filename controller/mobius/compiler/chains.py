"""The policy graph: its checks, and the passes that it becomes."""

import graphlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from mobius._shared.wording import counted
from mobius.compiler.classifier import transport_keys
from mobius.compiler.entries import LANES, Entry, entry, next_code
from mobius.compiler.lanes import Reach, lane_entries
from mobius.compiler.profile import Profile
from mobius.compiler.signatures import Search
from mobius.errors import Location, MobiusError
from mobius.pipeline import constants
from mobius.policy.addresses import Prefix
from mobius.policy.fields import EVERY_ADDRESS
from mobius.policy.match import Condition
from mobius.policy.model import Custom, HeaderTest, MemoryCell, Next, NthPacket, Pattern

OUT = next_code(constants.NEXT_OUT)


@dataclass(frozen=True)
class Pass:
    """One ID of the policy memory. `on_match` and `on_mismatch` are next codes."""

    name: str
    summary: str
    on_match: int
    on_mismatch: int
    location: Location | None = None
    owner: int | None = None  # the operator's policy that this is, or is a part of


def policy_of(code: int) -> int | None:
    return code & 0xFFFF if code >> 16 == constants.NEXT_POLICY else None


def to_policy(number: int) -> int:
    return next_code(constants.NEXT_POLICY, number)


class Memory:
    """Fills the policy memory. The operator's IDs stay; further passes take the free ones."""

    def __init__(self, cells: Mapping[int, MemoryCell], profile: Profile) -> None:
        self.passes: dict[int, Pass] = {}
        self.entries: list[Entry] = []
        self.profile = profile
        self._header_room = profile.capacities["header_tests"]
        self._patterns = 0
        self._last_id = profile.capacities["policy_memory"]
        self._free = (n for n in range(self._last_id, 0, -1) if n not in cells)

    def add_signatures(self, searches: list[Search]) -> int:
        """Returns where `out` now leads."""
        following = OUT
        for search in reversed(searches):
            number = self._spare(None)
            kind = constants.NEXT_DROP_SIGNATURE if search.drops else constants.NEXT_FLAG
            summary = counted(len(search.patterns), "pattern")
            self._store(
                number,
                Pass(search.name, summary, next_code(kind), following),
                "search_signatures",
                fold=search.fold,
                instant=search.instant,
                deep=search.deep,
                shallow=search.shallow,
                depth=search.depth,
            )
            self.entries += lane_entries(number, search.patterns)
            following = to_policy(number)
        return following

    def add(
        self,
        number: int,
        cell: MemoryCell,
        code: Callable[[Next, Location | None], int],
        capacity: int | None,
    ) -> None:
        if number > self._last_id:
            raise MobiusError(f"this target's policy IDs end at {self._last_id:,}", cell.location)
        on_match = code(cell.on_match, cell.location)
        on_mismatch = code(cell.on_mismatch, cell.location)

        def described(summary: str, name: str = cell.name, otherwise: int = on_mismatch) -> Pass:
            return Pass(name, summary, on_match, otherwise, cell.location, number)

        if isinstance(cell.test, NthPacket):
            stored = described(f"from packet {cell.test.n}")
            self._store(number, stored, "count_packets", nth=cell.test.n)
        elif isinstance(cell.test, Custom):
            if self.profile.tna:
                raise MobiusError("`custom` is for a changed v1model program", cell.location)
            stored = described(cell.test.action)
            self._store(number, stored, cell.test.action, **dict(cell.test.arguments))
        elif isinstance(cell.test, HeaderTest):
            self._header_room -= sum(c.combinations for c in cell.test.alternatives)
            if self._header_room < 0:
                raise MobiusError("the table of header tests is full here", cell.location)
            self._store(number, described("header test"), "test_headers")
            tests = (e for c in cell.test.alternatives for e in _header_entries(number, c))
            self.entries += dict.fromkeys(tests)
        else:
            parts = list(self._parts(cell.test.patterns, capacity, cell.location))
            self._patterns += sum(len(patterns) for _, patterns in parts)
            if self._patterns > (most := self.profile.capacities[LANES]):
                needs = f"needs {self._patterns:,} entries in {LANES}, which holds {most:,}"
                raise MobiusError(f"up to here, the policy {needs}", cell.location)
            numbers = [number, *(self._spare(cell.location) for _ in parts[1:])]
            after = [*map(to_policy, numbers[1:]), on_mismatch]
            for index, (fold, patterns) in enumerate(parts):
                name = f"{cell.name} ({index + 1}/{len(parts)})" if parts[1:] else cell.name
                stored = described(counted(len(patterns), "pattern"), name, after[index])
                self._store(numbers[index], stored, "search_patterns", fold=fold)
                group = dict.fromkeys(patterns, Reach())
                self.entries += lane_entries(numbers[index], group)

    def _parts(
        self, patterns: tuple[Pattern, ...], capacity: int | None, location: Location | None
    ) -> Iterator[tuple[bool, list[bytes]]]:
        """A search either folds case or does not, and holds at most `capacity` patterns."""
        for pattern in patterns:
            if len(pattern.data) > self.profile.key_bytes:
                raise MobiusError(
                    f"the pattern {pattern.data[:40]!r} is longer than the "
                    f"{self.profile.key_bytes} bytes that the switch matches exactly; "
                    "shorten it, or write it as a rule",
                    location,
                )
            if self.profile.tna and pattern.data.startswith(b"\0") and pattern.data[1:]:
                raise MobiusError(
                    f"the pattern {pattern.data!r} starts with a zero byte, which Tofino cannot "
                    "tell from a byte that it has not seen; write it as a rule",
                    location,
                )
        folded = {p.data.lower(): None for p in patterns if p.nocase}
        exact = {p.data: None for p in patterns if not p.nocase}
        if folded and all(data.lower() == data.upper() for data in exact):
            folded, exact = folded | exact, {}
        if not patterns:
            yield False, []
        for fold, group in ((False, list(exact)), (True, list(folded))):
            size = capacity or len(patterns) or 1
            for start in range(0, len(group), size):
                yield fold, group[start : start + size]

    def _spare(self, location: Location | None) -> int:
        number = next(self._free, None)
        if number is None:
            raise MobiusError(f"all {self._last_id:,} policy IDs are taken", location)
        return number

    def _store(self, number: int, stored: Pass, action: str, /, **arguments: int) -> None:
        self.passes[number] = stored
        branches = {"on_match": stored.on_match, "on_mismatch": stored.on_mismatch}
        self.entries.append(
            entry("policy_memory", {"policy": number}, action, **arguments, **branches)
        )


def _header_entries(number: int, condition: Condition) -> Iterator[Entry]:
    def masked(prefix: Prefix) -> tuple[int, int]:
        return prefix.value, (1 << 128) - (1 << 128 - prefix.length)

    either_family = condition.sources == condition.destinations == EVERY_ADDRESS
    for source, destination in condition.address_pairs():
        for test in condition.transport_tests():
            match = {
                "policy": number,
                "ipv6": (0, 0) if either_family else (int(source.ipv6), 1),
                "source": masked(source),
                "destination": masked(destination),
                **transport_keys(test),
                "tcp_flags": test.details[0].tcp_flags if test.details else (0, 0),
            }
            yield entry("header_tests", match, "headers_match", 1)


def chain_lengths(passes: Mapping[int, Pass]) -> dict[int, int]:
    """The most passes that a packet can take from each ID on. Refuses a cycle."""
    successors = {
        number: [n for n in map(policy_of, (each.on_match, each.on_mismatch)) if n is not None]
        for number, each in passes.items()
    }
    lengths: dict[int, int] = {}
    try:
        for number in graphlib.TopologicalSorter(successors).static_order():
            lengths[number] = 1 + max((lengths[n] for n in successors[number]), default=0)
    except graphlib.CycleError as error:
        cycle = [passes[number] for number in reversed(error.args[1])]
        names = [each.name for each in cycle]
        shown = names if len(names) <= 9 else [*names[:4], "...", *names[-4:]]
        message = f"the policies form a cycle: {' -> '.join(shown)}"
        raise MobiusError(message, cycle[0].location) from None
    return lengths

"""The policy memory and its patterns, for lanes that are TCAMs with a short key."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from mobius.compiler.entries import LANES, Entry, Key, entry, next_code
from mobius.compiler.lanes import pattern_of
from mobius.compiler.tna.rows import Row, ranked
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna

_CASE_BIT = 0x20
_WHOLE_PAYLOAD = {"instant": 0, "deep": tna.EVERY_PACKET, "shallow": 0, "depth": 0}
_FLAG = next_code(constants.NEXT_FLAG)


class _Search(NamedTuple):
    patterns: tuple[tuple[bytes, int], ...]  # each with its classes
    fold: bool
    flags: bool  # a match only asks the host to look


def search_entries(memory: Sequence[Entry], lanes: Sequence[Entry]) -> Iterator[Entry]:
    groups: dict[Key, dict[bytes, int]] = {}
    for lane in lanes:
        reach = dict(lane.arguments)
        classes = reach["anywhere"] | reach["near"] or tna.EVERY_PACKET
        groups.setdefault(dict(lane.match)["group"], {})[pattern_of(lane)] = classes

    searches = [cell for cell in memory if cell.action.startswith("search_")]
    if len(searches) > tna.SEARCHES:
        raise MobiusError(f"the policy has {len(searches)} searches; Tofino holds {tna.SEARCHES}")
    yield from (cell for cell in memory if not cell.action.startswith("search_"))
    found = tuple(
        _Search(
            tuple(groups.get(dict(cell.match)["policy"], {}).items()),
            bool(dict(cell.arguments)["fold"]),
            dict(cell.arguments)["on_match"] == _FLAG,
        )
        for cell in searches
    )
    skimmed = _skimmed(found)
    for number, cell in enumerate(searches):
        arguments = _WHOLE_PAYLOAD | dict(cell.arguments)
        del arguments["fold"]
        arguments |= {"search": number, "skims": number in skimmed}
        yield entry("policy_memory", dict(cell.match), "search_payload", **arguments)
        yield from _skim_entries(number, skimmed.get(number, ()))
    yield from _pattern_entries(found)


@lru_cache(1)  # each change of the steering translates the whole policy again
def _pattern_entries(searches: tuple[_Search, ...]) -> list[Entry]:
    flagging = {number for number, search in enumerate(searches) if search.flags}
    lanes = [row for number, search in enumerate(searches) for row in _lane_rows(number, search)]
    long = [
        Row(number, *_key(pattern, search.fold), classes)
        for number, search in enumerate(searches)
        for pattern, classes in search.patterns
        if len(pattern) > tna.LANE_KEY_BYTES
    ]
    entries = []
    for rank, row in ranked(lanes, tna.PATTERN_ROWS // 2, flagging):
        match: dict[str, Key] = {"search": row.search}
        for at in range(tna.LANE_KEY_BYTES):
            match[f"byte{at}"] = row.value >> 8 * at & 0xFF, row.mask >> 8 * at & 0xFF
        action = "candidate" if row.is_candidate else "found"
        entries.append(entry(LANES, match, action, rank, classes=row.classes))
    for rank, row in ranked(long, tna.PATTERN_ROWS // 2, flagging):
        match = {"search": row.search, "bytes": (row.value, row.mask)}
        entries.append(entry("long_patterns", match, "confirm", rank, classes=row.classes))
    return entries


def _lane_rows(number: int, search: _Search) -> Iterator[Row]:
    """Each pattern's classes include those of its suffixes."""
    patterns, ends = dict(search.patterns), dict[bytes, bool]()
    for pattern in patterns:
        end = pattern[-tna.LANE_KEY_BYTES :]
        ends[end] = ends.get(end, False) or end != pattern
    for end, is_candidate in ends.items():
        suffixes = (end[start:] for start in range(len(end)))
        classes = next((patterns[suffix] for suffix in suffixes if suffix in patterns), 0)
        yield Row(number, *_key(end, search.fold), classes, is_candidate)


def _skimmed(searches: Sequence[_Search]) -> dict[int, list[tuple[int, int]]]:
    """The keys of each search that the skim's tables have room for. The smallest come first."""
    keys = [
        sorted(
            {_key(pattern[-tna.SKIM_KEY_BYTES :], search.fold) for pattern, _ in search.patterns}
        )
        for search in searches
    ]
    room, chosen = tna.SKIM_ROWS // 2, {}
    for number, own in sorted(enumerate(keys), key=lambda each: len(each[1])):
        room -= len(own) * tna.WINDOW_BYTES
        if room >= 0:
            chosen[number] = own
    return chosen


def _skim_entries(search: int, keys: Iterable[tuple[int, int]]) -> Iterator[Entry]:
    for key, after, window in product(keys, range(tna.WINDOW_BYTES), range(tna.SKIM_WINDOWS)):
        value, mask = (divmod(part << 8 * after, 1 << 8 * tna.WINDOW_BYTES) for part in key)
        match: dict[str, Key] = {
            "search": search,
            "before": (value[0], mask[0]),
            "window": (value[1], mask[1]),
        }
        yield entry(f"skim{window}", match, f"stop_at{window}", 1)


def _key(pattern: bytes, fold: bool) -> tuple[int, int]:
    values, masks = zip(*_masked_bytes(pattern, fold), strict=True)
    return int.from_bytes(values), int.from_bytes(masks)


def _masked_bytes(pattern: bytes, fold: bool) -> Iterator[tuple[int, int]]:
    for byte in pattern:
        mask = 0xFF ^ _CASE_BIT if fold and bytes([byte]).isalpha() else 0xFF
        yield byte & mask, mask

"""Each service's map written out, bundle by bundle: the chip cannot divide."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mobius.compiler.entries import Entry, Key, entry
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna

_NEVER = 2**32 - 1


class Map(NamedTuple):
    service: Key
    spread: dict[str, int]  # the arguments of its entry in v1model's `service_cores`
    members: list[int]
    homes: list[int]  # each bundle's core


def maps(tables: Mapping[str, Sequence[Entry]]) -> Iterator[Map]:
    buckets, spares = (
        {tuple(dict(row.match).values()): dict(row.arguments)["core_id"] for row in tables[table]}
        for table in ("buckets", "spare_cores")
    )
    for row in tables["service_cores"]:
        service, spread = dict(row.match)["service"], dict(row.arguments)
        if row.action == "use_core":
            yield Map(service, {}, [spread["core"]], [spread["core"]] * tna.HASH_BUNDLES)
            continue
        packed = (spread["members"] >> 16 * n & 0xFFFF for n in range(constants.SERVICE_CORES))
        members = list(dict.fromkeys(packed))
        homes = [
            buckets.get((service, bucket), spares.get((service, part), members[0]))
            for bucket, part in _places(spread["span"], spread["buckets"])
        ]
        yield Map(service, spread, members, homes)


def steering_entries(tables: Mapping[str, Sequence[Entry]]) -> Iterator[Entry]:
    """The searcher's."""
    for service, spread, members, homes in maps(tables):
        if spread:
            yield from _hash_entries(service, spread)
        for bundle, home in enumerate(homes):
            others = [core for core in members if core != home] or [home]
            second = others[bundle // len(members) % len(others)]
            match = {"service": service, "bundle": bundle}
            yield entry("bundles", match, "choose", core=home, second_core=second)
    for row in tables["core_standings"]:
        if dict(row.arguments)["rank"] >= constants.STANDING_LENT:
            yield entry("core_standings", dict(row.match), "stay")


def _places(span: int, buckets: int) -> Iterator[tuple[int, int]]:
    """Each bundle's bucket, and its slice if that bucket has no core."""
    for bundle in range(tna.HASH_BUNDLES):
        bucket = bundle % span
        part = bundle * constants.SPARE_SLICES // tna.HASH_BUNDLES
        yield bucket if bucket < buckets else bucket - span // 2, part


def _hash_entries(service: Key, spread: Mapping[str, int]) -> Iterator[Entry]:
    threshold = _NEVER if spread["sensor"] else spread["threshold"]
    moves = not (spread["stateful"] or spread["safe"] or spread["sensor"])
    for whole in (0, 1):
        match = {"service": service, "whole": whole}
        if whole and not spread["by_addresses"]:
            yield entry("service_cores", match, "by_flow", threshold=threshold, moves=moves)
        else:
            yield entry("service_cores", match, "by_addresses", threshold=threshold)

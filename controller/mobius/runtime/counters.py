"""The switch's counters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mobius._shared.messages import p4r
from mobius.pipeline import constants
from mobius.runtime.connection import Connection
from mobius.runtime.frames import names
from mobius.runtime.pipeline import Pipeline
from mobius.runtime.tables import UPDATES_PER_REQUEST

_Place = tuple[int, int] | None  # a counter's ID and an index


class Count(NamedTuple):
    packets: int = 0
    bytes: int = 0


class Branches(NamedTuple):
    match: int = 0
    mismatch: int = 0


@dataclass(frozen=True)
class Counters:
    """Since the pipeline was loaded. received = forwarded + consumed + all that were dropped."""

    received: Count
    forwarded: Count
    consumed: Count  # given to a core and not to the wire
    copied: Count  # given to a core, and forwarded or dropped too
    flagged: Count
    handed_back: Count
    blocked: Count  # by address; they are among those that the ACL dropped
    dropped: dict[str, Count]  # these three by reason
    uncertain: dict[str, Count]
    shed: dict[str, Count]
    passes: int
    control: int  # control packets obeyed
    refused: int  # frames on a host port that had no valid header
    waits: int  # resubmits of packets whose flow was in the loop
    lost: int  # packets that vanished inside the switch
    unjudged: int  # to be held, but no core could take them; they went as `fail` says
    stateless: int  # permitted connections for which the flow table had no room
    logged: int  # packets that an ACL rule told of


def as_json(counters: Counters) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return value._asdict() if isinstance(value, Count) else value

    return {name: plain(value) for name, value in vars(counters).items()}


def from_json(totals: dict[str, Any]) -> Counters:
    def typed(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return Count(**value) if "packets" in value else {k: typed(v) for k, v in value.items()}

    return Counters(**typed(totals))


class CounterArrays:
    def __init__(self, connection: Connection, pipeline: Pipeline) -> None:
        self._connection = connection
        self._find_cell, self._reads_arrays = pipeline.find_cell, pipeline.is_chip
        self._ids = {each.preamble.alias: each.preamble.id for each in pipeline.p4info.counters}

    def read(self, name: str, cells: Sequence[int]) -> list[Count]:
        places = self._places(name, cells)
        found: dict[_Place, Count] = {None: Count()}
        for entities in self._arrays(places) if self._reads_arrays else self._chunks(places):
            for entity in self._connection.read(p4r.ReadRequest(entities=entities)):
                cell = entity.counter_entry
                count = Count(cell.data.packet_count, cell.data.byte_count)
                found[cell.counter_id, cell.index.index] = count
        return [found[place] for place in places]

    def clear(self, name: str, cells: Sequence[int]) -> None:
        for entities in self._chunks(self._places(name, cells)):
            for entity in entities:
                entity.counter_entry.data.SetInParent()
            updates = [p4r.Update(type=p4r.Update.MODIFY, entity=entity) for entity in entities]
            self._connection.write(p4r.WriteRequest(updates=updates))

    def _places(self, name: str, cells: Sequence[int]) -> list[_Place]:
        found = (self._find_cell(name, cell) for cell in cells)
        return [cell and (self._ids[cell[0]], cell[1]) for cell in found]

    def _arrays(self, places: Sequence[_Place]) -> Iterator[list[p4r.Entity]]:
        if counters := dict.fromkeys(place[0] for place in places if place):
            yield [p4r.Entity(counter_entry=p4r.CounterEntry(counter_id=c)) for c in counters]

    def _chunks(self, places: Sequence[_Place]) -> Iterator[list[p4r.Entity]]:
        cells = [place for place in dict.fromkeys(places) if place]
        for start in range(0, len(cells), UPDATES_PER_REQUEST):
            yield [
                p4r.Entity(
                    counter_entry=p4r.CounterEntry(counter_id=counter, index=p4r.Index(index=cell))
                )
                for counter, cell in cells[start : start + UPDATES_PER_REQUEST]
            ]

    def totals(self, header_bytes: int = 0) -> Counters:
        """`header_bytes` of each packet are not counted, as when all came with a host header."""

        def by_name(array: str, prefix: str) -> dict[str, Count]:
            cells = names(prefix)
            return {
                name: Count(packets, size - packets * header_bytes)
                for name, (packets, size) in zip(
                    cells.values(), self.read(array, list(cells)), strict=True
                )
            }

        events = by_name("events", "EVENT_")
        returned, size = events["handed_back"]  # each came with a header, live or not
        return Counters(
            received=events["received"],
            forwarded=events["forwarded"],
            consumed=events["consumed"],
            copied=events["copied"],
            flagged=events["flagged"],
            handed_back=Count(
                returned, size - returned * (constants.FROM_HOST_BYTES - header_bytes)
            ),
            blocked=events["blocked"],
            dropped=by_name("dropped", "DROPPED_"),
            uncertain=by_name("uncertain", "UNCERTAIN_"),
            shed=by_name("shed", "SHED_"),
            passes=events["passes"].packets,
            control=events["control"].packets,
            refused=events["refused"].packets,
            waits=events["waits"].packets,
            lost=events["lost"].packets,
            unjudged=events["unjudged"].packets,
            stateless=events["stateless"].packets,
            logged=events["logged"].packets,
        )


def rule_cells(bank: int, rules: int) -> range:
    """The first counts packets that matched no rule."""
    return range(bank * constants.ACL_RULES, bank * constants.ACL_RULES + rules + 1)


def branch_cells(bank: int, policies: Sequence[int]) -> list[int]:
    """For each policy, match and then mismatch."""
    first = bank * constants.POLICY_IDS
    return [(first + policy) * 2 + matched for policy in policies for matched in (1, 0)]

"""The compiler's entries as P4Runtime's, and back. Names resolve through the P4Info."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mobius._shared.messages import p4i, p4r
from mobius.compiler.entries import LANES, Entry, Key
from mobius.errors import MobiusError

UPDATES_PER_REQUEST = 2000
_LANE = re.compile(r"lane\d+\.patterns")
_EXACT, _LPM, _TERNARY = p4i.MatchField.EXACT, p4i.MatchField.LPM, p4i.MatchField.TERNARY

RowKey = tuple[tuple[Key, ...], int]  # the fields in the P4Info's order, and the priority
Call = tuple[str, tuple[int, ...]]  # an action, and its arguments in the P4Info's order
Rows = dict[RowKey, Call]
Bank = dict[str, Rows]  # by table, leaving out the empty ones


def _shortest(value: int, _width: int) -> bytes:
    return value.to_bytes((value.bit_length() + 7) // 8 or 1)


def _padded(value: int, width: int) -> bytes:
    return value.to_bytes((width + 7) // 8)


class _Field(NamedTuple):
    id: int
    name: str
    kind: int
    width: int

    @property
    def anything(self) -> Key:
        if self.kind == _EXACT:
            return 0
        return (0, 0) if self.kind in (_LPM, _TERNARY) else (0, (1 << self.width) - 1)


class Table:
    """The bank is a field of its own, named `bank`, or the top bit of one named `group`."""

    def __init__(self, info: p4i.Table, actions: Mapping[int, p4i.Action], pads: bool) -> None:
        self._bytes = _padded if pads else _shortest
        self.id, self.name = info.preamble.id, info.preamble.alias
        self._fields = [_Field(f.id, f.name, f.match_type, f.bitwidth) for f in info.match_fields]
        self._anything = {field.name: field.anything for field in self._fields}
        self._bank = next((f for f in self._fields if f.name in ("bank", "group")), None)
        self._names = {
            ref.id: actions[ref.id].preamble.name.rpartition(".")[2] for ref in info.action_refs
        }
        self.action_ids = {name: number for number, name in self._names.items()}
        self._parameters = {
            name: {p.name: (p.id, p.bitwidth) for p in actions[number].params}
            for number, name in self._names.items()
        }

    @property
    def banked(self) -> bool:
        return self._bank is not None

    def row(self, entry: Entry) -> tuple[RowKey, Call]:
        fields = self._anything.copy()
        fields.update(entry.match)
        arguments = dict(entry.arguments)
        if (parameters := self._parameters.get(entry.action)) is None:
            raise MobiusError(f"the P4's {self.name} has no action '{entry.action}'; see --p4")
        if arguments.keys() != parameters.keys():
            taken, given = ", ".join(parameters), ", ".join(arguments)
            raise MobiusError(f"the P4's action '{entry.action}' takes {taken}, and not {given}")
        if len(fields) != len(self._fields):
            raise ValueError(f"{entry} does not fit the P4Info")
        call = entry.action, tuple([arguments[name] for name in parameters])
        return (tuple(fields.values()), entry.priority), call

    def encode(self, into: p4r.TableEntry, bank: int, key: RowKey, call: Call | None) -> None:
        into.table_id = self.id
        values, into.priority = key
        for field, value in zip(self._fields, values, strict=True):
            if isinstance(value, int):
                value |= bank << field.width - 1 if field is self._bank else 0
                into.match.add(field_id=field.id).exact.value = self._bytes(value, field.width)
            elif value != self._anything[field.name]:  # P4Runtime wants those left out
                match = into.match.add(field_id=field.id)
                first = self._bytes(value[0], field.width)
                if field.kind == _LPM:
                    match.lpm.value, match.lpm.prefix_len = first, value[1]
                elif field.kind == _TERNARY:
                    match.ternary.value, match.ternary.mask = (
                        first,
                        self._bytes(value[1], field.width),
                    )
                else:
                    match.range.low, match.range.high = first, self._bytes(value[1], field.width)
        if call:
            self.encode_call(into.action.action, call)

    def encode_call(self, into: p4r.Action, call: Call) -> None:
        name, arguments = call
        into.action_id = self.action_ids[name]
        for (number, width), value in zip(self._parameters[name].values(), arguments, strict=True):
            into.params.add(param_id=number, value=self._bytes(value, width))

    def decode(self, entry: p4r.TableEntry) -> tuple[int, RowKey, Call]:
        """An entry's bank and row."""
        given = {match.field_id: match for match in entry.match}
        bank = 0
        values: list[Key] = []
        for field in self._fields:
            match = given.get(field.id)
            if match is None:
                values.append(field.anything)
            elif field.kind == _EXACT:
                value = int.from_bytes(match.exact.value)
                if field is self._bank:
                    bank, value = divmod(value, 1 << field.width - 1)
                values.append(value)
            elif field.kind == _LPM:
                values.append((int.from_bytes(match.lpm.value), match.lpm.prefix_len))
            elif field.kind == _TERNARY:
                ternary = match.ternary
                values.append((int.from_bytes(ternary.value), int.from_bytes(ternary.mask)))
            else:
                values.append((int.from_bytes(match.range.low), int.from_bytes(match.range.high)))
        return bank, (tuple(values), entry.priority), self.decode_call(entry.action.action)

    def decode_call(self, action: p4r.Action) -> Call:
        name = self._names[action.action_id]
        given = {p.param_id: int.from_bytes(p.value) for p in action.params}
        return name, tuple(given[number] for number, _ in self._parameters[name].values())


class Tables:
    def __init__(self, p4info: p4i.P4Info, pads: bool = False) -> None:
        actions = {action.preamble.id: action for action in p4info.actions}
        self.by_name = {info.preamble.alias: Table(info, actions, pads) for info in p4info.tables}
        self.lanes = [table for name, table in self.by_name.items() if _LANE.fullmatch(name)]

    def bank(self, entries: Iterable[Entry]) -> Bank:
        """Every lane gets the same Rows object, so that it is compared and encoded once."""
        tables = self.by_name | ({LANES: self.lanes[0]} if self.lanes else {})
        bank: Bank = defaultdict(dict)
        for entry in entries:
            key, call = tables[entry.table].row(entry)
            bank[entry.table][key] = call
        if rows := bank.pop(LANES, None):
            bank.update((lane.name, rows) for lane in self.lanes)
        return dict(bank)

    def changes(
        self, bank: int, old: Bank, new: Bank, *, deletes_last: bool = False
    ) -> Iterator[p4r.WriteRequest]:
        """What turns `old` into `new`. Send each request before taking the next: they are reused.

        Deletions come first, to make room, unless the rows are in use.
        """
        nothing: Rows = {}
        alike: defaultdict[tuple[int, int], list[Table]] = defaultdict(list)
        for name, table in self.by_name.items():
            alike[id(old.get(name, nothing)), id(new.get(name, nothing))].append(table)
        for tables in alike.values():
            before, after = old.get(tables[0].name, nothing), new.get(tables[0].name, nothing)
            gone = [(key, None) for key in before if key not in after]
            changed = [row for row in after.items() if before.get(row[0], row[1]) != row[1]]
            added = [row for row in after.items() if row[0] not in before]
            yield from _requests(tables, bank, p4r.Update.DELETE, [] if deletes_last else gone)
            yield from _requests(tables, bank, p4r.Update.MODIFY, changed)
            yield from _requests(tables, bank, p4r.Update.INSERT, added)
            yield from _requests(tables, bank, p4r.Update.DELETE, gone if deletes_last else [])


def _requests(
    tables: list[Table],
    bank: int,
    kind: "p4r.Update.Type.ValueType",
    rows: Sequence[tuple[RowKey, Call | None]],
) -> Iterator[p4r.WriteRequest]:
    for start in range(0, len(rows), UPDATES_PER_REQUEST):
        request = p4r.WriteRequest()
        encoded = []
        for key, call in rows[start : start + UPDATES_PER_REQUEST]:
            entry = request.updates.add(type=kind).entity.table_entry
            tables[0].encode(entry, bank, key, call)
            encoded.append((entry, entry.action.action, call))
        yield request
        for table in tables[1:]:
            for entry, action, call in encoded:
                entry.table_id = table.id
                if call:
                    action.action_id = table.action_ids[call[0]]
            yield request

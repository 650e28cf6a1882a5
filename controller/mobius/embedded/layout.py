"""Joins a program's manifest with its P4Info, into what native/switch/layout.hpp reads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from mobius._shared.messages import p4i, p4r, rpc_code
from mobius.embedded.status import encode, require
from mobius.embedded.translate.manifest import (
    ArrayShape,
    Entry,
    KeyField,
    Manifest,
    Place,
    TableShape,
)

T = TypeVar("T")

_INDEXES = ("none", "prefixes", "range", "packed", "list")
_KINDS = {
    "exact": p4i.MatchField.EXACT,
    "ternary": p4i.MatchField.TERNARY,
    "lpm": p4i.MatchField.LPM,
    "range": p4i.MatchField.RANGE,
    "optional": p4i.MatchField.OPTIONAL,
}


def _agree(condition: bool, name: str) -> None:
    message = f"the P4Info and the program disagree about {name!r}"
    require(condition, rpc_code.INVALID_ARGUMENT, message)


def counterpart(items: Mapping[str, T], name: str) -> T:
    """What the program has under a name from the P4Info."""
    _agree(name in items, name)
    return items[name]


def _list(items: Iterable[Sequence[int]]) -> list[int]:
    items = list(items)
    return [len(items), *(number for item in items for number in item)]


def _place(number: int, place: Place) -> list[int]:
    return [number, place["position"], place["width"]]


def _kind_name(field: p4i.MatchField) -> str:
    return next((name for name, number in _KINDS.items() if number == field.match_type), "")


def _is_prioritised(shape: TableShape) -> bool:
    return shape["index"] in ("range", "packed", "list")


def _match(info: p4i.MatchField, field: KeyField, value: int, second: int) -> p4r.FieldMatch | None:
    """A constant entry's field as P4Runtime has it: left out if it matches anything."""
    match, everything = p4r.FieldMatch(field_id=info.id), (1 << field["width"]) - 1
    if field["kind"] == "exact":
        match.exact.value = encode(value)
    elif field["kind"] == "range":
        if (value, second) != (0, everything):
            match.range.low, match.range.high = encode(value), encode(second)
    elif not second:
        return None
    elif field["kind"] == "lpm":
        match.lpm.value, match.lpm.prefix_len = encode(value & ~(everything >> second)), second
    elif info.match_type == info.OPTIONAL:
        match.optional.value = encode(value)
    else:
        match.ternary.value, match.ternary.mask = encode(value & second), encode(second)
    return match if match.WhichOneof("field_match_type") else None


class _Table:
    """A table with its IDs. One that the P4Info leaves out is hidden, and gets IDs of its own."""

    def __init__(
        self,
        shape: TableShape,
        info: p4i.Table | None,
        spare_id: int,
        actions: dict[int, p4i.Action],
    ) -> None:
        self._shape = shape
        self._hidden = info is None
        self._info = info or p4i.Table(
            preamble=p4i.Preamble(id=spare_id),
            match_fields=[
                p4i.MatchField(id=i, match_type=_KINDS[field["kind"]], bitwidth=field["width"])
                for i, field in enumerate(shape["fields"], 1)
            ],
        )
        _agree(len(self._info.match_fields) == len(shape["fields"]), shape["name"])
        self._fields = list(zip(self._info.match_fields, shape["fields"], strict=True))
        for field_info, field in self._fields:
            kind = _kind_name(field_info).replace("optional", "ternary")
            _agree(kind == field["kind"] and field_info.bitwidth <= field["width"], shape["name"])

        _agree(all(ref.id in actions for ref in self._info.action_refs), shape["name"])
        refs = {actions[ref.id].preamble.name: ref for ref in self._info.action_refs}
        self._actions: list[tuple[int, int, list[int]]] = []  # ID, scope, parameters' IDs
        for i, action in enumerate(shape["actions"], 1):
            count = len(action["parameters"])
            if ref := refs.get(action["name"]):
                _agree(len(actions[ref.id].params) == count, action["name"])
                self._actions.append((ref.id, ref.scope, [p.id for p in actions[ref.id].params]))
            else:
                self._actions.append(
                    (i, p4i.ActionRef.TABLE_AND_DEFAULT, list(range(1, count + 1)))
                )

    def numbers(self) -> list[int]:
        shape, info = self._shape, self._info
        tags = p4r.FieldMatch.DESCRIPTOR.fields_by_name
        actions = (
            [
                number,
                max(scope, 0),
                action["does_nothing"],
                *_list(map(_place, ids, action["parameters"])),
            ]
            for (number, scope, ids), action in zip(self._actions, shape["actions"], strict=True)
        )
        default = (shape["default_record"] >> 64 * i for i in range(shape["record_words"]))
        return [
            *(info.preamble.id, self._hidden, max(shape["capacity"], len(shape["entries"]))),
            *(
                info.is_const_table,
                shape["const_default"],
                shape["counted"],
                _is_prioritised(shape),
            ),
            _INDEXES.index(shape["index"]),
            shape["small_keys"],
            *(shape["exact_words"], shape["key_words"], shape["record_words"]),
            *_list([*_place(i.id, f), tags[_kind_name(i)].number] for i, f in self._fields),
            *_list(actions),
            *_list([word & (1 << 64) - 1] for word in default),
        ]

    def add_entries(self, request: p4r.WriteRequest) -> None:
        entries = self._shape["entries"]
        lowest = max((entry["priority"] for entry in entries), default=0)
        for entry in entries:
            message = request.updates.add(type=p4r.Update.INSERT).entity.table_entry
            self._fill(message, entry)
            if _is_prioritised(self._shape):
                message.priority = lowest + 1 - entry["priority"]

    def _fill(self, message: p4r.TableEntry, entry: Entry) -> None:
        message.table_id = self._info.preamble.id
        pairs = zip(self._fields, entry["key"], strict=True)
        message.match.extend(filter(None, (_match(*field, *values) for field, values in pairs)))
        message.action.action.action_id, _, ids = self._actions[entry["action"]]
        for number, value in zip(ids, entry["data"], strict=True):
            message.action.action.params.add(param_id=number, value=encode(value))


def _is_signed(register: p4i.Register, p4info: p4i.P4Info) -> bool:
    kind = register.type_spec
    if kind.new_type.name in p4info.type_info.new_types:
        kind = p4info.type_info.new_types[kind.new_type.name].original_type
    return kind.bitstring.HasField("int")


def _array(
    preamble: p4i.Preamble, shapes: Mapping[str, ArrayShape], entity: str, signed: bool = False
) -> list[int]:
    shape, kind = counterpart(shapes, preamble.name), p4r.Entity.DESCRIPTOR.fields_by_name[entity]
    place = shape["offset"], shape["size"], shape["width"], shape["cell_bytes"]
    return [kind.number, preamble.id, *place, signed]


def lay_out(manifest: Manifest, p4info: p4i.P4Info) -> tuple[list[int], bytes]:
    """The layout, and a serialized WriteRequest with the entries that the program declares."""
    infos = {table.preamble.name: table for table in p4info.tables}
    shapes = {shape["name"]: shape for shape in manifest["tables"]}
    for name in infos:
        counterpart(shapes, name)
    actions = {action.preamble.id: action for action in p4info.actions}
    tables = [
        _Table(shape, infos.get(shape["name"]), spare_id, actions)
        for spare_id, shape in enumerate(manifest["tables"], 1)
    ]
    entries = p4r.WriteRequest()
    for table in tables:
        table.add_entries(entries)
    arrays = [
        _array(each.preamble, manifest["counters"], "counter_entry") for each in p4info.counters
    ]
    arrays += [
        _array(each.preamble, manifest["registers"], "register_entry", _is_signed(each, p4info))
        for each in p4info.registers
    ]
    numbers = [
        manifest["memory_bytes"],
        *_list(table.numbers() for table in tables),
        *_list([s["descending"], len(s["tables"]), *s["tables"]] for s in manifest["sweeps"]),
        *_list(arrays),
    ]
    return [int(number) for number in numbers], entries.SerializeToString()

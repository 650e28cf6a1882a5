"""Joins a program's manifest with its P4Info, into what native/switch/layout.hpp reads."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from mobius._shared.messages import p4i, p4r, rpc_code
from mobius.embedded.status import encode, require
from mobius.embedded.translate.manifest import (
    MOST_FIELDS,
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
        profiles: list[str],
    ) -> None:
        self._shape = shape
        self._profile = 0 if shape["profile"] is None else 1 + profiles.index(shape["profile"])
        self._is_value_set = False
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

    def stand_for(self, info: p4i.ValueSet) -> None:
        """Cut the table's one field into those of a value set."""
        self._is_value_set, self._info.preamble.id = True, info.preamble.id
        kinds = {_kind_name(field) for field in info.match}
        message = f"the value set {info.preamble.name!r} has a range or an unknown match kind"
        require(not kinds & {"range", ""}, rpc_code.UNIMPLEMENTED, message)
        widths, below = [field.bitwidth for field in info.match], self._fields[0][1]["width"]
        fits = sum(widths) == below and min(widths) > 0 and len(widths) <= MOST_FIELDS
        _agree(fits, info.preamble.name)
        self._fields = []
        for field in info.match:
            below -= field.bitwidth
            place = KeyField(kind="ternary", position=below, width=field.bitwidth)
            self._fields.append((field, place))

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
                shape["metered"],
                shape["ages"],
                _is_prioritised(shape),
            ),
            *(self._profile, self._is_value_set),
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


def _profile(info: p4i.ActionProfile, table: int) -> list[int]:
    limits = info.size, info.max_group_size, info.sum_of_members.max_member_weight
    _agree(min(limits) >= 0, info.preamble.name)
    size, group_size, weight = limits
    by_members = info.HasField("sum_of_members")
    return [info.preamble.id, table, size, info.with_selector, group_size, by_members, weight]


def without_dead_objects(manifest: Manifest, p4info: p4i.P4Info) -> p4i.P4Info:
    """p4c makes the P4Info first, and may then remove what no packet can reach."""
    names: dict[str, Collection[str]] = {
        "tables": {table["name"] for table in manifest["tables"]},
        "counters": manifest["counters"],
        "meters": manifest["meters"],
        "registers": manifest["registers"],
        "value_sets": manifest["value_sets"],
        "digests": manifest["digests"],
    }
    actions = {action["name"] for table in manifest["tables"] for action in table["actions"]}
    if all(each.preamble.name not in actions - {"NoAction"} for each in p4info.actions):
        return p4info  # it may be another program's, so nothing in it may be missing
    kept = p4i.P4Info.FromString(p4info.SerializeToString())
    for kind, present in names.items():
        kept.ClearField(kind)  # type: ignore[arg-type]
        getattr(kept, kind).extend(x for x in getattr(p4info, kind) if x.preamble.name in present)
    return kept


def lay_out(manifest: Manifest, p4info: p4i.P4Info) -> tuple[list[int], bytes]:
    """The layout, and a serialized WriteRequest with the entries that the program declares."""
    infos = {table.preamble.name: table for table in p4info.tables}
    shapes = {shape["name"]: shape for shape in manifest["tables"]}
    for name in infos:
        counterpart(shapes, name)
    actions = {action.preamble.id: action for action in p4info.actions}
    users = {s["profile"]: i for i, s in enumerate(manifest["tables"]) if s["profile"] is not None}
    profiles = {profile.preamble.name: profile for profile in p4info.action_profiles}
    tables = [
        _Table(shape, infos.get(shape["name"]), spare_id, actions, list(users))
        for spare_id, shape in enumerate(manifest["tables"], 1)
    ]
    for value_set in p4info.value_sets:
        tables[counterpart(manifest["value_sets"], value_set.preamble.name)].stand_for(value_set)
    entries = p4r.WriteRequest()
    for table in tables:
        table.add_entries(entries)
    arrays = [
        _array(each.preamble, manifest["counters"], "counter_entry") for each in p4info.counters
    ]
    arrays += [_array(each.preamble, manifest["meters"], "meter_entry") for each in p4info.meters]
    arrays += [
        _array(each.preamble, manifest["registers"], "register_entry", _is_signed(each, p4info))
        for each in p4info.registers
    ]
    numbers = [
        manifest["memory_bytes"],
        *_list(table.numbers() for table in tables),
        *_list([s["descending"], len(s["tables"]), *s["tables"]] for s in manifest["sweeps"]),
        *_list(arrays),
        *_list(_profile(profiles.get(n, p4i.ActionProfile()), at) for n, at in users.items()),
    ]
    return [int(number) for number in numbers], entries.SerializeToString()

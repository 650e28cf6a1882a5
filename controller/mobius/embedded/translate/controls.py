"""The ingress and the egress, as graphs, and the shapes of their tables."""

from . import model as m
from . import values as v
from .checks import WIDEST, Json, ProgramError, find, hexadecimal, number, text, unsupported
from .manifest import (
    MOST_FIELDS,
    ActionShape,
    Entry,
    Index,
    KeyField,
    Kind,
    TableShape,
    has_resources,
    pack,
    words,
)
from .model import Node
from .primitives import Primitives
from .symbols import Symbols

_ACTION_NUMBER_BITS = 16
_MOST_PACKED_BITS = 63
_MOST_NARROW_BITS = 10
_KINDS: dict[str, Kind] = {"exact": "exact", "lpm": "lpm", "ternary": "ternary", "range": "range"}
_SECOND_VALUES = {"exact": "key", "ternary": "mask", "range": "end"}
_NO_ACTION: Json = {"id": None, "name": "NoAction", "runtime_data": [], "primitives": []}


def _lay_out_key(kinds: list[Kind], widths: list[int]) -> tuple[list[KeyField], Index, int, int]:
    """The fields' places, the index, and the words of the exact part and of the whole."""
    rest = [i for i, kind in enumerate(kinds) if kind != "exact"]
    index: Index = "list" if rest else "none"
    if [kinds[i] for i in rest] == ["lpm"]:
        index = "prefixes"
    elif [kinds[i] for i in rest] == ["range"] and widths[rest[0]] <= 32:
        index = "range"
    elif all(kinds[i] == "lpm" for i in rest) and rest:
        raise ProgramError("a table has several lpm fields")
    elif rest and sum(widths[i] + (kinds[i] == "range") for i in rest) <= _MOST_PACKED_BITS:
        index = "packed"

    fields, ends = {}, [0]
    sections = [[i for i, kind in enumerate(kinds) if kind == "exact"]]
    masked, ranges = ([i for i in rest if (kinds[i] == "range") == x] for x in (False, True))
    sections += [ranges + masked] if index == "packed" else [masked, *([i] for i in ranges)]
    for section in sections:
        room = [widths[i] + (index == "packed" and i in ranges) for i in section]
        places, end = pack(room, 64 * ends[-1])
        ends.append(words(end))
        for i, place in zip(section, places, strict=True):
            # A search takes a prefix a word at a time, from the top.
            lift = -end % 64 if index == "prefixes" and kinds[i] == "lpm" else 0
            fields[i] = KeyField(kind=kinds[i], position=place["position"] + lift, width=widths[i])
    return [fields[i] for i in range(len(kinds))], index, ends[1], ends[-1]


def _arguments(action: ActionShape, items: Json) -> list[int]:
    pairs = zip(action["parameters"], items, strict=True)
    return [hexadecimal(item) & v.ones(place["width"]) for place, item in pairs]


def _entry(
    item: Json, fields: list[KeyField], ids: list[Json], actions: list[ActionShape]
) -> Entry:
    key = []
    for field, match in zip(fields, item["match_key"], strict=True):
        kind, mask = field["kind"], v.ones(field["width"])
        first = hexadecimal(match["start" if kind == "range" else "key"]) & mask
        if kind == "lpm":
            key.append([first, number(match["prefix_length"], "a prefix", 0, field["width"])])
        else:
            key.append([first, hexadecimal(match[_SECOND_VALUES[kind]]) & mask])
    action = ids.index(item["action_entry"]["action_id"])
    return Entry(
        key=key,
        action=action,
        data=_arguments(actions[action], item["action_entry"]["action_data"]),
        priority=number(item.get("priority", 0), "a priority", 0, v.ones(30)),
    )


class ControlReader:
    def __init__(self, document: Json, symbols: Symbols, primitives: Primitives) -> None:
        self._symbols = symbols
        self._primitives = primitives
        self._actions = {action["id"]: action for action in document["actions"]}
        self._profiles = {
            item["name"]: item
            for pipeline in document["pipelines"]
            for item in pipeline.get("action_profiles", ())
        }
        self.tables: list[TableShape] = []
        self.value_sets: dict[str, int] = {}
        for item in document.get("parse_vsets", ()):
            self.value_sets[text(item["name"])] = len(self.tables)
            width = number(item["compressed_bitwidth"], "a value set's width", 1, WIDEST)
            self._add_shape(item, ["ternary"], [width], [_NO_ACTION], None)

    def search_value_set(self, name: Json, key: v.Expr) -> m.Apply:
        """A value set is a table with one ternary field and no action."""
        at = find(self.value_sets, name, "value set")
        width = self.tables[at]["fields"][0]["width"]
        return m.Apply(at, self.tables[at], [v.low_bits(key, width)], [[]])

    def read(self, pipeline: Json) -> Node:
        items = [*pipeline["tables"], *pipeline["conditionals"]]
        nodes: dict[Json, Node | None] = {item["name"]: Node() for item in items}
        nodes[None] = None
        exited = v.Variable(1)
        for item in items:
            node = nodes[item["name"]]
            if not node or node.statements or node.branches:
                raise ProgramError("a table or a conditional has no name of its own")
            if "expression" in item:
                ways = [(self._symbols.expr(item["expression"], ()), item["true_next"])]
                ways.append((v.TRUE, item["false_next"]))
            else:
                node.statements, ways = self._table(item, exited)
                if any(getattr(s, "target", None) is exited for s in m.walk(node.statements)):
                    ways.insert(0, (v.read(exited), None))
            *branches, (_, node.otherwise) = [(c, find(nodes, to, "table")) for c, to in ways]
            while branches and branches[-1][1] is node.otherwise:
                branches.pop()
            node.branches = branches
        return Node([], [], find(nodes, pipeline["init_table"], "table"))

    def _key(self, item: Json) -> tuple[v.Expr, int]:
        value, width = self._symbols.bits({"type": "field", "value": item["target"]})
        if item.get("mask"):
            value = v.binary("&", value, v.const(hexadecimal(item["mask"])))
        return value, number(width, "a key field's width", 1, WIDEST)

    def _action_shape(self, action: Json) -> tuple[ActionShape, int]:
        widths = [number(p["bitwidth"], "a width", 1, WIDEST) for p in action["runtime_data"]]
        number(len(widths), "the number of an action's parameters", 0, MOST_FIELDS)
        places, end = pack(widths, _ACTION_NUMBER_BITS)
        idle = not action["primitives"]
        return ActionShape(name=text(action["name"]), does_nothing=idle, parameters=places), end

    def _add_shape(
        self, item: Json, kinds: list[Kind], widths: list[int], bodies: list[Json], default: Json
    ) -> TableShape:
        """With no `default`, a miss always takes the NoAction among the bodies."""
        fields, index, exact_words, key_words = _lay_out_key(kinds, widths)
        exact_bits = sum(field["width"] for field in fields if field["kind"] == "exact")
        number(len(bodies), "the number of a table's actions", 1, v.ones(_ACTION_NUMBER_BITS))
        ids = [body["id"] for body in bodies]
        actions, ends = map(list, zip(*map(self._action_shape, bodies), strict=True))
        chosen = ids.index(default["action_id"]) if default else bodies.index(_NO_ACTION)
        arguments = _arguments(actions[chosen], default["action_data"] if default else [])
        places = zip(actions[chosen]["parameters"], arguments, strict=True)
        shape = TableShape(
            name=text(item["name"]),
            capacity=number(item["max_size"], "a table's size", 0, v.ones(32)),
            const_default=not default or bool(default.get("action_entry_const")),
            counted=bool(item.get("with_counters")),
            metered=bool(item.get("direct_meters")),
            ages=bool(item.get("support_timeout")),
            profile=text(item["action_profile"]) if "action_profile" in item else None,
            index=index,
            small_keys=1 << exact_bits if exact_bits <= _MOST_NARROW_BITS else 0,
            exact_words=exact_words,
            key_words=key_words,
            record_words=words(max(ends)),
            fields=fields,
            actions=actions,
            default_record=chosen + sum(value << p["position"] for p, value in places),
            entries=[_entry(each, fields, ids, actions) for each in item.get("entries", ())],
        )
        shape["record_words"] += has_resources(shape)
        self.tables.append(shape)
        return shape

    def _table(
        self, item: Json, exited: v.Variable
    ) -> tuple[list[m.Statement], list[tuple[v.Expr, Json]]]:
        """Its statements, and the names of what comes next under each condition."""
        number(len(item["key"]), "the number of a key's fields", 0, MOST_FIELDS)
        keys = [self._key(each) for each in item["key"]]
        kinds = [find(_KINDS, each["match_type"], "match kind") for each in item["key"]]
        bodies = [find(self._actions, each, "action") for each in item["action_ids"]]
        following, profile = item["next_tables"], None
        if "action_profile" in item:
            profile = find(self._profiles, item["action_profile"], "action profile")
            # The tables of a profile share its members' records, so they number actions alike.
            named = {body["name"]: body for body in [*bodies, _NO_ACTION]}
            bodies = [named[name] for name in sorted(named)]
            following = {"NoAction": item["base_default_next"], **following}
        default = None if profile else item["default_entry"]
        shape = self._add_shape(item, kinds, [width for _, width in keys], bodies, default)
        actions = shape["actions"]

        by_hit = "__HIT__" in following or "__MISS__" in following
        if default and not keys and shape["const_default"] and not has_resources(shape):
            chosen = shape["default_record"] & v.ones(_ACTION_NUMBER_BITS)
            data = [v.const(x) for x in _arguments(actions[chosen], default["action_data"])]
            after = following.get("__MISS__") if by_hit else following[actions[chosen]["name"]]
            statements = self._primitives.action(bodies[chosen]["primitives"], data, exited)
            return statements, [(v.TRUE, after)]

        apply = m.Apply(len(self.tables) - 1, shape, [value for value, _ in keys], [])
        for body, action in zip(bodies, actions, strict=True):
            data = [v.read(v.Parameter(**place)) for place in action["parameters"]]
            apply.actions.append(self._primitives.action(body["primitives"], data, exited))
        if shape["metered"]:
            apply.metering = self._primitives.direct_meter(item["direct_meters"])
        if profile:
            self._check_indirect(shape)
            if "selector" in profile:
                apply.selector = self._primitives.hashing(profile["selector"])
        if by_hit:
            hit = (v.read(apply.hit), following.get("__HIT__"))
            return [apply], [hit, (v.TRUE, following.get("__MISS__"))]
        ran = v.read(apply.action_run)
        ways = [(v.equals(ran, i), following[a["name"]]) for i, a in enumerate(actions)]
        if profile:  # in BMv2 its miss runs no action, not even NoAction
            ways.insert(0, (v.negate(v.read(apply.hit)), item["base_default_next"]))
        return [apply], ways

    def _check_indirect(self, shape: TableShape) -> None:
        first = next(each for each in self.tables if each["profile"] == shape["profile"])
        if shape["entries"] or shape["actions"] != first["actions"]:
            raise unsupported("with a profile, the actions or entries of table", shape["name"])

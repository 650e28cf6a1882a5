"""A document's headers, fields, stacks and arrays by name, and expressions that use them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from . import values as v
from .checks import WIDEST, Json, ProgramError, find, hexadecimal, number, text, unsupported
from .model import Array, Varbit
from .values import Expr, Field, Header, HeaderField, Variable

_MOST_MEMORY = 1 << 32
_MOST_HEADER_BYTES = 1 << 16
_COUNTER_BITS, _METER_BITS = 128, 640  # the sizes of their C++ structures

# What struct Standard of abi.hpp has, and how wide.
_STANDARD = {
    "ingress_global_timestamp": 48,
    "egress_global_timestamp": 48,
    "instance_type": 32,
    "packet_length": 32,
    "enq_timestamp": 32,
    "parser_error": 32,
    "ingress_port": 9,
    "egress_spec": 9,
    "egress_port": 9,
    "mcast_grp": 16,
    "egress_rid": 16,
    "priority": 3,
    "checksum_error": 1,
}

_DEREFERENCES = ("dereference_header_stack", "dereference_stack", "dereference_union_stack")
_PLAIN: dict[str, v.Op] = {
    op: op for op in ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "==", "<")
}
_DERIVED: dict[str, Callable[[Expr, Expr], Expr]] = {
    "!=": lambda a, b: v.negate(v.binary("==", a, b)),
    ">": lambda a, b: v.binary("<", b, a),
    "<=": lambda a, b: v.negate(v.binary("<", b, a)),
    ">=": lambda a, b: v.negate(v.binary("<", a, b)),
    "and": lambda a, b: v.binary("&", v.truth(a), v.truth(b)),
    "or": lambda a, b: v.binary("|", v.truth(a), v.truth(b)),
}
_CASTS: dict[str, Callable[[Expr, int], Expr]] = {
    "two_comp_mod": v.as_signed,
    "usat_cast": lambda a, width: v.clamp(a, 0, v.ones(width)),
    "sat_cast": lambda a, width: v.clamp(a, ~v.ones(width - 1), v.ones(width - 1)),
}
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "not": v.negate,
    "d2b": v.truth,
    "b2d": v.truth,
    "~": lambda a: v.binary("^", a, v.const(-1)),
    "-": lambda a: v.binary("-", v.FALSE, a),
}


@dataclass(eq=False)
class Instance:
    """A header or, with no `header`, a union of `members` or a structure of metadata."""

    header: Header | None
    fields: dict[str, Field | Varbit] = field(default_factory=dict)
    members: dict[str, "Instance"] = field(default_factory=dict)
    rivals: list[Header] = field(default_factory=list)  # the other headers of its union

    @property
    def valid(self) -> Expr:
        if self.members:
            return v.negate(v.every(v.negate(each.valid) for each in self.members.values()))
        return v.read(self.header.valid) if self.header else v.TRUE


@dataclass
class Stack:
    members: list[Instance]
    next: Variable

    def at(self, index: Expr) -> list[tuple[Expr, Instance]]:
        return [(v.equals(index, i), member) for i, member in enumerate(self.members)]

    @property
    def last_index(self) -> Expr:
        return v.binary("-", v.read(self.next), v.TRUE)


def _unwrap(item: Json) -> Json:
    while item.get("type") == "expression":
        item = item["value"]
    return item


def _first(choices: Sequence[tuple[Expr, Expr]]) -> Expr:
    value = v.FALSE
    for condition, candidate in reversed(choices):
        value = v.choose(condition, candidate, value)
    return value


def _union(names: list[str], members: list[Instance]) -> Instance:
    for member in members:
        member.rivals = [each.header for each in members if each.header and each is not member]
    return Instance(None, members=dict(zip(names, members, strict=True)))


def _varbit_value(varbit: Varbit) -> Expr:
    """Its bytes as a number, which is how BMv2 compares them."""
    header = varbit.header
    assert header.varbit_size
    header.written = True  # for a copy with room to read past the varbit's end
    room = number(8 * (header.max_size - header.size), "a compared varbit's width", 0, WIDEST - 1)
    unused = v.binary("-", v.const(room), v.binary("*", v.read(header.varbit_size), v.const(8)))
    by = v.low_bits(unused, room.bit_length())
    return v.binary(">>", v.read(HeaderField(header, 8 * varbit.start, room, False)), by)


class Symbols:
    def __init__(self, document: Json) -> None:
        self.standard = {
            name: Variable(width, f"standard.{name}") for name, width in _STANDARD.items()
        }
        self._signed: set[Field] = set()
        types = {kind["name"]: kind for kind in document["header_types"]}
        self.instances: dict[str, Instance] = {}
        self.headers: list[Header] = []
        by_id = {}
        for item in document["headers"]:
            kind = find(types, item["header_type"], "header type")
            if item["metadata"] and "max_length" not in kind:
                instance = self._metadata(item["name"], kind)
            else:
                instance = self._header(kind)
            if item["metadata"]:  # a varbit variable has a header's bytes, but no validity
                instance.header = None
            self.instances[item["name"]] = by_id[item["id"]] = instance
        number(sum(h.max_size for h in self.headers), "the headers' size", 0, _MOST_HEADER_BYTES)
        union_types = {kind["name"]: kind for kind in document.get("header_union_types", ())}
        unions = {}
        for item in document.get("header_unions", ()):
            names = [name for name, _ in find(union_types, item["union_type"], "union")["headers"]]
            members = [find(by_id, member, "header") for member in item["header_ids"]]
            self.instances[item["name"]] = unions[item["id"]] = _union(names, members)
        self.stacks = {
            item["name"]: Stack(
                [find(known, member, "header") for member in item[ids]],
                Variable(16, of_parser=True),
            )
            for section, ids, known in (
                ("header_stacks", "header_ids", by_id),
                ("header_union_stacks", "header_union_ids", unions),
            )
            for item in document.get(section, ())
        }
        self.errors = {
            name: number(code, "an error", 0, v.ones(31)) for name, code in document["errors"]
        }
        self.memory_bytes = 0
        self.registers = {
            item["name"]: self._array(item, number(item["bitwidth"], "a cell's width", 1, WIDEST))
            for item in document.get("register_arrays", ())
        }
        self.counters, self.meters = (
            {
                text(item["name"]): self._array(item, width)
                for item in document.get(section, ())
                if not item.get("is_direct")
            }
            for section, width in (("counter_arrays", _COUNTER_BITS), ("meter_arrays", _METER_BITS))
        )

    def _array(self, item: Json, width: int) -> Array:
        array = Array(self.memory_bytes, number(item["size"], "an array's size", 0, 1 << 32), width)
        self.memory_bytes += -(-array.size * array.cell_bytes // 64) * 64
        number(
            self.memory_bytes, "the bytes of all registers, counters and meters", 0, _MOST_MEMORY
        )
        return array

    def _add(self, instance: Instance, declared: Json, made: Field) -> None:
        name, _, *flags = declared
        if any(flags[1:]):
            raise unsupported("the saturating field", name)
        if any(flags) and made.width:
            self._signed.add(made)
        instance.fields[name] = made

    def _metadata(self, name: str, kind: Json) -> Instance:
        instance = Instance(None)
        standard = self.standard if name == "standard_metadata" else {}
        for declared in kind["fields"]:
            width = number(declared[1], "a metadata field's width", 0, WIDEST)
            self._add(instance, declared, standard.get(declared[0]) or Variable(width))
        return instance

    def _header(self, kind: Json) -> Instance:
        header = Header(0, 0, Variable(1, of_parser=True), Variable(32, of_parser=True), None)
        instance, offset = Instance(header), 0
        self.headers.append(header)
        for declared in kind["fields"]:
            if declared[1] != "*":
                width = number(declared[1], "a field's width", 0, WIDEST)
                after_varbit = header.varbit_size is not None
                self._add(instance, declared, HeaderField(header, offset, width, after_varbit))
                offset += width
            elif offset % 8 or header.varbit_size or "length_exp" in kind:
                raise unsupported("the layout of the varbit", declared[0])
            else:
                header.varbit_size = Variable(16, of_parser=True)
                instance.fields[declared[0]] = Varbit(header, offset // 8)
        if offset % 8:
            raise unsupported("a fraction of a byte in header", kind["name"])
        header.size = header.max_size = offset // 8
        if header.varbit_size:
            header.max_size = number(kind["max_length"], "a header's size", header.size, v.ones(16))
        return instance

    def error(self, name: str) -> Expr:
        return v.const(self.errors.get(name, v.ones(31)))

    def stack(self, name: Json) -> Stack:
        return find(self.stacks, name, "header stack")

    def named(self, instance: Json, name: Json) -> Field | Varbit:
        return find(find(self.instances, instance, "header").fields, name, "field")

    def varbit(self, item: Json) -> Varbit | None:
        if item.get("type") != "field" or item["value"][1] == "$valid$":
            return None
        found = self.named(*item["value"]) if item["value"][0] in self.instances else None
        return found if isinstance(found, Varbit) else None

    def _last(self, item: Json) -> tuple[list[tuple[Expr, Instance]], Json] | None:
        """If `item` is a field of a stack's last header: the choices of that, and its name."""
        match item.get("type"), item.get("value"):
            case "stack_field", [stack, name]:
                return self.stack(stack).at(self.stack(stack).last_index), name
            case "union_stack_field", [stack, member, name]:
                pass
            case "field", [stack, path] if stack in self.stacks:  # as p4c writes the same
                member, _, name = path.partition(".")
            case _:
                return None
        unions = self.stack(stack).at(self.stack(stack).last_index)
        return [(c, find(each.members, member, "header")) for c, each in unions], name

    def instance_choices(self, item: Json, data: Sequence[Expr]) -> list[tuple[Expr, Instance]]:
        """The headers that `item` may stand for, each with the condition under which it does."""
        item = _unwrap(item)
        if item.get("op") in _DEREFERENCES:
            return self.stack(item["left"]["value"]).at(self.expr(item["right"], data))
        if item.get("op") == "access_union_header":
            unions = self.instance_choices(item["left"], data)
            return [(c, list(each.members.values())[item["right"]]) for c, each in unions]
        if item.get("type") not in ("header", "regular", "header_union"):
            raise unsupported("the kind of header", item.get("type", item.get("op")))
        return [(v.TRUE, find(self.instances, item["value"], "header"))]

    def field_choices(self, item: Json, data: Sequence[Expr]) -> list[tuple[Expr, Field]]:
        item = _unwrap(item)
        found: list[tuple[Expr, Field | Varbit]]
        if item.get("op") == "access_field":
            instances = self.instance_choices(item["left"], data)
            found = [(c, list(each.fields.values())[item["right"]]) for c, each in instances]
        elif last := self._last(item):
            found = [(c, find(each.fields, last[1], "field")) for c, each in last[0]]
        elif item.get("type") == "field":
            found = [(v.TRUE, self.named(*item["value"]))]
        else:
            raise unsupported("the operand", item.get("type", item.get("op")))
        fixed = [(c, each) for c, each in found if not isinstance(each, Varbit)]
        if len(fixed) < len(found) or not fixed:
            raise unsupported("computing with the varbit or empty stack", item.get("value"))
        return fixed

    def bits(self, item: Json) -> tuple[Expr, int]:
        """A key's or a hash's input, unsigned, and its width."""
        if item["type"] == "hexstr":
            width = number(item["bitwidth"], "a constant's width", 0, WIDEST)
        elif item["type"] == "lookahead":
            width = number(item["value"][1], "a lookahead's width", 0, WIDEST)
        elif item["value"][-1].endswith("$valid$"):
            width = 1
        else:
            width = self.field_choices(item, ())[0][1].width
        value = self.expr(item, ())
        return (value if value.op == "leaf" else v.low_bits(value, width)), width

    def value_of(self, source: Field) -> Expr:
        value = v.read(source)
        return v.as_signed(value, source.width) if source in self._signed else value

    def expr(self, item: Json, data: Sequence[Expr]) -> Expr:
        """`data` is the enclosing action's."""
        item = _unwrap(item)
        if item.get("op", "access_field") != "access_field":
            return self._operation(item, data)
        if (last := self._last(item)) and last[1] == "$valid$":
            return _first([(c, each.valid) for c, each in last[0]])
        if varbit := self.varbit(item):
            return _varbit_value(varbit)
        match item.get("type"), item.get("value"):
            case "hexstr", digits:
                return v.const(hexadecimal(digits))
            case "bool", value:
                return v.TRUE if value else v.FALSE
            case "runtime_data" | "local", index:
                return data[number(index, "a parameter's number", 0, len(data) - 1)]
            case "lookahead", [offset, width]:
                offset, width = (number(n, "a lookahead", 0, WIDEST) for n in (offset, width))
                return v.read(v.Lookahead(offset, width))
            case "field", [name, "$valid$"]:
                return find(self.instances, name, "header").valid
        return _first([(c, self.value_of(each)) for c, each in self.field_choices(item, data)])

    def _operation(self, item: Json, data: Sequence[Expr]) -> Expr:
        op, left, right = item["op"], item.get("left"), item["right"]
        if op in ("valid", "valid_union"):
            return _first([(c, each.valid) for c, each in self.instance_choices(right, data)])
        if op == "last_stack_index":
            return self.stack(right["value"]).last_index
        if op == "size_stack":
            return v.read(self.stack(right["value"]).next)
        if left is None and op in _UNARY:
            return _UNARY[op](self.expr(right, data))
        if op != "?" and op not in _PLAIN | _DERIVED | _CASTS:
            raise unsupported("the operator", op)
        a, b = self.expr(left, data), self.expr(right, data)
        if op == "?":
            return v.choose(self.expr(item["cond"], data), a, b)
        if op in _CASTS:
            if not b.is_const:
                raise ProgramError("a cast's width must be constant")
            return _CASTS[op](a, number(b.low, "a cast's width", 1, WIDEST))
        return v.binary(_PLAIN[op], a, b) if op in _PLAIN else _DERIVED[op](a, b)

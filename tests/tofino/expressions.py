"""P4 types and expressions as Python. Every field is an item of the dictionary `v`."""

from collections import ChainMap
from typing import Any, NamedTuple

_COMPARISONS = {"&&": "and", "||": "or", **{op: op for op in ("==", "!=", "<", ">", "<=", ">=")}}


class Signed(int):
    """The width of an int<N>, whose bits are kept as those of a bit<N>."""


class Record(NamedTuple):
    is_header: bool
    fields: dict  # a width or a Record for each; a varbit's width is 0, and its value is bytes

    @property
    def bits(self):
        return sum(self.fields.values())


class Value(NamedTuple):
    code: str
    width: int | None = None  # None for an integer that has not been given one


class Place(NamedTuple):
    path: str
    type: Any

    def field(self, name):
        return Place(f"{self.path}.{name}", self.type.fields[name])

    def leaves(self):
        if not isinstance(self.type, Record):
            return [self]
        return [leaf for name in self.type.fields for leaf in self.field(name).leaves()]


def cut(code, width):
    return Value(f"({code})" if width is None else f"(({code}) & {(1 << width) - 1})", width)


class Scope:
    """Names stand for types, Values, Places, or what `calls` knows how to call."""

    def __init__(self, names, calls):
        self.names, self.calls = ChainMap(*getattr(names, "maps", [names])), calls

    def inner(self, **names):
        return Scope(self.names.new_child(names), self.calls)

    def type(self, node):
        if node[0] == "named":
            return self.names[node[1]]
        if node[0] == "int":
            return Signed(self.constant(node[1]))
        return self.constant(node[1]) if node[0] == "bit" else 0

    def constant(self, node):
        return int(eval(self.value(node).code))

    def value(self, node):
        found = self.find(node)
        return Value(f"v[{found.path!r}]", found.type) if isinstance(found, Place) else found

    def find(self, node):
        return getattr(self, f"_{node[0]}")(*node[1:])

    def _name(self, name):
        return self.names[name]

    def _number(self, number, width):
        return Value(str(number), width)

    def _member(self, owner, name, _):
        owner = self.find(owner)
        if isinstance(owner, Value):  # what a table's apply() gives
            return Value(f"{owner.code}[{name!r}]")
        return owner.field(name) if isinstance(owner, Place) else owner[name]

    def _call(self, callee, arguments):
        return self.calls(self, callee, arguments)

    def _slice(self, whole, high, low):
        high, low = self.constant(high), self.constant(low)
        return cut(f"{self.value(whole).code} >> {low}", high - low + 1)

    def _cast(self, to, value):
        return cut(self.value(value).code, self.type(to))

    def _list(self, items):
        code, width = "0", 0
        for item in map(self.value, items):
            code, width = f"({code} << {item.width} | {item.code})", width + item.width
        return Value(code, width)

    def _choice(self, condition, if_so, if_not):
        condition, if_so, if_not = map(self.value, (condition, if_so, if_not))
        return Value(f"({if_so.code} if {condition.code} else {if_not.code})", if_so.width)

    def _unary(self, op, operand):
        code, width = self.value(operand)
        return Value(f"(not {code})", 1) if op == "!" else cut(f"~{code}", width)

    def _binary(self, op, left, right):
        left, right = self.value(left), self.value(right)
        width = left.width if op in ("<<", ">>") else left.width or right.width
        if op in _COMPARISONS:
            if isinstance(width, Signed):  # with the sign bit turned, they sort as numbers do
                left, right = (Value(f"({v.code} ^ {1 << width - 1})") for v in (left, right))
            return Value(f"({left.code} {_COMPARISONS[op]} {right.code})", 1)
        if op == "|+|":
            return Value(f"min({left.code} + {right.code}, {(1 << width) - 1})", width)
        if op == "|-|":
            return Value(f"max({left.code} - {right.code}, 0)", width)
        return cut(f"{left.code} {'//' if op == '/' else op} {right.code}", width)

    def pattern(self, node):
        """A value and a mask."""
        if node in (("name", "_"), ("name", "default")):
            return 0, 0
        if node[:2] == ("binary", "&&&"):
            mask = self.constant(node[3])
            return self.constant(node[2]) & mask, mask
        return self.constant(node), -1

    def test(self, code, node):
        """Whether a value fits a case of a select."""
        if node[:2] == ("binary", ".."):
            return f"{self.constant(node[2])} <= {code} <= {self.constant(node[3])}"
        value, mask = self.pattern(node)
        return f"{code} & {mask} == {value}"

    def assignment(self, target, source):
        """Python statements, one a line. `source` is a node or a Value."""
        if target[0] == "slice":
            whole, high, low = self.find(target[1]), *map(self.constant, target[2:])
            kept = ~((1 << high + 1) - (1 << low))
            code = f"v[{whole.path!r}] & {kept} | {self.value(source).code} << {low}"
            return [f"v[{whole.path!r}] = {code}"]
        return self.store(target if isinstance(target, Place) else self.find(target), source)

    def store(self, place, source):
        if isinstance(place.type, Record):
            if not isinstance(source, dict):
                source = source[1] if source[0] == "list" else self.find(source)
            items = source.values() if isinstance(source, dict) else source
            pairs = zip(place.type.fields, items, strict=True)
            lines = [line for name, item in pairs for line in self.store(place.field(name), item)]
            return lines + [f"v['{place.path}?'] = True"] * place.type.is_header
        value = source if isinstance(source, Value) else self.value(source)
        assert value.width in (None, place.type), f"{place} is given {value}"
        return [f"v[{place.path!r}] = {cut(value.code, place.type).code}"]

"""Sees through slices and concatenations, in whichever way p4c has spelt them."""

from itertools import groupby

from . import values as v

# Where one bit of a value comes from: a constant, a bit of a field, or (None) a computation.
Wire = int | tuple[v.Leaf, int] | None


def _gate(op: v.Op, a: Wire, b: Wire) -> Wire:
    neutral = int(op == "&")
    if neutral in (a, b):
        return b if a == neutral else a
    return 1 - neutral if 1 - neutral in (a, b) else None


def wires(value: v.Expr, low: int, width: int) -> list[Wire]:
    """The source of each of a value's bits from `low` up."""
    span = range(low, low + width)
    if value.is_const:
        return [value.low >> bit & 1 if bit >= 0 else 0 for bit in span]
    if value.leaf:
        return [(value.leaf, bit) if 0 <= bit < value.width else 0 for bit in span]
    a, b = value.operands[-2:]
    if value.op in ("&", "|"):
        pairs = zip(wires(a, low, width), wires(b, low, width), strict=True)
        return [_gate(value.op, *pair) for pair in pairs]
    if value.op in ("<<", ">>") and b.is_const:
        moved = wires(a, low - b.low if value.op == "<<" else low + b.low, width)
        return [wire if bit >= 0 else 0 for bit, wire in zip(span, moved, strict=True)]
    return [None if bit >= 0 else 0 for bit in span]


def reversed_word(value: v.Expr, low: int) -> tuple[v.Leaf, int] | None:
    """The field and its lowest bit, if these 64 bits are eight of its bytes in reverse."""
    (origin,) = wires(value, low + 56, 1)
    if not isinstance(origin, tuple):
        return None
    leaf, start = origin
    expected = ((leaf, start + (bit ^ 56)) for bit in range(64))
    return origin if wires(value, low, 64) == list(expected) else None


def from_wires(bits: list[Wire]) -> v.Expr:
    """The value with these bits, none of which is computed."""

    def source(bit: int) -> tuple[v.Leaf, int] | int | None:
        wire = bits[bit]
        return (wire[0], wire[1] - bit) if isinstance(wire, tuple) else wire

    parts = []
    for origin, run in groupby(range(len(bits)), source):
        first, *rest = run
        value = v.const(-1 if origin else 0)
        if isinstance(origin, tuple):
            value = v.binary(">>", v.read(origin[0]), v.const(first + origin[1]))
        parts.append((v.low_bits(value, 1 + len(rest)), first))
    return v.assemble(parts)

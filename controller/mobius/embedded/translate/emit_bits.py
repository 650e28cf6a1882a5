"""C++ for expressions. Nothing is wider than a word, and only the bits asked for are computed."""

from collections.abc import Callable, Iterator
from itertools import count

from . import values as v
from .checks import ProgramError
from .manifest import words
from .values import Expr, Header, HeaderField, Variable, ones
from .wires import reversed_word

Word = int | str  # a constant, or the name of a C++ value

_MOST_TEMPORARIES = 200_000
_WIDE = {"+": "add", "-": "subtract", "*": "multiply"}


def code(word: Word) -> str:
    return f"Word{{{word:#x}}}" if isinstance(word, int) else word


def limbs(width: int) -> Iterator[tuple[int, int]]:
    """The lowest bit and the width of each word of a value, cut from the top as its bytes are."""
    for high in range(width, 0, -64):
        yield max(high - 64, 0), min(high, 64)


class Names:
    """Numbers what the C++ refers to, and notes which variables each function uses."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._temporaries = count()
        self.used: dict[Variable, None] = {}

    def number(self, thing: object) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def temporary(self) -> str:
        if (number := next(self._temporaries)) > _MOST_TEMPORARIES:
            raise ProgramError(f"it takes more than {_MOST_TEMPORARIES} operations")
        return f"t{number}"

    def limb(self, variable: Variable, low: int = 0) -> str:
        self.used[variable] = None
        return f"v{self.number(variable)}_{low}"

    def header(self, header: Header) -> str:
        if header.written:
            return f"state.written.h{self.number(header)}"
        return f"(bytes + {self.limb(header.offset)})"

    def address(self, field: HeaderField, byte: int) -> str:
        header = field.header
        moved = (
            f" + {self.limb(header.varbit_size)}"
            if field.after_varbit and header.varbit_size
            else ""
        )
        return f"{self.header(header)} + {byte}{moved}"


class Evaluator:
    """Writes the lines that compute the inputs of one statement."""

    def __init__(self, names: Names, write: Callable[[str], None], cursor: Variable | None) -> None:
        self._names = names
        self._write = write
        self._cursor = cursor  # only the parser can look ahead
        self._known: dict[tuple[Expr, int, int], Word] = {}
        self._wide: dict[Expr, tuple[str, int]] = {}

    def let(self, value: str, kind: str = "Word") -> str:
        name = self._names.temporary()
        self._write(f"const {kind} {name} = {value};")
        return name

    def word(self, value: Expr, low: int = 0, width: int = 64) -> str:
        return code(self.bits(value, low, width))

    def array(self, value: Expr, size: int, first: int = 0) -> str:
        """An initializer with `size` words of a value."""
        return "{" + ", ".join(self.word(value, 64 * (first + i)) for i in range(size)) + "}"

    def condition(self, value: Expr) -> str:
        return self.word(v.truth(value))

    def bits(self, value: Expr, low: int, width: int) -> Word:
        """At most 64 bits of a value in two's complement. There are zeros below bit 0."""
        if low < 0:
            return self._shift(self.bits(value, 0, width + low), -low)
        if value.low >= 0:
            width = min(width, value.width - low)
        if width <= 0:
            return 0
        if value.is_const:
            return value.low >> low & ones(width)
        key = (value, low, width)
        if key not in self._known:
            # What fits a word is computed once and cut, however many pieces of it are wanted.
            if value.operands and value.low >= 0 and width < value.width <= 64:
                self._known[key] = self._cut(self.word(value), value.width, low, width)
            else:
                self._known[key] = self._compute(value, low, width)
        return self._known[key]

    def _shift(self, word: Word, by: int) -> Word:
        if isinstance(word, int):
            return word << by
        return self.let(f"{word} << {by}") if by else word

    def _cut(self, value: str, have: int, low: int, width: int) -> str:
        """Bits of a C++ value that has `have` bits."""
        value = f"({value}) >> {low}" if low else value
        return self.let(f"({value}) & {code(ones(width))}" if low + width < have else value)

    def _bitwise(self, op: v.Op, a: Word, b: Word, width: int) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return v.binary(op, v.const(a), v.const(b)).low
            a, b = b, a
        if b == (ones(width) if op == "&" else 0):
            return a
        return 0 if b == 0 else self.let(f"{a} {op} {code(b)}")

    def _compute(self, value: Expr, low: int, width: int) -> Word:
        if value.leaf:
            return self._leaf(value.leaf, low, width)
        op, (*_, a, b) = value.op, value.operands
        if op == "?":
            condition = self.word(value.operands[0])
            return self.let(
                f"{condition} ? {self.word(a, low, width)} : {self.word(b, low, width)}"
            )
        if op == "|" and width == 64 and (origin := reversed_word(value, low)):
            return self.let(f"as_bytes({code(self._leaf(*origin, 64))})")
        if op in ("&", "|", "^"):
            second = self.bits(b, low, width)
            if op == "&" and second == 0:
                return 0
            return self._bitwise(op, self.bits(a, low, width), second, width)
        if op in ("==", "<"):
            return self.let(self._compare(op, a, b))
        if op in ("<<", ">>") and b.is_const:
            return self.bits(a, low - b.low if op == "<<" else low + b.low, width)
        if op in ("/", "%"):
            call = f"{'divide' if op == '/' else 'modulo'}({self.word(a)}, {self.word(b)})"
            return self._cut(call, value.width, low, width)
        if op in ("<<", ">>"):
            return self._shift_by_variable(value, low, width)
        if (end := low + width) <= 64:
            have = value.width if value.low >= 0 and min(a.low, b.low) >= 0 and op != "-" else 64
            return self._cut(
                f"{self.word(a, 0, end)} {op} {self.word(b, 0, end)}", have, low, width
            )
        name, size = self._wide.get(value, ("", 0))
        if size < words(end):
            size = words(end)
            operands = ", ".join(f"Wide<{size}>{{{self.array(x, size)}}}" for x in (a, b))
            name = self.let(f"{_WIDE[op]}({operands})", "auto")
            self._wide[value] = name, size
        return self._cut(f"bits_from({name}, {low})", 64, 0, width)

    def _shift_by_variable(self, value: Expr, low: int, width: int) -> Word:
        a, b = value.operands
        if value.op == "<<" and low + width <= 64:
            return self._cut(f"shift_left({self.word(a)}, {self.word(b)})", 64, low, width)
        if value.op == ">>" and a.low >= 0 and a.width <= 64:
            return self._cut(f"shift_right({self.word(a)}, {self.word(b)})", 64, low, width)
        if value not in self._wide:
            size = words(a.width) + 2  # with a word of zeros below, and one of the sign above
            self._wide[value] = self.let(f"{{{self.array(a, size, -1)}}}", f"Wide<{size}>"), size
        start = f"{low + 64} {'-' if value.op == '<<' else '+'} int64_t({self.word(b)})"
        return self._cut(f"bits_from({self._wide[value][0]}, {start})", 64, 0, width)

    def _compare(self, op: v.Op, a: Expr, b: Expr) -> str:
        signed = min(a.low, b.low) < 0
        size = max(words(max(a.width, b.width) + signed), 1)
        pairs = [(self.word(a, 64 * i), self.word(b, 64 * i)) for i in range(size)]
        if op == "==":
            return "!(" + " | ".join(f"({x} ^ {y})" for x, y in pairs) + ")"
        if signed:
            pairs[-1] = (f"int64_t({pairs[-1][0]})", f"int64_t({pairs[-1][1]})")
        less = f"{pairs[0][0]} < {pairs[0][1]}"
        for x, y in pairs[1:]:
            less = f"{x} == {y} ? {self.let(less)} : {x} < {y}"
        return less

    def _leaf(self, leaf: v.Leaf, low: int, width: int) -> Word:
        names = self._names
        match leaf:
            case Variable():
                cells = [(names.limb(leaf, start), start, n) for start, n in limbs(leaf.width)]
            case v.Parameter():
                span = range(leaf.position // 64, words(leaf.position + leaf.width))
                cells = [(f"record[{i}]", 64 * i - leaf.position, 64) for i in span]
            case _:
                # Bits are counted from a field's end, and bytes from its header's start.
                end = leaf.offset + leaf.width - low
                first, last = (end - width) // 8, (end - 1) // 8
                cells = []
                for byte in range(first, last + 1, 8):
                    size = min(8, last + 1 - byte)
                    start = leaf.offset + leaf.width - 8 * (byte + size)
                    cells.append((f"load<{size}>({self._address(leaf, byte)})", start, 8 * size))
        result: Word = 0
        for cell, start, size in cells:
            bottom, top = max(low, start), min(low + width, start + size)
            if bottom < top:
                part = self._cut(f"Word{{{cell}}}", size, bottom - start, top - bottom)
                result = self._bitwise("|", result, self._shift(part, bottom - low), width)
        return result

    def _address(self, leaf: HeaderField | v.Lookahead, byte: int) -> str:
        if isinstance(leaf, HeaderField):
            return self._names.address(leaf, byte)
        if not self._cursor:
            raise ProgramError("lookahead is used outside the parser")
        return f"bytes + {self._names.limb(self._cursor)} + {byte}"

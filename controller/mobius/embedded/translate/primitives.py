"""Actions' primitives and checksums, as statements."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from . import model as m
from . import values as v
from .checks import Json, ProgramError, find, hexadecimal, number, text, unsupported
from .manifest import Logged, MessageShape, pack
from .model import Assign, If, Statement
from .symbols import Instance, Symbols
from .values import Expr, Header, Variable

T = TypeVar("T")

_DROP_PORT = 511
_CLONE_REQUESTED = 0x8000
_HASHES = {name: name for name in ("crc16", "crc32", "csum16", "xor16", "identity")} | {
    "crc16_custom": "crc16",  # P4Runtime has no way to change their parameters
    "crc32_custom": "crc32",
}
_REQUESTS = {"resubmit": m.RESUBMIT, "recirculate": m.RECIRCULATE, "generate_digest": m.DIGEST}


def for_chosen(
    choices: Sequence[tuple[Expr, T]], make: Callable[[T], list[Statement]]
) -> list[Statement]:
    """Do something to the first of the choices whose condition holds."""
    statements: list[Statement] = []
    for condition, chosen in reversed(choices):
        if not condition.is_const:
            statements = [If(condition, make(chosen), statements)]
        elif condition.low:
            statements = make(chosen)
    return statements


def header_of(instance: Instance) -> Header:
    if not instance.header:
        raise ProgramError("metadata is used as a header")
    return instance.header


def size_of(header: Header) -> Expr:
    size = v.const(header.size)
    return v.binary("+", size, v.read(header.varbit_size)) if header.varbit_size else size


def oust_rivals(instance: Instance) -> list[Statement]:
    """What goes with making a union's header valid."""
    return [Assign(header.valid, v.FALSE) for header in instance.rivals]


def _clear(instance: Instance) -> list[Statement]:
    return [
        Assign(header_of(each).valid, v.FALSE) for each in instance.members.values() or [instance]
    ]


def _set_valid(instance: Instance, valid: bool) -> list[Statement]:
    header = header_of(instance)
    change: list[Statement] = [
        Assign(header.valid, v.const(int(valid))),
        Assign(m.LENGTH, v.binary("+" if valid else "-", v.read(m.LENGTH), size_of(header))),
    ]
    if valid:
        return [
            If(instance.valid, [], [m.CopyBytes(header, None), *change, *oust_rivals(instance)])
        ]
    return [If(instance.valid, change)]


def _copy_header(to: Instance, source: Instance) -> list[Statement]:
    if to.members:
        pairs = zip(to.members.values(), source.members.values(), strict=True)
        return [statement for pair in pairs for statement in _copy_header(*pair)]
    a, b = header_of(to), header_of(source)
    if (a.size, a.max_size) != (b.size, b.max_size):
        raise ProgramError("a header is assigned to one of another type")
    contents: list[Statement] = [m.CopyBytes(a, b)]
    if a.varbit_size and b.varbit_size:
        contents.append(Assign(a.varbit_size, v.read(b.varbit_size)))
    return [Assign(a.valid, source.valid), If(source.valid, contents + oust_rivals(to))]


class Primitives:
    def __init__(self, document: Json, symbols: Symbols) -> None:
        self._symbols = symbols
        self._calculations = {item["name"]: item for item in document.get("calculations", ())}
        self._meters = {item["name"]: item for item in document.get("meter_arrays", ())}
        self.messages: list[MessageShape] = []

    def action(self, calls: Json, data: Sequence[Expr], exited: Variable) -> list[Statement]:
        labels: dict[int, m.Label] = {}
        bodies: list[list[Statement]] = []
        for here, call in enumerate(calls):
            if call["op"] == "exit":
                bodies.append([Assign(exited, v.TRUE)])
            elif call["op"] in ("_jump", "_jump_if_zero"):
                *condition, target = call["parameters"]
                to = number(hexadecimal(target["value"]), "a jump's target", 0, len(calls))
                label = labels.setdefault(to, m.Label())
                label.is_loop |= to <= here
                stay = self._symbols.expr(condition[0], data) if condition else v.FALSE
                bodies.append([If(stay, [], [m.Goto(label)])])
            else:
                bodies.append(self.call(call, data))
        statements: list[Statement] = []
        for here, body in enumerate([*bodies, []]):
            statements += [labels[here], *body] if here in labels else body
        return statements

    def assign(self, target: Json, value: Expr, data: Sequence[Expr]) -> list[Statement]:
        return for_chosen(self._symbols.field_choices(target, data), lambda f: [Assign(f, value)])

    def call(self, call: Json, data: Sequence[Expr]) -> list[Statement]:
        symbols = self._symbols

        def expr(item: Json) -> Expr:
            return symbols.expr(item, data)

        match call["op"], call["parameters"]:
            case "assign" | "set" | "modify_field" | "assign_VL", [target, source]:
                return self._copy_varbit(target, source) or self.assign(target, expr(source), data)
            case "mark_to_drop" | "drop", _:
                return [
                    Assign(symbols.standard["egress_spec"], v.const(_DROP_PORT)),
                    Assign(symbols.standard["mcast_grp"], v.FALSE),
                ]
            case ("add_header" | "remove_header") as op, [header]:
                choices = symbols.instance_choices(header, data)
                return for_chosen(choices, lambda each: _set_valid(each, op == "add_header"))
            case "assign_header" | "assign_union", [target, source]:
                sources = symbols.instance_choices(source, data)
                return for_chosen(
                    symbols.instance_choices(target, data),
                    lambda to: for_chosen(sources, lambda each: _copy_header(to, each)),
                )
            case "assign_header_stack" | "assign_union_stack", [target, source]:
                a, b = symbols.stack(target["value"]), symbols.stack(source["value"])
                pairs = zip(a.members, b.members, strict=True)
                return [Assign(a.next, v.read(b.next))] + [
                    s for p in pairs for s in _copy_header(*p)
                ]
            case ("push" | "pop") as op, [stack, count]:
                by = number(hexadecimal(count["value"]), "a stack's shift", 0, v.ones(16))
                return self._shift_stack(stack["value"], by if op == "push" else -by)
            case "count", [array, index]:
                counter, at = find(symbols.counters, array["value"], "counter"), expr(index)
                return [If(_within(at, counter), [m.Count(counter, at)])]
            case "execute_meter", [array, index, target]:
                meter, at = find(symbols.meters, array["value"], "meter"), expr(index)
                marked = self._mark(array["value"], meter, at, target, data)
                return [If(_within(at, meter), marked)]
            case "register_read", [target, array, index]:
                register = find(symbols.registers, array["value"], "register")
                at, cell = expr(index), Variable(register.width)
                loaded = [m.Load(register, at, cell), *self.assign(target, v.read(cell), data)]
                return [If(_within(at, register), loaded)]
            case "register_write", [array, index, value]:
                register = find(symbols.registers, array["value"], "register")
                at = expr(index)
                return [If(_within(at, register), [m.Store(register, at, expr(value))])]
            case "modify_field_with_hash_based_offset", [target, base, calculation, size]:
                hashing = self._hash(calculation["value"])
                # A size of 0 counts as 1, and so does the emitted modulo.
                offset = v.binary("%", v.read(hashing.target), v.low_bits(expr(size), 64))
                return [hashing, *self.assign(target, v.binary("+", expr(base), offset), data)]
            case "modify_field_rng_uniform", [target, low, high]:
                draw = m.Random(v.low_bits(expr(low), 64), v.low_bits(expr(high), 64), Variable(64))
                drawn = [draw, *self.assign(target, v.read(draw.target), data)]
                return [If(v.binary("<", draw.high, draw.low), [], drawn)]
            case "clone_ingress_pkt_to_egress" | "clone_egress_pkt_to_egress", [session, fields]:
                requested = v.binary("|", expr(session), v.const(_CLONE_REQUESTED))
                return [Assign(m.CLONE_SESSION, requested), Assign(m.CLONE_LIST, expr(fields))]
            case op, [*_, fields] if op in _REQUESTS:
                return [Assign(_REQUESTS[op], expr(fields))]
            case "truncate", [length]:
                new = v.binary("+", v.clamp(expr(length), 0, v.ones(31)), v.TRUE)
                old = v.read(m.TRUNCATE)
                shorter = v.binary("|", v.equals(old, 0), v.binary("<", new, old))
                return [If(shorter, [Assign(m.TRUNCATE, new)])]
            case "log_msg", [message, values]:
                return [self._log(text(message["value"]), [expr(x) for x in values["value"]])]
            case ("assert" | "assume") as op, [condition]:
                source = call.get("source_info") or {}
                where = f"{source['filename']}:{source['line']}: " if source else ""
                failed = f"{where}{op} failed: {source.get('source_fragment', 'no source')}"
                return [If(expr(condition), [], [self._log(failed, [], is_fatal=True)])]
            case "no_op", _:
                return []
        raise unsupported("the primitive", call["op"])

    def _mark(
        self, name: Json, array: m.Array | None, index: Expr, target: Json, data: Sequence[Expr]
    ) -> list[Statement]:
        meter = find(self._meters, name, "meter")
        number(meter["rate_count"], "the number of a meter's rates", 2, 2)
        mark = m.Mark(array, index, meter["type"] == "bytes")
        return [mark, *self.assign(target, v.read(mark.target), data)]

    def direct_meter(self, name: Json) -> list[Statement]:
        target = {"type": "field", "value": find(self._meters, name, "meter")["result_target"]}
        return self._mark(name, None, v.FALSE, target, ())

    def _log(self, message: str, values: list[Expr], is_fatal: bool = False) -> m.Log:
        places, _ = pack([(value.high - value.low).bit_length() for value in values])
        pairs = list(zip(values, places, strict=True))
        logged = [Logged(**place, least=value.low) for value, place in pairs]
        self.messages.append(MessageShape(text=message, values=logged))
        parts = [(v.binary("-", x, v.const(x.low)), place["position"]) for x, place in pairs]
        return m.Log(len(self.messages) - 1, v.assemble(parts), is_fatal)

    def _copy_varbit(self, target: Json, source: Json) -> list[Statement]:
        to, origin = self._symbols.varbit(target), self._symbols.varbit(source)
        if not to or not origin:
            return []
        a, b = to.header, origin.header
        if to.start != a.size or a.max_size - a.size != b.max_size - b.size:
            raise unsupported("this assignment to the varbit", target["value"])
        assert a.varbit_size and b.varbit_size
        starts = (to.start, origin.start)
        return [m.CopyBytes(a, b, starts), Assign(a.varbit_size, v.read(b.varbit_size))]

    def _shift_stack(self, name: Json, by: int) -> list[Statement]:
        stack = self._symbols.stack(name)
        members = stack.members
        moved = v.clamp(v.binary("+", v.read(stack.next), v.const(by)), 0, len(members))
        statements: list[Statement] = [Assign(stack.next, moved)]
        for i in sorted(range(len(members)), reverse=by > 0):
            if 0 <= i - by < len(members):
                statements += _copy_header(members[i], members[i - by])
            else:
                statements += _clear(members[i])
        return statements

    def _hash(self, name: Json) -> m.Hash:
        return self.hashing(find(self._calculations, name, "calculation"))

    def hashing(self, calculation: Json) -> m.Hash:
        if calculation["algo"] not in _HASHES:
            raise unsupported("the hash algorithm", calculation["algo"])
        hashing = m.Hash(_HASHES[calculation["algo"]], [], False, Variable(64))
        for item in calculation["input"]:
            if item["type"] == "payload":
                hashing.with_payload = True
                continue
            if item["type"] not in ("field", "hexstr"):
                raise unsupported("hashing a", item["type"])
            value = self._symbols.varbit(item) or self._symbols.bits(item)
            present = v.TRUE
            if item["type"] == "field":
                present = self._symbols.instances[item["value"][0]].valid
            if not hashing.parts or hashing.parts[-1].present.leaf is not present.leaf:
                hashing.parts.append(m.HashPart(present, []))
            hashing.parts[-1].values.append(value)
        return hashing

    def checksums(self, items: Iterable[Json], verify: bool) -> list[Statement]:
        symbols = self._symbols
        statements: list[Statement] = []
        for item in items:
            if not item.get("verify" if verify else "update", True):
                continue
            if item["type"] != "generic":
                raise unsupported("the kind of checksum", item["type"])
            target = {"type": "field", "value": item["target"]}
            wanted = symbols.expr(item["if_cond"], ()) if item.get("if_cond") else v.TRUE
            hashing = self._hash(item["calculation"])
            result = v.read(hashing.target)
            then: list[Statement] = self.assign(target, result, ()) if not verify else []
            if verify:
                wanted = v.every([v.truth(wanted), symbols.instances[item["target"][0]].valid])
                wrong = v.negate(v.binary("==", result, symbols.bits(target)[0]))
                then = [If(wrong, [Assign(symbols.standard["checksum_error"], v.TRUE)])]
            statements.append(If(wanted, [hashing, *then]))
        return statements


def _within(index: Expr, array: m.Array) -> Expr:
    return v.binary("<", v.low_bits(index, 32), v.const(array.size))

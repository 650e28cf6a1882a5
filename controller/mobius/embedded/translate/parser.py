"""The parser, as a graph."""

from . import model as m
from . import values as v
from .checks import Json, find, hexadecimal, unsupported
from .controls import ControlReader
from .model import Assign, If, Node, Statement
from .primitives import Primitives, for_chosen, header_of, oust_rivals, size_of
from .symbols import Instance, Symbols
from .values import Expr


class ParserReader:
    def __init__(self, symbols: Symbols, primitives: Primitives, controls: ControlReader) -> None:
        self._controls = controls
        self._symbols = symbols
        self._primitives = primitives
        self._error = v.Variable(32)
        self._rejected = m.Label()

    def read(self, parser: Json) -> tuple[Node, list[Statement]]:
        """The states, and what follows the last of them or an error."""
        nodes: dict[Json, Node] = {state["name"]: Node() for state in parser["parse_states"]}

        def node(name: Json) -> Node | None:
            return None if name is None else find(nodes, name, "parser state")

        for state in parser["parse_states"]:
            here = nodes[state["name"]]
            for operation in state["parser_ops"]:
                here.statements += self._operation(operation)
            key = unpadded = v.FALSE
            for item in state["transition_key"]:
                value, width = self._symbols.bits(item)
                key = v.assemble([(key, -(-width // 8) * 8), (value, 0)])
                unpadded = v.assemble([(unpadded, width), (value, 0)])
            here.statements += self._check_lookahead(key)
            for transition in state["transitions"]:
                if transition.get("type") == "default" or transition["value"] == "default":
                    here.otherwise = node(transition["next_state"])
                elif transition.get("type") == "parse_vset" and not transition.get("mask"):
                    search = self._controls.search_value_set(transition["value"], unpadded)
                    here.statements.append(search)
                    here.branches.append((v.read(search.hit), node(transition["next_state"])))
                else:
                    here.branches.append(
                        (_selects(transition, key), node(transition["next_state"]))
                    )

        begin = [
            Assign(self._error, self._symbols.error("NoError")),
            Assign(m.CURSOR, v.read(m.START)),
        ]
        report = Assign(self._symbols.standard["parser_error"], v.read(self._error))
        return Node([*begin], [], node(parser["init_state"])), [self._rejected, report]

    def _reject(self, condition: Expr, error: Expr | str) -> list[Statement]:
        code = self._symbols.error(error) if isinstance(error, str) else error
        return [If(condition, [Assign(self._error, code), m.Goto(self._rejected)])]

    def _need(self, size: Expr) -> list[Statement]:
        left = v.low_bits(v.binary("-", v.read(m.END), v.read(m.CURSOR)), 32)
        return self._reject(v.binary("<", left, size), "PacketTooShort")

    def _check_lookahead(self, value: Expr) -> list[Statement]:
        ends = [x.offset + x.width for x in value.leaves() if isinstance(x, v.Lookahead)]
        return self._need(v.const(-(-max(ends) // 8))) if ends else []

    def _whole_bytes(self, item: Json) -> tuple[Expr, list[Statement]]:
        bits = v.low_bits(self._symbols.expr(item, ()), 64)
        checks = self._check_lookahead(bits)
        checks += self._reject(v.low_bits(bits, 3), "ParserInvalidArgument")
        return v.binary(">>", bits, v.const(3)), checks

    def _operation(self, operation: Json) -> list[Statement]:
        match operation["op"], operation["parameters"]:
            case "extract", [target]:
                return self._extract_to(target, v.FALSE)
            case "extract_VL", [target, length]:
                size, checks = self._whole_bytes(length)
                return checks + self._extract_to(target, size)
            case "advance", [length]:
                size, checks = self._whole_bytes(length)
                return [*checks, *self._need(size), _advance(size)]
            case "verify", [condition, error]:
                holds, code = (self._symbols.expr(item, ()) for item in (condition, error))
                return self._checked(self._reject(v.negate(holds), code))
            case "set", _:
                return self._checked(self._primitives.call(operation, ()))
            case "primitive", [call]:
                return self._checked(self._primitives.call(call, ()))
        raise unsupported("the parser operation", operation["op"])

    def _checked(self, statements: list[Statement]) -> list[Statement]:
        used = [value for statement in m.walk(statements) for value in m.inputs(statement)]
        return [check for value in used for check in self._check_lookahead(value)] + statements

    def _extract_to(self, target: Json, varbit_size: Expr) -> list[Statement]:
        def extract(instance: Instance) -> list[Statement]:
            header = header_of(instance)
            size = v.binary("+", v.const(header.size), varbit_size)
            statements = self._need(size)
            statements += self._reject(
                v.binary("<", v.const(header.max_size), size), "HeaderTooShort"
            )
            if header.varbit_size:
                statements.append(Assign(header.varbit_size, varbit_size))
            valid = [Assign(header.valid, v.TRUE), *oust_rivals(instance)]
            return [*statements, m.Extract(header), *valid, _advance(size_of(header))]

        if target["type"] not in ("stack", "union_stack"):
            return for_chosen(self._symbols.instance_choices(target, ()), extract)
        name, member = (target["value"], None) if target["type"] == "stack" else target["value"]
        stack = self._symbols.stack(name)
        index = v.read(stack.next)
        choices = [
            (c, find(x.members, member, "header") if member else x) for c, x in stack.at(index)
        ]
        return [
            *self._reject(v.equals(index, len(stack.members)), "StackOutOfBounds"),
            *for_chosen(choices, extract),
            Assign(stack.next, v.binary("+", index, v.TRUE)),
        ]


def _advance(size: Expr) -> Assign:
    return Assign(m.CURSOR, v.binary("+", v.read(m.CURSOR), size))


def _selects(transition: Json, key: Expr) -> Expr:
    if transition.get("type", "hexstr") != "hexstr":
        raise unsupported("the transition", transition["type"])
    mask = hexadecimal(transition["mask"]) if transition.get("mask") else -1
    return v.equals(v.binary("&", key, v.const(mask)), hexadecimal(transition["value"]) & mask)

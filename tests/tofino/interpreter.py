"""Runs the parsers and controls of p4src/tna by P4's own rules. It knows nothing of stages or
timing, so it can show faults of logic and nothing about a chip.

Each block becomes a Python function. Every control is used once, so its parameters are its
arguments. What P4 leaves undefined starts as noise; metadata starts as 0, as the program asks.
"""

import random
import zlib
from collections import defaultdict
from functools import cache
from types import SimpleNamespace

from scripts.compile_tofino import preprocessed
from tofino.expressions import Place, Record, Scope, Value, cut
from tofino.syntax import Reader

_ARCHITECTURE = """
    typedef bit<9> PortId_t; typedef bit<5> QueueId_t; typedef bit<10> MirrorId_t;
    const bit<32> PORT_METADATA_SIZE = 64;
    header ingress_intrinsic_metadata_t {
        bit<7> unused; PortId_t ingress_port; bit<48> ingress_mac_tstamp;
    }
    struct ingress_intrinsic_metadata_from_parser_t { bit<16> parser_err; }
    struct ingress_intrinsic_metadata_for_deparser_t { bit<3> drop_ctl; bit<3> mirror_type; }
    struct ingress_intrinsic_metadata_for_tm_t { PortId_t ucast_egress_port; QueueId_t qid; }
    header egress_intrinsic_metadata_t { bit<24> deq_qdepth; }
"""
_INGRESS = {
    "hdr": "headers_t",
    "meta": "metadata_t",
    "arrival": "ingress_intrinsic_metadata_t",
    "parsing": "ingress_intrinsic_metadata_from_parser_t",
    "deparsing": "ingress_intrinsic_metadata_for_deparser_t",
    "queueing": "ingress_intrinsic_metadata_for_tm_t",
}
_EGRESS = {"hdr": "leaving_t", "departure": "egress_intrinsic_metadata_t"}
_BLOCKS = (
    (_INGRESS, ("Parse", "Inspect", "Deparse")),
    (_EGRESS, ("ParseLeaving", "Leave", "DeparseLeaving")),
)
_PARTIAL_HEADER = 2


@cache
def _declarations(program, loop_ports, barrier_trips):
    text = preprocessed(program, loop_ports, _ARCHITECTURE)
    return Reader(text.replace("waits = 65535", f"waits = {barrier_trips}")).program()


class _FrameEnded(Exception):
    pass


class Interpreter:
    """`tables.find(name, key)` gives a table's action and its arguments by name, or None."""

    def __init__(self, tables, program, loop_ports, barrier_trips):
        self.v, self._pipes = {}, defaultdict(lambda: defaultdict(dict))
        self._tables = tables
        self._noise = random.Random(0)
        self._functions = {"v": self.v, "run": self, "zlib": zlib}
        self._top = Scope({"true": Value("1", 1), "false": Value("0", 1)}, self._call)
        self._top.names["NoAction"] = self._action(self._top, [], ("block", []))
        for node in _declarations(program, loop_ports, barrier_trips):
            if node[0] != "instance":
                self._declare(self._top, node, "")
        self._gresses = []
        for types, names in _BLOCKS:
            self._initial = {}
            places = {n: self._variable(n, self._top.names[t]) for n, t in types.items()}
            blocks = [self._instance(name, name, places) for name in names]
            self._gresses.append((self._initial, [self._functions[b.name] for b in blocks]))

    def ingress(self, port, time_ns, frame):
        """What the deparser made, and the mirror's session and header if there is one."""
        self.mirrored, self.registers = None, self._pipes[port >> 7]
        return self._cross(0, port.to_bytes(2) + time_ns.to_bytes(6) + bytes(8) + frame)

    def egress(self, queue_cells, frame):
        return self._cross(1, queue_cells.to_bytes(3) + frame)

    def _cross(self, gress, packet):
        initial, (parse, control, deparse) = self._gresses[gress]
        self.v.update(initial)
        self._packet, self._at, self._emitted = packet, 0, []
        try:
            parse()
        except _FrameEnded:
            self.v["parsing.parser_err"] = _PARTIAL_HEADER
        control()
        deparse()
        return b"".join(self._emitted) + packet[self._at :]

    # What the generated code calls.

    def read(self, bits, consume):
        data = self._packet[self._at : self._at + bits // 8]
        if len(data) < bits // 8:
            raise _FrameEnded
        self._at += consume * len(data)
        return data

    def emit(self, data):
        self._emitted.append(data)

    def count(self, name, index):
        self._tables.count(name, index, len(self._packet) - 16)

    # Declarations

    def _function(self, lines, parameters=""):
        name = f"f{len(self._functions)}"
        body = "\n".join(f" {line}" for line in lines or ["pass"])
        exec(f"def {name}({parameters}):\n{body}", self._functions)
        return name

    def _variable(self, path, kind):
        place = Place(path, kind)
        zeroed = path in ("meta", "parsing", "deparsing", "queueing")
        for leaf in place.leaves():
            self._initial[leaf.path] = 0 if zeroed else self._noise.getrandbits(leaf.type)
            self._initial[f"{leaf.path.rpartition('.')[0]}?"] = False
        return place

    def _declare(self, scope, node, prefix):
        """Returns the statements that initialise it."""
        match node:
            case "typedef", kind, name:
                scope.names[name] = scope.type(kind)
            case "header" | "struct" as kind, name, fields:
                types = {field: scope.type(each) for _, each, field in fields}
                scope.names[name] = Record(kind == "header", types)
            case "const", kind, name, value:
                scope.names[name] = Value(str(scope.constant(value)), scope.type(kind))
            case "parser" | "control", name, _, _:
                scope.names[name] = node
            case "variable", kind, name, value:
                place = self._variable(f"{prefix}.{name}", scope.type(kind))
                scope.names[name] = place
                return scope.store(place, value) if value else []
            case "action", name, parameters, body:
                scope.names[name] = self._action(scope, parameters, body)
            case "table", name, properties:
                alias = f"{prefix.rpartition('.')[2]}.{name}" if name == "patterns" else name
                scope.names[name] = self._table(scope, alias, properties)
            case "instance", (_, kind, types), arguments, name, method:
                scope.names[name] = SimpleNamespace(
                    kind=kind, name=name, types=types, arguments=arguments, method=method
                )
        return []

    def _action(self, scope, parameters, body):
        values = {name: Value(f"p_{name}", scope.type(kind)) for _, kind, name in parameters}
        lines = self._statement(scope.inner(**values), body)
        name = self._function(lines, ", ".join(value.code for value in values.values()))
        return SimpleNamespace(kind="action", name=name, parameters=list(values))

    def _instance(self, block, prefix, places):
        _, _, parameters, members = self._top.names[block]
        if isinstance(places, list):
            places = {name: place for (_, _, name), place in zip(parameters, places, strict=True)}
        scope, lines, states = self._top.inner(**places), [], {}
        for member in members:
            if member[0] == "apply":
                lines += self._statement(scope, member[1])
            elif member[0] == "state":
                states[member[1]] = self._function(self._statement(scope, member[2]))
            else:
                lines += self._declare(scope, member, prefix)
        if states:
            table = ", ".join(f"{state!r}: {name}" for state, name in states.items())
            lines += [f"states, at = {{{table}}}, 'start'", "while at != 'accept':"]
            lines += [" at = states[at]()"]
        return SimpleNamespace(name=self._function(lines))

    def _table(self, scope, alias, properties):
        keys = properties.get("key", [])
        codes = "".join(f"int({scope.value(value).code}), " for value, _, _ in keys)
        read_key = self._functions[self._function([f"return ({codes})"])]
        actions = {name: scope.names[name] for name in ("NoAction", *properties["actions"])}

        def call(node):
            name, values = (node[1][1], node[2]) if node[0] == "call" else (node[1], [])
            given = zip(actions[name].parameters, map(scope.constant, values), strict=True)
            return name, dict(given)

        default = call(properties.get("default_action", ("name", "NoAction")))
        rows = [
            ([scope.pattern(part) for part in parts], call(action))
            for parts, action in properties.get("entries", [])
        ]

        @cache
        def constant_row(key):
            for patterns, action in rows:
                if all(k & mask == value for k, (value, mask) in zip(key, patterns, strict=True)):
                    return action
            return None

        def apply():
            key = read_key()
            found = constant_row(key) if rows else self._tables.find(alias, key)
            name, arguments = found or default
            action = actions[name]
            self._functions[action.name](*(arguments[each] for each in action.parameters))
            return {"action_run": name, "miss": not found}

        name = f"t{len(self._functions)}"
        self._functions[name] = apply
        return SimpleNamespace(kind="table", name=name)

    # Statements

    def _block(self, scope, node):
        return [f" {line}" for line in self._statement(scope, node) or ["pass"]]

    def _statement(self, scope, node):
        match node:
            case "block", statements:
                scope = scope.inner()
                return [line for each in statements for line in self._statement(scope, each)]
            case "assign", target, source:
                return scope.assignment(target, source)
            case "do", call:
                return [scope.value(call).code]
            case "if", condition, then, otherwise:
                lines = [f"if {scope.value(condition).code}:", *self._block(scope, then)]
                return [*lines, "else:", *self._block(scope, otherwise)]
            case "switch", subject, cases:
                lines = [f"match {scope.value(subject).code}:"]
                for label, body in cases:
                    lines.append(f" case {'_' if label == 'default' else repr(label)}:")
                    lines += [f" {line}" for line in self._block(scope, body)]
                return lines
            case "transition", state:
                return [f"return {state!r}"]
            case "select", values, cases:
                codes = [scope.value(value).code for value in values]
                lines = []
                for parts, (_, state) in cases:
                    tests = map(scope.test, codes, parts)
                    lines.append(f"if {' and '.join(tests)}: return {state!r}")
                return [*lines, "raise AssertionError('no case of a select matches')"]
        return self._declare(scope, node, f"local{len(self._functions)}")

    # Calls

    def _call(self, scope, callee, arguments):
        if callee[0] == "name":
            return self._call_function(scope, callee[1], arguments)
        _, owner, method, types = callee
        if owner == ("name", "packet"):
            return self._call_packet(scope, method, types, arguments)
        if owner == ("name", "this"):  # a stateful ALU's predicate
            low, high = (scope.value(argument).code for argument in arguments)
            return Value(f"(1 << {low} + 2 * {high})")
        target = scope.find(owner)
        if method == "apply" and getattr(target, "kind", None) != "table":
            block = target.kind if isinstance(target, SimpleNamespace) else owner[1]
            instance = self._instance(block, owner[1], [scope.find(a) for a in arguments])
            return Value(f"{instance.name}()")
        if isinstance(target, Record):
            return Value(str(target.bits))
        if isinstance(target, Place):
            valid = f"'{target.path}?'"
            if method == "isValid":
                return Value(f"v[{valid}]", 1)
            return Value(f"v.__setitem__({valid}, {method == 'setValid'})")
        return self._call_extern(scope, target, method, [scope.value(a) for a in arguments])

    def _call_function(self, scope, name, arguments):
        values = [scope.value(argument) for argument in arguments]
        codes = ", ".join(value.code for value in values)
        if name in ("min", "max"):
            return Value(f"{name}({codes})", values[0].width)
        if name == "funnel_shift_right":
            to, high, low, by = values
            shifted = cut(f"({high.code} << {low.width} | {low.code}) >> {by.code}", to.width)
            return Value(scope.assignment(arguments[0], shifted)[0])
        return Value(f"{scope.names[name].name}({codes})")

    def _call_packet(self, scope, method, types, arguments):
        if method == "advance":
            return Value(f"run.read({scope.value(arguments[0]).code}, True)")
        if method == "lookahead":
            kind = scope.type(types[0])
            if not isinstance(kind, Record):
                return Value(f"int.from_bytes(run.read({kind}, False))", kind)
            return _Fields(kind, f"int.from_bytes(run.read({kind.bits}, False))")
        place = scope.find(arguments[0])
        if method == "emit":
            headers = [place] if place.type.is_header else map(place.field, place.type.fields)
            return Value(f"{self._function([_emitting(header) for header in headers])}()")
        if arguments[1:]:
            size = scope.value(arguments[1]).code
            lines = [f"v[{place.leaves()[0].path!r}] = run.read({size}, True)"]
        else:
            lines = [f"bits = int.from_bytes(run.read({place.type.bits}, True))"]
            lines += scope.store(place, _Fields(place.type, "bits"))
        lines.append(f"v['{place.path}?'] = True")
        return Value(f"{self._function(lines)}()")

    def _call_extern(self, scope, extern, method, values):
        codes = [value.code for value in values]
        match extern.kind, method:
            case "table", "apply":
                return Value(f"{extern.name}()")
            case "Counter", "count":
                return Value(f"run.count({extern.name!r}, {codes[0]})")
            case "Hash", "get":
                width = scope.type(extern.types[0])
                if extern.arguments[0][2] == "IDENTITY":
                    assert values[0].width <= width
                    return Value(codes[0], width)
                return cut(f"zlib.crc32(({codes[0]}).to_bytes({values[0].width // 8}))", width)
            case "RegisterAction", "execute":
                name = self._register_action(scope, extern)
                return Value(f"{name}({codes[0]})", scope.type(extern.types[2]))
            case "Mirror", "emit":
                header = f"({codes[1]}).to_bytes({values[1].width // 8})"
                return Value(f"run.mirrored = {codes[0]}, {header}")
            case "ParserCounter", "set":
                return Value(f"run.counter = {codes[0]}")
            case "ParserCounter", "increment":
                return Value(f"run.counter += {codes[0]}")
            case "ParserCounter", "decrement":
                return Value(f"run.counter -= {codes[0]}")
            case "ParserCounter", "is_zero":
                return Value("(run.counter == 0)", 1)
        raise NotImplementedError(f"{extern.kind}.{method}")

    def _register_action(self, scope, extern):
        register = scope.find(extern.arguments[0])
        parameters, body = extern.method
        places = {n: Place(f"{extern.name}.{n}", scope.type(kind)) for _, kind, n in parameters}
        stored, *result = places.values()
        cell = "".join(f"v[{leaf.path!r}], " for leaf in stored.leaves())
        cells = f"run.registers[{register.name!r}]"
        lines = [f"assert index < {scope.constant(register.arguments[0])}"]
        lines += [f"{cell} = {cells}.get(index, {(0,) * len(stored.leaves())})"]
        lines += self._statement(scope.inner(**places), body)
        lines += [f"{cells}[index] = {cell}", *(f"return v[{each.path!r}]" for each in result)]
        return self._function(lines, "index")


class _Fields(dict):
    """A header's fields, cut from one number."""

    def __init__(self, header, code):
        below = header.bits
        for name, width in header.fields.items():
            below -= width
            self[name] = cut(f"{code} >> {below}", width)


def _emitting(header):
    code = "0"
    for leaf in header.leaves():
        code = f"({code} << {leaf.type} | v[{leaf.path!r}])"
    data = f"{code}.to_bytes({header.type.bits // 8})" if header.type.bits else f"v[{leaf.path!r}]"
    return f"if v['{header.path}?']: run.emit({data})"

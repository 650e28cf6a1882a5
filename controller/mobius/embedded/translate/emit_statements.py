"""C++ for statements and graphs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from . import model as m
from . import values as v
from .emit_bits import Evaluator, Names, code, limbs
from .emit_lanes import merge_cases
from .manifest import TableShape, has_resources, words
from .values import Expr, Header, HeaderField, Variable


def _key(apply: m.Apply) -> Expr:
    return v.assemble(zip(apply.keys, (f["position"] for f in apply.shape["fields"]), strict=True))


def _search(shape: TableShape) -> str:
    """The function of lookup.hpp that searches this table's blocks."""
    rest, record = shape["key_words"] - shape["exact_words"], shape["record_words"]
    ranges = [field for field in shape["fields"] if field["kind"] == "range"]
    match shape["index"]:
        case "prefixes":
            return f"search_prefixes<{rest}>"
        case "range":
            return "search_ranges"
        case "packed":
            spare = sum(1 << field["position"] % 64 + field["width"] for field in ranges)
            masked = v.ones(63) ^ v.ones(spare.bit_length())
            return f"search_packed<{code(spare)}, {code(masked)}, {record}>"
    sizes = [words(field["width"]) for field in ranges]
    return f"search_list<{', '.join(map(str, (rest - sum(sizes), record, *sizes)))}>"


class Body:
    """The lines of one function."""

    def __init__(self, names: Names) -> None:
        self.lines: list[str] = []
        self._names = names
        self._labels: dict[object, str] = {}
        self.in_parser = False
        self.guards: dict[int, Expr] = {}  # a round's

    def write(self, line: str) -> None:
        self.lines.append(line)

    @contextmanager
    def scope(self, head: str = "") -> Iterator[Evaluator]:
        self.write(head + "{")
        yield Evaluator(self._names, self.write, m.CURSOR if self.in_parser else None)
        self.write("}")

    def _label(self, target: object) -> str:
        return self._labels.setdefault(target, f"l{len(self._labels)}")

    def _place(self, target: object, is_loop: bool) -> None:
        self.write(f"{self._label(target)}:;")
        if is_loop:
            self.write("if (--runtime.budget < 0) return;")

    def size(self, header: Header) -> str:
        varbit = f" + {self._names.limb(header.varbit_size)}" if header.varbit_size else ""
        return f"{header.size}{varbit}"

    def graph(self, start: m.Node) -> None:
        nodes = m.in_order(start)
        order = {node: i for i, node in enumerate(nodes)}
        loops = {to for node in nodes for to in node.successors if order[to] <= order[node]}
        end = m.Label()
        for node in nodes:
            self._place(node, node in loops)
            self.statements(node.statements)
            with self.scope() as inputs:
                for condition, to in node.branches:
                    self.write(f"if ({inputs.condition(condition)}) goto {self._label(to or end)};")
                self.write(f"goto {self._label(node.otherwise or end)};")
        self._place(end, False)

    def statements(self, statements: Iterable[m.Statement]) -> None:
        for statement in statements:
            if isinstance(statement, m.Label):
                self._place(statement, statement.is_loop)
            else:
                with self.scope() as inputs:
                    self._statement(statement, inputs)

    def _statement(self, statement: m.Statement, inputs: Evaluator) -> None:
        names, write = self._names, self.write
        match statement:
            case m.Assign(Variable() as target, value):
                new = [(low, inputs.word(value, low, width)) for low, width in limbs(target.width)]
                for low, word in new:
                    write(f"{names.limb(target, low)} = {word};")
            case m.Assign(HeaderField() as field, value):
                self._assign_field(field, value, inputs)
            case m.If(condition, then, otherwise):
                with self.scope(f"if ({inputs.condition(condition)}) "):
                    self.statements(then)
                with self.scope("else "):
                    self.statements(otherwise)
            case m.Goto(label):
                write(f"goto {self._label(label)};")
            case m.Extract(header) if header.written:
                source = f"bytes + {names.limb(m.CURSOR)}"
                write(f"__builtin_memcpy({names.header(header)}, {source}, {self.size(header)});")
            case m.Extract(header):
                write(f"{names.limb(header.offset)} = {names.limb(m.CURSOR)};")
            case m.CopyBytes(to, None):
                write(f"__builtin_memset({names.header(to)}, 0, {to.max_size});")
            case m.CopyBytes(to, Header() as origin, starts):
                size = self.size(origin) + (f" - {origin.size}" if starts else "")
                a, b = starts or (0, 0)
                ends = f"{names.header(to)} + {a}, {names.header(origin)} + {b}"
                write("" if to is origin else f"copy_header({ends}, {size});")
            case m.Count() | m.Load() | m.Store():
                self._access(statement, inputs)
            case m.Mark(array, index, by_bytes, target):
                cell = self._cell(array, index, inputs) if array else "&direct.meter"
                tokens = "packet.end - packet.start" if by_bytes else "1"
                mark = f"reinterpret_cast<Meter*>({cell})->mark(runtime.time_ns, {tokens})"
                write(f"{names.limb(target)} = {mark};")
            case m.Log(number, values, is_fatal):
                count = words(values.width + 1)
                write(f"const Word values[] = {inputs.array(values, count)};")
                write(f"runtime.log({number}, values, {count});")
                if is_fatal:
                    write("return runtime.fail_assertion();")
            case m.Hash():
                self._hash(statement)
            case m.Random(low_end, high_end, target):
                bounds = f"{inputs.word(low_end)}, {inputs.word(high_end)}"
                write(f"{names.limb(target)} = runtime.random({bounds});")
            case m.Apply():
                self._apply(statement, inputs)
            case m.Sweep():
                self._sweep(statement, inputs)

    def _assign_field(self, field: HeaderField, value: Expr, inputs: Evaluator) -> None:
        end = field.offset + field.width
        last = -(-end // 8)
        stores = []
        for byte in range(field.offset // 8, last, 8):
            size = min(8, last - byte)
            low = end - 8 * (byte + size)
            ours = v.ones(field.width) << 64 >> 64 + low & v.ones(8 * size)
            address = self._names.address(field, byte)
            word = inputs.word(value, low, ours.bit_length())
            if theirs := v.ones(8 * size) ^ ours:
                word += f" | (load<{size}>({address}) & {code(theirs)})"
            stores.append(f"store<{size}>({address}, {word});")
        self.lines += stores

    def _cell(self, array: m.Array, index: Expr, inputs: Evaluator) -> str:
        at = inputs.word(index, 0, 32)
        return inputs.let(f"memory + {array.offset}u + {at} * {array.cell_bytes}", "auto")

    def _access(self, access: m.Count | m.Load | m.Store, inputs: Evaluator) -> None:
        array = access.array
        cell = self._cell(array, access.index, inputs)
        if isinstance(access, m.Count):
            self.write(f"count({cell}, packet);")
            return
        kind = f"uint{min(8 * array.cell_bytes, 64)}_t"
        for i, (low, width) in enumerate(limbs(array.width)):
            word = f"reinterpret_cast<{kind}*>({cell})[{i}]"
            if isinstance(access, m.Load):
                self.write(f"{self._names.limb(access.target, low)} = {word};")
            else:
                self.write(f"{word} = {inputs.word(access.value, low, width)};")

    def _hash(self, hashing: m.Hash) -> None:
        values = [value for part in hashing.parts for value in part.values]
        bits = sum(8 * x.header.max_size if isinstance(x, m.Varbit) else x[1] for x in values)
        self.write(f"HashInput<{-(-bits // 8)}> input;")
        for part in hashing.parts:
            with (
                self.scope() as outer,
                self.scope(f"if ({outer.condition(part.present)}) ") as inputs,
            ):
                joined, length = v.FALSE, 0
                for value in [*part.values, None]:
                    if isinstance(value, tuple):
                        joined = v.assemble([(joined, value[1]), (value[0], 0)])
                        length += value[1]
                        continue
                    for low, width in limbs(length):
                        self.write(f"input.append({inputs.word(joined, low, width)}, {width});")
                    joined, length = v.FALSE, 0
                    if value:
                        size = f"size_t({self.size(value.header)} - {value.header.size})"
                        start = f"{self._names.header(value.header)} + {value.start}"
                        self.write(f"input.append({{{start}, {size}}});")
        cursor = self._names.limb(m.CURSOR)
        payload = f"{{bytes + {cursor}, packet.end - {cursor}}}" if hashing.with_payload else "{}"
        result = self._names.limb(hashing.target)
        self.write(f"{result} = {hashing.function}(input.span(), {payload});")

    def _apply(self, apply: m.Apply, inputs: Evaluator) -> None:
        shape, key, write = apply.shape, _key(apply), self.write
        exact, rest = shape["exact_words"], shape["key_words"] - shape["exact_words"]
        write(f"const TableView& table = tables[{apply.number}];")
        write("const Word* record = nullptr;")
        if apply.keys:
            with self.scope("if (table.groups) ") as inputs:
                write(f"const Word exact[{max(exact, 1)}] = {inputs.array(key, exact)};")
                all_small = int(shape["small_keys"] > 0)
                write(f"record = find_block<{exact}, {all_small}>(runtime, table, exact);")
                if rest:
                    with self.scope("if (record) ") as inputs:
                        write(f"const Word rest[] = {inputs.array(key, rest, exact)};")
                        write(f"record = {_search(shape)}(record, rest);")
        write(f"{self._names.limb(apply.hit)} = record != nullptr;")
        default = shape["default_record"] & 0xFFFF
        if has_resources(shape):
            write("if (!record) record = table.default_record;")
            self._use_resources(apply)
            self._run_action(apply)
        elif shape["const_default"] and shape["actions"][default]["does_nothing"]:
            write(f"{self._names.limb(apply.action_run)} = {default};")
            with self.scope("if (record) "):
                self._run_action(apply)
        else:
            write("if (!record) record = table.default_record;")
            self._run_action(apply)

    def _use_resources(self, apply: m.Apply) -> None:
        shape, write, hit = apply.shape, self.write, self._names.limb(apply.hit)
        write(f"Direct& direct = *reinterpret_cast<Direct*>(record[{shape['record_words'] - 1}]);")
        if shape["counted"]:
            write("count(&direct.counter, packet);")
        if shape["ages"]:
            write("direct.last_hit_ns = runtime.time_ns;")
        if shape["profile"] is not None:
            with self.scope(f"if ({hit}) "):
                self.statements([apply.selector] if apply.selector else [])
                chosen = self._names.limb(apply.selector.target) if apply.selector else 0
                write(
                    f"if (const Word* member = runtime.choose(direct, {chosen})) record = member;"
                )
        if apply.metering:
            # In BMv2 a miss has no meter, and leaves the colour's field as it was.
            with self.scope(f"if ({hit} || direct.meter.is_configured) "):
                self.statements(apply.metering)

    def _run_action(self, apply: m.Apply) -> None:
        ran = self._names.limb(apply.action_run)
        self.write(f"{ran} = {'uint16_t(*record)' if len(apply.actions) > 1 else 0};")
        self._actions(apply, ran)

    def _actions(self, apply: m.Apply, ran: str) -> None:
        with self.scope(f"switch ({ran}) "):
            for number, action in enumerate(apply.actions):
                with self.scope(f"case {number}: "):
                    self.statements(action)
                    self.write("break;")

    def _sweep(self, sweep: m.Sweep, inputs: Evaluator) -> None:
        write, lanes = self.write, len(sweep.lanes)

        def window(inputs: Evaluator, size: int) -> list[str]:
            return [
                inputs.word(sweep.window, sweep.window_bits - 64 * (i + 1)) for i in range(size)
            ]

        write("const SweepView* view;")
        if guard := self.guards.get(sweep.number):
            with self.scope(f"if (!(view = views[{sweep.number}])) ") as once:
                self._aim(sweep, guard, once)
                write(f"views[{sweep.number}] = view;")
        else:
            self._aim(sweep, v.TRUE, inputs)
        write(f"const Word front[] = {{{', '.join(window(inputs, 1 + 4 * -(-lanes // 32)))}}};")
        write(f"const Openings open = sift<{lanes}>(*view, front);")
        with self.scope("if (open.by_long | open.others) [[unlikely]] ") as rare:
            whole = (f"as_bytes({word})" for word in window(rare, words(sweep.window_bits) + 2))
            write(f"const Word window[] = {{{', '.join(whole)}}};")
            write(f"Hit hits[{lanes}];")
            write("const size_t found = view->apply(open, window, hits);")
            with self.scope("for (size_t i = 0; i < found; ++i) "):
                write("const auto [lane, record] = hits[i];")
                with self.scope("switch (lane) "):
                    self.lines += merge_cases([self._lane(lane) for lane in sweep.lanes])

    def _aim(self, sweep: m.Sweep, guard: Expr, inputs: Evaluator) -> None:
        first = sweep.lanes[0]
        exact = inputs.word(_key(first)) if first.shape["exact_words"] else "0"
        variables = (leaf for leaf in guard.leaves() if isinstance(leaf, Variable))
        steady = [self._names.limb(x, low) for x in variables for low, _ in limbs(x.width)]
        self.write(f"const Word context[] = {{{', '.join([exact, *steady])}}};")
        with self.scope("const Guard guard = [](const Word* context, const Word* record) ") as own:
            self.lines += [f"const Word {x} = context[{i}];" for i, x in enumerate(steady, 1)]
            self.write(f"return {own.condition(guard)} != 0;")
        self.write(f"; view = &runtime.aim({sweep.number}, context, {1 + len(steady)}, guard);")

    def _lane(self, lane: m.Apply) -> str:
        outer, self.lines = self.lines, []
        self._actions(lane, "uint16_t(*record)")
        inner, self.lines = self.lines, outer
        return "\n".join(inner)

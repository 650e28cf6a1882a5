"""A program as graphs of statements. Only its manifest has names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .manifest import Manifest, TableShape
from .values import Expr, Field, Header, HeaderField, Leaf, Variable

# Members of the C++ Packet.
RESUBMIT = Variable(16, "requests.resubmit")
RECIRCULATE = Variable(16, "requests.recirculate")
DIGEST = Variable(16, "requests.digest")
CLONE_SESSION = Variable(16, "requests.clone_session")
CLONE_LIST = Variable(16, "requests.clone_list")
TRUNCATE = Variable(32, "requests.truncate")
LENGTH = Variable(32, "length")
START = Variable(32, "start")
CURSOR = Variable(32, "cursor")
END = Variable(32, "end")


@dataclass
class Assign:
    target: Field
    value: Expr

    def __post_init__(self) -> None:
        if isinstance(self.target, HeaderField):
            self.target.header.written = True


@dataclass
class If:
    condition: Expr
    then: list["Statement"]
    otherwise: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class Label:
    is_loop: bool = False


@dataclass
class Goto:
    label: Label


@dataclass
class Extract:
    """Take a header from the cursor. The length has been checked, and the cursor stays."""

    header: Header


@dataclass
class CopyBytes:
    """Copy a header's contents, or those of its varbit alone; with no source, clear them."""

    target: Header
    source: Header | None
    varbit_starts: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        self.target.written = True


@dataclass(frozen=True)
class Array:
    """Registers, counters or meters, as a piece of the switch's memory."""

    offset: int
    size: int
    width: int

    @property
    def cell_bytes(self) -> int:
        return next((n for n in (1, 2, 4) if self.width <= 8 * n), -(-self.width // 64) * 8)


@dataclass
class Count:
    array: Array
    index: Expr


@dataclass
class Mark:
    """Run a meter of an array or, with no array, that of the entry which a table has found."""

    array: Array | None
    index: Expr
    by_bytes: bool
    target: Variable = field(default_factory=lambda: Variable(2))


@dataclass
class Log:
    number: int
    values: Expr
    is_fatal: bool


@dataclass
class Load:
    array: Array
    index: Expr
    target: Variable


@dataclass
class Store:
    array: Array
    index: Expr
    value: Expr


@dataclass
class Varbit:
    header: Header
    start: int


@dataclass
class HashPart:
    """Inputs that are hashed together, or left out if their header is not valid."""

    present: Expr
    values: list[tuple[Expr, int] | Varbit]


@dataclass
class Hash:
    function: str  # of hashes.hpp
    parts: list[HashPart]
    with_payload: bool
    target: Variable


@dataclass
class Random:
    low: Expr
    high: Expr
    target: Variable


@dataclass
class Apply:
    number: int
    shape: TableShape
    keys: list[Expr]
    actions: list[list["Statement"]]
    hit: Variable = field(default_factory=lambda: Variable(1))
    action_run: Variable = field(default_factory=lambda: Variable(16))
    selector: Hash | None = None
    metering: list["Statement"] = field(default_factory=list)  # before the action


@dataclass
class Sweep:
    """Tables in a row whose prefix keys are slices of `window`; see native/switch/sweep.hpp."""

    number: int
    lanes: list[Apply]
    window: Expr
    window_bits: int


Statement = (
    Assign
    | If
    | Label
    | Goto
    | Extract
    | CopyBytes
    | Count
    | Mark
    | Log
    | Load
    | Store
    | Hash
    | Random
    | Apply
    | Sweep
)


@dataclass(eq=False)
class Node:
    """Statements, and then the first branch whose condition holds. None is the graph's end."""

    statements: list[Statement] = field(default_factory=list)
    branches: list[tuple[Expr, "Node | None"]] = field(default_factory=list)
    otherwise: "Node | None" = None

    @property
    def successors(self) -> list["Node"]:
        return [node for node in (*(node for _, node in self.branches), self.otherwise) if node]


@dataclass
class Round:
    """The pass that a packet makes when `mode` has `value`. It resubmits, keeping `field_list`."""

    mode: Variable
    value: int
    field_list: int
    parser: Node
    ingress: Node
    # By number, for each sweep whose exact fields do not change from turn to turn; see guards.py.
    guards: dict[int, Expr] = field(default_factory=dict)


@dataclass
class Program:
    parser: Node
    after_parser: list[Statement]
    ingress: Node
    egress: Node
    before_deparser: list[Statement]
    emitted: list[Header]
    headers: list[Header]
    field_lists: dict[int, list[Variable]]
    digests: dict[int, Expr]
    manifest: Manifest
    rounds: list[Round] = field(default_factory=list)
    other_parser: Node | None = None  # the part of `parser` that passes other than rounds need


def in_order(start: Node) -> list[Node]:
    """Every node that can be reached, each before its successors unless they loop back."""
    finished, seen = [], {start}
    path = [(start, start.successors)]
    while path:
        node, unvisited = path[-1]
        if not unvisited:
            finished.append(node)
            path.pop()
        elif (successor := unvisited.pop()) not in seen:
            seen.add(successor)
            path.append((successor, successor.successors))
    return finished[::-1]


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """The statements and all within them."""
    for statement in statements:
        yield statement
        if isinstance(statement, If):
            yield from walk(statement.then + statement.otherwise)
        elif isinstance(statement, Apply):
            selecting: list[Statement] = [statement.selector] if statement.selector else []
            for action in selecting, statement.metering, *statement.actions:
                yield from walk(action)
        elif isinstance(statement, Sweep):
            yield from walk(statement.lanes)


def inputs(statement: Statement) -> list[Expr]:
    """What a statement itself evaluates."""
    match statement:
        case Apply():
            return statement.keys
        case Hash():
            values = (value for part in statement.parts for value in part.values)
            return [value[0] for value in values if not isinstance(value, Varbit)]
    return [member for member in vars(statement).values() if isinstance(member, Expr)]


def leaves_read(graphs: Iterable[Node], others: list[Statement]) -> list[Leaf]:
    """What these graphs and statements read, once for each expression that reads it."""
    nodes = [node for graph in graphs for node in in_order(graph)]
    statements = [statement for node in nodes for statement in node.statements] + others
    used = [value for statement in walk(statements) for value in inputs(statement)]
    used += [condition for node in nodes for condition, _ in node.branches]
    return [leaf for value in used for leaf in value.leaves()]

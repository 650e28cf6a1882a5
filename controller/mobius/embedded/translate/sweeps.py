"""Finds rows of prefix tables that slide over one value, and makes each row a single statement."""

from collections import Counter
from dataclasses import dataclass

from . import model as m
from . import values as v
from .manifest import SweepShape, has_resources
from .model import Apply, Assign, Node, Program, Statement
from .wires import Wire, from_wires, wires

_FEWEST_LANES, _MOST_LANES = 4, 64


def find_sweeps(program: Program) -> None:
    for graph in (program.ingress, program.egress):
        _join_straight_lines(m.in_order(graph))
    nodes = m.in_order(program.ingress) + m.in_order(program.egress)
    _fold_key_temporaries(program, nodes)
    for node in nodes:
        # A sweep does not say which action its last table ran, so one that branches stays out.
        end = len(node.statements) - _branches_on_last_table(node)
        node.statements[:end] = _with_sweeps(node.statements[:end], program.manifest["sweeps"])


def _branches_on_last_table(node: Node) -> bool:
    last = node.statements[-1] if node.statements else None
    tested = {leaf for condition, _ in node.branches for leaf in condition.leaves()}
    return isinstance(last, Apply) and not tested.isdisjoint((last.hit, last.action_run))


def _join_straight_lines(nodes: list[Node]) -> None:
    ways_in = Counter(successor for node in nodes for successor in node.successors)
    for node in reversed(nodes):
        following = node.otherwise
        if not node.branches and following and following is not node and ways_in[following] == 1:
            node.statements += following.statements
            node.branches, node.otherwise = following.branches, following.otherwise


def _key_feeds(statements: list[Statement], at: int) -> dict[int, int]:
    """For the table at `at`: which of the assignments just before it computes which key field."""
    apply = statements[at]
    feeds: dict[int, int] = {}
    if isinstance(apply, Apply):
        keys = [key.leaf for key in apply.keys]
        while (at := at - 1) >= 0 and isinstance(feed := statements[at], Assign):
            if not isinstance(feed.target, v.Variable) or keys.count(feed.target) != 1:
                break
            if keys.index(feed.target) in feeds.values() or set(keys) & set(feed.value.leaves()):
                break
            feeds[at] = keys.index(feed.target)
    return feeds


def _fold_key_temporaries(program: Program, nodes: list[Node]) -> None:
    """p4c copies a slice to a temporary to use it as a key. Where that is all, use the slice."""
    graphs = program.parser, program.ingress, program.egress
    reads = Counter(m.leaves_read(graphs, program.after_parser + program.before_deparser))
    reads.update(leaf for value in program.digests.values() for leaf in value.leaves())
    reads.update(member for members in program.field_lists.values() for member in members)

    folds = []
    for node in nodes:
        for at, apply in enumerate(node.statements):
            for source, key in _key_feeds(node.statements, at).items():
                feed = node.statements[source]
                assert isinstance(apply, Apply) and isinstance(feed, Assign)
                folds.append((node, apply, key, feed))
                reads[feed.target] -= 1
    for node, apply, key, feed in folds:
        if (
            not reads[feed.target]
            and isinstance(feed.target, v.Variable)
            and not feed.target.member
        ):
            apply.keys[key] = v.low_bits(feed.value, feed.target.width)
            node.statements = [s for s in node.statements if s is not feed]


@dataclass
class _Lane:
    apply: Apply
    likeness: object  # equal for the lanes of one sweep
    key: list[Wire]
    reads: set[object]
    writes: set[object]


def _as_lane(apply: Statement) -> _Lane | None:
    if not isinstance(apply, Apply):
        return None
    shape = apply.shape
    if shape["index"] != "prefixes" or shape["exact_words"] > 1 or has_resources(shape):
        return None
    keys = [wires(key, 0, f["width"]) for key, f in zip(apply.keys, shape["fields"], strict=True)]
    if any(None in key for key in keys):
        return None
    prefix = keys.pop([field["kind"] for field in shape["fields"]].index("lpm"))
    leaves = [leaf for key in apply.keys for leaf in key.leaves()]
    return _Lane(
        apply,
        likeness=(shape["fields"], [action["parameters"] for action in shape["actions"]], keys),
        key=prefix,
        reads={*leaves, *(leaf.header for leaf in leaves if isinstance(leaf, v.HeaderField))},
        writes={getattr(statement, "target", None) for statement in m.walk([apply])},
    )


def _row(lanes: list[_Lane | None], descending: bool) -> list[_Lane]:
    """The first lanes, as far as each key is the last one moved by a byte."""
    row: list[_Lane] = []
    written: set[object] = set()
    for lane in lanes:
        # All lookups are made before any action runs, so no action may change a later key.
        if not lane or lane.reads & written:
            break
        if row:
            lower, upper = (row[-1], lane) if descending else (lane, row[-1])
            if lane.likeness != row[0].likeness or lower.key[8:] != upper.key[:-8]:
                break
        row.append(lane)
        written |= lane.writes
    return row if row and len(row[0].key) > 8 else []


def _with_sweeps(statements: list[Statement], sweeps: list[SweepShape]) -> list[Statement]:
    lanes = [_as_lane(statement) for statement in statements]
    result: list[Statement] = []
    at = 0
    while at < len(statements):
        ahead = lanes[at : at + _MOST_LANES]
        descending = len(_row(ahead, True)) >= _FEWEST_LANES
        row = _row(ahead, descending)
        if len(row) < _FEWEST_LANES:
            result.append(statements[at])
            at += 1
            continue
        lowest, *above = row if descending else row[::-1]
        window = lowest.key + [wire for lane in above for wire in lane.key[-8:]]
        result.append(m.Sweep(len(sweeps), [x.apply for x in row], from_wires(window), len(window)))
        sweeps.append(SweepShape(descending=descending, tables=[x.apply.number for x in row]))
        at += len(row)
    return result

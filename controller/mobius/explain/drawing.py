"""The policy graph as a picture."""

from collections import defaultdict
from pathlib import Path

import graphviz

from mobius._shared.wording import counted
from mobius.compiler.chains import policy_of, to_policy
from mobius.compiler.program import Program
from mobius.errors import MobiusError, printable

_FORMATS = ("svg", "png", "pdf")
_SOURCE_FORMATS = ("dot", "gv")
_MOST_DRAWN = 2000
_LONGEST_LINE = 80  # dot refuses a very long label, and nobody could read it


def draw(program: Program, path: Path) -> None:
    kind = path.suffix.removeprefix(".").lower()
    if kind in _SOURCE_FORMATS:
        path.write_text(_graph(program).source, encoding="utf-8")
        return
    if kind not in _FORMATS:
        raise MobiusError(f"{path}: end the name in .{', .'.join(_FORMATS + _SOURCE_FORMATS)}")
    if len(program.passes) > _MOST_DRAWN:
        raise MobiusError(f"at most {_MOST_DRAWN:,} policies can be drawn; write a .dot file")
    try:
        path.write_bytes(_graph(program).pipe(kind, quiet=True))
    except graphviz.ExecutableNotFound:
        raise MobiusError(
            "Graphviz's dot is not on PATH; install it or write a .dot file"
        ) from None
    except graphviz.CalledProcessError as error:
        said = (error.stderr or b"").decode(errors="replace").strip().partition("\n")[0]
        raise MobiusError(f"Graphviz's dot failed: {said[:200] or error.returncode}") from None


def _shortened(line: str) -> str:
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[: half - 3]}...{line[-half:]}"


def _label(*lines: str) -> str:
    escaped = (graphviz.escape(_shortened(printable(line))) for line in lines)
    label: str = graphviz.nohtml("\\n".join(escaped))
    return label


def _graph(program: Program) -> graphviz.Digraph:
    graph = graphviz.Digraph("policy", node_attr={"shape": "box", "fontname": "sans-serif"})
    drawn = set()

    def node(code: int) -> str:
        if code not in drawn:
            drawn.add(code)
            if (number := policy_of(code)) is None:
                graph.node(str(code), _label(program.describe(code)), shape="oval")
            else:
                step = program.passes[number]
                graph.node(str(code), _label(step.name, f"ID {number}: {step.summary}"))
        return str(code)

    graph.node("classifier", shape="house")
    labels = defaultdict(list)
    for rule, start in zip(program.acl, program.acl_starts, strict=True):
        labels[start].append(rule.label)
    for start, names in labels.items():
        shown = names if len(names) <= 3 else [counted(len(names), "rule")]
        graph.edge("classifier", node(start), _label(*shown))
    graph.edge("classifier", node(program.start), "otherwise" if labels else "all", style="dashed")
    for number, step in program.passes.items():
        here = node(to_policy(number))
        graph.edge(here, node(step.on_match), "match")
        graph.edge(here, node(step.on_mismatch), "mismatch", style="dashed")
    return graph

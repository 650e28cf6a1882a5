"""YAML as plain lists, dicts and strings that remember their lines.

Every scalar stays text until the schema says what it is. YAML's own guesses would turn the port
range 22:23, the MAC address 00:11:22:33:44:55, the pattern 1.10 and the name `no` into numbers
and booleans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from mobius.errors import Location, MobiusError

# Both count each use of an anchor.
MAX_DEPTH = 32
MAX_VALUES = 5_000_000
_CHARACTERS_A_VALUE = 64  # a longer text counts as several


class _Mapping(dict[str, Any]):
    lines: dict[Any, int]
    height: int


class _Sequence(list[Any]):
    lines: dict[Any, int]
    height: int


def _height(value: Any) -> int:
    """How deep its items nest."""
    return getattr(value, "height", 0)


class Plain(str):
    """A scalar written without quotes."""

    __slots__ = ()


@dataclass(frozen=True)
class Document:
    file: str
    value: Any

    def locate(self, path: Sequence[str | int]) -> Location:
        """The line of the deepest part of `path` that the document has."""
        node, line = self.value, 1
        for step in path:
            if step in getattr(node, "lines", ()):
                node, line = node[step], node.lines[step]
        return Location(self.file, line)

    def trail(self, path: Sequence[str | int]) -> list[str | int]:
        """`path` without the steps that validation invents for unions and lists."""
        node, steps = self.value, []
        for step in path:
            if step in getattr(node, "lines", ()):
                node = node[step]
                steps.append(step)
        return steps


class _Builder:
    def __init__(self, file: str, events: Iterator[Any]) -> None:
        self.file = file
        self.events = events
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def refuse(self, message: str, event: Any) -> MobiusError:
        return MobiusError(message, Location(self.file, event.start_mark.line + 1))

    def node(self, event: Any, depth: int) -> Any:
        before = self.values
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(f"no anchor is named '{event.anchor}'", event)
            value, size = self.anchors[event.anchor]
            self.count(size, depth + _height(value), event)
            return value
        self.count(1 + len(getattr(event, "value", "")) // _CHARACTERS_A_VALUE, depth, event)
        if event.tag:
            raise self.refuse(f"YAML reads '{event.tag}' as a tag; put the value in quotes", event)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else Plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth)
        else:
            value = self.mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def count(self, values: int, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise self.refuse(f"nested more than {MAX_DEPTH} deep", event)
        self.values += values
        if self.values > MAX_VALUES:
            raise self.refuse(f"more than {MAX_VALUES:,} values", event)

    def sequence(self, depth: int) -> _Sequence:
        items = _Sequence()
        items.lines = {}
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self.node(event, depth + 1))
        items.height = 1 + max(map(_height, items), default=-1)
        return items

    def mapping(self, depth: int) -> _Mapping:
        items = _Mapping()
        items.lines = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, depth + 1)
            if not isinstance(key, str):
                raise self.refuse("a key must be text", event)
            if key in items:
                raise self.refuse(f"'{key}' is already given on line {items.lines[key]}", event)
            items.lines[key] = event.start_mark.line + 1
            items[str(key)] = self.node(next(self.events), depth + 1)
        if "<<" in items:
            merged = items.pop("<<")
            line = items.lines.pop("<<")
            for base in merged if isinstance(merged, list) else [merged]:
                if not isinstance(base, _Mapping):
                    raise MobiusError("`<<` needs a mapping", Location(self.file, line))
                for key, value in base.items():
                    items.setdefault(key, value)
                    items.lines.setdefault(key, base.lines[key])
        items.height = 1 + max(map(_height, items.values()), default=-1)
        return items


def parse(data: bytes, file: str) -> Document:
    try:
        events = yaml.parse(data, Loader=yaml.CBaseLoader)
        builder = _Builder(file, events)
        roots = []
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                root = builder.node(event, 0)
                if root != "":  # a last `---` opens an empty document
                    roots.append(root)
                if len(roots) > 1:
                    raise builder.refuse("a second YAML document starts here", event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = any(row.lstrip(b" ").startswith(b"\t") for row in data.splitlines()[line - 1 : line])
        problem = "YAML does not allow tabs for indentation" if tabs else f"YAML: {error.problem}"
        raise MobiusError(problem, Location(file, line)) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise MobiusError(f"not UTF-8 text: {error.reason}", Location(file, line)) from None
    return Document(file, roots[0] if roots else None)


def typed(value: Any) -> Any:
    """Numbers, booleans and nulls, for a part of the document that has no schema."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Plain):
        return value
    words = {"true": True, "false": False, "null": None, "": None}
    if value.lower() in words:
        return words[value.lower()]
    for number in (int, float):
        try:
            if str(number(value)) == value:
                return number(value)
        except ValueError:
            continue
    return str(value)

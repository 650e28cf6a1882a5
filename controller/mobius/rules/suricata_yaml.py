"""A suricata.yaml as one tree of settings, put together as Suricata does it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mobius.errors import Location, MobiusError, printable
from mobius.rules.source import unreadable
from mobius.rules.syntax import shown

MAX_BYTES = 16 << 20
MAX_DEPTH = 64  # through includes and aliases too
MAX_SETTINGS = 200_000  # counting each use of an anchor or an include
MAX_CHARACTERS = 4 * MAX_BYTES  # likewise
_NEEDS_QUOTES = "a value with '!' needs quotes"


@dataclass(slots=True)
class Setting:
    """A text, or the settings under it. The items of a list are named 0, 1 and so on."""

    location: Location
    text: str = ""
    children: dict[str, "Setting"] = field(default_factory=dict)

    def get(self, name: str) -> "Setting | None":
        """The setting of this dotted name, unless it is absent or null."""
        found = self
        for step in name.split("."):
            if step not in found.children:
                return None
            found = found.children[step]
        return found if found.children or found.text.lower() not in ("", "~", "null") else None

    def items(self) -> list["Setting"]:
        """A text alone counts as a list of one."""
        return list(self.children.values()) or [self]

    def leaves(self, name: str = "") -> Iterator[tuple[str, "Setting"]]:
        for step, child in self.children.items():
            if child.children:
                yield from child.leaves(f"{name}{step}.")
            elif self.get(step):
                yield f"{name}{step}", child

    @property
    def is_true(self) -> bool:
        return self.text.lower() in ("1", "yes", "true", "on")

    @property
    def expression(self) -> str:
        """Addresses or ports. Without quotes, YAML takes their brackets for a list of its own."""
        if self.children:
            return f"[{','.join(item.expression for item in self.items())}]"
        return self.text


def read_settings(path: Path) -> tuple[Setting, list[Path]]:
    """The tree, and the files that it came from."""
    reader = _Reader(path.parent)
    root = Setting(Location(printable(str(path)), 1))
    reader.read(path, root, (), 0)
    return root, list(reader.documents)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.documents: dict[Path, Any] = {}
        self._folder = folder
        self._open: list[Path] = []
        self._settings = self._characters = 0

    def read(self, path: Path, into: Setting, name: tuple[str, ...], depth: int) -> None:
        if path not in self.documents:
            self.documents[path] = _compose(path)
        if self.documents[path] is not None:
            self._open.append(path)
            self._fill(into, self.documents[path], name, depth)
            self._open.pop()

    def _locate(self, node: Any) -> Location:
        return Location(printable(str(self._open[-1])), node.start_mark.line + 1)

    def _count(self, node: Any, depth: int) -> None:
        self._settings += 1
        self._characters += len(node.value)
        if depth > MAX_DEPTH:
            raise MobiusError(f"nested more than {MAX_DEPTH} deep", self._locate(node))
        if self._settings > MAX_SETTINGS or self._characters > MAX_CHARACTERS:
            message = "too many settings, counting each use of an anchor or an include"
            raise MobiusError(message, self._locate(node))

    def _fill(self, setting: Setting, node: Any, name: tuple[str, ...], depth: int) -> None:
        self._count(node, depth)
        if node.tag == "!include":
            self._include(setting, node, name, depth)
        elif isinstance(node, yaml.ScalarNode):
            # Without quotes, YAML reads a negation such as !$HOME_NET as a tag.
            setting.text = node.tag + node.value if node.tag[0] == "!" else node.value
            setting.children = {}
        elif isinstance(node, yaml.SequenceNode):
            setting.children = {}
            for index, item in enumerate(node.value):
                child = setting.children[str(index)] = Setting(self._locate(item))
                self._fill(child, item, (*name, str(index)), depth + 1)
        else:
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise MobiusError("put this value in quotes", self._locate(key))
                if key.value == "include":
                    self._include(setting, value, name, depth)
                elif key.value == "<<":
                    self._fill(setting, value, name, depth + 1)
                else:
                    self._assign(setting, key, value, name, depth)

    def _assign(
        self, setting: Setting, key: Any, value: Any, name: tuple[str, ...], depth: int
    ) -> None:
        steps = key.value.split(".")
        self._count(key, depth + len(steps))
        for step in steps:
            if name[:1] != ("vars",) or len(name) < 2:
                step = step.replace("_", "-")
            name += (step,)
            setting = setting.children.setdefault(step, Setting(self._locate(key)))
        setting.location = self._locate(key)
        # A plain key starts afresh, and a dotted one adds. Variables are never forgotten, as a
        # default would silently take the place of one that Suricata reports as missing.
        if len(steps) == 1 and name[0] != "vars":
            setting.text, setting.children = "", {}
        self._fill(setting, value, name, depth + len(steps))

    def _include(self, setting: Setting, node: Any, name: tuple[str, ...], depth: int) -> None:
        for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            self._count(item, depth)
            if not isinstance(item, yaml.ScalarNode) or "\0" in item.value:
                raise MobiusError("an include names a file, or a list of files", self._locate(item))
            if not item.value:
                continue
            places = [folder / item.value for folder in (self._folder, self._open[-1].parent)]
            path = next(filter(Path.exists, places), None)
            if path is None:
                raise MobiusError(printable(f"there is no file {places[0]}"), self._locate(item))
            if any(map(path.samefile, self._open)):
                raise MobiusError(f"{shown(item.value)} includes itself", self._locate(item))
            self.read(path, setting, name, depth + 1)


def _compose(path: Path) -> Any:
    """Nodes, not values: `1:30` and `no` are to stay as they were typed."""
    name = printable(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise MobiusError(f"{name}: a suricata.yaml may be at most {MAX_BYTES >> 20} MB")
        _check(data, name)
        return yaml.compose(data, yaml.CBaseLoader)  # libyaml, which Suricata reads it with
    except OSError as error:
        raise unreadable(path, error) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = _cause(b"".join(data.splitlines()[line - 1 : line])) or error.problem
        raise MobiusError(printable(f"not YAML: {problem}"), Location(name, line)) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise MobiusError(f"not UTF-8 text: {error.reason}", Location(name, line)) from None


def _cause(line: bytes) -> str | None:
    """The usual reasons why a line is not YAML, for which the parser has obscure words."""
    if line.lstrip(b" ").startswith(b"\t"):
        return "it allows no tabs for indentation"
    return _NEEDS_QUOTES if re.match(rb"[^\"'#]*!", line) else None


def _check(data: bytes, name: str) -> None:
    """Refuses what would overflow the composer's stack, and a negation that it would drop."""
    depth = 0
    event: Any
    for event in yaml.parse(data, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        location = Location(name, event.start_mark.line + 1)
        if depth > MAX_DEPTH:
            raise MobiusError(f"nested more than {MAX_DEPTH} deep", location)
        if getattr(event, "tag", None) == "!":
            raise MobiusError(_NEEDS_QUOTES, location)

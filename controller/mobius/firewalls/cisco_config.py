"""Finds the access lists, objects and interfaces in a Cisco configuration or `show` listing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mobius.errors import MobiusError
from mobius.firewalls.model import Origin

SIGN = re.compile(
    r"^\s*((ip(v6)? )?access-list \S|(Standard IP|Extended IP|IPv6) access list )",
    re.MULTILINE | re.IGNORECASE,
)
_ASA_SIGN = re.compile(
    r"^\s*((ASA|PIX|FWSM) Version|nameif |access-group \S+ (global|\w+ interface)|object "
    r"|access-list \S+ (line|extended|standard|advanced) |access-list \S*[^\d\s]\S* (permit|deny))",
    re.MULTILINE,
)
_LIST = re.compile(
    r"(no )?(?:(ip|ipv6) access-list(?: (standard|extended))?"
    r"|(?:(standard|extended) )?(ip|ipv6) access list) (\S+)(?: \(.*\))?",
    re.IGNORECASE,
)
# What `show` adds to an entry, and a comment.
_SHOWN = re.compile(r" \(\d+ match(es)?\)| \(hitcnt=.*|, wildcard bits| \((in)?active\)| !.*")
_BANNER = re.compile(r"banner \S+ (\^C|[^\w\s])(.*)")
_NOT_ENTRIES = "remark", "statistics", "description", "!"
_STANDARD_NUMBERS = *range(1, 100), *range(1300, 2000)
_EXTENDED_NUMBERS = *range(100, 200), *range(2000, 2700)


class Line(NamedTuple):
    origin: Origin
    words: list[str]


@dataclass
class AccessList:
    origin: Origin
    name: str
    ipv6: bool
    entries: dict[int, tuple[Line, bool]] = field(default_factory=dict)  # and if it is standard
    last: int = 0  # the highest sequence number


@dataclass
class Object:
    kind: str  # network, service, protocol, icmp-type, or ports
    members: list[Line] = field(default_factory=list)


class Binding(NamedTuple):
    origin: Origin
    interface: str  # empty for ASA's global list
    direction: str  # in or out; empty for a stateful feature of IOS
    key: tuple[str, bool]  # of the list


class Config:
    def __init__(self, file: str, text: str) -> None:
        self.is_asa = bool(_ASA_SIGN.search(text))
        self.lists: dict[tuple[str, bool], AccessList] = {}  # by name, and whether it is for IPv6
        self.objects: dict[str, Object] = {}
        self.names: dict[str, str] = {}
        self.bindings: list[Binding] = []
        self.levels: dict[str, tuple[Origin, int]] = {}  # of ASA's interfaces
        self.commands: set[str] = set()  # all the others
        self._list: tuple[AccessList, bool] | None = None
        self._object: Object | None = None
        self._interface = ""
        lines = list(self._lines(file, text))
        for (line, indent), (_, following) in zip(lines, [*lines[1:], (None, 0)], strict=False):
            try:
                # `show access-list` follows a line that has objects with what they expand to.
                if not (line.words[2:3] == ["line"] and following > indent):
                    self._take(line, indent)
            except (ValueError, IndexError) as error:
                reason = "the line ends too soon" if isinstance(error, IndexError) else error
                raise MobiusError(f"{line.origin}: {reason}") from None

    def _lines(self, file: str, text: str) -> Iterator[tuple[Line, int]]:
        closing = ""
        for count, raw in enumerate(text.split("\n"), 1):
            line = " ".join(raw.split())
            if closing:
                closing = "" if closing in raw else closing
            elif not self.is_asa and (banner := _BANNER.match(line)):
                closing = "" if banner[1] in banner[2] else banner[1]
            elif line and not line.startswith("!"):
                words = _SHOWN.sub("", line).split()
                yield Line(Origin(file, str(count), line), words), len(raw) - len(raw.lstrip())
        if closing:
            raise MobiusError(f"{file}: a banner does not end")

    def _take(self, line: Line, indent: int) -> None:
        words = line.words
        first = words[0].lower()
        is_entry = first in ("permit", "deny", "sequence", "evaluate", "dynamic") or first.isdigit()
        is_deletion = first == "no" and len(words) == 2 and words[1].isdigit()
        is_inside = indent and first != "exit"
        if header := _LIST.fullmatch(" ".join(words)):
            self._leave()
            key = header[6], (header[2] or header[5]).lower() == "ipv6"
            if header[1]:
                self.lists.pop(key, None)
            else:
                is_standard = (header[3] or header[4] or "").lower() == "standard"
                self._list = self._named(line.origin, *key), is_standard
        elif first == "access-list" or (words[:2] == ["ipv6", "access-list"] and self.is_asa):
            self._leave()
            self._numbered(Line(line.origin, words[first == "ipv6" :]), first == "ipv6")
        elif words[:2] == ["no", "access-list"] or words[:3] == [
            "clear",
            "configure",
            "access-list",
        ]:
            if words[words.index("access-list") + 2 :] and self.is_asa:
                raise ValueError("a line that deletes an entry cannot be imported")
            self.lists.pop((words[words.index("access-list") + 1], False), None)
        elif first in ("object", "object-group") and len(words) > 2:
            self._leave()
            kind = "ports" if words[1] == "service" and words[3:] else words[1]
            self._object = self.objects.setdefault(words[2], Object(kind.removeprefix("v6-")))
        elif first == "interface":
            self._leave()
            self._interface = words[1]
        elif self._list and (is_entry or is_deletion or first in _NOT_ENTRIES or is_inside):
            self._entry(*self._list, line)
        elif self._object and (is_inside or _is_member(first)):
            self._object.members.append(line)
        elif is_entry and first in ("permit", "deny") and not indent:
            raise ValueError("this entry is in no access list")
        else:
            self._list = self._object = None
            self._other(line)

    def _leave(self) -> None:
        self._list = self._object = None
        self._interface = ""

    def _named(self, origin: Origin, name: str, ipv6: bool) -> AccessList:
        return self.lists.setdefault((name, ipv6), AccessList(origin, name, ipv6))

    def _numbered(self, line: Line, ipv6: bool) -> None:
        """`access-list NAME ...`"""
        name, *words = line.words[1:]
        place = None
        if words[:1] == ["line"]:
            place, words = int(words[1]), words[2:]
        if not words or name.endswith(";") or words[0] in ("remark", "webtype", "ethertype"):
            return
        if self.is_asa:
            is_standard = words[0] == "standard"
            words = words[words[0] in ("standard", "extended", "advanced") :]
            if name in ("cached", "alert-interval", "deny-flow-max", "mode"):
                return
        elif name.isdigit() and int(name) in (*_STANDARD_NUMBERS, *_EXTENDED_NUMBERS):
            is_standard = int(name) in _STANDARD_NUMBERS
        else:
            return  # a setting, or a list of MAC addresses or the like
        listing = self._named(line.origin, name, ipv6)
        if place is None:
            self._entry(listing, is_standard, Line(line.origin, words))
        elif place < listing.last:
            raise ValueError("a line that inserts an entry cannot be imported")
        else:
            listing.entries[max(listing.entries, default=0) + 1] = (
                Line(line.origin, words),
                is_standard,
            )
            listing.last = place

    def _entry(self, listing: AccessList, is_standard: bool, line: Line) -> None:
        words = line.words[line.words[0] == "sequence" :]
        if words[0] == "no":
            if not words[-1].isdigit() or len(words) != 2:
                raise ValueError("a line that deletes an entry needs its sequence number")
            listing.entries.pop(int(words[1]), None)
            return
        place = max(listing.last, len(listing.entries)) + 10
        if words[0].isdigit():
            place, words = int(words[0]), words[1:]
        elif words[-2:-1] == ["sequence"]:
            place, words = int(words[-1]), words[:-2]
        if words[0] not in _NOT_ENTRIES:
            if place in listing.entries:
                raise ValueError(f"the sequence number {place} is taken")
            listing.entries[place] = Line(line.origin, words), is_standard
            listing.last = max(listing.last, place)

    def _other(self, line: Line) -> None:
        match line.words:
            case ["name", address, name, *_]:
                self.names[name] = address
            case ["nameif", name]:
                self._interface = name
                self.levels[name] = line.origin, 100 if name == "inside" else 0
            case ["security-level", level] if self._interface in self.levels:
                self.levels[self._interface] = line.origin, int(level)
            case ["access-group", name, "global"]:
                self.bindings.append(Binding(line.origin, "", "in", (name, False)))
            case ["access-group", name, direction, "interface", interface, *more]:
                if "control-plane" not in more:
                    ipv6 = (name, True) in self.lists
                    self.bindings.append(Binding(line.origin, interface, direction, (name, ipv6)))
            case ["ip" | "ipv6" as family, "access-group" | "traffic-filter", name, direction]:
                if self._interface:
                    key = name, family == "ipv6"
                    self.bindings.append(Binding(line.origin, self._interface, direction, key))
            case ["zone-member", "security", _] | ["ip" | "ipv6", "inspect", _, "in" | "out"]:
                self.bindings.append(Binding(line.origin, self._interface, "", ("", False)))
            case _:
                self.commands.add(" ".join(line.words))


def _is_member(word: str) -> bool:
    """For a configuration that has lost its indentation."""
    kinds = "host", "subnet", "range", "fqdn", "service", "description", "tcp", "udp", "tcp-udp"
    return word.endswith("-object") or word in (*kinds, "icmp") or word[0].isdigit()

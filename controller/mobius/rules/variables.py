"""Address and port expressions, and the variables in them."""

import difflib
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from mobius._shared import ranges
from mobius.errors import MobiusError, printable
from mobius.rules.syntax import U16, integer, shown
from mobius.rules.trigger import ANY_PORT, Addresses, Ranges, Scope

MAX_NESTING = 64

_HOME_SERVICES = ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "DC", "SSH", "SIP", "FTP")
DEFAULTS = {
    "HOME_NET": "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]",
    "EXTERNAL_NET": "!$HOME_NET",
    "AIM_SERVERS": "$EXTERNAL_NET",
    **{f"{service}_SERVERS": "$HOME_NET" for service in _HOME_SERVICES},
    **{
        f"{protocol}_{side}": "$HOME_NET"
        for protocol in ("DNP3", "MODBUS", "ENIP")
        for side in ("CLIENT", "SERVER")
    },
    "HTTP_PORTS": "80",
    "SHELLCODE_PORTS": "!80",
    "ORACLE_PORTS": "1521",
    "SSH_PORTS": "22",
    "DNP3_PORTS": "20000",
    "MODBUS_PORTS": "502",
    "FILE_DATA_PORTS": "[$HTTP_PORTS,110,143]",
    "FTP_PORTS": "21",
    "GENEVE_PORTS": "6081",
    "VXLAN_PORTS": "4789",
    "TEREDO_PORTS": "3544",
    "SIP_PORTS": "[5060,5061]",
}

_V6 = 2**33  # both families share one number line, with a gap that keeps their ranges apart
_ALL_ADDRESSES: Ranges = ((0, 2**32 - 1), (_V6, _V6 + 2**128 - 1))
_REFERENCE = re.compile(r"\$([\w.-]+)")


class _Selection(NamedTuple):
    """What a list names and what it excludes. Exclusions hold for the lists around it too."""

    named: Ranges
    excluded: Ranges = ()
    has_negation: bool = False


class _Expressions:
    """Evaluates one kind of expression, each text once. `everything` has a range a family."""

    def __init__(
        self, values: Mapping[str, str], everything: Ranges, item: Callable[[str], tuple[int, int]]
    ) -> None:
        self._values = values
        self._everything = everything
        self._item = item
        self._selections: dict[str, _Selection] = {}
        self._results: dict[str, tuple[Ranges, bool]] = {}

    def evaluate(self, text: str) -> tuple[Ranges, bool]:
        if text not in self._results:
            selection = self._list(text, 0)
            result = self._resolve(selection)
            if not result:
                hint = ""
                if "$EXTERNAL_NET" in text:
                    hint = "; when HOME_NET is any, set EXTERNAL_NET to any too"
                raise MobiusError(f"{shown(text)} excludes everything{hint}")
            self._results[text] = result, selection.has_negation
        return self._results[text]

    def is_empty(self, text: str) -> bool:
        return not self._resolve(self._list(text, 0))

    def _resolve(self, selection: _Selection) -> Ranges:
        named, excluded, _ = selection
        # An exclusion implies the rest of its own family, unless some of that family is named.
        implied = [
            family
            for family in self._everything
            if ranges.intersect(excluded, (family,)) and not ranges.intersect(named, (family,))
        ]
        return ranges.subtract(ranges.union([*named, *implied]), excluded)

    def _list(self, text: str, depth: int) -> _Selection:
        if text not in self._selections:
            named: list[tuple[int, int]] = []
            excluded: list[tuple[int, int]] = []
            has_negation = False
            for item in dict.fromkeys(_items(text)):
                if item[0].isdigit():
                    named.append(self._item(item))
                    continue
                selection = self._one(item, depth + 1)
                named += selection.named
                excluded += selection.excluded
                has_negation |= selection.has_negation
            self._selections[text] = _Selection(
                ranges.union(named), ranges.union(excluded), has_negation
            )
        return self._selections[text]

    def _one(self, item: str, depth: int) -> _Selection:
        if depth > MAX_NESTING:
            raise MobiusError(f"lists and variables may nest at most {MAX_NESTING} deep")
        if item.startswith("!"):
            inner = self._one(item[1:].lstrip(), depth + 1)
            if not inner.named and self._everything == ANY_PORT:
                return _Selection(inner.excluded, (), True)  # for ports alone, two negations cancel
            return _Selection((), self._resolve(inner), True)
        if item.startswith("[") and item.endswith("]"):
            return self._list(item[1:-1], depth)
        if item.startswith("$"):
            if item[1:] not in self._values:
                raise MobiusError(f"the variable {shown(item)} is not set; give it with --var")
            return self._list(self._values[item[1:]], depth)
        return _Selection(self._everything if item.lower() == "any" else (self._item(item),))


def _items(text: str) -> Iterator[str]:
    """Split at the commas that are outside brackets."""
    depth = 0
    held = []
    for piece in text.split(","):
        depth += piece.count("[") - piece.count("]")
        held.append(piece)
        if depth == 0:
            if not (item := ",".join(held).strip()):
                raise MobiusError(f"the list {shown(text)} has an empty item")
            yield item
            held = []
    if held:
        raise MobiusError(f"the brackets in {shown(text)} do not pair up")


def _address(text: str) -> int:
    if ":" in text:
        return _V6 + int.from_bytes(socket.inet_pton(socket.AF_INET6, text))
    return int.from_bytes(socket.inet_pton(socket.AF_INET, text))


def _address_range(text: str) -> tuple[int, int]:
    try:
        if "-" in text:
            low, high = (_address(end.strip()) for end in text.split("-"))
            if low > high or (low < _V6) != (high < _V6):
                raise ValueError
            return low, high
        host, slash, mask = text.partition("/")
        value = _address(host)
        if not slash:
            return value, value
        base, bits = (_V6, 128) if value >= _V6 else (0, 32)
        if "." in mask and bits == 32:
            rest = _address(mask) ^ (2**32 - 1)
            if rest & (rest + 1):
                raise ValueError
        else:
            rest = 2 ** (bits - integer(mask, 0, bits)) - 1
        return base + ((value - base) & ~rest), base + ((value - base) | rest)
    except (OSError, ValueError, MobiusError):
        raise MobiusError(f"{shown(text)} is not an address, network or range") from None


def _port_range(text: str) -> tuple[int, int]:
    first, colon, last = (part.strip() for part in text.partition(":"))
    try:
        low = integer(first or ("0" if last else ""), 0, U16)
        return low, integer(last or str(U16), low, U16) if colon else low
    except MobiusError:
        raise MobiusError(f"{shown(text)} is not a port, or a range such as 1024:65535") from None


class Variables:
    def __init__(self, given: Mapping[str, str]) -> None:
        values = DEFAULTS | dict(given)
        depths: dict[str, int] = {}
        for name in values:
            _check_nesting(values, [name], depths)
        self._texts: set[str] = set()
        self.values = values
        if "EXTERNAL_NET" not in given and _nothing_is_outside(values):
            values = values | {"EXTERNAL_NET": "any"}
        self._addresses = _Expressions(values, _ALL_ADDRESSES, _address_range)
        self._ports = _Expressions(values, ANY_PORT, _port_range)
        self._families: dict[str, Addresses] = {}
        self.scopes: dict[object, tuple[Scope, ...]] = {}  # that have been made from these

    def addresses(self, text: str) -> Addresses:
        if text not in self._families:
            self._texts.add(text)
            found, _ = self._addresses.evaluate(text)
            self._families[text] = Addresses(
                tuple(pair for pair in found if pair[0] < _V6),
                tuple((low - _V6, high - _V6) for low, high in found if low >= _V6),
            )
        return self._families[text]

    def negates_addresses(self, text: str) -> bool:
        return self._addresses.evaluate(text)[1]

    def ports(self, text: str) -> Ranges:
        self._texts.add(text)
        return self._ports.evaluate(text)[0]

    def used_by(self, *texts: str) -> dict[str, str]:
        """The variables that these expressions lead to, with their values."""
        used: dict[str, str] = {}
        waiting = list(texts)
        while waiting:
            found = [name for name in _REFERENCE.findall(waiting.pop()) if name not in used]
            used |= {name: self.values.get(name, "") for name in found}
            waiting += map(used.__getitem__, found)
        return used

    def unused(self, names: Iterable[str], texts: Iterable[str]) -> Iterator[MobiusError]:
        """A warning for each name that neither `texts` nor any expression so far leads to."""
        used = self.used_by(*self._texts, *texts)
        for name in names:
            if name not in used:
                similar = difflib.get_close_matches(name[:40].upper(), sorted(used), 1, 0.8)
                hint = f"; did you mean {similar[0]}?" if similar and name not in DEFAULTS else ""
                yield MobiusError(f"nothing uses the variable {shown(name)}{hint}")

    def check(self, name: str, value: str) -> None:
        """Refuse a value that is neither addresses nor ports, even if no rule uses it."""
        if "$" in value:
            return
        is_ports = re.fullmatch(r"[\d\s:,!\[\]-]*", value) and not re.search(r":\d*:", value)
        try:
            (self._ports if is_ports else self._addresses).evaluate(value)
        except MobiusError as error:
            raise MobiusError(f"variable {shown(name)}: {error.message}") from None


def _nothing_is_outside(values: Mapping[str, str]) -> bool:
    try:
        return _Expressions(values, _ALL_ADDRESSES, _address_range).is_empty("!$HOME_NET")
    except MobiusError:
        return False  # the rules that use HOME_NET report it


def _check_nesting(values: Mapping[str, str], path: list[str], depths: dict[str, int]) -> int:
    name = path[-1]
    if name in path[:-1]:
        loop = " -> ".join(path[path.index(name) :])
        raise MobiusError(f"variables refer to each other: {printable(loop)}")
    if name not in depths and len(path) <= MAX_NESTING:
        used = _REFERENCE.findall(values.get(name, ""))
        below = (_check_nesting(values, [*path, other], depths) for other in used)
        depths[name] = 1 + max(below, default=0)
    if len(path) > MAX_NESTING or depths[name] > MAX_NESTING:
        raise MobiusError(f"variable {shown(path[0])} nests more than {MAX_NESTING} deep")
    return depths[name]

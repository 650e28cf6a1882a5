"""The lists that rules look values up in, and their files."""

import base64
import ipaddress
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mobius.errors import MobiusError
from mobius.rules.model import Dataset
from mobius.rules.source import logical_lines
from mobius.rules.syntax import U16, integer, shown

MAX_VALUES = 10_000_000
_OWN_FILES = ("eve.json", "fast.log", "state")


class Kind(NamedTuple):
    width: int  # of each value; 0 for any
    called: str
    read: Callable[[str], bytes]
    write: Callable[[bytes], str]


def _address_text(value: bytes) -> str:
    return str(ipaddress.ip_address(value if any(value[4:]) else value[:4]))


def _hashes(width: int, called: str) -> Kind:
    # md5sum and its like put the file's name after the hash.
    return Kind(width, called, lambda text: bytes.fromhex(text.split()[0]), bytes.hex)


KINDS = {
    "string": Kind(
        0,
        "Base64, in which a string dataset is written",
        lambda text: base64.b64decode(text, validate=True),
        lambda value: base64.b64encode(value).decode(),
    ),
    "md5": _hashes(16, "an MD5 hash"),
    "sha1": _hashes(20, "a SHA-1 hash"),
    "sha256": _hashes(32, "a SHA-256 hash"),
    "ipv4": Kind(4, "an IPv4 address", lambda t: ipaddress.IPv4Address(t).packed, _address_text),
    "ip": Kind(
        16, "an address", lambda t: ipaddress.ip_address(t).packed.ljust(16, b"\0"), _address_text
    ),
}


def read_values(path: Path, kind: str) -> Iterator[tuple[bytes, int]]:
    """Each value, with the reputation that follows its comma, or 0."""
    width, called, read, _ = KINDS[kind]
    for count, (location, line) in enumerate(logical_lines(path)):
        text, comma, reputation = line.partition(",")
        try:
            if count == MAX_VALUES:
                raise MobiusError(f"a list may have at most {MAX_VALUES:,} values")
            value = read(text.strip())
            if width and len(value) != width:
                raise ValueError
            yield value, integer(reputation, 0, U16) if comma else 0
        except (ValueError, IndexError):
            raise MobiusError(f"{shown(text)} is not {called}", location) from None
        except MobiusError as error:
            raise MobiusError(error.message, location) from None


def name_in_log_folder(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise MobiusError(f"{shown(name)} is not a file inside the log folder")
    if path.parts[0].startswith(_OWN_FILES[:2]) or path.parts[0] in _OWN_FILES:
        raise MobiusError(f"{shown(name)} is the name of one of Mobius's own files")
    return str(path)


@dataclass
class Datasets:
    """Those of one rule set. Each file is read once."""

    folders: list[Path] = field(default_factory=list)  # searched after that of the rule's own file
    by_name: dict[str, Dataset] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    _loaded_from: dict[str, Path | None] = field(default_factory=dict)
    _failures: dict[tuple[Path, str], str] = field(default_factory=dict)

    def find(self, name: str, beside: Path) -> Path | None:
        if "\0" in name:
            return None
        places = (folder / name for folder in (beside, *self.folders, Path()))
        return next(filter(Path.is_file, places), None)

    def declare(self, name: str, kind: str, path: Path | None) -> Dataset:
        if known := self.by_name.get(name):
            if known.kind != kind or path not in (None, self._loaded_from[name]):
                raise MobiusError(f"an earlier rule gives {shown(name)} another type or file")
            return known
        dataset = Dataset(name, kind, self._read(path, kind) if path else {})
        self.by_name[name], self._loaded_from[name] = dataset, path
        return dataset

    def _read(self, path: Path, kind: str) -> dict[bytes, int]:
        if (path, kind) not in self._failures:
            self.files.append(path)
            try:
                return dict(read_values(path, kind))
            except MobiusError as error:
                self._failures[path, kind] = str(error)
        raise MobiusError(self._failures[path, kind])

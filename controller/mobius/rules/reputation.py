"""Suricata's IP reputation files, which `iprep` reads."""

import csv
import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mobius._shared import ranges
from mobius.errors import Location, MobiusError
from mobius.rules.source import logical_lines
from mobius.rules.syntax import integer, shown
from mobius.rules.trigger import Addresses, Ranges

MAX_SCORE, MAX_CATEGORY = 127, 59


def _rows(path: Path, fields: str) -> Iterator[tuple[Location, list[str]]]:
    for location, line in logical_lines(path):
        row = [field.strip() for field in next(csv.reader([line[: csv.field_size_limit()]]))]
        if len(row) < len(fields.split(",")):
            raise MobiusError(f"expected {fields}", location)
        yield location, row


class Reputation:
    def __init__(self, categories: Path, files: Sequence[Path]) -> None:
        self._numbers: dict[str, int] = {}
        # By category and IP version: each network's first and last address, and its score.
        self._scores: defaultdict[tuple[int, int], dict[tuple[int, int], int]] = defaultdict(dict)
        self._found: dict[tuple[str, Ranges], Addresses] = {}
        location = None
        try:
            for location, (number, name, *_) in _rows(categories, "NUMBER,NAME"):  # noqa: B007
                self._numbers[name] = integer(number, 0, MAX_CATEGORY)
            for path in files:
                for location, row in _rows(path, "ADDRESS,CATEGORY,SCORE"):  # noqa: B007
                    if row[0].lower() != "ip":  # a heading
                        self._add(*row[:3])
        except MobiusError as error:
            raise MobiusError(error.message, error.location or location) from None

    def _add(self, text: str, category: str, score: str) -> None:
        try:
            network = ipaddress.ip_network(text, strict=False)
        except ValueError:
            raise MobiusError(f"{shown(text)} is not an address or a network") from None
        span = int(network.network_address), int(network.broadcast_address)
        scores = self._scores[integer(category, 0, MAX_CATEGORY), network.version]
        scores[span] = integer(score, 0, MAX_SCORE)

    def addresses(self, category: str, scores: Ranges) -> Addresses:
        """Those whose most specific entry in the category has one of these scores."""
        if category not in self._numbers:
            raise MobiusError(f"the categories file has no {shown(category)}")
        if (category, scores) not in self._found:
            families = (self._scores[self._numbers[category], version] for version in (4, 6))
            found = (ranges.union(_passing(family, scores)) for family in families)
            self._found[category, scores] = Addresses(*found)
        return self._found[category, scores]


def _passing(networks: dict[tuple[int, int], int], scores: Ranges) -> Iterator[tuple[int, int]]:
    enclosing: list[tuple[int, bool]] = []  # each one's last address, and whether it passes
    cursor = 0
    for first, last in [*sorted(networks, key=lambda span: (span[0], -span[1])), (2**128, 2**128)]:
        while enclosing:
            end, passes = enclosing[-1]
            stop = min(end, first - 1)
            if passes:
                yield cursor, stop
            cursor = max(cursor, stop + 1)
            if end >= first:
                break
            enclosing.pop()
        cursor = first
        enclosing.append((last, ranges.contains(scores, networks.get((first, last), -1))))

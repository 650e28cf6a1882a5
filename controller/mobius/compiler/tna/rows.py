"""Fits patterns into a TCAM. If there are too many, those that are most alike share a row, which
ignores the bits in which they differ. It matches more than they do, so only a search whose matches
the host confirms may share."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

_NEIGHBOURS = 4  # that a row is compared with, in each order
_ORDERS = (0, 1, 2, 3, 4, 6)  # by a pattern's bytes from its end, passing over so many


class Row(NamedTuple):
    """A pattern's last byte is its lowest."""

    search: int
    value: int
    mask: int
    classes: int
    is_candidate: bool = False

    def joined(self, other: "Row") -> "Row":
        mask = self.mask & other.mask & ~(self.value ^ other.value)
        return self._replace(value=self.value & mask, mask=mask).serving(other)

    def serving(self, other: "Row") -> "Row":
        is_candidate = self.is_candidate or other.is_candidate
        return self._replace(classes=self.classes | other.classes, is_candidate=is_candidate)


def ranked(rows: list[Row], room: int, sharing: Collection[int]) -> Iterator[tuple[int, Row]]:
    """Each row with its priority. There are more than `room` only if no two can share."""
    fitted = rows
    while len(fitted) > room and (pairs := _best_pairs(fitted, len(fitted) - room, sharing)):
        gone = {index for pair in pairs for index in pair}
        kept = [row for index, row in enumerate(fitted) if index not in gone]
        fitted = kept + [fitted[one].joined(fitted[other]) for one, other in pairs]
    if fitted is rows:
        return ((row.mask.bit_count(), row) for row in rows)
    return enumerate(_answering_for_hidden(fitted), 1)


def _best_pairs(rows: Sequence[Row], most: int, sharing: Collection[int]) -> list[tuple[int, int]]:
    """Those that keep the most bits. A round takes few, since a shared row may share well again."""
    free = [index for index, row in enumerate(rows) if row.search in sharing]
    backwards = [row.value.to_bytes(32, "little") for row in rows]
    kept_bits = {}
    for passed in _ORDERS:
        free.sort(key=lambda n: (rows[n].search, rows[n].is_candidate, backwards[n][passed:]))
        for distance in range(1, _NEIGHBOURS + 1):
            for one, other in zip(free, free[distance:], strict=False):
                a, b = rows[one], rows[other]
                if a.search == b.search:
                    kept_bits[one, other] = (a.mask & b.mask & ~(a.value ^ b.value)).bit_count()
    pairs: list[tuple[int, int]] = []
    taken: set[int] = set()
    for pair in sorted(kept_bits, key=kept_bits.__getitem__, reverse=True):
        if len(pairs) < min(most, 1 + len(free) // 8) and taken.isdisjoint(pair):
            pairs.append(pair)
            taken.update(pair)
    return pairs


def _answering_for_hidden(rows: Sequence[Row]) -> Iterator[Row]:
    """The widest first. A TCAM gives one row, so each answers for the wider ones that it hides."""
    ordered = sorted(rows, key=lambda row: row.mask.bit_count())
    for index, row in enumerate(ordered):
        search, value, mask = row[:3]
        answering = row
        for wider in ordered[:index]:
            if not (value ^ wider.value) & mask & wider.mask and wider.search == search:
                answering = answering.serving(wider)
        yield answering

"""The class tables, with a table for each address family and prefixes in place of ranges."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from mobius.compiler.classes import TCP
from mobius.compiler.entries import Entry, Key, entry, pair
from mobius.compiler.tna.masks import PORT_BITS, prefixes
from mobius.pipeline import tna_constants as tna

_SEGMENT = 256  # v1model's kind of a segment is this plus its flags

_Prefix = tuple[int, int]


def class_entries(tables: Mapping[str, Sequence[Entry]]) -> Iterator[Entry]:
    for row in tables["kind_classes"]:
        kind = dict(row.match)["value"]
        assert isinstance(kind, int)
        if kind != TCP:
            protocol, flags = (TCP, kind - _SEGMENT) if kind >= _SEGMENT else (kind, 0)
            match = {"protocol": protocol, "tcp_flags": flags}
            yield entry("kind_classes", match, "start_with", classes=_classes(row))
    for row in tables["flow_state_classes"]:
        yield _allow(row.table, dict(row.match)["value"], _classes(row))
    for end in ("source", "destination"):
        for ipv6, width in ((0, 32), (1, 128)):
            rows = [row for row in tables[f"{end}_classes"] if dict(row.match)["ipv6"] == ipv6]
            for (value, length), classes in _addresses(rows) if rows else ():
                if length == width == 32:
                    yield _allow(f"ipv4_{end}_hosts", value >> 96, classes)
                else:
                    table = f"ipv{6 if ipv6 else 4}_{end}_classes"
                    yield _allow(table, (value >> 128 - width, length), classes)
    for table in ("source_port_classes", "destination_port_classes", "length_classes"):
        if tables[table]:
            yield from _by_prefix(table, tables[table])


def _addresses(rows: Sequence[Entry]) -> Iterator[tuple[_Prefix, int]]:
    """The compiler cuts addresses at /8, which can take a row for each. This joins them again."""
    blocks = [tna.EVERY_PACKET] * 256
    for row in sorted(rows, key=lambda row: pair(row, "value")[1]):
        value, length = pair(row, "value")
        if length > 8:
            yield (value, length), _classes(row)
        else:
            first, count = value >> 120, 256 >> length
            blocks[first : first + count] = [_classes(row)] * count
    spans = []
    for classes, run in groupby(range(256), key=blocks.__getitem__):
        members = list(run)
        spans.append((members[0] << 8, members[-1] << 8 | 0xFF, classes))
    for (value, length), classes in _covering(spans):
        yield (value << 128 - PORT_BITS, length), classes


def _by_prefix(table: str, rows: Sequence[Entry]) -> Iterator[Entry]:
    spans, start, limit = [], 0, 1 << PORT_BITS
    for (low, high), classes in sorted((pair(row, "value"), _classes(row)) for row in rows):
        if low < limit:
            spans += [(start, low - 1, tna.EVERY_PACKET), (low, min(high, limit - 1), classes)]
            start = high + 1
    spans.append((start, limit - 1, tna.EVERY_PACKET))
    return (_allow(table, prefix, classes) for prefix, classes in _covering(spans))


def _covering(spans: Sequence[tuple[int, int, int]]) -> Iterator[tuple[_Prefix, int]]:
    """The classes that would take the most rows get one, under all the others."""
    blocks = [(prefix, classes) for low, high, classes in spans for prefix in prefixes(low, high)]
    usual = Counter(classes for _, classes in blocks).most_common(1)[0][0]
    yield (0, 0), usual
    yield from (block for block in blocks if block[1] != usual)


def _classes(row: Entry) -> int:
    return dict(row.arguments)["classes"] | tna.EVERY_PACKET


def _allow(table: str, value: Key, classes: int) -> Entry:
    return entry(table, {"value": value}, "allow", classes=classes)

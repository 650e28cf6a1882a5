"""What the switch must know of a compiled program. It is kept as JSON beside the shared object."""

from typing import Literal, TypedDict

Kind = Literal["exact", "lpm", "ternary", "range"]
Index = Literal["none", "prefixes", "range", "packed", "list"]

MOST_FIELDS = 256  # of a key or an action


class Place(TypedDict):
    position: int
    width: int


class KeyField(Place):
    kind: Kind


class ActionShape(TypedDict):
    name: str
    does_nothing: bool
    parameters: list[Place]


class Entry(TypedDict):
    key: list[list[int]]  # a value, with its prefix length, mask or upper bound
    action: int
    data: list[int]
    priority: int  # the lowest wins


class TableShape(TypedDict):
    name: str
    capacity: int
    const_default: bool
    counted: bool
    metered: bool
    ages: bool  # its entries can have idle timeouts
    profile: str | None
    index: Index
    small_keys: int  # if the exact fields are narrow, how many values they have; else 0
    exact_words: int
    key_words: int
    record_words: int
    fields: list[KeyField]
    actions: list[ActionShape]
    default_record: int
    entries: list[Entry]


class SweepShape(TypedDict):
    descending: bool
    tables: list[int]


class ArrayShape(TypedDict):
    offset: int
    size: int
    width: int
    cell_bytes: int


class DigestShape(TypedDict):
    number: int
    fields: list[Place]


class Logged(Place):
    least: int  # what the bits are counted from


class MessageShape(TypedDict):
    text: str  # with {} for each value
    values: list[Logged]


class Manifest(TypedDict):
    memory_bytes: int
    tables: list[TableShape]
    sweeps: list[SweepShape]
    counters: dict[str, ArrayShape]
    registers: dict[str, ArrayShape]
    meters: dict[str, ArrayShape]
    value_sets: dict[str, int]  # the numbers of the tables that stand for them
    digests: dict[str, DigestShape]
    messages: list[MessageShape]


def has_resources(table: TableShape) -> bool:
    """If so, the last word of each record is the address of a Direct."""
    return table["counted"] or table["metered"] or table["ages"] or table["profile"] is not None


def value_at(bits: int, place: Place) -> int:
    return bits >> place["position"] & (1 << place["width"]) - 1


def words(bits: int) -> int:
    return -(-bits // 64)


def pack(widths: list[int], start: int = 0) -> tuple[list[Place], int]:
    """Place values from bit `start` up, none across a word's edge needlessly. Also, the end."""
    places = []
    for width in widths:
        if start % 64 + width > 64:
            start = 64 * words(start)
        places.append(Place(position=start, width=width))
        start += width
    return places, start

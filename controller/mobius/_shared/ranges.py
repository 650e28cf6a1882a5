"""Sets of integers, as sorted inclusive ranges."""

from collections.abc import Iterable, Iterator

Ranges = tuple[tuple[int, int], ...]


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        elif low <= high:
            merged.append((low, high))
    return tuple(merged)


def of_values(values: Iterable[int]) -> Ranges:
    return union((value, value) for value in values)


def subtract(ranges: Ranges, removed: Ranges) -> Ranges:
    left = []
    index = 0
    for low, high in ranges:
        while index < len(removed) and removed[index][0] <= high:
            if removed[index][0] > low:
                left.append((low, removed[index][0] - 1))
            low = max(low, removed[index][1] + 1)
            if low > high:
                break
            index += 1
        if low <= high:
            left.append((low, high))
    return tuple(left)


def intersect(first: Ranges, second: Ranges) -> Ranges:
    return subtract(first, subtract(first, second))


def contains(ranges: Ranges, value: int) -> bool:
    return any(low <= value <= high for low, high in ranges)


def aligned_blocks(low: int, high: int) -> Iterator[tuple[int, int]]:
    """The fewest prefixes that make up a range: each one's start, and its count of free bits."""
    while low <= high:
        free = (high - low + 1).bit_length() - 1
        if low:
            free = min(free, (low & -low).bit_length() - 1)
        yield low, free
        low += 1 << free

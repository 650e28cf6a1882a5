"""Adds up the counters of several workers or switches."""

from collections.abc import Mapping, Sequence
from typing import Any


def total(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each part is a tree of numbers."""
    values = {name: [p[name] for p in parts if name in p] for part in parts for name in part}
    return {
        name: total(each) if isinstance(each[0], Mapping) else sum(each)
        for name, each in values.items()
    }

"""Comparisons such as >5 and 1<>9, as the numbers that pass them."""

import re
from functools import lru_cache

from mobius._shared import ranges
from mobius.errors import MobiusError
from mobius.rules.syntax import integer, shown
from mobius.rules.trigger import Ranges

_COMPARISON = re.compile(r"(<=|>=|!=|[<>=!]|)\s*(\w+)|(\d+)\s*(?:<>|-)\s*(\d+)")


@lru_cache(maxsize=1024)
def comparison(text: str, largest: int) -> Ranges:
    match = _COMPARISON.fullmatch(text)
    if not match:
        raise MobiusError(f"{shown(text)} is not a comparison such as 5, !5, <5, >=5 or 1<>9")
    if match[3]:
        found = [(integer(match[3], 0, largest) + 1, integer(match[4], 0, largest) - 1)]
    else:
        value = integer(match[2], 0, largest)
        operator = "<>" if match[1].startswith("!") else match[1] or "="
        parts = {"<": (0, value - 1), "=": (value, value), ">": (value + 1, largest)}
        found = [parts[sign] for sign in operator]
    if not (values := ranges.union(found)):
        raise MobiusError(f"no value is {shown(text)}")
    return values

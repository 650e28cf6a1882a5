"""`requires`, by which a rule says that it is written for some versions or features of Suricata."""

import operator
import re
from collections.abc import Container

from mobius.errors import MobiusError
from mobius.rules.syntax import arguments, shown

VERSION = (7, 0, 10)  # the Suricata whose rules Mobius reads
_FEATURES = ("ja3", "ja4")
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BOUND = r"\s*([<>]=?)\s*(\d{1,4}(?:\.\d{1,4}){0,2})\s*"


def _fits(bounds: str) -> bool:
    if not re.fullmatch(f"(?:{_BOUND})+", bounds):
        raise MobiusError(f"requires: {shown(bounds)} is not a version such as >= 7.0.3 < 8")
    return all(
        _OPERATORS[sign](VERSION, (*map(int, number.split(".")), 0, 0)[:3])
        for sign, number in re.findall(_BOUND, bounds)
    )


def are_met(value: str, keywords: Container[str]) -> bool:
    """A kind of requirement that is not known is not met."""
    results = []
    for requirement in arguments(value):
        kind, what, *_ = *requirement.split(None, 1), "", ""
        results.append(
            any([*map(_fits, what.split("|"))])
            if kind == "version"
            else what in {"feature": _FEATURES, "keyword": keywords}.get(kind, ())
        )
    return all(results)

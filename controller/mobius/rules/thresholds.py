"""Thresholds, and the lines of a threshold.config."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from mobius.errors import Location, MobiusError
from mobius.rules.model import Action, RateFilter, Rule, Suppression, Threshold
from mobius.rules.source import BadLineError, logical_lines
from mobius.rules.syntax import U32, integer, named_arguments, one_of, shown
from mobius.rules.variables import Variables

_IDENTITY = {"gen_id", "sig_id"}
_RATE = {"track", "count", "seconds"}
_TRACKS = ("by_src", "by_dst", "by_both", "by_rule")
# A list of addresses needs no brackets. It ends with the line, or at the next argument.
_ADDRESSES = re.compile(r"\b(ip\s)(.*?)(?=,\s*+(?:gen_id|sig_id|track|ip)\b|$)", re.IGNORECASE)


def threshold(found: dict[str, str]) -> Threshold:
    kind = "detection_filter"
    if "type" in found:
        kind = one_of(found["type"], "limit", "threshold", "both")
    return Threshold(
        kind,
        one_of(found["track"], *_TRACKS, "by_flow"),
        integer(found["count"], 1, U32),
        integer(found["seconds"], 0, U32),
    )


class ThresholdConfig:
    """Gives rules what the lines say. As in Suricata, a rule has one threshold or rate filter."""

    def __init__(self, rules: Iterable[Rule], variables: Variables) -> None:
        self.errors: list[MobiusError] = []
        self.warnings: list[MobiusError] = []
        self._variables = variables
        self._named: defaultdict[tuple[int, int], list[Rule]] = defaultdict(list)
        for rule in rules:
            for key in {(0, 0), (rule.gid, 0), (rule.gid, rule.sid)}:  # 0 stands for all
                self._named[key].append(rule)

    def apply(self, path: Path) -> None:
        for location, line in logical_lines(path):
            directive, value, *_ = [*line.partition("#")[0].split(None, 1), ""]
            try:
                if directive == "suppress":
                    self._suppress(value)
                elif directive == "rate_filter":
                    self._rate_filter(value, location)
                elif directive in ("threshold", "event_filter"):
                    self._threshold(value, location)
                else:
                    known = "threshold, event_filter, rate_filter or suppress"
                    raise MobiusError(f"{shown(directive)} is not {known}")
            except MobiusError as error:
                self.errors.append(BadLineError(error.message, location))

    def _rules(self, found: dict[str, str]) -> tuple[list[Rule], bool]:
        """The rules that a line names, and whether it names them by sid."""
        gid, sid = integer(found["gen_id"], 0, U32), integer(found["sig_id"], 0, U32)
        if sid and not gid:
            raise MobiusError("gen_id 0 stands for all rules, and needs sig_id 0")
        return self._named[gid, sid], sid != 0

    def _suppress(self, value: str) -> None:
        found = named_arguments(_ADDRESSES.sub(r"\1[\2]", value), _IDENTITY, {"track", "ip"})
        if ("track" in found) != ("ip" in found):
            raise MobiusError("track and ip go together")
        suppression = Suppression()
        if "track" in found:
            track = one_of(found["track"], "by_src", "by_dst", "by_either")
            suppression = Suppression(track, self._variables.addresses(found["ip"][1:-1]))
        for rule in self._rules(found)[0]:
            rule.suppressions += (suppression,)

    def _threshold(self, value: str, location: Location) -> None:
        found = named_arguments(value, _IDENTITY | _RATE | {"type"}, set())
        limit, (rules, by_sid) = threshold(found), self._rules(found)
        for rule in rules:
            # A line for one sid replaces what the rule has; a line for all gives way to it.
            if by_sid and rule.rate_filters:
                message = f"this threshold replaces the rate_filter of sid {rule.sid}"
                self.warnings.append(MobiusError(message, location))
            if by_sid or not (rule.thresholds or rule.rate_filters):
                rule.thresholds, rule.rate_filters = (limit,), ()

    def _rate_filter(self, value: str, location: Location) -> None:
        found = named_arguments(value, _IDENTITY | _RATE | {"new_action", "timeout"}, set())
        rate_filter = RateFilter(
            one_of(found["track"], *_TRACKS),
            integer(found["count"], 1, U32),
            integer(found["seconds"], 0, U32),
            Action(one_of(found["new_action"], *Action)),
            integer(found["timeout"], 0, U32),
        )
        rules, by_sid = self._rules(found)
        for rule in rules:
            if not (rule.thresholds or rule.rate_filters):
                rule.rate_filters = (rate_filter,)
            elif by_sid:
                message = f"sid {rule.sid} has a threshold or rate_filter, so this is not applied"
                self.warnings.append(MobiusError(message, location))

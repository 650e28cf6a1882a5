"""Rules, as the workers take them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from mobius._shared import native
from mobius._shared.cache import cache_folder, prune
from mobius.errors import MobiusError
from mobius.host.datasets import DatasetStore
from mobius.host.settings import worker_settings
from mobius.rules import Action, Rule, RuleSet
from mobius.rules.events import EventSettings
from mobius.rules.plan import plan

_ACTIONS = list(Action)
# The worker has one name for each counter. These are the ones that `host.plugins.rules` shows.
_SHOWN_AS = {
    "connections": "flows",
    "evicted": "flows_evicted",
    "gaps": "stream_gaps",
    "conflicts": "stream_conflicts",
    "datagrams": "datagrams_reassembled",
    "incomplete_datagrams": "datagrams_lost",
}


@dataclass(frozen=True)
class Detection:
    """The options of `use: rules`."""

    rules: RuleSet
    midstream: bool = False
    inline: bool = False
    events: EventSettings = field(default_factory=EventSettings)
    parses: bool = True  # not if the host is given only parts of flows
    profile: bool = False
    memory_cap: int | None = None

    def __post_init__(self) -> None:
        cap = self.memory_cap
        if cap is not None and (type(cap) is not int or not 0 < cap < 2**60):
            raise MobiusError(f"memory_cap: {cap!r} is not a positive whole number")

    def compile(self, datasets: DatasetStore) -> native.RuleSet:
        ordered = sorted(self.rules.rules, key=_turn)
        events, limits = self.events, self.rules.traffic.body_limits
        if not self.parses:
            events = replace(events, types=tuple({"alert"}.intersection(events.types)))
        folder = cache_folder("prefilters")
        try:
            compiled = native.RuleSet(
                ordered,
                plan,
                cache(datasets.open),
                events,
                limits if self.parses else None,
                os.fsencode(folder or ""),
            )
        except RuntimeError as error:
            raise MobiusError(str(error)) from None
        if folder:
            prune(folder)
        compiled.is_timed = self.profile
        return compiled

    def settings(self, workers: int) -> native.WorkerSettings:
        settings = worker_settings(self.rules.traffic, workers)
        settings.flows.midstream, settings.streams.is_inline = self.midstream, self.inline
        if self.memory_cap:
            settings.flows.memory_cap = self.memory_cap // workers
        return settings


def _turn(rule: Rule) -> tuple[int, ...]:
    """Suricata's order, in which a packet sets flowbits before it tests them."""
    action = _ACTIONS.index(rule.action)
    flowbits = _state_turn([bit.is_test for bit in rule.flowbits])
    flowints = _state_turn([step.is_test for step in rule.flowints])
    host_bits = _state_turn([bit.command.startswith("is") for bit in rule.host_bits])
    return (
        not rule.once_per_direction,
        action,
        flowbits,
        flowints,
        host_bits,
        rule.priority or 0,
        rule.sid,
    )


def _state_turn(are_tests: list[bool]) -> int:
    """Those that only write, those that do both, those that only test, and then the rest."""
    return any(are_tests) + all(are_tests) if are_tests else 3


def shown_counts(counts: Mapping[str, int]) -> dict[str, Any]:
    return {_SHOWN_AS.get(name, name): count for name, count in counts.items()}

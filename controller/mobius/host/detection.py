"""Rules, as the workers take them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mobius._shared import native
from mobius.errors import MobiusError
from mobius.host.settings import worker_settings
from mobius.rules import Action, Rule, RuleSet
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
    profile: bool = False
    memory_cap: int | None = None

    def __post_init__(self) -> None:
        cap = self.memory_cap
        if cap is not None and (type(cap) is not int or not 0 < cap < 2**60):
            raise MobiusError(f"memory_cap: {cap!r} is not a positive whole number")

    @cached_property
    def compiled(self) -> native.RuleSet:
        ordered = sorted(self.rules.rules, key=_turn)
        try:
            return native.RuleSet(ordered, [*map(plan, ordered)])
        except RuntimeError as error:
            raise MobiusError(str(error)) from None

    def settings(self, workers: int) -> native.WorkerSettings:
        settings = worker_settings(self.rules.traffic, workers)
        settings.flows.midstream, settings.streams.is_inline = self.midstream, self.inline
        if self.memory_cap:
            settings.flows.memory_cap = self.memory_cap // workers
        return settings


def _turn(rule: Rule) -> tuple[int, ...]:
    """Suricata's order, in which a packet sets flowbits before it tests them."""
    writes = any(not bit.is_test for bit in rule.flowbits)
    tests = any(bit.is_test for bit in rule.flowbits)
    action = _ACTIONS.index(rule.action)
    return not rule.once_per_direction, action, not writes, tests, rule.priority or 0, rule.sid


def shown_counts(counts: Mapping[str, int]) -> dict[str, Any]:
    return {_SHOWN_AS.get(name, name): count for name, count in counts.items()}

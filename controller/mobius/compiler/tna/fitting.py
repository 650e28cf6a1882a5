"""Rules whose lists of addresses or ports overflow the class tables. The longest lists give way."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from mobius.compiler.entries import Entry
from mobius.compiler.profile import Profile
from mobius.compiler.signatures import Placement, Signature, Signatures, Where, compile_signatures
from mobius.compiler.tna.classes import class_entries
from mobius.pipeline import tna_constants as tna
from mobius.rules.trigger import Addresses, Ranges, Scope, Trigger

_LISTS = ("sources", "destinations", "source_ports", "destination_ports", "payload_lengths")
_WIDEST = Scope()
_LEAST_SHARED_ROOM = 64


class _Rule(NamedTuple):
    actions: tuple[str, ...]
    triggers: tuple[Trigger, ...]
    parsed: Sequence[object]
    bypasses: bool


def fit_signatures(
    rules: Sequence[Signature], inline: bool, profile: Profile, lane_room: int
) -> Signatures:
    """As compile_signatures, leaving out as few lists as it can."""
    if profile.broker:
        return _left_to_the_host(rules, inline)
    shares_rows = lane_room >= _LEAST_SHARED_ROOM
    scopes = (trigger.scope for rule in rules for trigger in rule.triggers)
    lists = dict.fromkeys(getattr(scope, name) for scope in scopes for name in _LISTS)
    longest_first = sorted(lists, key=_share)[::-1]

    def without(count: int) -> Signatures:
        left_out = set(longest_first[:count])
        wider = [
            _Rule(r.actions, tuple(_widened(t, left_out) for t in r.triggers), r.parsed, r.bypasses)
            for r in rules
        ]
        signatures = compile_signatures(wider, inline, profile, lane_room, shares_rows)
        for index, rule in enumerate(rules):
            if rule.triggers != wider[index].triggers:
                signatures.placements[index] = _explained(signatures.placements[index])
        return signatures

    whole = compile_signatures(rules, inline, profile, lane_room, shares_rows)
    if _fits(whole, profile):
        return whole
    counts = range(len(lists))
    return without(bisect_left(counts, True, key=lambda count: _fits(without(count), profile)))


def _left_to_the_host(rules: Sequence[Signature], inline: bool) -> Signatures:
    why = "the broker searches nothing, and gives the host every packet that it does not shed"
    drops = any(
        action == "drop" or action.startswith("reject") for r in rules for action in r.actions
    )
    return Signatures([], [], [Placement(Where.HOST, why)] * len(rules), inline and drops)


def _share(values: Addresses | Ranges) -> float:
    """About how much of its tables a list takes."""
    if not isinstance(values, Addresses):
        return len(values) / tna.PORT_CLASS_ROWS
    hosts = sum(low == high for low, high in values.v4)
    networks = (len(values.v4) - hosts) / tna.IPV4_CLASS_ROWS
    return hosts / tna.IPV4_HOST_ROWS + networks + len(values.v6) / tna.IPV6_CLASS_ROWS


def _widened(trigger: Trigger, left_out: Collection[Addresses | Ranges]) -> Trigger:
    wider = {n: getattr(_WIDEST, n) for n in _LISTS if getattr(trigger.scope, n) in left_out}
    scope = replace(trigger.scope, **wider)
    return trigger if scope == trigger.scope else replace(trigger, scope=scope, whole_rule=False)


def _explained(placement: Placement) -> Placement:
    why = "the class tables are full, so the switch ignores a list of its addresses or ports"
    return Placement(
        placement.where, why if placement.where is Where.HOST else f"{why}; {placement.why}"
    )


def _fits(signatures: Signatures, profile: Profile) -> bool:
    tables: defaultdict[str, list[Entry]] = defaultdict(list)
    for each in signatures.entries:
        tables[each.table].append(each)
    used = Counter(each.table for each in class_entries(tables))
    return all(rows <= profile.capacities.get(table, rows) for table, rows in used.items())

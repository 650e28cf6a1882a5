"""Rules as a short chain of searches.

Inline, the chain starts with the drop rules that the switch can decide alone. One search then
reads whole payloads. Short patterns that apply only near a payload's start have a last search of
their own, since they would hit all along it in vain. Flagging searches fold case, so one search
serves both kinds of pattern; the host sorts out the rest.
"""

import enum
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from mobius.compiler import classes
from mobius.compiler.classes import TCP, UDP, Classes
from mobius.compiler.entries import Entry
from mobius.compiler.lanes import Reach
from mobius.compiler.profile import Profile
from mobius.rules.trigger import ANY_ADDRESS, ANY_LENGTH, ANY_PORT, Scope, Trigger

SHORT_PATTERN = 3
SHALLOW_DEPTH = 128
_ICMP_SLACK = 32  # the host's payload of other protocols may start later than the switch's
_WITH_PAYLOAD = (1, TCP, UDP, 58)


class Signature(Protocol):
    @property
    def actions(self) -> tuple[str, ...]: ...
    @property
    def triggers(self) -> tuple[Trigger, ...]: ...
    @property
    def parsed(self) -> Sequence[object]: ...
    @property
    def bypasses(self) -> bool: ...


class Where(enum.StrEnum):
    SWITCH = "switch"
    SWITCH_THEN_HOST = "switch, then host"
    HOST = "host only"
    NOWHERE = "not evaluated"


class Placement(NamedTuple):
    where: Where
    why: str


@dataclass
class Search:
    name: str
    drops: bool
    fold: bool
    patterns: dict[bytes, Reach] = field(default_factory=dict)
    instant: int = 0
    by_headers: int = 0  # of those, the classes that apply to ciphertext and to a tunnel's headers
    deep: int = 0
    shallow: int = 0
    depth: int = 0

    def add(self, trigger: Trigger, bit: int) -> None:
        if not trigger.pattern:
            self.instant |= bit
            self.by_headers |= bit
            return
        pattern = trigger.pattern.lower() if self.fold else trigger.pattern
        reach = Reach(bit) if trigger.depth is None else Reach(0, bit, trigger.depth)
        self.patterns[pattern] = self.patterns.get(pattern, Reach()).joined(reach)
        if _is_shallow(trigger):
            self.shallow |= bit
            self.depth = max(self.depth, reach.depth)
        else:
            self.deep |= bit


@dataclass(frozen=True)
class Signatures:
    searches: list[Search]
    entries: list[Entry]
    placements: list[Placement]  # one for each rule
    can_drop: bool


def commonness(trigger: Trigger) -> tuple[int, int]:
    """Sorts first the triggers that ordinary traffic is likeliest to meet."""
    variety = len(set(trigger.pattern.lower()))
    return variety + _is_shallow(trigger), len(trigger.pattern)


def _is_shallow(trigger: Trigger) -> bool:
    return trigger.depth is not None and trigger.depth <= SHALLOW_DEPTH


def compile_signatures(
    rules: Sequence[Signature],
    inline: bool,
    profile: Profile,
    lane_room: int,
    shares_rows: bool = False,  # the target can fit any number of flagging patterns in that room
) -> Signatures:
    sorter = Classes()
    dropper = _Dropper(rules, sorter if inline else Classes(), profile, lane_room // 2)
    obstacles = [dropper.take(r) if _drops(r) and not r.parsed else None for r in rules]
    searches = dropper.searches if inline else []
    lane_room -= sum(len(search.patterns) for search in searches)

    # A rule on parsed buffers has triggers only so that packets are held for it.
    triggers = [
        [_widened(t, profile) for t in rule.triggers if inline or not rule.parsed] for rule in rules
    ]
    patterns = list(dict.fromkeys(t.pattern.lower() for ts in triggers for t in ts if t.pattern))
    left_out = set(() if shares_rows else patterns[max(0, lane_room) :])
    flagging = [
        Trigger(t.scope, reads_payload=True) if t.pattern.lower() in left_out else t
        for ts in triggers
        for t in ts
    ]
    searches += _flagging_searches(flagging, sorter, profile.class_bits - len(sorter.scopes))

    return Signatures(
        [search for search in searches if search.instant or search.patterns],
        list(sorter.entries()) if sorter.scopes else [],
        [
            _place_parsed(rule) if rule.parsed else _place(its_triggers, obstacle, left_out)
            for rule, its_triggers, obstacle in zip(rules, triggers, obstacles, strict=True)
        ],
        inline and any(map(_drops, rules)),
    )


def _drops(rule: Signature) -> bool:
    return any(action == "drop" or action.startswith("reject") for action in rule.actions)


def _widened(trigger: Trigger, profile: Profile) -> Trigger:
    """The trigger as this target can test it, never narrower."""
    if len(trigger.pattern) > profile.key_bytes:
        trigger = replace(trigger, pattern=trigger.pattern[-profile.key_bytes :])
    if not classes.within(trigger.scope.protocols, (TCP, UDP)):
        depth = None if trigger.depth is None else trigger.depth + _ICMP_SLACK
        scope = replace(trigger.scope, payload_lengths=ANY_LENGTH)
        trigger = replace(trigger, scope=scope, depth=depth)
    return trigger


def _flagging_searches(triggers: list[Trigger], sorter: Classes, bits: int) -> list[Search]:
    long, short = Search("signatures", False, True), Search("short signatures", False, True)
    unread, read = (
        classes.address_lists(
            dict.fromkeys(t.scope for t in triggers if not t.pattern and t.reads_payload == reads)
        )
        for reads in (False, True)
    )
    by_header = [*unread, *read]
    by_scope: defaultdict[Scope, list[Trigger]] = defaultdict(list)
    for trigger in sorted((t for t in triggers if t.pattern), key=commonness):
        by_scope[trigger.scope].append(trigger)

    header_bits = min(len(by_header), max(bits // 2, bits - len(by_scope)))
    for index, bit in enumerate(sorter.share(by_header, header_bits)):
        long.instant |= bit
        long.by_headers |= bit if index < len(unread) else 0
    masks = sorter.share([[scope] for scope in by_scope], bits - header_bits)
    for bit, members in zip(masks, by_scope.values(), strict=True):
        for trigger in members:
            is_apart = len(trigger.pattern) <= SHORT_PATTERN and _is_shallow(trigger)
            (short if is_apart else long).add(trigger, bit)
    return [long, short]


class _Dropper:
    """Takes the drop rules whose triggers are exact on this target."""

    def __init__(
        self, rules: Sequence[Signature], sorter: Classes, profile: Profile, lane_room: int
    ) -> None:
        self.passes = [rule for rule in rules if "pass" in rule.actions or rule.bypasses]
        self.sorter = sorter
        self.profile = profile
        self.lane_room = lane_room
        self.bits: dict[Scope, int] = {}
        self.searches = [Search("drop rules", True, False), Search("nocase drop rules", True, True)]

    def take(self, rule: Signature) -> str:
        """Why the switch cannot decide the rule, or nothing if it now does."""
        if not rule.triggers:
            return "it depends on a flowbit"
        for trigger in rule.triggers:
            if obstacle := self._obstacle(trigger):
                return obstacle
        scopes = [self._exact_scope(trigger) for trigger in rule.triggers]
        patterns = sum(len(search.patterns) for search in self.searches) + len(scopes)
        new_classes = len(set(scopes) - self.bits.keys())
        if len(self.bits) + new_classes > self.profile.class_bits // 2 or patterns > self.lane_room:
            return "the switch has no room for more exact rules"
        for trigger, scope in zip(rule.triggers, scopes, strict=True):
            if scope not in self.bits:
                self.bits[scope] = self.sorter.add([scope], exact=True)
            self.searches[trigger.nocase].add(trigger, self.bits[scope])
        return ""

    def _obstacle(self, trigger: Trigger) -> str:
        scope = trigger.scope
        if not trigger.whole_rule or trigger.depth is not None:
            return "it tests more than its header and one content"
        if len(trigger.pattern) > self.profile.key_bytes:
            return f"its content is longer than {self.profile.key_bytes} bytes"
        if trigger.pattern.startswith(b"\0"):
            return "its first byte is zero, as missing history is"
        if trigger.pattern and not self._exact_scope(trigger).protocols:
            return "only the host knows where its protocol's payload starts"
        if (scope.to_server is not None or scope.established) and scope.protocols != ((TCP, TCP),):
            return "the switch follows only TCP connections"
        transport = scope.source_ports, scope.destination_ports, scope.payload_lengths
        if transport != (ANY_PORT, ANY_PORT, ANY_LENGTH) or scope.tcp_flags is not None:
            allowed = (TCP, UDP) if scope.tcp_flags is None else (TCP,)
            if not classes.within(scope.protocols, allowed):
                return "it tests fields that some of its protocols lack"
        for rule in self.passes:
            if not rule.triggers or any(classes.overlap(scope, t.scope) for t in rule.triggers):
                return "a pass rule could apply"
        return ""

    @staticmethod
    def _exact_scope(trigger: Trigger) -> Scope:
        if not trigger.pattern:
            return trigger.scope
        protocols = [p for p in _WITH_PAYLOAD for a, b in trigger.scope.protocols if a <= p <= b]
        return replace(trigger.scope, protocols=tuple((p, p) for p in protocols))


def _place_parsed(rule: Signature) -> Placement:
    why = "it reads a buffer that the host's parser fills"
    held = "; inline, the switch holds the packets in its scope for the host"
    return Placement(Where.HOST, why + held * _drops(rule))


def _place(triggers: list[Trigger], obstacle: str | None, left_out: set[bytes]) -> Placement:
    if obstacle == "":
        return Placement(Where.SWITCH, "inline, the switch drops on an exact match")
    if not triggers:
        where, why = Where.SWITCH_THEN_HOST, "the host tests flows on which its flowbit is set"
    elif any(t.pattern.lower() in left_out for t in triggers):
        where, why = Where.HOST, "the lanes are full, so every packet in its scope is flagged"
    elif all(t.pattern for t in triggers):
        where, why = Where.SWITCH_THEN_HOST, "the switch flags its most selective content"
    elif any(_unrestricted(t.scope) for t in triggers):
        where, why = Where.HOST, "it has no content, so every packet of its protocol is flagged"
    else:
        where, why = Where.SWITCH_THEN_HOST, "the switch flags by its header"
    return Placement(where, f"{why}; dropping needs the host: {obstacle}" if obstacle else why)


def _unrestricted(scope: Scope) -> bool:
    return (
        scope.sources == scope.destinations == ANY_ADDRESS
        and scope.source_ports == scope.destination_ports == ANY_PORT
        and scope.payload_lengths == ANY_LENGTH
        and scope.tcp_flags is None
    )

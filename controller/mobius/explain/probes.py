"""Rules that are parts of another rule. Where they fire shows how far that one gets.

They go through the same parser, switch and evaluator as any rule, so nothing here decides a match.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mobius.errors import MobiusError
from mobius.rules import Action, Rule, RuleSet
from mobius.rules.model import PAYLOAD, BufferTest, BufferTests, IsDataAt, Lookup, Size, Threshold
from mobius.rules.parser import split_rule, tests_of
from mobius.rules.selection import choose_triggers
from mobius.rules.trigger import ANY_ADDRESS, ANY_PORT, Scope

GID = 2**32 - 1
# The probes' sids. Step N of the rule, from 0, has FIRST_STEP + 2N, and its view the next one.
HEADER, PROTOCOL, ANYWHERE, STATELESS, UNSUPPRESSED, FIRST_STEP = range(1, 7)
_ONCE_A_FLOW = (Threshold("limit", "by_flow", 1, 2**31),)
_READS_ONLY = {"set": "isnotset", "unset": "isset"}
_WHOLE_VALUE = Size(((0, 2**31),))  # a growing body passes it only once it has ended


@dataclass(frozen=True)
class Ladder:
    steps: list[str]  # each test with its modifiers, as the rule has it
    probes: list[Rule]


def ladder(rule: Rule, rules: RuleSet) -> Ladder:
    header, options = split_rule(rule.text)
    steps = ["; ".join(group) + ";" for group in tests_of(options)]
    wide = tuple(
        Scope(s.protocols, s.sources, s.destinations, s.source_ports, s.destination_ports)
        for s in rule.scopes
    )
    on_header = replace(Rule(rule.location, rule.text), scopes=wide)
    anywhere = tuple(_anywhere(scope) for scope in rule.scopes)
    probes = [
        probe(HEADER, on_header),
        probe(PROTOCOL, replace(on_header, app_protocols=rule.app_protocols)),
        probe(ANYWHERE, replace(rule, scopes=anywhere)),
        probe(STATELESS, rule),
    ]
    before = on_header
    for number in range(len(steps)):
        text = f"{' '.join(header)} ({' '.join(steps[: number + 1])} sid:1;)"
        try:
            part = rules.parse(text, rule.location)
        except MobiusError:  # as when a step means nothing without the next
            continue
        if isinstance(part, Rule):
            part.app_protocols = rule.app_protocols
            probes.append(probe(FIRST_STEP + 2 * number, part))
            probes += (probe(FIRST_STEP + 2 * number + 1, view) for view in _view(before, part))
            before = part
    return Ladder(steps, probes)


def _anywhere(scope: Scope) -> Scope:
    return replace(
        scope,
        sources=ANY_ADDRESS,
        destinations=ANY_ADDRESS,
        source_ports=ANY_PORT,
        destination_ports=ANY_PORT,
    )


def _view(before: Rule, after: Rule) -> Iterator[Rule]:
    """Matches where `before` does and the buffer of the next test exists, and shows that last."""
    for place, part in enumerate(after.parsed):
        had = before.parsed[place].tests if place < len(before.parsed) else []
        if part.tests != had:
            others = (each for each in after.parsed if each is not part)
            yield replace(after, parsed=(*others, replace(part, tests=[_WHOLE_VALUE, *had])))
            return
    if after.tests != before.tests:
        tests = before.tests or [IsDataAt(0, False, False)]
        yield replace(after, buffers=after.buffers | {PAYLOAD: tests})


def probe(sid: int, rule: Rule, *, keeps_suppressions: bool = False) -> Rule:
    """It only alerts, once in a flow, and neither reads nor changes what rules remember."""
    made = replace(
        rule,
        gid=GID,
        sid=sid,
        action=Action.ALERT,
        silent=False,
        bypasses=False,
        is_traced=True,
        buffers={name: _reading(tests) for name, tests in rule.buffers.items()},
        parsed=tuple(BufferTests(p.buffer, p.transforms, _reading(p.tests)) for p in rule.parsed),
        flowbits=(),
        flowints=(),
        host_bits=(),
        thresholds=_ONCE_A_FLOW,
        rate_filters=(),
        suppressions=rule.suppressions if keeps_suppressions else (),
        addresses_only=False,
        once_per_direction=False,
        triggers=(),
    )
    choose_triggers(made)
    return made


def _reading(tests: list[BufferTest]) -> list[BufferTest]:
    return [
        replace(test, command=_READS_ONLY.get(test.command, test.command))
        if isinstance(test, Lookup)
        else test
        for test in tests
    ]

"""Chains of steps as one list of rules, of which the first that matches wins.

A chain is built from its end, so that each step knows the rules that follow it. A step that
lets matching go on somewhere else becomes a copy of the rules there, narrowed to its packets.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mobius.errors import MobiusError
from mobius.firewalls.model import RATE_LIMIT, Action, Chain, Origin, Step
from mobius.firewalls.packets import EVERYTHING, Packets

_MOST_DEPTH = 64
_MOST_WORK = 1_000_000  # comparisons of two rules
_NEIGHBOURS = 8
_VERDICTS = frozenset([Action.PERMIT, Action.DENY])


class Rule(NamedTuple):
    packets: Packets
    denies: bool
    origin: Origin | None  # None for what passes because nothing denies it
    via: tuple[Origin, ...] = ()  # the other lines that have narrowed it
    log: bool = False
    only_logs: bool = False  # the rules after it give its packets the same verdict


class Omission(NamedTuple):
    reason: str
    more: bool  # what gets through without the line
    less: bool


@dataclass
class Flat:
    rules: list[Rule] = field(default_factory=list)
    omitted: dict[Origin, Omission] = field(default_factory=dict)
    harmless: dict[Origin, str] = field(default_factory=dict)  # left out, and change no verdict


def flatten(stages: Sequence[Chain]) -> Flat:
    flat = Flat([Rule(EVERYTHING, False, None)])
    for stage in reversed(stages):
        flat.rules = [*_Stage(flat).rules(stage, EVERYTHING, [flat.rules]), *flat.rules]
    flat.rules = [rule for rule in _reachable(flat.rules) if rule.origin]
    return flat


class _Stage:
    def __init__(self, flat: Flat) -> None:
        self._flat = flat
        self._entered: list[Chain] = []
        self._known_verdicts: dict[Chain, frozenset[Action]] = {}
        self._work = 0

    def rules(self, chain: Chain, scope: Packets, after: list[Iterable[Rule]]) -> deque[Rule]:
        """For the packets of `scope`. Those that match none go on to `after`."""
        self._entered.append(chain)
        steps = list(self._reached(chain, scope))
        rest: deque[Rule] = deque()
        verdicts: frozenset[Action] = frozenset()  # of the steps that follow
        for step in reversed(steps):
            if not step.unsupported or self._is_kept(step, verdicts, [rest, *after]):
                rest = self._prepend(step, scope, rest, after)
            verdicts |= self._verdicts(step)
        self._entered.pop()
        return rest

    def _reached(self, chain: Chain, scope: Packets) -> Iterator[Step]:
        ends = *_VERDICTS, Action.RETURN, Action.GOTO
        for step in chain.steps:
            self._spend(step, 1)
            if packets := step.packets.overlap(scope):
                if step.target in self._entered:
                    raise MobiusError(f"{step.origin}: the chains form a loop")
                if len(self._entered) > _MOST_DEPTH:
                    raise MobiusError(f"{step.origin}: chains nest more than {_MOST_DEPTH} deep")
                yield step._replace(packets=packets)
                if step.action in ends and not step.unsupported and packets == scope:
                    return

    def _prepend(
        self, step: Step, scope: Packets, rest: deque[Rule], after: list[Iterable[Rule]]
    ) -> deque[Rule]:
        made: Sequence[Rule] = []
        if step.action is Action.DENY:
            made = [Rule(step.packets, True, step.origin)]
        elif step.action is Action.PERMIT:
            made = list(self._copies(step, self._flat.rules))
        elif step.action is Action.LOG:
            deciding = (rule for rule in itertools.chain(rest, *after) if not rule.only_logs)
            made = [r._replace(log=True, only_logs=True) for r in self._copies(step, deciding)]
        elif step.target:
            onward = [rest, *after] if step.action is Action.JUMP else after
            made = self.rules(step.target, step.packets, onward)
            if step.packets != scope:
                made = [rule._replace(via=(step.origin, *rule.via)) for rule in made]
        is_decided = made and not made[-1].only_logs and made[-1].packets == step.packets
        if step.action in (Action.RETURN, Action.GOTO) and rest and not is_decided:
            rest = self._skipping(step, rest, after)
        rest.extendleft(reversed(made))
        return rest

    def _skipping(self, step: Step, rest: deque[Rule], after: list[Iterable[Rule]]) -> deque[Rule]:
        """A return copies what follows the chain, or else is cut out of the chain's rest."""
        copying = self._copies(step, itertools.chain(*after))
        copies = list(itertools.islice(copying, 2))
        if len(copies) > 1:
            self._spend(step, sum(1 + sum(map(len, rule.packets)) // 100 for rule in rest))
            narrowed = deque(
                rule._replace(packets=part)
                for rule in rest
                for part in rule.packets.without(step.packets)
            )
            growth = len(narrowed) - len(rest)
            copies += itertools.islice(copying, max(0, growth))
            if len(copies) > growth:
                return narrowed
        rest.extendleft(reversed(copies))
        return rest

    def _copies(self, step: Step, rules: Iterable[Rule]) -> Iterator[Rule]:
        for rule in rules:
            self._spend(step, 1)
            if packets := rule.packets.overlap(step.packets):
                via = (step.origin, *rule.via) if rule.origin else ()
                yield Rule(packets, rule.denies, rule.origin or step.origin, via, rule.log)
                if packets == step.packets:
                    return

    def _spend(self, step: Step, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise MobiusError(f"{step.origin}: the chains multiply to too many rules")

    def _is_kept(self, step: Step, skipped: frozenset[Action], after: list[Iterable[Rule]]) -> bool:
        """Records an unsupported step. `skipped` are the verdicts of the rest of its chain."""
        own = self._verdicts(step)
        more, less = Action.DENY in own, Action.PERMIT in own
        if step.action is Action.RETURN or (step.action is Action.GOTO and _may_return(step)):
            more, less = more or Action.PERMIT in skipped, less or Action.DENY in skipped
        if more and less and step.action is not Action.UNKNOWN:
            instead = {rule.denies for rule in self._copies(step, itertools.chain(*after))}
            more, less = False in instead, True in instead
        if more or less:
            known = self._flat.omitted.get(step.origin, Omission("", False, False))
            omission = Omission(step.unsupported, more or known.more, less or known.less)
            self._flat.omitted[step.origin] = omission
        elif step.unsupported == RATE_LIMIT and step.action in (Action.LOG, Action.JUMP):
            return True  # it only logs, and events have a limit of their own
        elif step.action is not Action.RETURN:
            self._flat.harmless[step.origin] = step.unsupported
        return False

    def _verdicts(self, step: Step) -> frozenset[Action]:
        """Those that the step, or the chains that it leads to, can give."""
        if step.target is None:
            return _VERDICTS if step.action is Action.UNKNOWN else _VERDICTS & {step.action}
        if step.target not in self._known_verdicts:
            seen, waiting, found = {step.target}, [step.target], frozenset[Action]()
            while waiting:
                for each in waiting.pop().steps:
                    if each.target is None:
                        found |= self._verdicts(each)
                    elif each.target not in seen:
                        seen.add(each.target)
                        waiting.append(each.target)
            self._known_verdicts[step.target] = found
        return self._known_verdicts[step.target]


def _may_return(goto: Step) -> bool:
    for step in goto.target.steps if goto.target else ():
        if step.action in (Action.RETURN, Action.GOTO):
            return True
        if step.action in _VERDICTS and not step.unsupported and step.packets.covers(goto.packets):
            return False
    return True


def _reachable(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Without most of the rules that an earlier one hides, as copies hide their originals."""
    near: deque[Packets] = deque(maxlen=_NEIGHBOURS)
    wide: deque[Packets] = deque(maxlen=_NEIGHBOURS)
    alike: dict[Origin | None, deque[Packets]] = {}
    for rule in rules:
        packets = rule.packets
        siblings = alike.setdefault(rule.origin, deque(maxlen=_NEIGHBOURS))
        if not any(each.covers(packets) for each in itertools.chain(near, wide, siblings)):
            yield rule
            near.append(packets)
            siblings.append(packets)
            if (
                packets.source == packets.destination == packets.families
                and packets.protocol == EVERYTHING.protocol
            ):
                wide.append(packets)

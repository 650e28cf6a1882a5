"""How rules depend on each other through flowbits, flowints and xbits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mobius.errors import MobiusError
from mobius.rules.model import Flowbit, Rule, Skipped
from mobius.rules.parser import skip
from mobius.rules.syntax import shown

AnyRule = Rule | Skipped


def _names(rule: AnyRule, *commands: str) -> Iterator[str]:
    return (name for bit in rule.state if bit.command in commands for name in bit.names)


def _called(name: str) -> str:
    kind, _, own = name.rpartition(" ")
    return f"{kind or 'flowbit'} {shown(own)}"


def _raised(rules: Iterable[AnyRule]) -> set[str]:
    return {name for rule in rules for name in _names(rule, "set", "toggle")}


def _written(rules: Iterable[AnyRule]) -> set[str]:
    return {name for rule in rules for name in _names(rule, "set", "toggle", "unset")}


def _tested(rule: AnyRule) -> Iterator[str]:
    return _names(rule, "isset", "isnotset")


def skip_dependants(rules: Sequence[AnyRule]) -> list[AnyRule]:
    """Skip each rule that could never fire, or could fire wrongly, because another is skipped."""
    result = list(rules)
    readers = defaultdict(list)
    setters: defaultdict[str, int] = defaultdict(int)  # evaluated ones
    for index, rule in enumerate(rules):
        if isinstance(rule, Rule):
            for name in _tested(rule):
                readers[name].append(index)
            for name in _raised([rule]):
                setters[name] += 1
    raised_elsewhere: set[str] = set()

    def is_lost(bit: Flowbit) -> bool:
        if not bit.is_test or raised_elsewhere.isdisjoint(bit.names):
            return False
        return bit.command == "isnotset" or not any(setters[name] for name in bit.names)

    waiting = _raised(rule for rule in rules if isinstance(rule, Skipped))
    while waiting:
        raised_elsewhere |= waiting
        affected = sorted({index for name in waiting for index in readers[name]})
        waiting = set()
        for index in affected:
            rule = result[index]
            if isinstance(rule, Rule) and (bit := next(filter(is_lost, rule.state), None)):
                name = _called("|".join(bit.names))
                result[index] = skip(rule, f"{name} is set by a rule that is not evaluated")
                for name in _raised([rule]):
                    setters[name] -= 1
                    waiting.add(name)
    return result


def _partly_informed(rules: Sequence[AnyRule]) -> Iterator[tuple[Rule, str]]:
    elsewhere = _written(rule for rule in rules if isinstance(rule, Skipped))
    for rule in rules:
        if isinstance(rule, Rule) and (names := elsewhere.intersection(_tested(rule))):
            yield rule, min(names)


def warnings(rules: Sequence[AnyRule]) -> Iterator[MobiusError]:
    raised = _raised(rules)
    for rule in rules:
        for name in _tested(rule):
            if name not in raised:
                message = f"sid {rule.sid} tests {_called(name)}, which nothing sets"
                yield MobiusError(message, rule.location)
    for rule, name in _partly_informed(rules):
        message = f"sid {rule.sid} tests {_called(name)}, which skipped rules also change"
        yield MobiusError(message, rule.location)


def remaining(rules: Sequence[AnyRule]) -> list[AnyRule]:
    """What another sensor must run: the skipped rules, and all that their flowbits depend on."""
    writers = defaultdict(list)
    for rule in rules:
        for name in _written([rule]):
            writers[name].append(rule)
    waiting: list[AnyRule] = [rule for rule in rules if isinstance(rule, Skipped)]
    waiting += (rule for rule, _ in _partly_informed(rules))
    needed = set()
    while waiting:
        rule = waiting.pop()
        needed.add(id(rule))
        for name in _tested(rule):
            waiting += writers.pop(name, ())
    return [rule for rule in rules if id(rule) in needed]

"""Rule files and their settings, loaded together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from mobius.errors import Location, MobiusError
from mobius.rules import config, flowbits
from mobius.rules.classes import DEFAULT_CLASSES, UNKNOWN_CLASS
from mobius.rules.flowbits import AnyRule
from mobius.rules.model import Rule, Skipped
from mobius.rules.parser import parse_rule, skip
from mobius.rules.selection import choose_triggers
from mobius.rules.source import logical_lines, rule_files
from mobius.rules.syntax import file_bytes, shown
from mobius.rules.traffic import TrafficSettings
from mobius.rules.variables import Variables

MAX_RULES = 500_000
_DEFINITION = re.compile(r"(?:var|ipvar|portvar)\s+(\w+)\s+([^#]+)")


@dataclass(frozen=True, slots=True)
class RuleSet:
    """Each rule of the files is in exactly one of `rules`, `skipped` and `errors`."""

    rules: tuple[Rule, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    errors: tuple[MobiusError, ...] = ()
    warnings: tuple[MobiusError, ...] = ()
    traffic: TrafficSettings = field(default_factory=TrafficSettings)
    files: tuple[Path, ...] = ()  # all that were read, with the configuration's
    _in_force: tuple[AnyRule, ...] = field(default=(), repr=False)  # in the files' order

    def remaining(self) -> bytes:
        """A rule file for a sensor behind the switch: what Mobius does not evaluate in full."""
        return b"".join(
            file_bytes(rule.text) + b"\n" for rule in flowbits.remaining(self._in_force)
        )


def load_rules(
    paths: Sequence[Path],
    *,
    variables: Mapping[str, str] = {},
    suricata_config: Path | None = None,
    classification: Path | None = None,
    thresholds: Path | None = None,
) -> RuleSet:
    """Read rule files, or folders of them. A bad rule is listed; a bad file raises MobiusError.

    `variables` override those of `suricata_config`, which override those in the rule files.
    """
    files = rule_files(paths)
    lines = list(islice(chain.from_iterable(map(logical_lines, files)), MAX_RULES + 1))
    if len(lines) > MAX_RULES:
        raise MobiusError(f"at most {MAX_RULES:,} rules can be loaded", lines[-1][0])

    values = {found[1]: found[2] for _, text in lines if (found := _DEFINITION.match(text))}
    if suricata_config:
        values |= config.read_variables(suricata_config)
    given = {name.removeprefix("$"): value for name, value in variables.items()}
    known = Variables(values | given)
    for name, value in given.items():
        known.check(name, value)

    parsed, errors = _parse(lines, known)
    in_force, duplicates = _without_duplicates(parsed)
    in_force = flowbits.skip_dependants(in_force)
    rules = tuple(rule for rule in in_force if isinstance(rule, Rule))

    warnings = [MobiusError(f"sid {old.sid}: {old.reason}", old.location) for old in duplicates]
    warnings += flowbits.warnings(in_force)
    warnings += [
        MobiusError(f"sid {rule.sid} is not evaluated, so it passes nothing", rule.location)
        for rule in in_force
        if isinstance(rule, Skipped) and rule.text[:4].lower() == "pass"
    ]
    warnings += _classify(rules, _classes(files, classification))
    if thresholds:
        warnings += config.apply_thresholds(thresholds, rules, known)
    for rule in rules:
        choose_triggers(rule)
        if not any(scope.protocols for scope in rule.scopes):
            message = f"sid {rule.sid} can never match: its protocol lacks what it tests"
            warnings.append(MobiusError(message, rule.location))
    skipped = (*(rule for rule in in_force if isinstance(rule, Skipped)), *duplicates)
    return RuleSet(
        rules,
        skipped,
        tuple(errors),
        tuple(warnings),
        files=tuple(files),
        _in_force=tuple(in_force),
    )


def _parse(
    lines: Iterable[tuple[Location, str]], variables: Variables
) -> tuple[list[AnyRule], list[MobiusError]]:
    parsed, errors = [], []
    for location, text in lines:
        if not _DEFINITION.match(text):
            try:
                parsed.append(parse_rule(text, location, variables))
            except MobiusError as error:
                errors.append(MobiusError(error.message, location))  # without its stack frames
    return parsed, errors


def _without_duplicates(rules: Iterable[AnyRule]) -> tuple[list[AnyRule], list[Skipped]]:
    """Of rules with one gid and sid, the highest rev stays, or else the first."""
    kept: dict[tuple[int, int], AnyRule] = {}
    duplicates = []
    for rule in rules:
        winner = kept.setdefault((rule.gid, rule.sid), rule)
        if winner is rule:
            continue
        if rule.rev > winner.rev:
            winner, rule = rule, winner
            kept[rule.gid, rule.sid] = winner
        reason = f"duplicate sid; the rule at {winner.location} is used"
        duplicates.append(
            skip(rule, reason) if isinstance(rule, Rule) else replace(rule, reason=reason)
        )
    return list(kept.values()), duplicates


def _classes(files: Sequence[Path], given: Path | None) -> dict[str, config.Class]:
    beside = dict.fromkeys(file.parent / "classification.config" for file in files)
    classes = dict(DEFAULT_CLASSES)
    for path in [given] if given else filter(Path.is_file, beside):
        classes |= config.read_classes(path)
    return classes


def _classify(rules: Iterable[Rule], classes: Mapping[str, config.Class]) -> list[MobiusError]:
    unknown: dict[str, Location] = {}
    for rule in rules:
        found = classes.get(rule.classtype, UNKNOWN_CLASS)
        if rule.classtype:
            rule.category = found.description
            if found is UNKNOWN_CLASS:
                unknown.setdefault(rule.classtype, rule.location)
        if rule.priority is None:
            rule.priority = found.priority
    return [MobiusError(f"unknown classtype {shown(name)}", at) for name, at in unknown.items()]

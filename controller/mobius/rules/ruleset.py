"""Rule files and their settings, loaded together."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from mobius.errors import Location, MobiusError
from mobius.rules import flowbits
from mobius.rules.cache import remembered
from mobius.rules.classes import classify, read_classes
from mobius.rules.draft import Lists
from mobius.rules.events import EventSettings, chosen_events
from mobius.rules.flowbits import AnyRule
from mobius.rules.model import Rule, Skipped
from mobius.rules.parser import parse_rule, skip
from mobius.rules.selection import choose_triggers
from mobius.rules.source import logical_lines, rule_files
from mobius.rules.suricata_config import SuricataConfig
from mobius.rules.syntax import file_bytes
from mobius.rules.thresholds import ThresholdConfig
from mobius.rules.traffic import TrafficSettings
from mobius.rules.variables import DEFAULTS, Variables

MAX_RULES = 500_000
_FEWEST_CACHED = 2000
_NAMES_A_LIST = re.compile(r";\s*+(?i:dataset|datarep|iprep|filemd5|filesha)|\(\s*+(?i:iprep|file)")
_SID = re.compile(r"\bsid\s*:\s*([0-9]{1,10})\s*[;)]")
_DEFINITION = re.compile(r"(?:var|ipvar|portvar)\s+(\w+)\s+([^#]+)")


class BadRuleError(MobiusError):
    def __init__(self, message: str, location: Location | None = None, text: str = "") -> None:
        super().__init__(message, location)
        self.text = text

    @property
    def sid(self) -> int | None:
        """As far as it can be told."""
        found = _SID.search(self.text)
        return int(found[1]) if found else None


@dataclass(frozen=True, slots=True)
class RuleSet:
    """Each rule of the files is in exactly one of `rules`, `skipped` and `errors`."""

    rules: tuple[Rule, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    errors: tuple[MobiusError, ...] = ()  # the configuration's bad lines, then the bad rules
    config_warnings: tuple[MobiusError, ...] = ()  # of what was asked for and is not done
    rule_warnings: tuple[MobiusError, ...] = ()  # of flaws in the rule set, for its authors
    traffic: TrafficSettings = field(default_factory=TrafficSettings)
    events: EventSettings = field(default_factory=EventSettings)
    files: tuple[Path, ...] = ()  # all that were read, with the configuration's
    variables: Variables = field(default_factory=lambda: Variables({}), repr=False, compare=False)
    _lists: Lists = field(default_factory=Lists, repr=False, compare=False)
    _in_force: tuple[AnyRule, ...] = field(default=(), repr=False)  # in the files' order

    @property
    def warnings(self) -> tuple[MobiusError, ...]:
        return self.config_warnings + self.rule_warnings

    def parse(self, text: str, location: Location) -> AnyRule:
        """One more rule, as it would be read among these."""
        return parse_rule(text, location, self.variables, self._lists)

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
    midstream: bool = False,
    required: bool = False,
    events: Sequence[str] | None = None,
) -> RuleSet:
    """Read rule files, or folders of them. A bad line is listed; a bad file raises MobiusError.

    `suricata_config` supplies what the other arguments leave open. Its variables override those in
    the rule files. `midstream` says only that its `stream.midstream` needs no warning. That it
    leads to no rule is a warning, or an error if rules are `required`.
    """
    config = SuricataConfig(suricata_config) if suricata_config else None
    if config:
        config.warn_of_the_rest(midstream=midstream)
        classification = classification or config.classification_file()
        thresholds = thresholds or config.threshold_file()
    files = rule_files(config.rule_files() if config and not paths else paths)
    lines = list(islice(chain.from_iterable(map(logical_lines, files)), MAX_RULES + 1))
    if len(lines) > MAX_RULES:
        raise MobiusError(f"at most {MAX_RULES:,} rules can be loaded", lines[-1][0])

    given = {name.removeprefix("$"): value for name, value in variables.items()}
    known = _variables(lines, config.variables() if config else {}, given)
    traffic = config.traffic(known) if config else TrafficSettings()
    logged = config.events() if config and events is None else EventSettings()
    lists = config.lists() if config else Lists()

    parsed, bad_rules = _parse(lines, known, lists)
    if config and not (paths or parsed or bad_rules):
        if required:
            raise config.without_rules()
        config.warnings.insert(0, config.without_rules())
    in_force, duplicates = _without_duplicates(parsed)
    in_force = flowbits.skip_dependants(in_force)
    rules = tuple(rule for rule in in_force if isinstance(rule, Rule))

    class_files = [classification] if classification else _classes_beside(files)
    classes, bad_classes = read_classes(class_files)
    unknown_classes = classify(rules, classes)
    limits = ThresholdConfig(rules if thresholds else (), known)
    if thresholds:
        limits.apply(thresholds)
        for rule in rules:
            if rule.thresholds or rule.rate_filters or rule.suppressions:
                choose_triggers(rule)

    headers = (text.partition("(")[0] for _, text in lines if not _DEFINITION.match(text))
    unused = known.unused(given, headers) if given else ()
    read = [*files, *(config.files if config else ()), *class_files, *filter(None, [thresholds])]
    return RuleSet(
        rules,
        skipped=(*(rule for rule in in_force if isinstance(rule, Skipped)), *duplicates),
        errors=(*bad_classes, *limits.errors, *bad_rules),
        config_warnings=(*unused, *(config.warnings if config else ()), *limits.warnings),
        rule_warnings=(*_flaws(in_force, duplicates), *unknown_classes),
        traffic=traffic,
        events=logged if events is None else chosen_events(events),
        files=tuple(dict.fromkeys([*read, *lists.datasets.files])),
        variables=known,
        _lists=lists,
        _in_force=tuple(in_force),
    )


def _variables(
    lines: Iterable[tuple[Location, str]], configured: Mapping[str, str], given: Mapping[str, str]
) -> Variables:
    values = {found[1]: found[2] for _, text in lines if (found := _DEFINITION.match(text))}
    values |= configured
    # The stock files spell out this default, which gives way when HOME_NET is any.
    if values.get("EXTERNAL_NET", "").strip("[] ") == DEFAULTS["EXTERNAL_NET"]:
        del values["EXTERNAL_NET"]
    known = Variables({**values, **given})
    for name, value in given.items():
        known.check(name, value)
    return known


def _parse(
    lines: list[tuple[Location, str]], variables: Variables, lists: Lists
) -> tuple[list[AnyRule], list[MobiusError]]:
    def read(location: Location, text: str) -> AnyRule | str:
        try:
            rule = parse_rule(text, location, variables, lists)
        except MobiusError as error:
            return error.message
        if isinstance(rule, Rule):
            choose_triggers(rule)
        return rule

    def read_the_self_contained() -> list[AnyRule | str | None]:
        return [None if _NAMES_A_LIST.search(text) else read(place, text) for place, text in lines]

    lines = [line for line in lines if not _DEFINITION.match(line[1])]
    if len(lines) < _FEWEST_CACHED:
        known = read_the_self_contained()
    else:
        places = (f"{place} {text}" for place, text in lines)
        known = remembered(chain([repr(variables.values)], places), read_the_self_contained)
    results = [each or read(*line) for each, line in zip(known, lines, strict=True)]
    errors: list[MobiusError] = [
        BadRuleError(each, *line)
        for each, line in zip(results, lines, strict=True)
        if isinstance(each, str)
    ]
    return [each for each in results if not isinstance(each, str)], errors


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


def _classes_beside(files: Iterable[Path]) -> list[Path]:
    beside = dict.fromkeys(file.parent / "classification.config" for file in files)
    return [path for path in beside if path.is_file()]


def _flaws(in_force: Sequence[AnyRule], duplicates: Iterable[Skipped]) -> Iterator[MobiusError]:
    for old in duplicates:
        yield MobiusError(f"sid {old.sid}: {old.reason}", old.location)
    yield from flowbits.warnings(in_force)
    for rule in in_force:
        if isinstance(rule, Skipped) and rule.text[:4].lower() == "pass":
            message = f"sid {rule.sid} is not evaluated, so it passes nothing"
            yield MobiusError(message, rule.location)
        if isinstance(rule, Rule) and not any(scope.protocols for scope in rule.scopes):
            message = f"sid {rule.sid} can never match: its protocol lacks what it tests"
            yield MobiusError(message, rule.location)

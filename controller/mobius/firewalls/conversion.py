"""From firewalls' files to the text of a policy file."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.errors import printable
from mobius.firewalls.flatten import Omission, Rule, flatten
from mobius.firewalls.formats import read_firewall
from mobius.firewalls.model import Options, Origin
from mobius.firewalls.packets import EVERYTHING, NEIGHBOR_DISCOVERY, in_states
from mobius.firewalls.spelling import spell
from mobius.pipeline import constants
from mobius.policy.addresses import BOTH_FAMILIES, EVERY_IPV4, EVERY_IPV6, prefixes, spell_span
from mobius.policy.schema import FORMAT_VERSION

_MOST_INLINE_RANGES = 256  # a longer set of addresses gets a file of its own
_MOST_PAIRS = 10_000  # of prefixes, beyond one for each rule, before the costliest sets do too
_LONGEST_QUOTE = 200


@dataclass
class Conversion:
    text: str = ""
    rules: int = 0
    lists: dict[str, str] = field(default_factory=dict)  # files beside the policy, and their text
    omitted: list[str] = field(default_factory=list)  # the lines that could not be said
    notes: list[str] = field(default_factory=list)


def convert(paths: Sequence[Path], options: Options, stem: str) -> Conversion:
    """A packet must pass every file. `stem` begins the names of the lists' files."""
    firewalls = [read_firewall(path, options) for path in paths]
    flat = flatten([stage for firewall in firewalls for stage in firewall.stages])
    made = Conversion(rules=len(flat.rules))
    made.omitted = [
        _omission(each, flat.omitted[each]) for each in sorted(flat.omitted, key=_order)
    ]
    made.notes = [note for firewall in firewalls for note in firewall.notes]
    for origin in sorted(flat.harmless.keys() - flat.omitted.keys(), key=_order):
        reason = flat.harmless[origin]
        made.notes.append(
            f"{origin}: left out, which changes no verdict: {reason}: {_quote(origin)}"
        )
    for name, family in (("IPv4", EVERY_IPV4), ("IPv6", EVERY_IPV6)):
        if not any(family in firewall.families for firewall in firewalls):
            made.notes.append(
                f"these rules do not filter {name}, so the policy lets all of it pass"
            )

    discovery = NEIGHBOR_DISCOVERY._replace(state=in_states("untracked"))
    if next((rule.denies for rule in flat.rules if rule.packets.covers(discovery)), False):
        made.notes.append(
            "these rules deny IPv6's neighbor discovery, which a router never forwards; if it must "
            "cross the switch, add a first rule {protocol: icmpv6, icmp_type: 133-136}"
        )
    ports = _ports(options, made.notes)
    lines = [f"# Imported from {', '.join(path.name for path in paths)}."]
    lines += [f"# {line}" for line in made.omitted]
    lines += [f"# Note: {note}" for note in made.notes]
    lines += [f"version: {FORMAT_VERSION}", *ports]
    if any(rule.packets.state != EVERYTHING.state for rule in flat.rules):
        idle = min(firewall.idle_seconds for firewall in firewalls)
        lines.append(f"timeouts: {{established: {idle}}}")
    lines.append("acl:")
    lines += _Writer(stem, made.lists, _costly_sets(flat.rules)).lines(flat.rules)
    made.text = "".join(f"{printable(line)}\n" for line in lines)
    return made


def _order(origin: Origin) -> list[tuple[int, str]]:
    return [(len(p) if p.isdigit() else 0, p) for p in re.split("([0-9]+)", str(origin))]


def _quote(origin: Origin) -> str:
    is_long = len(origin.text) > _LONGEST_QUOTE
    return origin.text[:_LONGEST_QUOTE] + " ..." * is_long


def _omission(origin: Origin, omission: Omission) -> str:
    effect = " or ".join(["more"] * omission.more + ["less"] * omission.less)
    return f"{origin}: leaving it out lets {effect} through: {omission.reason}: {_quote(origin)}"


def _ports(options: Options, notes: list[str]) -> list[str]:
    spans = ranges.union(span for each in options.interfaces.values() for span in each)
    ports = [port for low, high in spans for port in range(low, high + 1)]
    if len(ports) == 2:
        return [f"ports: {{pairs: [{ports}]}}"]
    if set(ports) - {1, 2}:
        notes.append("only ports 1 and 2 lead anywhere until you add `ports` to the policy")
    return []


def _costly_sets(rules: Sequence[Rule]) -> set[Ranges]:
    """A rule takes each pair of its prefixes, so negated addresses at both ends multiply."""
    count = functools.cache(lambda spans: sum(1 for _ in prefixes(spans)))
    extra: Counter[Ranges] = Counter()
    for rule in rules:
        fewer, more = sorted(rule.packets[:2], key=count)
        if count(fewer) > len(BOTH_FAMILIES):
            extra[more] += count(fewer) * (count(more) - 1)
    if extra.total() <= _MOST_PAIRS:
        return set()
    return {spans for spans, _ in extra.most_common(constants.LISTS // 2)}


class _Writer:
    def __init__(self, stem: str, lists: dict[str, str], costly: set[Ranges]) -> None:
        self._stem, self._lists, self._costly = stem, lists, costly
        self._files: dict[Ranges, str] = {}
        self._names: Counter[str] = Counter()

    def lines(self, rules: Sequence[Rule]) -> Iterator[str]:
        quoted: list[Origin] = []
        for rule in rules:
            assert rule.origin
            if (origins := list(dict.fromkeys([*rule.via, rule.origin]))) != quoted:
                quoted = origins
                yield from (f"  # {origin.place}: {_quote(origin)}" for origin in origins)
            item = self._item(rule, f"{Path(rule.origin.file).name}:{rule.origin.place}")
            text = yaml.dump(
                item, Dumper=yaml.CSafeDumper, default_flow_style=True, sort_keys=False, width=-1
            )
            yield f"  - {text.strip()}"

    def _item(self, rule: Rule, name: str) -> dict[str, Any]:
        name = printable(name)
        self._names[name] += 1
        item: dict[str, Any] = {"name": f"{name}/{self._names[name]}".removesuffix("/1")}
        for key, words in spell(rule.packets).items():
            values = [int(word) if word.isdigit() else word for word in words]
            item[key] = values if values[1:] else values[0]
            spans = getattr(rule.packets, key)
            is_long = len(words) > _MOST_INLINE_RANGES or spans in self._costly
            if key in ("source", "destination") and is_long:
                item[key] = {"file": self._file(spans)}
        item["action"] = "deny" if rule.denies else "permit"
        return item | ({"log": True} if rule.log else {})

    def _file(self, spans: Ranges) -> str:
        if spans not in self._files:
            name = self._files[spans] = f"{self._stem}-list{len(self._files) + 1}.txt"
            self._lists[name] = "".join(f"{spell_span(*span)}\n" for span in spans)
        return self._files[spans]

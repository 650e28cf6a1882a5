"""What `mobius check` reports, as plain data."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mobius.compiler.classifier import shadowed
from mobius.compiler.deployment import Deployment
from mobius.compiler.signatures import Where, commonness
from mobius.compiler.tna import programs, trips
from mobius.errors import Location, MobiusError
from mobius.rules import Rule, Skipped
from mobius.rules.plan import plan
from mobius.rules.trigger import Trigger

Report = dict[str, Any]
Measured = Mapping[str, Mapping[str, int]]
"""Hits and confirmations on a capture, by `gid:sid`."""

_PLAIN = frozenset(range(0x20, 0x7F)) - set(b'"|;\\')


def report(deployment: Deployment, measured: Measured | None = None) -> Report:
    program = deployment.program
    rules = sorted(_rules(deployment), key=lambda rule: (rule["file"], rule["line"]))
    totals = Counter(rule["where"] for rule in rules)
    return {
        "target": program.profile.name,
        "errors": [_fault(error) for error in deployment.rules.errors],
        "warnings": [_fault(warning) for warning in _warnings(deployment)],
        "rules": rules,
        "totals": {where.value: totals[where] for where in Where},
        "missed_when_flagged": _missed_when_flagged(deployment),
        "patterns": _patterns(deployment.rules.rules, measured),
        "costly_rules": _costly_rules(measured or {}),
        "classifier": {
            "rules": len(program.acl),
            "entries": program.classifier.level_sizes(),
            "longest_list": program.classifier.longest_list,
        },
        "tables": {
            table: {"used": used, "capacity": room}
            for table, (used, room) in program.table_use().items()
        },
        "passes": {"longest_chain": program.longest_chain, "budget": program.budget},
    }


def on_tofino(deployment: Deployment, frame_sizes: Iterable[int]) -> Report:
    profile = deployment.program.profile
    costs = (trips.cost(deployment.program, size) for size in frame_sizes)
    return {
        "program": programs.name_of(profile),
        "loop_ports": profile.loop_ports,
        "model": trips.model(profile),
        "recirculation": [cost._asdict() for cost in costs],
    }


def as_content(pattern: bytes) -> str:
    """As a rule writes it."""
    text = "".join(chr(byte) if byte in _PLAIN else f"|{byte:02X}|" for byte in pattern)
    return text.replace("||", " ")


def _place(location: Location | None) -> Report:
    return {"file": location and location.file, "line": location and location.line}


def _fault(error: MobiusError) -> Report:
    return _place(error.location) | {"message": error.message}


def _rules(deployment: Deployment) -> Iterator[Report]:
    placed = zip(deployment.rules.rules, deployment.program.placements, strict=True)
    everything: list[tuple[Rule | Skipped, Where, str]] = [
        *((rule, where, why) for rule, (where, why) in placed),
        *((rule, Where.NOWHERE, rule.reason) for rule in deployment.rules.skipped),
    ]
    for rule, where, why in everything:
        names = {"gid": rule.gid, "sid": rule.sid, "rev": rule.rev}
        yield names | _place(rule.location) | {"where": where.value, "why": why}


def _warnings(deployment: Deployment) -> Iterator[MobiusError]:
    yield from deployment.rules.warnings
    program = deployment.program
    for number, hider in shadowed(program.acl).items():
        message = f"ACL rule {number} never matches: {program.acl[hider - 1].label} shadows it"
        yield MobiusError(message, program.acl[number - 1].location)
    definition = deployment.definition
    targets = {definition.start, *(rule.next for rule in definition.acl)}
    targets.update(
        t for cell in definition.memory.values() for t in (cell.on_match, cell.on_mismatch)
    )
    for number, cell in definition.memory.items():
        if number not in targets:
            yield MobiusError(f"nothing leads to the policy '{cell.name}'", cell.location)


def _missed_when_flagged(deployment: Deployment) -> list[int]:
    services = deployment.program.services.values()
    if not any(service.mode == "flagged" and not service.sensor for service in services):
        return []
    known = deployment.program.profile.history_bytes + 1
    return [
        rule.sid
        for rule in deployment.rules.rules
        if rule.needs_look_back
        or (rule.on_stream and rule.fast_pattern and (plan(rule).lead or 0) > known)
    ]


def _costly_rules(measured: Measured) -> list[Report]:
    """Those that the host tried, the costliest first."""
    rows = []
    for name, counts in measured.items():
        if counts["nanoseconds"]:
            gid, sid = map(int, name.split(":"))
            tried = {"hits": counts["hits"], "confirmed": counts["confirmed"]}
            rows.append({"gid": gid, "sid": sid, "seconds": counts["nanoseconds"] / 1e9, **tried})
    return sorted(rows, key=lambda row: -row["seconds"])


def _patterns(rules: tuple[Rule, ...], measured: Measured | None) -> list[Report]:
    """Those that flag the most traffic first: as measured, or else by a guess."""
    users: defaultdict[bytes, dict[str, int]] = defaultdict(dict)
    triggers: defaultdict[bytes, list[Trigger]] = defaultdict(list)
    for rule in rules:
        for trigger in rule.triggers:
            if pattern := trigger.pattern.lower():
                users[pattern][f"{rule.gid}:{rule.sid}"] = rule.sid
                triggers[pattern].append(trigger)
    patterns = []
    for pattern in sorted(users, key=lambda each: min(map(commonness, triggers[each]))):
        item: Report = {
            "pattern": as_content(triggers[pattern][0].pattern),
            "sids": list(users[pattern].values()),
        }
        if measured is not None:
            counts = [measured.get(name, {}) for name in users[pattern]]
            item["hits"] = max(count.get("hits", 0) for count in counts)
            item["confirmed"] = sum(count.get("confirmed", 0) for count in counts)
        patterns.append(item)
    return sorted(patterns, key=lambda item: -item.get("hits", 0))

"""Why a rule fired on a capture, or stayed silent.

The capture is scanned up to three times: as `scan` would; with only the rule's probes and nothing
in their way, to find the flows that come closest; and with the probes among the real rules, to see
what becomes of those flows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from mobius._shared.wording import counted
from mobius.compiler.deployment import Deployment, prepare
from mobius.compiler.program import RULES_PLUGIN
from mobius.explain import probes
from mobius.explain.losses import describe_losses
from mobius.explain.sightings import Event, Flow, Scanner, Sightings, described
from mobius.pipeline import constants
from mobius.policy.model import Definition, RuleSources
from mobius.policy.settings import Settings, Shedding
from mobius.rules import Action, Rule, RuleSet, Skipped
from mobius.rules.events import EventSettings
from mobius.rules.model import RateFilter, Threshold
from mobius.rules.ruleset import BadRuleError
from mobius.rules.selection import choose_triggers
from mobius.rules.traffic import MAX_BODY_LIMIT
from mobius.runtime.frames import Report, names

CAUSES = (
    *("fired", "not_loaded", "header", "acl", "policy", "handshake", "suppressed", "threshold"),
    *("pass", "flowbit", "shed", "lost", "protocol", "test"),
)
_FLOWS_SHOWN = 3
_EVENTS = EventSettings(("alert", "flow"), flow_losses=True)


@dataclass
class Finding:
    cause: str
    why: str
    events: list[Event] = field(default_factory=list)  # of the flows that show it
    facts: dict[str, Any] = field(default_factory=dict)


def explain_rule(
    scanner: Scanner, deployment: Deployment, sid: int, gid: int | None
) -> dict[str, Any]:
    rules = deployment.rules
    rule = next((r for r in rules.rules if r.sid == sid and gid in (None, r.gid)), None)
    if rule:
        found = _Inquiry(scanner, deployment, rule).conclude()
        about = {"gid": rule.gid, "rule": rule.text, "location": str(rule.location)}
    else:
        found, about = Finding("not_loaded", _why_not_loaded(rules, sid, gid)), {}
    flows = [described(event) for event in found.events[:_FLOWS_SHOWN]]
    return {
        "sid": sid,
        **about,
        "cause": found.cause,
        "why": found.why,
        **found.facts,
        "flows": flows,
    }


def _why_not_loaded(rules: RuleSet, sid: int, gid: int | None) -> str:
    for skipped in rules.skipped:
        if skipped.sid == sid and gid in (None, skipped.gid):
            return f"the rule at {skipped.location} is not evaluated: {skipped.reason}"
    for error in rules.errors:
        if isinstance(error, BadRuleError) and error.sid == sid:
            return f"the rule is bad: {error}"
    return "no rule file has that sid, or its line is commented out"


class _Inquiry:
    def __init__(self, scanner: Scanner, deployment: Deployment, rule: Rule) -> None:
        self._scanner, self._deployment, self._rule = scanner, deployment, rule
        self._key = rule.gid, rule.sid
        self._ladder = probes.ladder(rule, deployment.rules)
        self._unhindered = scanner.scan(self._with_nothing_in_the_way())

    def conclude(self) -> Finding:
        real = self._scanner.scan(self._with_rules(self._deployment.rules.rules))
        matching = self._found(probes.STATELESS)
        if fired := real.alerts[self._key]:
            count = real.counts[self._key]
            shown = [self._with_buffers(event, matching.get(flow)) for flow, event in fired.items()]
            return Finding(
                "fired", f"it raised {counted(count, 'alert')}", shown, {"alerts": count}
            )
        if not matching and (self._found(probes.ANYWHERE) or not self._found(probes.HEADER)):
            return self._header()
        closest, reached = self._closest()
        seen = self._scanner.scan(
            self._among_the_real_rules(), {event.get("pcap_cnt", 0) for event in closest.values()}
        )
        obstacles = [next(self._obstacles(f, e, seen), None) for f, e in closest.items()]
        known = [each for each in obstacles if each]
        # Where the rule would not have matched anyway, a flow that nothing hindered says more.
        if not matching and len(known) < len(obstacles):
            known = [each for each in known if each.cause == "lost"]
        if known:
            first = min(known, key=lambda each: CAUSES.index(each.cause))
            events = [each.events[0] for each in known if each.cause == first.cause]
            facts = {"set_by": self._setters()} if first.cause == "flowbit" else {}
            return Finding(first.cause, first.why, events, facts)
        return self._miss(closest, reached, seen)

    @staticmethod
    def _with_buffers(alert: Event, of_probe: Event | None) -> Event:
        return alert | {"buffers": (of_probe or {}).get("buffers", [])}

    def _found(self, sid: int) -> dict[Flow, Event]:
        return self._unhindered.alerts[probes.GID, sid]

    def _with_rules(self, rules: tuple[Rule, ...]) -> Deployment:
        own = self._deployment
        changed = replace(own.rules, rules=rules, events=_EVENTS)
        if rules is own.rules.rules:
            return replace(own, rules=changed)
        return prepare(own.definition, own.program.profile, changed)

    def _with_nothing_in_the_way(self) -> Deployment:
        settings = Settings(shed=Shedding(tls=False, ssh=False, quic=False))
        definition = Definition(rules=RuleSources(midstream=True), settings=settings)
        traffic = replace(self._deployment.rules.traffic, body_limits=(MAX_BODY_LIMIT,) * 2)
        rules = RuleSet(
            tuple(self._ladder.probes), traffic=traffic, events=EventSettings(("alert",))
        )
        return prepare(definition, self._deployment.program.profile, rules)

    def _among_the_real_rules(self) -> Deployment:
        """Pass rules alert too, and nothing keeps the rule's own matches quiet."""
        rule = self._rule
        heard = replace(rule, silent=False, thresholds=(), rate_filters=(), suppressions=())
        heard.action = Action.ALERT
        choose_triggers(heard)
        others = (
            replace(each, silent=False) if each.action is Action.PASS else each
            for each in self._deployment.rules.rules
            if each is not rule
        )
        unsuppressed = probes.probe(probes.UNSUPPRESSED, rule, keeps_suppressions=True)
        return self._with_rules(
            (*others, heard, probes.probe(probes.STATELESS, rule), unsuppressed)
        )

    def _header(self) -> Finding:
        elsewhere = list(self._found(probes.ANYWHERE).values())
        why = "no packet fits the rule's header"
        if elsewhere:
            why = "the rest of the rule matches only on flows that do not fit its header"
        header = self._rule.text.partition("(")[0]
        variables = self._deployment.rules.variables.used_by(header)
        return Finding("header", why, elsewhere, {"header": header.strip(), "variables": variables})

    def _closest(self) -> tuple[dict[Flow, Event], int]:
        """The flows on which the furthest probe fired, and that probe."""
        steps = range(probes.FIRST_STEP, probes.FIRST_STEP + 2 * len(self._ladder.steps), 2)
        views_first = [sid for step in steps for sid in (step + 1, step)]
        order = [probes.HEADER, probes.PROTOCOL, *views_first, probes.STATELESS]
        reached = next(filter(self._found, reversed(order)))
        return self._found(reached), reached

    def _obstacles(self, flow: Flow, event: Event, seen: Sightings) -> Iterator[Finding]:
        """What befell one flow, in the order of the causes."""
        report, record = seen.reports.get(event.get("pcap_cnt", 0)), seen.flows.get(flow, {})
        found = [self._in_the_switch(report)] if report else []
        state = record.get("tcp", {"state": "established"}).get("state", "none")
        is_read = flow in seen.alerts[probes.GID, probes.STATELESS]
        if (
            state in ("none", "syn_sent", "syn_recv")
            and self._needs_handshake(flow)
            and not is_read
        ):
            found.append(
                (
                    "handshake",
                    "the connection's handshake is not in the capture; --midstream picks it up",
                )
            )
        if flow in self._found(probes.STATELESS):
            found.append(self._after_the_match(flow, seen))
        if report and report.shed and self._rule.tests:
            reason = names("SHED_")[report.shed].replace("_", " ")
            found.append(
                (
                    "shed",
                    f"the rules were spared these bytes ({reason}); see `shed` in a policy",
                )
            )
        if losses := record.get("lost"):
            lines = describe_losses({reason: seen.lost[reason] for reason in losses})
            found.append(("lost", f"part of the flow was {'; '.join(lines)}"))
        return (Finding(cause, why, [event]) for cause, why in filter(None, found))

    def _needs_handshake(self, flow: Flow) -> bool:
        rule = self._rule
        is_asked = any(scope.established for scope in rule.scopes)
        return is_asked or rule.needs_parser or flow in self._found(probes.STATELESS)

    def _in_the_switch(self, report: Report) -> tuple[str, str] | None:
        program = self._deployment.program
        label = f"ACL rule {program.acl[report.rule - 1].label}" if report.rule else "the ACL"
        if report.dropped == constants.DROPPED_ACL:
            return "acl", f"{label} denies the packet"
        if report.dropped in (
            constants.DROPPED_POLICY,
            constants.DROPPED_FLOW,
            constants.DROPPED_UNCERTAIN,
        ):
            return "policy", f"the switch drops the packet ({names('DROPPED_')[report.dropped]})"
        if report.shed == constants.SHED_SHUNT:
            return "policy", "the flow is shunted past the rules"
        taker = next((n for n, p in program.plugins.items() if p.id == report.plugin), None)
        if taker and report.flags & constants.FLAG_TO_CORE and not self._leads_to_rules(taker):
            return "policy", f"the packet goes to the plugin {taker}, and not to the rules"
        return None

    def _leads_to_rules(self, name: str) -> bool:
        plugin = self._deployment.program.plugins[name]
        return plugin.use == RULES_PLUGIN or any(map(self._leads_to_rules, plugin.next))

    def _after_the_match(self, flow: Flow, seen: Sightings) -> tuple[str, str] | None:
        rule = self._rule
        if flow in seen.alerts[self._key]:
            if rule.silent:
                return "suppressed", "it matches, and raises no alert as it is `noalert` or `pass`"
            if flow not in seen.alerts[probes.GID, probes.UNSUPPRESSED]:
                return "suppressed", "it matches, and a `suppress` line keeps it quiet"
            limits: list[Threshold | RateFilter] = [*rule.thresholds, *rule.rate_filters]
            for limit in limits:
                kind = limit.kind if isinstance(limit, Threshold) else "rate_filter"
                terms = f"{kind}: {limit.count} in {limit.seconds} s, {limit.track}"
                times = counted(seen.counts[self._key], "time")
                return "threshold", f"it matches {times}, which its limit ({terms}) keeps quiet"
        for other in self._deployment.rules.rules:
            ends_inspection = other.action is Action.PASS or other.bypasses
            if ends_inspection and other is not rule and flow in seen.alerts[other.gid, other.sid]:
                return "pass", f"sid {other.sid} passes the flow"
        if rule.state and flow in seen.alerts[probes.GID, probes.STATELESS]:
            return "flowbit", "; ".join(self._state_lines())
        return None

    def _setters(self) -> dict[str, list[int]]:
        """For each bit or number that the rule tests, the sids that set it."""
        rules = self._deployment.rules
        everything: list[Rule | Skipped] = [*rules.rules, *rules.skipped]
        tested = [name for bit in self._rule.state if bit.is_test for name in bit.names]
        return {
            name: [
                other.sid
                for other in everything
                if any(name in b.names for b in other.state if b.command in ("set", "toggle"))
            ]
            for name in tested
        }

    def _state_lines(self) -> Iterator[str]:
        yield "the rest of the rule matches, but not what it asks of the state"
        for name, sids in self._setters().items():
            yield f"{name} is set by {'sid ' + ', '.join(map(str, sids)) if sids else 'no rule'}"

    def _miss(self, closest: dict[Flow, Event], reached: int, seen: Sightings) -> Finding:
        events, steps = list(closest.values()), self._ladder.steps
        if reached == probes.HEADER:
            shown = [
                e | {"app_proto": seen.flows.get(f, {}).get("app_proto")}
                for f, e in closest.items()
            ]
            wanted = " or ".join(sorted(self._rule.app_protocols or ()))
            return Finding("protocol", f"no flow that fits the header is {wanted}", shown)
        if reached == probes.STATELESS or not steps:
            lines = list(describe_losses(seen.lost)) or [
                "an earlier verdict on the flow ended its inspection"
            ]
            return Finding("lost", "; ".join(lines), events)
        passed, is_view = (
            divmod(reached - probes.FIRST_STEP, 2) if reached > probes.PROTOCOL else (-1, 0)
        )
        failed = min(passed + (not is_view), len(steps) - 1)
        events = [event | {"buffers": event.get("buffers", [])[-1:] * is_view} for event in events]
        why = f"{failed} of {len(steps)} tests passed, and then this one failed: {steps[failed]}"
        if not is_view and re.match(r"\w+[._]\w+;", steps[failed]):
            why += " The buffer is absent."
        return Finding("test", why, events, {"test": steps[failed]})

"""A policy with its rules loaded and compiled: all that a switch and its hosts need."""

from dataclasses import dataclass, replace
from typing import Any

from mobius.compiler.plugins import PluginSpec, order
from mobius.compiler.profile import V1MODEL, Profile
from mobius.compiler.program import RULES_PLUGIN, Program, compile_policy
from mobius.errors import MobiusError
from mobius.policy.model import Definition
from mobius.policy.settings import PluginUse
from mobius.rules import RuleSet, load_rules


@dataclass(frozen=True)
class Deployment:
    definition: Definition
    rules: RuleSet
    program: Program

    def plugin_specs(self, **for_rules: Any) -> list[PluginSpec]:
        """What a host loads. `for_rules` are further options of the rule plugin."""
        confirming = {
            "rules": self.rules,
            "midstream": self.definition.rules.midstream,
            "inline": self.definition.settings.inline,
            "events": self.rules.events,
            "parses": not _flagged_services(self.program),
            **for_rules,
        }
        return [
            PluginSpec(
                name,
                plugin.id or 0,
                plugin.use,
                plugin.options | (confirming if plugin.use == RULES_PLUGIN else {}),
                plugin.next,
                self.rules.traffic,
            )
            for name, plugin in self.program.plugins.items()
        ]


def _with_records(definition: Definition, rules: RuleSet) -> Definition:
    """With no rule, the rule plugin still writes records, unless the policy has other uses."""
    sources, settings = definition.rules, definition.settings
    is_asked = sources.required or sources.files or sources.events
    if rules.rules or not is_asked or settings.plugins or settings.services:
        return definition
    plugins = {RULES_PLUGIN: PluginUse(use=RULES_PLUGIN)}
    return replace(definition, settings=settings.model_copy(update={"plugins": plugins}))


def _flagged_services(program: Program) -> list[str]:
    return [n for n, each in program.services.items() if each.mode == "flagged" and not each.sensor]


def _refuse_starved_parsers(definition: Definition, rules: RuleSet, program: Program) -> None:
    rule = next((rule for rule in rules.rules if rule.needs_parser), None)
    if rule and (flagged := _flagged_services(program)):
        raise MobiusError(
            f"the service '{flagged[0]}' is in `flagged` mode, which cannot feed the parser that "
            f"sid {rule.sid} ({rule.location}) needs; "
            "give it `mode: mirror`, or leave such rules out",
            definition.setting_locations.get("services"),
        )


def prepare(
    definition: Definition, profile: Profile = V1MODEL, rules: RuleSet | None = None
) -> Deployment:
    """`rules` are those of the definition, if they have been read already."""
    sources = definition.rules
    rules = rules or load_rules(
        sources.files,
        variables=sources.variables,
        suricata_config=sources.suricata_config,
        classification=sources.classification,
        thresholds=sources.thresholds,
        midstream=sources.midstream,
        required=sources.required,
        events=sources.events,
    )
    program = compile_policy(_with_records(definition, rules), rules.rules, profile, rules.traffic)
    _refuse_starved_parsers(definition, rules, program)
    deployment = Deployment(definition, rules, program)
    try:
        order(deployment.plugin_specs())
    except MobiusError as error:
        raise MobiusError(error.message, definition.setting_locations.get("plugins")) from None
    return deployment

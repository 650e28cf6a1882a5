"""A policy with its rules loaded and compiled: all that a switch and its hosts need."""

from dataclasses import dataclass
from typing import Any

from mobius.compiler.plugins import PluginSpec, order
from mobius.compiler.profile import V1MODEL, Profile
from mobius.compiler.program import RULES_PLUGIN, Program, compile_policy
from mobius.errors import MobiusError
from mobius.policy.model import Definition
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
    )
    program = compile_policy(definition, rules.rules, profile, rules.traffic)
    deployment = Deployment(definition, rules, program)
    try:
        order(deployment.plugin_specs())
    except MobiusError as error:
        raise MobiusError(error.message, definition.setting_locations.get("plugins")) from None
    return deployment

"""The options that say which policy and rules a command uses."""

import enum
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.output import warn
from mobius.compiler.deployment import Deployment, prepare
from mobius.compiler.profile import Profile
from mobius.errors import MobiusError, printable
from mobius.host.capture import Capture
from mobius.policy.file import load_policy
from mobius.policy.model import Definition, RuleSources
from mobius.rules import events
from mobius.rules.source import BadLineError

_SHOWN = 10  # of each kind of warning


class Software(enum.StrEnum):
    """The targets that can run a capture."""

    EMBEDDED = "embedded"
    BMV2 = "bmv2"


class Target(enum.StrEnum):
    EMBEDDED = "embedded"
    BMV2 = "bmv2"
    TOFINO = "tofino"


class Agent(enum.StrEnum):
    """A Tofino's P4Runtime server."""

    STRATUM = "stratum"
    BF_SWITCHD = "bf_switchd"


TargetOption = Annotated[Software, typer.Option("--target", help="The switch that runs the P4.")]
P4Option = Annotated[
    Path | None,
    typer.Option("--p4", metavar="DIR", help="A changed copy of p4src/, to compile and run."),
]
PolicyOption = Annotated[
    Path | None, typer.Option("--policy", "-c", metavar="POLICY", help="A policy file.")
]
RulesOption = Annotated[
    list[Path] | None,
    typer.Option("--rules", "-S", metavar="RULES", help="A rule file or a folder; may repeat."),
]
VariablesOption = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="A rule variable; may repeat."),
]
SuricataConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--suricata-config", metavar="FILE", help="A suricata.yaml, for its rule files and vars."
    ),
]
ClassificationOption = Annotated[
    Path | None, typer.Option("--classification", metavar="FILE", help="A classification.config.")
]
ThresholdsOption = Annotated[
    Path | None, typer.Option("--thresholds", metavar="FILE", help="A threshold.config.")
]
MidstreamOption = Annotated[
    bool, typer.Option("--midstream", help="Pick up flows whose handshake was not seen.")
]
EventsOption = Annotated[
    str | None,
    typer.Option(
        "--events",
        metavar="TYPES",
        help=f"What eve.json gets, with commas between: {', '.join(events.TYPES)}; and for alerts "
        "payload, payload-printable, packet.",
        show_default="all types",
    ),
]
InlineOption = Annotated[bool, typer.Option("--inline", help="Let drop and reject rules drop.")]


@dataclass(frozen=True)
class Sources:
    """A policy file, and what the command line adds to it or overrides."""

    policy: Path | None
    rules: list[Path] | None
    variables: list[str] | None
    suricata_config: Path | None
    classification: Path | None
    thresholds: Path | None
    midstream: bool
    inline: bool | None  # None leaves it to the policy file
    events: str | None = None

    def definition(self, written: Definition | None = None) -> Definition:
        """`written` stands in for the policy file."""
        variables = dict(map(_variable, self.variables or ()))
        definition = written or (
            load_policy(self.policy)._definition if self.policy else Definition()
        )
        listed = definition.rules
        rules = RuleSources(
            tuple(dict.fromkeys([*listed.files, *(self.rules or ())])),
            listed.variables | variables,
            self.suricata_config or listed.suricata_config,
            self.classification or listed.classification,
            self.thresholds or listed.thresholds,
            self.midstream or listed.midstream,
            required=self.policy is None,
            events=None if self.events is None else _event_types(self.events),
        )
        changed = {} if self.inline is None else {"inline": self.inline}
        return replace(
            definition, rules=rules, settings=definition.settings.model_copy(update=changed)
        )

    def deployment(
        self, profile: Profile, written: Definition | None = None, *, may_lack_rules: bool = False
    ) -> Deployment:
        """For a run: bad rules are warned of, unless there is no other."""
        deployment = prepare(self.definition(written), profile)
        rules, files = deployment.rules, deployment.definition.rules.files
        bad_lines = [error for error in rules.errors if isinstance(error, BadLineError)]
        bad_rules = [error for error in rules.errors if not isinstance(error, BadLineError)]
        if bad_rules and not (rules.rules or rules.skipped or may_lack_rules):
            raise bad_rules[0]
        if files and not rules.rules and not rules.skipped:
            warn(f"there is no rule in {', '.join(map(str, files))}")
        _warn_of(rules.config_warnings, "", "warnings")
        _warn_of(bad_lines, "; this line is left out", "bad lines are left out")
        _warn_of(bad_rules, "; this rule is left out", "bad rules are left out")
        return deployment


def _warn_of(faults: Sequence[MobiusError], outcome: str, others: str) -> None:
    for fault in faults[:_SHOWN]:
        warn(f"{fault}{outcome}")
    if more := len(faults[_SHOWN:]):
        warn(f"{more:,} more {others}; `mobius check` lists them")


def _event_types(text: str) -> tuple[str, ...]:
    try:
        events.chosen_events(names := tuple(text.split(",")))
    except MobiusError as error:
        raise typer.BadParameter(error.message, param_hint="--events") from None
    return names


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise typer.BadParameter(f"'{printable(text)}' is not NAME=VALUE", param_hint="--var")
    return name.strip().removeprefix("$"), value


def inputs_of(
    deployment: Deployment, policy: Path | None, capture: Capture | None = None
) -> list[os.stat_result]:
    """Every file that a run reads."""
    uses = (plugin.use.rpartition(":")[0] for plugin in deployment.program.plugins.values())
    named = [policy, *uses, *deployment.definition.lists]
    paths = [*deployment.rules.files, *map(Path, filter(None, named))]
    return [path.stat() for path in paths if path.is_file()] + (capture.files if capture else [])


def refuse_overwriting(output: Path, inputs: Iterable[os.stat_result]) -> None:
    if output.is_file() and any(os.path.samestat(output.stat(), each) for each in inputs):
        raise MobiusError(f"{output} is also an input, and would be overwritten")

"""A policy: the classifier's rules, the policy memory and the settings."""

import enum
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mobius.errors import Location, MobiusError
from mobius.pipeline import constants
from mobius.policy.lists import AddressList, read_feed
from mobius.policy.match import Condition, Match
from mobius.policy.settings import Settings


class Verdict(enum.Enum):
    """The end of a chain."""

    OUT = "out"  # forward, after the signatures if any are loaded
    DROP = "drop"
    SHUNT = "shunt"  # forward, and look at no more of this flow


OUT, DROP, SHUNT = Verdict


@dataclass(frozen=True, slots=True)
class ToPlugin:
    """The end of a chain: the plugin of this name gets the packet, and decides."""

    name: str


Next = int | Verdict | ToPlugin


@dataclass(frozen=True, slots=True)
class Pattern:
    data: bytes
    nocase: bool = False


class Patterns:
    """Matches a packet in whose payload any of the patterns ends. Text stands for its UTF-8."""

    def __init__(self, patterns: Iterable[bytes | str | Pattern], *, nocase: bool = False) -> None:
        if isinstance(patterns, bytes | str):
            patterns = [patterns]
        self._patterns = tuple(
            p
            if isinstance(p, Pattern)
            else Pattern(p.encode() if isinstance(p, str) else p, nocase)
            for p in patterns
        )
        if not all(pattern.data for pattern in self._patterns):
            raise MobiusError("a pattern is empty")


@dataclass(frozen=True, slots=True)
class NthPacket:
    """Matches the nth packet that reaches this policy, and every later one."""

    n: int

    def __post_init__(self) -> None:
        if not 1 <= self.n < 2**32:
            raise MobiusError(f"the packet number {self.n} is not from 1 to {2**32 - 1}")


@dataclass(frozen=True, init=False)
class Custom:
    """An action that a changed P4 program has added to the table `policy_memory`."""

    action: str
    arguments: tuple[tuple[str, int], ...]  # but for `on_match` and `on_mismatch`

    def __init__(self, action: str, /, **arguments: int) -> None:
        for name, value in arguments.items():
            if name in ("on_match", "on_mismatch"):
                raise MobiusError(f"{name} is not the policy's to give; its branches set that")
            if type(value) is not int or value < 0:
                raise MobiusError(f"{name}: {value!r} is not a whole number from 0 up")
        object.__setattr__(self, "action", action)
        object.__setattr__(self, "arguments", tuple(arguments.items()))


@dataclass(frozen=True, slots=True)
class HeaderTest:
    alternatives: tuple[Condition, ...]

    def __post_init__(self) -> None:
        for key in (key for each in self.alternatives for key in each.further_keys()):
            if key != "tcp_flags":
                raise MobiusError(f"`{key}` can be tested in an ACL rule, but not in a policy")


@dataclass(frozen=True, slots=True)
class PatternGroup:
    patterns: tuple[Pattern, ...]


@dataclass(frozen=True, slots=True)
class MemoryCell:
    name: str
    test: HeaderTest | PatternGroup | NthPacket | Custom
    on_match: Next
    on_mismatch: Next
    location: Location | None = None


@dataclass(frozen=True, slots=True)
class AclRule:
    condition: Condition
    next: Next
    location: Location | None = None
    name: str | None = None
    service: str | None = None
    plugin: str | None = None
    priority: int = 0
    log: bool = False

    @property
    def label(self) -> str:
        return self.name or str(self.location)


@dataclass(frozen=True, slots=True)
class RuleSources:
    """The signatures that a policy file asks for."""

    files: tuple[Path, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    suricata_config: Path | None = None
    classification: Path | None = None
    thresholds: Path | None = None
    midstream: bool = False
    required: bool = False  # without a rule, the run has nothing to do
    events: tuple[str, ...] | None = None  # the types to log; None leaves it to the configuration


@dataclass(slots=True)
class Definition:
    """What the compiler reads."""

    settings: Settings = field(default_factory=Settings)
    acl: list[AclRule] = field(default_factory=list)
    memory: dict[int, MemoryCell] = field(default_factory=dict)
    start: Next = Verdict.OUT
    rules: RuleSources = field(default_factory=RuleSources)
    setting_locations: dict[str, Location] = field(default_factory=dict)
    lists: dict[str, AddressList] = field(default_factory=dict)  # by their files' paths

    def add_rule(self, rule: AclRule, known: Mapping[str, AddressList] = {}) -> None:
        """Reads the lists that it names, unless they are `known`."""
        for file, _ in (rule.condition.source_list, rule.condition.destination_list):
            if file and file not in self.lists:
                try:
                    self.lists[file] = (
                        known[file] if file in known else AddressList.of(read_feed(Path(file)))
                    )
                except MobiusError as error:
                    raise MobiusError(error.message, error.location or rule.location) from None
        self.acl.append(rule)


def as_test(
    policy: Match | Iterable[Match] | Patterns | NthPacket | Custom,
) -> HeaderTest | PatternGroup | NthPacket | Custom:
    if isinstance(policy, NthPacket | Custom):
        return policy
    if isinstance(policy, Patterns):
        return PatternGroup(policy._patterns)
    matches = [policy] if isinstance(policy, Match) else policy
    return HeaderTest(tuple(match._condition for match in matches))


def _caller() -> Location | None:
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    return Location(caller.f_code.co_filename, caller.f_lineno) if caller else None


class Policy:
    """What a switch is to do. `settings` are those of the policy file, under the same names."""

    def __init__(self, **settings: Any) -> None:
        try:
            self._definition = Definition(Settings(**settings))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "settings"
            raise MobiusError(f"{where}: {first['msg']}", _caller()) from None

    def set_init(
        self,
        match: Match,
        first: Next,
        *,
        name: str | None = None,
        service: str | None = None,
        plugin: str | None = None,
        priority: int = 0,
        log: bool = False,
    ) -> None:
        """Send the packets that `match`, and that no earlier call claimed, to `first`."""
        rule = AclRule(match._condition, first, _caller(), name, service, plugin, priority, log)
        self._definition.add_rule(rule)

    def set_memory(
        self,
        id: int,
        policy: Match | Iterable[Match] | Patterns | NthPacket | Custom,
        next_match: Next,
        next_mismatch: Next,
        *,
        name: str | None = None,
    ) -> None:
        """Store a policy under an ID from 1 to 65,535, in place of any that is there."""
        if not 1 <= id < constants.POLICY_IDS:
            raise MobiusError(f"the policy ID {id} is not from 1 to 65535", _caller())
        self._definition.memory[id] = MemoryCell(
            name or str(id), as_test(policy), next_match, next_mismatch, _caller()
        )

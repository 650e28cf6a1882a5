"""All that a daemon is to run, made from the operator's files and the state file."""

import hashlib
import json
import pickle
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from mobius.compiler.deployment import Deployment, prepare
from mobius.compiler.plugins import PluginSpec, order
from mobius.compiler.profile import Profile
from mobius.compiler.program import RULES_PLUGIN
from mobius.daemon.overlay import BY_CTL, overlay
from mobius.daemon.plugin_host import PluginVersion
from mobius.daemon.state import State
from mobius.errors import MobiusError
from mobius.policy import document
from mobius.policy.document import Document
from mobius.policy.file import define, read_document
from mobius.policy.lists import AddressList
from mobius.policy.model import Definition
from mobius.policy.settings import Core
from mobius.rules import RuleSet

_DERIVED_IDS = range(1024, 1 << 16)


class Sources(Protocol):
    """A policy file, and what the command line adds to it."""

    @property
    def policy(self) -> Path | None: ...

    def definition(self, written: Definition) -> Definition: ...

    def deployment(self, profile: Profile, written: Definition) -> Deployment: ...


@dataclass(frozen=True)
class Plan:
    written: Document
    state: State
    document: Document  # the two together
    deployment: Deployment
    plugins: list[PluginVersion]  # each after those that it leads to

    @property
    def cores(self) -> set[Core]:
        return {core for each in self.deployment.program.services.values() for core in each.cores}

    @cached_property
    def rule_keys(self) -> list[str]:
        """What identifies each classifier rule from one plan to the next."""
        return [json.dumps(rule, sort_keys=True) for rule in self.document.value["acl"]]


@contextmanager
def _without_made_up_lines() -> Iterator[None]:
    try:
        yield
    except MobiusError as error:
        raise (MobiusError(error.message) if error.location == BY_CTL else error) from None


class Planner:
    def __init__(self, sources: Sources, profile: Profile) -> None:
        self._sources, self._profile = sources, profile
        self._folder = sources.policy.absolute().parent if sources.policy else Path.cwd()

    def read(self, state: State) -> Plan:
        """From the files as they are now."""
        policy = self._sources.policy
        written = read_document(policy) if policy else document.parse(b"version: 1", "policy")
        return self._plan(written, state, None, "", define(written, self._folder).lists)

    def edit(self, running: Plan, state: State, renewed: str = "") -> Plan:
        """From the files as `running` read them, but for the code of the plugin `renewed`."""
        lists = running.deployment.definition.lists
        return self._plan(running.written, state, running, renewed, lists)

    @_without_made_up_lines()
    def _plan(
        self,
        written: Document,
        state: State,
        running: Plan | None,
        renewed: str,
        lists: Mapping[str, AddressList],
    ) -> Plan:
        merged = overlay(written, state)
        definition = _with_lasting_ids(define(merged, self._folder, lists))
        known: dict[str, PluginVersion] = {}
        if running:
            definition = self._sources.definition(definition)
            deployment = prepare(definition, self._profile, running.deployment.rules)
            known = {each.spec.name: each for each in running.plugins if each.spec.name != renewed}
        else:
            deployment = self._sources.deployment(self._profile, definition)
        specs = {spec.name: spec for spec in deployment.plugin_specs()}
        plugins = [
            known[name]
            if name in known and known[name].spec == specs[name]
            else _version(specs[name])
            for name in reversed(order(specs.values()))
        ]
        return Plan(written, state, merged, deployment, plugins)


def _with_lasting_ids(definition: Definition) -> Definition:
    """An ID made from the name stays as other plugins come and go, so packets in flight arrive."""
    plugins = dict(definition.settings.plugins)
    taken = {plugin.id for plugin in plugins.values()}
    for name in sorted(name for name, plugin in plugins.items() if not plugin.id):
        turn = zlib.crc32(name.encode())
        while (number := _DERIVED_IDS[turn % len(_DERIVED_IDS)]) in taken:
            turn += 1
        taken.add(number)
        plugins[name] = plugins[name].model_copy(update={"id": number})
    return replace(definition, settings=definition.settings.model_copy(update={"plugins": plugins}))


def _version(spec: PluginSpec) -> PluginVersion:
    options = dict(spec.options)
    if spec.use == RULES_PLUGIN and isinstance(rules := options.get("rules"), RuleSet):
        options["rules"] = rules.rules
    digest = hashlib.sha256(
        pickle.dumps(options) + repr((spec.id, spec.use, spec.next, spec.traffic)).encode()
    )
    file = spec.use.rpartition(":")[0]
    if file.endswith(".py"):
        try:
            digest.update(Path(file).read_bytes())
        except OSError as error:
            raise MobiusError(f"plugin {spec.name}: {file}: {error.strerror}") from None
    return PluginVersion(spec, digest.hexdigest())

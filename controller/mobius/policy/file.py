"""Reads a policy file."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mobius.errors import Location, MobiusError
from mobius.pipeline import constants
from mobius.policy import document, model, schema, settings
from mobius.policy.document import Document
from mobius.policy.fields import ListFile
from mobius.policy.lists import AddressList
from mobius.policy.match import Condition, condition
from mobius.policy.model import Definition, Next, Policy, Verdict

MAX_BYTES = 64 << 20
_VERDICTS = {verdict.value: verdict for verdict in Verdict}
_ACTIONS = {"deny": Verdict.DROP, "shunt": Verdict.SHUNT}


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Read a policy file. A fault raises MobiusError, which names the file and line."""
    policy = Policy()
    policy._definition = define(read_document(Path(path)), Path(path).parent)
    return policy


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MobiusError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise MobiusError(f"{path}: a policy file may be at most {MAX_BYTES >> 20} MB")
    return document.parse(data, str(path))


def define(source: Document, folder: Path, lists: Mapping[str, AddressList] = {}) -> Definition:
    """`lists` have been read already."""
    spec = _validate(source)
    ids = _assign_ids(spec, source)

    def resolve(target: str | schema.PluginTarget, *path: str | int) -> Next:
        if isinstance(target, schema.PluginTarget):
            return model.ToPlugin(target.plugin)
        if target in _VERDICTS:
            return _VERDICTS[target]
        if target not in ids:
            hint = _suggest(target, [*ids, *_VERDICTS])
            raise MobiusError(f"no policy is named '{target}'{hint}", source.locate(path))
        return ids[target]

    definition = Definition(
        _settings(spec, folder),
        start=resolve(spec.start, "start"),
        rules=_rule_sources(spec.rules, folder),
        setting_locations={key: source.locate([key]) for key in source.value},
    )
    for index, rule in enumerate(spec.acl):
        first = _ACTIONS.get(rule.action) or resolve(rule.policy or "out", "acl", index, "policy")
        with _at(source.locate(["acl", index])) as location:
            parsed = _condition(rule, folder)
        extras = rule.name, rule.service, rule.plugin, rule.priority, rule.log
        definition.add_rule(model.AclRule(parsed, first, location, *extras), lists)
    groups: dict[tuple[int, bool], model.PatternGroup] = {}
    for name, policy in spec.policies.items():
        on_match = resolve(policy.match, "policies", name, "match")
        on_mismatch = resolve(policy.mismatch, "policies", name, "mismatch")
        with _at(source.locate(["policies", name])) as location:
            test = _test(policy, groups)
        definition.memory[ids[name]] = model.MemoryCell(name, test, on_match, on_mismatch, location)
    return definition


@contextmanager
def _at(location: Location) -> Iterator[Location]:
    try:
        yield location
    except MobiusError as error:
        raise MobiusError(error.message, location) from None


def _validate(source: Document) -> schema.PolicyFile:
    top = source.value
    if not isinstance(top, dict) or "version" not in top:
        message = f"a policy file starts with `version: {schema.FORMAT_VERSION}`"
        raise MobiusError(message, source.locate([]))
    if top["version"] != str(schema.FORMAT_VERSION):
        given = top["version"][:40] if isinstance(top["version"], str) else "a list or a mapping"
        message = f"this Mobius reads format version {schema.FORMAT_VERSION}, not {given}"
        raise MobiusError(message, source.locate(["version"]))
    try:
        # A section with nothing under it is as good as none.
        return schema.PolicyFile.model_validate(
            {k: v for k, v in top.items() if v != ""}, context={}
        )
    except ValidationError as error:
        # A union reports once for each alternative; the one that got furthest is the one meant.
        faults = error.errors()
        first = source.trail(faults[0]["loc"])
        related = [f for f in faults if source.trail(f["loc"])[: len(first)] == first]
        fault = max(related, key=lambda f: len(source.trail(f["loc"])))
        message = _explain(fault, source.trail(fault["loc"]))
        raise MobiusError(message, source.locate(fault["loc"])) from None


def _explain(fault: Any, trail: list[str | int]) -> str:
    key = str(fault["loc"][-1]) if fault["loc"] else ""
    if fault["type"] == "extra_forbidden":
        known = {name for kind in _models(settings.Model) for name in kind.model_fields}
        return f"unknown key '{key}'{_suggest(key, sorted(known - {key}))}"
    if fault["type"] == "missing":
        return f"`{key}` is missing"
    if fault["type"] in ("model_type", "dict_type"):
        message = "should be a mapping of keys to values"
    else:
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    where = ".".join(step for step in trail if isinstance(step, str))
    return f"{where}: {message}" if where else message


def _models(base: type[settings.Model]) -> Iterator[type[settings.Model]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _models(kind)


def _suggest(word: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, known[:1000], n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def _assign_ids(spec: schema.PolicyFile, source: Document) -> dict[str, int]:
    owners: dict[int, str] = {}
    for name, policy in spec.policies.items():
        location = source.locate(["policies", name])
        if name in _VERDICTS:
            raise MobiusError(f"'{name}' ends a chain, so no policy can have that name", location)
        if policy.id is not None and owners.setdefault(policy.id, name) != name:
            raise MobiusError(f"the ID {policy.id} belongs to '{owners[policy.id]}'", location)
    if len(spec.policies) >= constants.POLICY_IDS:
        raise MobiusError("more than 65,535 policies", source.locate(["policies"]))
    free = (number for number in range(1, constants.POLICY_IDS) if number not in owners)
    return {name: policy.id or next(free) for name, policy in spec.policies.items()}


def _settings(spec: schema.PolicyFile, folder: Path) -> settings.Settings:
    def located(use: str) -> str:
        return str(folder / use) if use.rpartition(":")[0].endswith(".py") else use

    values = {name: getattr(spec, name) for name in settings.Settings.model_fields}
    values["plugins"] = {
        name: plugin.model_copy(
            update={"use": located(plugin.use), "options": document.typed(plugin.options)}
        )
        for name, plugin in spec.plugins.items()
    }
    return settings.Settings(**values)


def _condition(spec: schema.HeaderSpec, folder: Path = Path()) -> Condition:
    kind = schema.MatchSpec if isinstance(spec, schema.MatchSpec) else schema.HeaderSpec
    values = {key: getattr(spec, key) for key in kind.model_fields}
    for key, value in values.items():
        if isinstance(value, ListFile):
            values[key] = value._replace(file=str(folder / value.file))
    return condition(**values)


def _test(
    spec: schema.PolicySpec, groups: dict[tuple[int, bool], model.PatternGroup]
) -> model.HeaderTest | model.PatternGroup | model.NthPacket | model.Custom:
    """`groups` are those made so far, for the policies that share a list through an anchor."""
    if spec.nth_packet is not None:
        return model.NthPacket(spec.nth_packet)
    if spec.custom is not None:
        return model.Custom(spec.custom.action, **spec.custom.model_extra or {})
    if spec.headers is not None:
        return model.HeaderTest(tuple(map(_condition, spec.headers)))
    if (key := (id(spec.patterns), spec.nocase)) not in groups:
        patterns = (
            model.Pattern(
                bytes.fromhex(pattern.hex) if pattern.hex else (pattern.text or "").encode(),
                spec.nocase if pattern.nocase is None else pattern.nocase,
            )
            for pattern in spec.patterns or ()
        )
        groups[key] = model.PatternGroup(tuple(patterns))
    return groups[key]


def _rule_sources(spec: schema.RulesSpec, folder: Path) -> model.RuleSources:
    def beside(name: str | None) -> Path | None:
        return None if name is None else folder / name

    return model.RuleSources(
        tuple(folder / name for name in spec.files),
        dict(spec.variables),
        beside(spec.suricata_config),
        beside(spec.classification),
        beside(spec.thresholds),
        spec.midstream,
    )

"""A whole policy, with its rules, as the entries of one bank."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from mobius.compiler import chains, unreadable
from mobius.compiler.classifier import Classifier, compile_acl
from mobius.compiler.entries import LANES, Entry, entry, next_code
from mobius.compiler.firewall import Firewall
from mobius.compiler.profile import V1MODEL, Profile
from mobius.compiler.services import service_entries, shared_sensors, with_workers
from mobius.compiler.shedding import shed_reasons
from mobius.compiler.signatures import Placement, Signature, compile_signatures
from mobius.compiler.steering import steering_entries
from mobius.compiler.tna import acl, fitting, limits, translation
from mobius.compiler.tna.lists import listed_entries
from mobius.compiler.tunnels import tunnel_entries
from mobius.errors import Location, MobiusError
from mobius.pipeline import constants
from mobius.policy.model import AclRule, Definition, Next, PatternGroup, ToPlugin, Verdict
from mobius.policy.settings import Hardware, PluginUse, Service, Settings
from mobius.rules.traffic import TrafficSettings

RULES_PLUGIN = "rules"
_USUAL_TRAFFIC = TrafficSettings()


@dataclass(frozen=True)
class Program:
    profile: Profile
    entries: list[Entry]
    acl: tuple[AclRule, ...]
    classifier: Classifier
    start: int  # next codes: for a packet that no ACL rule matches, and for each rule
    acl_starts: list[int]
    passes: dict[int, chains.Pass]
    budget: int
    longest_chain: int
    placements: list[Placement]
    services: dict[str, Service]  # in the order of their numbers
    plugins: dict[str, PluginUse]  # each with its ID
    wire_ports: frozenset[int]

    @cached_property
    def target_entries(self) -> list[Entry]:
        """`entries` as the target's own tables take them."""
        if self.profile.tna:
            return translation.translate(self.entries, self.profile, self.longest_chain)
        return self.entries

    @property
    def sessions(self) -> dict[int, int]:
        """The port that each clone session leads to. Session N + 1 is for the port N."""
        if self.profile.tna:
            return translation.sessions(self.wire_ports, self.profile)
        copied_to = self.wire_ports | shared_sensors(self.services, bool(self.plugins))
        return {port + 1: port for port in copied_to}

    def table_use(self) -> dict[str, tuple[int, int]]:
        """Entries and capacity of each table in use that can fill up."""
        used = Counter(e.table for e in self.target_entries)
        return {t: (used[t], room) for t, room in self.profile.capacities.items() if used[t]}

    def describe(self, code: int) -> str:
        kind, number = divmod(code, 1 << 16)
        if kind == constants.NEXT_POLICY:
            return self.passes[number].name
        if kind == constants.NEXT_PLUGIN:
            return "plugin " + next(n for n, p in self.plugins.items() if p.id == number)
        return {
            constants.NEXT_OUT: "out",
            constants.NEXT_SHUNT: "shunt",
            constants.NEXT_FLAG: "flag",
        }.get(kind, "drop")


def compile_policy(
    definition: Definition,
    rules: Sequence[Signature] = (),
    profile: Profile = V1MODEL,
    traffic: TrafficSettings = _USUAL_TRAFFIC,
) -> Program:
    settings = definition.settings
    groups = [c.test for c in definition.memory.values() if isinstance(c.test, PatternGroup)]
    lane_room = profile.capacities[LANES] - sum(len(group.patterns) for group in groups)
    fit = fitting.fit_signatures if profile.tna else compile_signatures
    signatures = fit(rules, settings.inline, profile, lane_room)
    memory = chains.Memory(definition.memory, profile)
    names = _Names(definition, bool(rules), memory.add_signatures(signatures.searches))
    if names.plugins and not profile.tna:
        names.services = with_workers(names.services, definition.setting_locations.get("services"))
    for number, cell in definition.memory.items():
        memory.add(number, cell, names.code, settings.capacity)

    start = names.code(definition.start, definition.setting_locations.get("start"))
    if profile.tna:
        limits.check_acl(definition.acl, profile)
    firewall = Firewall(definition)
    classifier = compile_acl(definition.acl, names.answer, profile)
    acl_starts = [names.answer(rule)["next"] for rule in definition.acl]
    budget = _budget(settings, profile)
    longest = _check_chains(memory.passes, budget, definition.setting_locations.get("passes"))
    if profile.tna:
        limits.check_settings(definition, profile, longest)
        limits.check_tunnels(traffic)
        limits.check_sensors(definition, names.plugins.values(), RULES_PLUGIN)

    fragments = acl.fragment_entries if profile.tna else unreadable.fragment_entries
    denies_fragments = unreadable.denies_fragments(definition)
    uses = {plugin.use for plugin in names.plugins.values()}
    header_classes = reduce(or_, (search.by_headers for search in signatures.searches), 0)
    inspects = bool(groups or rules)
    tracks = bool(
        inspects
        or definition.memory
        or settings.services
        or settings.plugins
        or settings.shed.model_fields_set
    )
    entries = [
        entry(
            "settings",
            {},
            "configure",
            ways=classifier.ways,
            **firewall.settings(),
            start=start,
            when_out=names.out,
            plugin=names.plugin_id(None, definition.setting_locations.get("plugin")),
            track_flows=tracks,
            by_vlan=traffic.by_vlan,
            inspect_payloads=inspects,
            follow_released=bool(groups) or settings.uncertain == "drop",
            signatures=bool(signatures.searches),
            drop_uncertain=settings.uncertain == "drop",
            fail_closed=settings.fail == "closed",
            plugins_fail_closed=settings.fail != "open",
            **shed_reasons(
                settings.shed, RULES_PLUGIN in uses, bool(uses - {RULES_PLUGIN})
            )._asdict(),
            byte_limit=settings.shed.after_bytes or 0,
            open_timeout_ns=round(settings.timeouts.open * 1e9),
            other_timeout_ns=round(settings.timeouts.other * 1e9),
            slot_mask=profile.loop_slots - 1,
            max_waits=profile.max_waits,
        ),
        *(budget_entry(priority, budget) for priority in range(constants.PRIORITIES)),
        *_route_entries(settings),
        *service_entries(names.services, signatures.can_drop, bool(uses) and not profile.tna),
        *steering_entries(names.services),
        *tunnel_entries(traffic),
        *classifier.entries,
        *(listed_entries(definition.acl, definition.lists) if profile.tna else firewall.entries()),
        *unreadable.unreadable_entries(definition),
        *(fragments(classifier.entries, names.out) if denies_fragments else ()),
        *signatures.entries,
        entry("header_classes", {}, "allow", classes=header_classes),
        *memory.entries,
    ]
    program = Program(
        profile,
        entries,
        tuple(definition.acl),
        classifier,
        start,
        acl_starts,
        memory.passes,
        budget,
        longest,
        signatures.placements,
        names.services,
        names.plugins,
        frozenset([*settings.ports.partners(), *settings.ports.static.values()]),
    )
    for table, (used, room) in program.table_use().items():
        if used > room:
            raise MobiusError(f"the policy needs {used:,} entries in {table}, which holds {room:,}")
    return program


def budget_entry(priority: int, passes: int) -> Entry:
    return entry("pass_budget", {"priority": priority}, "limit_passes", passes=passes)


class _Names:
    """Turns the names of policies, services and plugins into their numbers."""

    def __init__(self, definition: Definition, has_rules: bool, out: int) -> None:
        settings = definition.settings
        self.definition = definition
        self.out = out
        listed = any(plugin.use == RULES_PLUGIN for plugin in settings.plugins.values())
        built_in = {RULES_PLUGIN: PluginUse(use=RULES_PLUGIN)} if has_rules and not listed else {}
        self.plugins = self._numbered(built_in | settings.plugins)
        only_the_uncertain = Service(mode="mirror" if self.plugins else "flagged")
        self.services = settings.services or {"default": only_the_uncertain}

    def _numbered(self, plugins: dict[str, PluginUse]) -> dict[str, PluginUse]:
        location = self.definition.setting_locations.get("plugins")
        taken = [plugin.id for plugin in plugins.values() if plugin.id]
        if len(taken) != len(set(taken)):
            raise MobiusError("two plugins have the same ID", location)
        for name in (n for plugin in plugins.values() for n in plugin.next):
            if name not in plugins:
                raise MobiusError(f"no plugin is named '{name}'", location)
        free = (number for number in range(1, 1 << 16) if number not in taken)
        return {n: p.model_copy(update={"id": p.id or next(free)}) for n, p in plugins.items()}

    def plugin_id(self, name: str | None, location: Location | None) -> int:
        name = name or self.definition.settings.plugin or next(iter(self.plugins), None)
        if name is None:
            return 0
        if name not in self.plugins:
            raise MobiusError(f"no plugin is named '{name}'", location)
        return self.plugins[name].id or 0

    def code(self, target: Next, location: Location | None) -> int:
        if isinstance(target, ToPlugin):
            return next_code(constants.NEXT_PLUGIN, self.plugin_id(target.name, location))
        if target is Verdict.OUT:
            return self.out
        if isinstance(target, Verdict):
            kind = constants.NEXT_DROP if target is Verdict.DROP else constants.NEXT_SHUNT
            return next_code(kind)
        if target not in self.definition.memory:
            raise MobiusError(f"no policy has the ID {target!r}", location)
        return chains.to_policy(target)

    def answer(self, rule: AclRule) -> dict[str, int]:
        if rule.service is not None and rule.service not in self.services:
            raise MobiusError(f"no service is named '{rule.service}'", rule.location)
        denies = rule.next is Verdict.DROP
        return {
            "next": next_code(constants.NEXT_DENY)
            if denies
            else self.code(rule.next, rule.location),
            "service": list(self.services).index(rule.service) if rule.service else 0,
            "plugin": self.plugin_id(rule.plugin, rule.location),
            "priority": rule.priority,
        }


def _budget(settings: Settings, profile: Profile) -> int:
    if isinstance(settings.passes, Hardware):
        return settings.passes.passes
    return settings.passes or profile.passes


def _check_chains(passes: dict[int, chains.Pass], budget: int, setting: Location | None) -> int:
    lengths = chains.chain_lengths(passes)
    if not lengths:
        return 0
    first = max(lengths, key=lambda number: lengths[number])
    if lengths[first] > budget:
        raise MobiusError(
            f"the chain from '{passes[first].name}' takes up to {lengths[first]} passes, "
            f"and the budget is {budget}; shorten it or raise `passes`",
            passes[first].location or setting,
        )
    return lengths[first]


def _route_entries(settings: Settings) -> Iterator[Entry]:
    for port, partner in settings.ports.partners().items():
        yield entry("port_pairs", {"port": port}, "forward", port=partner)
    for mac, port in settings.ports.routes().items():
        yield entry("static_routes", {"mac": mac}, "forward", port=port)

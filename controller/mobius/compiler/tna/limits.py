"""The settings that a TNA program cannot honour. It refuses them rather than ignore them."""

from collections.abc import Iterable, Iterator

from mobius.compiler.profile import Profile
from mobius.compiler.tna.translation import MOST_PASSES, ticks
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna
from mobius.policy.model import AclRule, Definition
from mobius.policy.settings import PluginUse, Settings, Timeouts
from mobius.rules.traffic import TrafficSettings


def check_settings(definition: Definition, profile: Profile, longest_chain: int) -> None:
    for setting, problem in _problems(definition, profile, longest_chain):
        raise MobiusError(problem, definition.setting_locations.get(setting))


def check_acl(rules: Iterable[AclRule], profile: Profile) -> None:
    for rule in rules:
        for key in rule.condition.further_keys() + ["log"] * rule.log:
            if key != "file":
                raise MobiusError(f"Tofino's ACL does not have `{key}`", rule.location)
            if not profile.broker:
                raise MobiusError("only Tofino's broker has lists from a `file`", rule.location)


def check_tunnels(traffic: TrafficSettings) -> None:
    for name, ports, fixed in (
        ("VXLAN", traffic.vxlan_ports, constants.UDP_VXLAN),
        ("Geneve", traffic.geneve_ports, constants.UDP_GENEVE),
        ("Teredo", traffic.teredo_ports, constants.UDP_TEREDO),
    ):
        for port in sorted(set(ports) - {fixed}):
            raise MobiusError(f"Tofino knows {name} only on port {fixed}, and not on {port}")


def check_sensors(definition: Definition, plugins: Iterable[PluginUse], rules: str) -> None:
    """Rules may choose what a sensor gets, but no worker is given a sensor's packets."""
    uses = {plugin.use for plugin in plugins}
    for name, service in definition.settings.services.items():
        only_chooses = uses == {rules} and service.mode == "flagged"
        if service.sensor and uses and (definition.settings.inline or not only_chooses):
            raise MobiusError(
                f"Tofino cannot give a packet to the sensors of '{name}' and to rules or plugins",
                definition.setting_locations.get("services"),
            )


def beyond_broker(definition: Definition) -> Iterator[tuple[str, str]]:
    """What only the searcher has: each setting, and its name in a message."""
    settings = definition.settings
    if definition.memory:
        yield "policies", "`policies`"
    if settings.uncertain == "drop":
        yield "uncertain", "`uncertain: drop`"
    if settings.timeouts != Timeouts():
        yield "timeouts", "`timeouts`"
    for service in settings.services.values():
        if service.mode == "flagged":
            yield "services", "`mode: flagged`"
        if not (service.stateful or service.safe or service.sensor):
            yield "services", "`safe: false`"


def _beyond_searcher(settings: Settings) -> Iterator[tuple[str, str]]:
    if settings.shed.tls or settings.shed.ssh or settings.shed.quic:
        yield "shed", "`shed`"
    if settings.fail:
        yield "fail", "`fail`"


def _lacks(definition: Definition, profile: Profile) -> Iterator[tuple[str, str]]:
    settings = definition.settings
    if settings.shed.after_bytes:
        yield "shed", "Tofino does not follow `after_bytes`"
    for name, service in settings.services.items():
        if service.shunt_elephants:
            yield "services", f"Tofino does not follow `shunt_elephants`, which '{name}' has"
    for setting, name in beyond_broker(definition) if profile.broker else ():
        yield setting, f"Tofino's broker does not follow {name}; --loop-ports starts the searcher"
    for setting, name in () if profile.broker else _beyond_searcher(settings):
        other = next((f"does not follow {n}" for _, n in beyond_broker(definition)), None)
        why = other or "runs only without --loop-ports"
        yield setting, f"Tofino's searcher does not follow {name}, and its broker {why}"


def _problems(
    definition: Definition, profile: Profile, longest_chain: int
) -> Iterator[tuple[str, str]]:
    settings = definition.settings
    yield from _lacks(definition, profile)
    if ticks(max(settings.timeouts.open, settings.timeouts.other) * 1e9) > tna.LONGEST_TIMEOUT:
        longest = (tna.LONGEST_TIMEOUT << tna.TICK_BITS) // 10**9
        yield "timeouts", f"a timeout on Tofino is at most {longest:,} seconds"
    if longest_chain > MOST_PASSES:
        yield "passes", f"a chain on Tofino takes at most {MOST_PASSES} passes"
    if profile.device_ports is not None:
        wire = {*settings.ports.partners(), *settings.ports.static.values()}
        cores = {core.number for service in settings.services.values() for core in service.cores}
        for setting, ports in (("ports", wire), ("services", cores)):
            for port in sorted(ports - profile.device_ports.keys()):
                yield setting, f"the port map does not have port {port}"
        setting, copied_to = ("services", cores) if profile.broker else ("ports", wire)
        for port in copied_to:
            if profile.device_ports[port] == 0 and not profile.mirrors_to_zero:
                yield (
                    setting,
                    f"port {port} gets copies, which Stratum cannot send to device port 0",
                )

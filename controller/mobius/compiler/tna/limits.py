"""The settings that the TNA program cannot honour. It refuses them rather than ignore them."""

from collections.abc import Iterable, Iterator

from mobius.compiler.profile import Profile
from mobius.compiler.tna.translation import MOST_PASSES, ticks
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna
from mobius.policy.model import AclRule, Definition
from mobius.policy.settings import PluginUse, Settings
from mobius.rules.traffic import TrafficSettings


def check_settings(definition: Definition, profile: Profile, longest_chain: int) -> None:
    for setting, problem in _problems(definition.settings, profile, longest_chain):
        raise MobiusError(problem, definition.setting_locations.get(setting))


def check_acl(rules: Iterable[AclRule]) -> None:
    for rule in rules:
        for key in rule.condition.further_keys() + ["log"] * rule.log:
            raise MobiusError(f"Tofino's ACL does not have `{key}`", rule.location)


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


def _problems(
    settings: Settings, profile: Profile, longest_chain: int
) -> Iterator[tuple[str, str]]:
    if any(settings.shed.model_dump().values()):
        yield "shed", "Tofino does not follow `shed`; shunt those flows instead"
    if settings.fail:
        yield "fail", "Tofino does not follow `fail`; it does as when that is not set"
    for name, service in settings.services.items():
        if service.shunt_elephants:
            yield "services", f"Tofino does not follow `shunt_elephants`, which '{name}' has"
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

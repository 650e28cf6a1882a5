"""What Mobius takes from a suricata.yaml."""

import glob
from pathlib import Path

from mobius.errors import MobiusError, printable
from mobius.rules.suricata_yaml import Setting, read_settings
from mobius.rules.traffic import MAX_TUNNEL_PORTS, TrafficSettings
from mobius.rules.trigger import ANY_PORT
from mobius.rules.unapplied import unapplied_settings
from mobius.rules.variables import Variables

_SECTIONS = frozenset(
    """action-order af-packet app-layer classification-file decoder default-log-dir
    default-rule-path defrag detect flow flow-timeouts host-os-policy logging outputs pcap
    rule-files stream suricata-version threshold-file vars vlan""".split()  # noqa: SIM905
)


class SuricataConfig:
    """A part is read when it is asked for, so one that an option overrides warns of nothing."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._root, self.files = read_settings(path)
        self.warnings: list[MobiusError] = []
        self._missing: list[str] = []
        if _SECTIONS.isdisjoint(self._root.children):
            name = self._root.location.file
            raise MobiusError(f"{name}: no vars or rule-files here; is it a suricata.yaml?")

    def variables(self) -> dict[str, str]:
        groups = self._root.get("vars")
        return {
            name: value.expression
            for group in (groups.items() if groups else ())
            for name, value in group.children.items()
        }

    def rule_files(self) -> list[Path]:
        listed, folder = self._root.get("rule-files"), self._root.get("default-rule-path")
        files = []
        for item in listed.items() if listed else ():
            if item.text:
                pattern = str(Path(folder.text if folder else "", item.text))
                found = self._matches(pattern)
                if not found:
                    self._missing.append(pattern)
                    self._warn(f"no rule file matches {pattern}", item)
                files += found
            elif item.children:
                self._warn("this item of rule-files is not a file's name", item)
        return files

    def without_rules(self) -> MobiusError:
        """What to say when its rule files gave no rule."""
        listed = self._root.get("rule-files")
        cause = "its rule-files have none" if listed else "it has no rule-files"
        if self._missing:
            cause = printable(f"no file matches {self._missing[0]}")
        return MobiusError(f"no rule is loaded: {cause}", (listed or self._root).location)

    def threshold_file(self) -> Path | None:
        return self._optional_file("threshold-file", "threshold.config")

    def classification_file(self) -> Path | None:
        return self._optional_file("classification-file", "classification.config")

    def traffic(self, variables: Variables) -> TrafficSettings:
        usual, by_vlan = TrafficSettings(), self._root.get("vlan.use-for-tracking")
        return TrafficSettings(
            by_vlan=by_vlan.is_true if by_vlan else usual.by_vlan,
            vxlan_ports=self._tunnel_ports("vxlan", usual.vxlan_ports, variables),
            geneve_ports=self._tunnel_ports("geneve", usual.geneve_ports, variables),
            teredo_ports=self._tunnel_ports("teredo", usual.teredo_ports, variables),
        )

    def warn_of_the_rest(self, *, midstream: bool) -> None:
        for message, setting in unapplied_settings(self._root, midstream=midstream):
            self._warn(message, setting)

    def _warn(self, message: str, setting: Setting) -> None:
        self.warnings.append(MobiusError(printable(message), setting.location))

    def _matches(self, pattern: str) -> list[Path]:
        """Suricata counts from the working folder. A copied configuration has its files beside."""
        if "\0" in pattern:
            return []
        for folder in (Path(), self._folder):
            names = glob.glob(pattern, root_dir=folder)  # noqa: PTH207 (it may be absolute)
            found = (folder / name for name in sorted(names))
            if files := [path for path in found if not path.is_dir()]:
                return files
        return []

    def _optional_file(self, name: str, usual: str) -> Path | None:
        setting = self._root.get(name)
        if not setting:
            return self._folder / usual if (self._folder / usual).is_file() else None
        if found := self._matches(glob.escape(setting.text)):
            return found[0]
        self._warn(f"{name}: there is no file {setting.expression}", setting)
        return None

    def _tunnel_ports(
        self, tunnel: str, usual: tuple[int, ...], variables: Variables
    ) -> tuple[int, ...]:
        enabled, listed = (self._root.get(f"decoder.{tunnel}.{k}") for k in ("enabled", "ports"))
        if enabled and not enabled.is_true:
            return ()
        if not listed:
            return usual
        try:
            found = variables.ports(listed.expression)
            if found == ANY_PORT:
                raise MobiusError("a tunnel is read only on ports that are listed")
        except MobiusError as error:
            self._warn(f"decoder.{tunnel}.ports: {error.message}; {usual[0]} is used", listed)
            return usual
        ports = tuple(port for low, high in found for port in range(low, high + 1))
        if len(ports) > MAX_TUNNEL_PORTS:
            self._warn(f"decoder.{tunnel}.ports: the lowest {MAX_TUNNEL_PORTS} are used", listed)
        return ports[:MAX_TUNNEL_PORTS]

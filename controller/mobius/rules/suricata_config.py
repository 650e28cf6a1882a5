"""What Mobius takes from a suricata.yaml."""

import glob
import re
from pathlib import Path

from mobius.errors import MobiusError, printable
from mobius.rules.datasets import KINDS, Datasets, name_in_log_folder
from mobius.rules.draft import Lists
from mobius.rules.events import TYPES, EventSettings
from mobius.rules.reputation import Reputation
from mobius.rules.suricata_yaml import Setting, read_settings
from mobius.rules.syntax import shown
from mobius.rules.traffic import BODY_LIMIT, MAX_BODY_LIMIT, MAX_TUNNEL_PORTS, TrafficSettings
from mobius.rules.trigger import ANY_PORT
from mobius.rules.unapplied import unapplied_settings
from mobius.rules.variables import Variables

_SECTIONS = frozenset(
    """action-order af-packet app-layer classification-file datasets decoder default-log-dir
    default-rule-path defrag detect flow flow-timeouts host-os-policy logging outputs pcap
    reputation-categories-file rule-files stream suricata-version threshold-file vars
    vlan""".split()  # noqa: SIM905
)


def _is_on(section: Setting, name: str, usually: bool = True) -> bool:
    setting = section.get(name)
    return setting.is_true if setting else usually


def _size(setting: Setting) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d{1,6})?)\s*(?:([kmg])i?b?|b?)", setting.text.lower())
    if not found:
        raise MobiusError(f"{shown(setting.text)} is not a size such as 100kb", setting.location)
    return int(float(found[1]) * 1024 ** " kmg".index(found[2] or " "))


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
            body_limits=(self._body_limit("request"), self._body_limit("response")),
        )

    def events(self) -> EventSettings:
        """Those of all eve-log outputs that are enabled, which go to one file."""
        outputs = self._root.get("outputs")
        logs = [
            log for item in (outputs.items() if outputs else ()) if (log := item.get("eve-log"))
        ]
        listed = [each for log in logs if _is_on(log, "enabled") and (each := log.get("types"))]
        if not listed:
            return EventSettings()
        types: dict[str, Setting] = {}
        for item in (item for each in listed for item in each.items()):
            name = item.text or next(iter(item.children), "")
            if _is_on(options := item.get(name) or item, "enabled"):
                types[name] = options
        alert = types.get("alert", Setting(self._root.location))
        size = alert.get("payload-buffer-size")
        return EventSettings(
            tuple(name for name in TYPES if name in types),
            tuple(
                n for n in ("http", "tls") if n in types and not _is_on(types[n], "extended", False)
            ),
            payload=_is_on(alert, "payload", False),
            printable_payload=_is_on(alert, "payload-printable", False),
            packet=_is_on(alert, "packet", False),
            longest_payload=_size(size) if size else EventSettings().longest_payload,
        )

    def lists(self) -> Lists:
        folder = self._root.get("default-rule-path")
        datasets = Datasets([*([Path(folder.text)] if folder else []), self._folder])
        section = self._root.get("datasets")
        for name, setting in section.children.items() if section else ():
            if kind := setting.get("type"):
                self._declare(datasets, name, kind.text.lower(), setting)
        return Lists(datasets, self._reputation())

    def _declare(self, datasets: Datasets, name: str, kind: str, setting: Setting) -> None:
        load, state = setting.get("load"), setting.get("state")
        path = datasets.find(load.text, self._folder) if load else None
        try:
            if kind not in KINDS or (load and not path):
                raise MobiusError(
                    f"there is no file {load.text}"
                    if load and not path
                    else f"no type is named {kind}"
                )
            dataset = datasets.declare(name, kind, path)
            if saved := state or setting.get("save"):
                dataset.saved_as, dataset.is_restored = name_in_log_folder(saved.text), bool(state)
        except MobiusError as error:
            self._warn(f"datasets.{name}: {error}", setting)

    def _reputation(self) -> Reputation | None:
        categories = self._root.get("reputation-categories-file")
        if not categories:
            return None
        listed, folder = (
            self._root.get("reputation-files"),
            self._root.get("default-reputation-path"),
        )
        names = [(categories.text, categories)]
        for item in listed.items() if listed else ():
            names.append((str(Path(folder.text if folder else "", item.text)), item))
        paths = []
        for name, setting in names:
            if not (found := self._matches(glob.escape(name))):
                raise MobiusError(printable(f"there is no file {name}"), setting.location)
            paths.append(found[0])
        self.files += paths
        return Reputation(paths[0], paths[1:])

    def _body_limit(self, message: str) -> int:
        setting = self._root.get(
            f"app-layer.protocols.http.libhtp.default-config.{message}-body-limit"
        )
        if not setting:
            return BODY_LIMIT
        if not 0 < (size := _size(setting)) <= MAX_BODY_LIMIT:
            self._warn(
                f"{message}-body-limit: the first {MAX_BODY_LIMIT >> 20} MiB are read", setting
            )
            return MAX_BODY_LIMIT
        return size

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

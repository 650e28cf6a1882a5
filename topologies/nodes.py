"""Mininet's classes, extended. Importing this needs Mininet; mobius.topologies.network does not."""

from typing import Any

from mininet.link import Link
from mininet.node import Switch

from mobius.runtime.launch import SwitchProcess


class P4Switch(Switch):  # type: ignore[misc]
    """BMv2 or the embedded switch, with no pipeline yet. Mininet's port numbers are its own."""

    def __init__(self, name: str, *, target: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.target = target
        self.process: SwitchProcess | None = None

    def start(self, controllers: object) -> None:
        interfaces = {port: intf.name for port, intf in self.intfs.items() if intf.link}
        self.process = SwitchProcess(self.target, interfaces, ("mnexec", "-a", str(self.pid)))

    def stop(self, deleteIntfs: bool = True) -> None:
        if self.process:
            self.process.close()
        super().stop(deleteIntfs)


class SizedLink(Link):  # type: ignore[misc]
    def __init__(self, *nodes: Any, mtu: int = 1500, **options: Any) -> None:
        super().__init__(*nodes, **options)
        self.mtu = mtu

"""A process behind a switch port. It runs the plugins that a daemon gives it, and outlives it."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mobius._shared import native
from mobius._shared.links import FOLLOW_SECONDS, Links, require_interface
from mobius.daemon import channel
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import Status, tell
from mobius.daemon.plugin_host import PluginHost
from mobius.daemon.signals import STOP, Signals
from mobius.errors import MobiusError
from mobius.pipeline import constants

_RETRY_SECONDS = 0.5
_PARTING_SECONDS = 2
_LEAST_MTU = 1500 + constants.TO_HOST_BYTES


def require_link(name: str) -> None:
    if (mtu := require_interface(name).mtu) < _LEAST_MTU:
        raise MobiusError(
            f"{name} has an MTU of {mtu}, too small for a full frame and the switch's header; "
            f"give both ends of a worker's link {_LEAST_MTU} or more"
        )


def work(port: int, interface: str, socket_path: Path, log_dir: Path, alert_pcap_mib: int) -> None:
    signals = Signals()
    require_link(interface)
    try:
        link = native.Link(interface)
    except MobiusError as error:
        raise MobiusError(f"{error} (a worker needs CAP_NET_RAW)") from None
    log, links = LiveLog(log_dir, alert_pcap_mib, f"alerts-{interface}"), Links([interface], link)
    with closing(PluginHost([link], log)) as host:
        follower = _Follower(port, interface, socket_path, links, host, log)
        follower.start()
        while not signals.wait(FOLLOW_SECONDS) & STOP:
            log.tend()
            for news in links.follow():
                tell(news)
            if host.failed or not follower.is_alive():
                raise MobiusError(f"worker {interface} has failed")
    follower.part()


class _Follower(threading.Thread):
    """Obeys whichever daemon listens on the socket."""

    def __init__(
        self,
        port: int,
        interface: str,
        socket_path: Path,
        links: Links,
        host: PluginHost,
        log: LiveLog,
    ) -> None:
        super().__init__(daemon=True)
        self._port, self._interface, self._path = port, interface, socket_path
        self._links, self._host, self._log = links, host, log
        self._daemon: channel.Channel | None = None
        self._is_parting = False

    def run(self) -> None:
        status = Status()
        while not self._is_parting:
            try:
                with closing(channel.connect(self._path)) as daemon, suppress(OSError):
                    self._attach(daemon)
                    status.set("")
                    self._follow(daemon)
            except MobiusError as error:
                status.set(f"worker {self._interface}: {error}; trying again")
            time.sleep(0 if self._is_parting else _RETRY_SECONDS)

    def part(self) -> None:
        """Give the daemon the last counts, so that it takes none of these packets for lost."""
        self._is_parting = True
        if daemon := self._daemon:
            with suppress(OSError):
                daemon.socket.shutdown(socket.SHUT_RD)
            self.join(_PARTING_SECONDS)

    def _attach(self, daemon: channel.Channel) -> None:
        if not daemon.trusted:  # its orders are code
            raise MobiusError(f"{self._path} belongs to another user")
        wiring = {"port": self._port, "interface": self._interface}
        daemon.send({"command": "attach", "arguments": wiring})
        tables = daemon.receive_descriptors()
        try:
            native.join_tables(self._host.merger, tables)
        finally:
            for descriptor in tables:
                os.close(descriptor)

    def _follow(self, daemon: channel.Channel) -> None:
        self._daemon = daemon
        try:
            while True:
                daemon.send(self._obey(*daemon.receive_order()))
        finally:
            self._daemon = None
            if self._is_parting:
                daemon.send({"last_stats": self._stats()})

    def _obey(self, order: str, *arguments: Any) -> dict[str, Any]:
        actions: Any = {"load": self._host.load, "keep": self._keep, "stats": self._stats}
        try:
            return {"result": actions[order](*arguments)}
        except MobiusError as error:
            return {"error": str(error)}

    def _keep(self, names: Sequence[str]) -> None:
        self._host.keep(names)
        native.trim_heap()

    def _stats(self) -> dict[str, Any]:
        host, (link,) = self._host.stats(), self._links.stats()
        counts = {name: link[name] for name in ("kernel_packets", "not_received", "not_sent")}
        stats = {"host": host, "link": link["state"], **counts, **self._log.stats()}
        return {"stats": stats, "rules": self._host.alerts_by_rule()}

"""A process behind a switch port. It runs the plugins that a daemon gives it, and outlives it."""

import socket
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mobius._shared import native
from mobius.daemon import channel
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import Status
from mobius.daemon.plugin_host import PluginHost
from mobius.daemon.signals import STOP, Signals
from mobius.errors import MobiusError

_RETRY_SECONDS = 0.5


def require_interface(name: str) -> None:
    if name not in (each for _, each in socket.if_nameindex()):
        raise MobiusError(f"there is no network interface named {name}")


def work(port: int, interface: str, socket_path: Path, log_dir: Path) -> None:
    signals = Signals()
    require_interface(interface)
    try:
        link = native.Link(interface)
    except MobiusError as error:
        raise MobiusError(f"{error} (a worker needs CAP_NET_RAW)") from None
    log = LiveLog(log_dir)
    with closing(PluginHost([link], log)) as host:
        follower = _Follower(port, interface, socket_path, link, host, log)
        follower.start()
        while not signals.wait(1) & STOP:
            log.tend()
            require_interface(interface)
            if host.failed or not follower.is_alive():
                raise MobiusError(f"worker {interface} has failed")


class _Follower(threading.Thread):
    """Obeys whichever daemon listens on the socket."""

    def __init__(
        self,
        port: int,
        interface: str,
        socket_path: Path,
        link: native.Link,
        host: PluginHost,
        log: LiveLog,
    ) -> None:
        super().__init__(daemon=True)
        self._port, self._interface, self._path = port, interface, socket_path
        self._link, self._host, self._log = link, host, log

    def run(self) -> None:
        status = Status()
        while True:
            try:
                with closing(channel.connect(self._path)) as daemon, suppress(OSError):
                    if not daemon.trusted:  # its orders are code
                        raise MobiusError(f"{self._path} belongs to another user")
                    wiring = {"port": self._port, "interface": self._interface}
                    daemon.send({"command": "attach", "arguments": wiring})
                    daemon.receive_result()
                    status.set("")
                    while True:
                        daemon.send(self._obey(*daemon.receive_order()))
            except MobiusError as error:
                status.set(f"worker {self._interface}: {error}; trying again")
            time.sleep(_RETRY_SECONDS)

    def _obey(self, order: str, *arguments: Any) -> dict[str, Any]:
        actions: Any = {"load": self._host.load, "keep": self._host.keep, "stats": self._stats}
        try:
            return {"result": actions[order](*arguments)}
        except MobiusError as error:
            return {"error": str(error)}

    def _stats(self) -> dict[str, Any]:
        not_received, not_sent = self._link.losses()
        return {
            "host": self._host.stats(),
            "not_received": not_received,
            "not_sent": not_sent,
            **self._log.stats(),
        }

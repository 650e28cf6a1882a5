"""A place where plugins run on live traffic: in the controller, or in a worker."""

import threading
import time
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any, NamedTuple, Protocol

from mobius._shared.batch import Record, pack
from mobius.daemon._native import last_sequences
from mobius.daemon.log import LiveLog
from mobius.host.graph import Host, PluginSpec
from mobius.pipeline import constants
from mobius.runtime import frames

_WAIT_SECONDS = 0.1
_TICK_SECONDS = 1
_LEASE_MS = 10_000  # longer than the host waits for a plugin that hangs


class Edition(NamedTuple):
    """A plugin keeps running, with all that it remembers, for as long as `digest` stays."""

    spec: PluginSpec
    digest: str


class Link(Protocol):
    def receive(self, seconds: float, /) -> bytes: ...

    def send(self, batch: bytes, /) -> None: ...


class Site:
    def __init__(self, link: Link, log: LiveLog, room_kib: int = 0) -> None:
        """`room_kib` is the most that the switch may send ahead of the plugins; 0 for no limit."""
        self._link, self._log, self._room_kib = link, log, room_kib
        self._host = Host([], log.write, log.folder)
        self._loaded: dict[str, Edition] = {}
        self._sending = threading.Lock()
        self._retired = self._stopping = False
        self._pump = threading.Thread(target=self._run, name="site", daemon=True)

    def load(self, plugins: Sequence[Edition]) -> None:
        """Each comes after those that it leads to. Packets are taken from the first load on."""
        for plugin in plugins:
            known = self._loaded.get(plugin.spec.name)
            if not known or known.digest != plugin.digest:
                self._host.load(plugin.spec)
                self._loaded[plugin.spec.name] = plugin
        if not self._pump.ident:
            self.renew_lease()
            self._pump.start()

    def renew_lease(self) -> None:
        with self._sending:
            lasts = 0 if self._retired else _LEASE_MS
            lease = frames.from_host(constants.OP_LEASE, argument=lasts, core=self._room_kib)
            self._link.send(_batch([lease]))

    def retire(self) -> None:
        """Tell the switch to send nothing more."""
        self._retired = True
        self.renew_lease()

    def keep(self, names: Sequence[str]) -> None:
        """Unload all others."""
        for plugin in self._host.plugins():
            if plugin["name"] not in names:
                self._host.unload(plugin["name"])
                del self._loaded[plugin["name"]]

    def stats(self) -> dict[str, Any]:
        stats = self._host.stats()
        for plugin in self._host.plugins():
            if plugin["name"] in stats["plugins"]:
                stats["plugins"][plugin["name"]]["error"] = plugin["error"]
        return stats

    @property
    def failed(self) -> bool:
        return bool(self._pump.ident) and not self._pump.is_alive()

    def close(self) -> None:
        """Take what has arrived, and let the plugins finish."""
        if self._pump.ident:
            self.retire()
            self._stopping = True
            self._pump.join()
        self._send(self._host.finish())
        self._log.flush()

    def _send(self, batch: bytes) -> None:
        with self._sending:
            self._link.send(batch)

    def _run(self) -> None:
        next_tick = 0.0
        while True:
            stopping = self._stopping
            if batch := self._link.receive(_WAIT_SECONDS):
                if self._room_kib:
                    self.renew_lease()
                progress = starmap(frames.progress, last_sequences(batch).items())
                self._send(self._host.feed(batch) + _batch(progress))
            due = time.monotonic() >= next_tick
            if due:
                next_tick = time.monotonic() + _TICK_SECONDS
                self.renew_lease()
                self._send(self._host.tick(time.time_ns()))
            self._log.flush()
            if stopping and (due or not batch):
                return


def _batch(orders: Iterable[bytes]) -> bytes:
    return pack(Record(constants.CPU_PORT, frame) for frame in orders)

"""Rules and plugins on live traffic: in the controller, or behind a port of the switch."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from mobius._shared import native
from mobius._shared.batch import Record, pack
from mobius.compiler.plugins import PluginSpec
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import tell
from mobius.errors import MobiusError
from mobius.host.host import Host
from mobius.host.plugins import Starter
from mobius.pipeline import constants
from mobius.runtime import frames

_WAIT_SECONDS = 0.1
_TICK_SECONDS = 1
_LEASE_MS = 10_000  # longer than the host waits for a plugin that hangs


class PluginVersion(NamedTuple):
    """A plugin keeps running, with all that it remembers, for as long as `digest` stays."""

    spec: PluginSpec
    digest: str


class Link(Protocol):
    def serve(self, worker: native.Worker, seconds: float, /) -> bool:
        """Feed the worker for at most that long, and send its answers. False if nothing came."""

    def send(self, batch: bytes, /) -> None: ...


class PluginHost:
    def __init__(
        self,
        links: Sequence[Link],
        log: LiveLog,
        clock_ns: Callable[[], int] = time.time_ns,
        interfaces: Mapping[int, str] = {},
    ) -> None:
        """It has a worker for each link. `clock_ns` is the clock of their packets."""
        self.room_kib = 0  # the most that the switch may send ahead of the plugins; 0 for no limit
        self._link, self._clock_ns = links[0], clock_ns
        self._host = Host(log.events, Starter(log.folder, interfaces=interfaces), len(links))
        self.workers, self.merger = self._host.workers, self._host.merger
        self.merger.name_ports(dict(interfaces))
        if log.captures:
            log.captures.serve(self.merger)
        self._loaded: dict[str, PluginVersion] = {}
        self._leasing = threading.Lock()
        self._started = self._retired = self._stopping = False
        self._threads = [
            threading.Thread(target=self._run, args=pair, name="worker", daemon=True)
            for pair in zip(links, self.workers, strict=True)
        ]

    def load(self, plugins: Sequence[PluginVersion]) -> None:
        """Each comes after those that it leads to. Packets are taken from the first load on."""
        for plugin in plugins:
            known = self._loaded.get(plugin.spec.name)
            if not known or known.digest != plugin.digest:
                self._link.send(self._host.load(plugin.spec))
                self._loaded[plugin.spec.name] = plugin
        if not self._started:
            self.renew_lease()
            for thread in self._threads:
                thread.start()
            self._started = True

    def renew_lease(self) -> None:
        with self._leasing:
            lasts = 0 if self._retired else _LEASE_MS
            lease = frames.from_host(constants.OP_LEASE, argument=lasts, core=self.room_kib)
            self._link.send(pack([Record(constants.CPU_PORT, lease)]))

    def retire(self) -> None:
        """Tell the switch to send nothing more, but for the released flows' last counts."""
        self._retired = True
        self.renew_lease()
        for worker in self.workers:
            self._link.send(worker.collect_counts())

    def keep(self, names: Sequence[str]) -> None:
        """Unload all others."""
        for spec in self._host.plugins():
            if spec.name not in names:
                self._link.send(self._host.unload(spec.name))
                del self._loaded[spec.name]

    def stats(self) -> dict[str, Any]:
        return self._host.stats()

    def alerts_by_rule(self) -> dict[str, int]:
        return native.alerts_by_rule(self.merger)

    @property
    def failed(self) -> bool:
        return self._started and not all(thread.is_alive() for thread in self._threads)

    def close(self) -> None:
        """Take what has arrived, and let the plugins finish."""
        if self._started:
            self.retire()
            self._stopping = True
            for thread in self._threads:
                thread.join()
        for worker in self.workers:
            self._link.send(worker.finish())
        try:
            self._host.save_datasets()
        except MobiusError as error:  # the rest of the stop must still be done
            tell(error)

    def _run(self, link: Link, worker: native.Worker) -> None:
        next_tick = 0.0
        while True:
            stopping = self._stopping
            has_served = link.serve(worker, _WAIT_SECONDS)
            due = time.monotonic() >= next_tick
            if due:
                next_tick = time.monotonic() + _TICK_SECONDS
                self.renew_lease()
                link.send(worker.tick(self._clock_ns()))
            if stopping and (due or not has_served):
                return

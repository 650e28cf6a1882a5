"""Moves the switches, the plugins and the state file from one plan to the next, or none of them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mobius._shared import native
from mobius._shared.links import FOLLOW_SECONDS
from mobius.daemon import rule_changes
from mobius.daemon.accounts import Accounts
from mobius.daemon.blocks import BlockStore
from mobius.daemon.channel import Channel
from mobius.daemon.endpoint import Endpoint
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import Status, tell
from mobius.daemon.plan import Plan, Planner
from mobius.daemon.plugin_host import PluginHost
from mobius.daemon.session import Session
from mobius.daemon.state import State, read_state, write_state
from mobius.daemon.workers import Attached, Child
from mobius.errors import MobiusError
from mobius.policy.lists import AddressList
from mobius.runtime.pipeline import Pipeline


class Daemon:
    """Any thread may call any method. Changes take turns."""

    def __init__(
        self,
        planner: Planner,
        pipeline: Pipeline,
        endpoints: Sequence[Endpoint],
        state_path: Path,
        totals_path: Path,
        log: LiveLog,
    ) -> None:
        self._planner, self.state_path = planner, state_path
        self.changing = threading.RLock()
        self.plan = self._first_plan()
        self.sessions = [Session(endpoint, pipeline, self.plan, log) for endpoint in endpoints]
        self.children: list[Child] = []
        self._workers: list[Attached] = []
        self._worker_ports: set[int] = set()  # of all that were started or have come
        self._worker_status, self._expiry_status = Status(), Status()
        self._outcomes: Counter[str] = Counter(changes=0, refused_changes=0)
        self._started = time.monotonic()
        self._stopping = False
        self._accounts = Accounts(totals_path, self.sessions, log)
        for session in self.sessions[1:]:
            native.join_tables(session.host.merger, self._shared_tables())
        for session in self.sessions:
            session.host.load(self.plan.plugins)

    def _shared_tables(self) -> list[int]:
        return native.share_tables(self.sessions[0].host.merger)

    def _first_plan(self) -> Plan:
        state = read_state(self.state_path)
        try:
            return self._planner.read(state)
        except MobiusError as error:
            if state == State():
                raise
            self._planner.read(State())  # the files' own fault comes first
            raise MobiusError(
                f"{self.state_path} does not fit the policy ({error}); "
                "remove it to forget what `mobius ctl` changed"
            ) from None

    def start(self) -> None:
        self.blocks = BlockStore(self.state_path, self._write_blocks)
        self.blocks.load()
        self._worker_ports.update(child.port for child in self.children)
        self._set_workers(self._workers)
        for session in self.sessions:
            session.start(self._adopt_stored_state)

    def reload(self) -> dict[str, Any]:
        """Returns what became of the rules."""

        def reread() -> Plan:
            plan = self._planner.read(self.plan.state)
            rule_changes.refuse_accidents(self.plan.deployment, plan.deployment)
            return plan

        with self.changing:
            before = self.plan.deployment.rules
            self._change(reread)
            counts = rule_changes.count_changes(before, self.plan.deployment.rules)
        del before
        native.trim_heap()
        return counts

    def edit(self, change: Callable[[Plan], State], renewed: str = "") -> None:
        with self.changing:
            self._require_primary()
            self._change(lambda: self._planner.edit(self.plan, change(self.plan), renewed))

    @property
    def _stands_by(self) -> bool:
        return all(session.role == "standby" for session in self.sessions)

    def _require_primary(self) -> None:
        if self._stands_by:
            raise MobiusError("this controller stands by; make the change on the primary")

    @contextmanager
    def changing_blocks(self) -> Iterator[BlockStore]:
        with self.changing:
            self._require_primary()
            try:
                yield self.blocks
            except MobiusError:
                for session in self.sessions:
                    with suppress(MobiusError):  # it goes on trying by itself
                        session.block(self.blocks.addresses)
                raise

    def expire_blocks(self) -> None:
        if self.blocks.has_expired and not self._stands_by and not self._stopping:
            try:
                with self.changing_blocks() as blocks:
                    blocks.expire()
            except MobiusError as error:
                self._expiry_status.set(f"{error}; blocks whose time is up still hold")

    def _write_blocks(self, addresses: AddressList) -> None:
        for session in self.sessions:
            session.block(addresses)

    def _adopt_stored_state(self) -> None:
        """Controllers may share a state file, so that a standby inherits ctl's changes."""
        with self.changing:
            try:
                self.blocks.load()
                if not self.state_path.exists():  # it was moved away, which undoes nothing
                    if self.plan.state != State():
                        write_state(self.state_path, self.plan.state)
                elif (state := read_state(self.state_path)) != self.plan.state:
                    self._change(lambda: self._planner.edit(self.plan, state))
            except MobiusError as error:
                tell(f"{error}; the state file is not taken over")

    def _change(self, make_plan: Callable[[], Plan]) -> None:
        with self.changing:
            if self._stopping:
                raise MobiusError("the daemon is stopping")
            try:
                self._move_to(make_plan())
            except MobiusError:
                self._outcomes["refused_changes"] += 1
                raise
            self._outcomes["changes"] += 1

    def _move_to(self, plan: Plan) -> None:
        """New plugins are there before a switch names them, and old ones until none does."""
        hosts: list[PluginHost | Attached] = [
            *(each.host for each in self.sessions),
            *self._workers,
        ]
        try:
            for host in hosts:
                host.load(plan.plugins)
            for session in self.sessions:
                session.install(plan)
            if plan.state != self.plan.state:
                write_state(self.state_path, plan.state)
            self.plan = plan
        except MobiusError:
            for session in self.sessions:
                session.restore(self.plan)
            for host in hosts:
                with suppress(MobiusError):
                    host.load(self.plan.plugins)
            raise
        finally:
            for host in hosts:
                with suppress(MobiusError):
                    host.keep([plugin.spec.name for plugin in self.plan.plugins])

    def attend_worker(self, channel: Channel, port: int, interface: str) -> None:
        """Returns when the worker has gone."""
        worker = Attached(channel, port, interface)
        with self.changing:
            if any(w.interface == interface and not w.await_end(0) for w in self._workers):
                channel.send({"error": "another worker is on this interface"})
                return
            channel.send_descriptors(self._shared_tables())
            self._accounts.add(worker)
            try:
                worker.load(self.plan.plugins)
                worker.keep([plugin.spec.name for plugin in self.plan.plugins])
            except MobiusError as error:
                self._worker_status.set(error)
                worker.gone.set()
                return
            worker.refresh()
            self._worker_ports.add(port)
            had_link = worker.has_link
            self._set_workers([*self._workers, worker])
        self._worker_status.set(f"worker {interface} runs as process {worker.pid}")
        while not worker.await_end(FOLLOW_SECONDS):
            if had_link != (had_link := worker.has_link):
                with self.changing:
                    self._set_workers(self._workers)
        with self.changing:
            self._set_workers([other for other in self._workers if other is not worker])
        if worker.silent:
            tell(f"worker {interface} does not answer")
            for child in self.children:
                if child.process.pid == worker.pid:
                    child.process.kill()

    def _set_workers(self, workers: list[Attached]) -> None:
        dead = frozenset(self._worker_ports - {each.port for each in workers if each.has_link})
        for session in () if self._stopping else self.sessions:  # then their leases tell
            session.set_dead_ports(dead)
        self._workers = workers

    def stats(self) -> dict[str, Any]:
        totals = self._accounts.read()
        return self._stats(totals, self._worker_stats())

    def alerts_by_rule(self) -> dict[str, int]:
        return self._accounts.alerts_by_rule()

    def faults(self) -> list[str]:
        deployment = self.plan.deployment
        sources = deployment.definition.rules
        lacks_rules = bool(sources.files or sources.suricata_config) and not deployment.rules.rules
        return list(self._accounts.health.faults(self.stats(), lacks_rules=lacks_rules))

    def _stats(self, totals: dict[str, Any], workers: list[dict[str, Any]]) -> dict[str, Any]:
        uptime = round(time.monotonic() - self._started)
        return {"uptime": uptime, **self._outcomes, **totals, "workers": workers}

    def _worker_stats(self) -> list[dict[str, Any]]:
        workers: dict[str, dict[str, Any]] = {
            child.interface: {"port": child.port, "state": "starting", "restarts": child.restarts}
            for child in self.children
        }
        for worker in self._workers:
            if not worker.gone.is_set():
                known = workers.setdefault(worker.interface, {"port": worker.port, "restarts": 0})
                known |= {"state": "running", "pid": worker.pid} | worker.stats
        return [{"interface": name} | worker for name, worker in sorted(workers.items())]

    def stop(self) -> dict[str, Any]:
        """Returns the last statistics. The switches go on forwarding."""
        self._stopping = True
        attached, workers = self._workers, self._worker_stats()
        for child in self.children:
            child.process.terminate()
        for child in self.children:
            child.await_end()
        for session in self.sessions:
            session.finish()
        totals = self._accounts.read()
        self._accounts.close()
        last = {each.interface: each.stats for each in attached}
        stats = self._stats(totals, [each | last.get(each["interface"], {}) for each in workers])
        for session in self.sessions:
            session.close()
        return stats

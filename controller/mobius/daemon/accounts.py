"""Reads all switches, hosts and workers into the ledger, in an order that makes up no loss."""

import secrets
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mobius.daemon import statistics
from mobius.daemon.health import OWN_LOSSES, Health
from mobius.daemon.ledger import Claim, Ledger
from mobius.daemon.log import LiveLog
from mobius.daemon.session import Session
from mobius.daemon.workers import Attached, life_of
from mobius.pipeline import constants

_WORKER = "worker "
_ATTACH_SECONDS = 3  # within which a worker that outlived another daemon has come to this one
_SETTLING_SECONDS = 1  # under overload, a barrier takes longer than anyone should wait
_WORKER_PORTS = range(constants.FIRST_HOST_PORT, constants.CPU_PORT)


class Accounts:
    """Any thread may call any method."""

    def __init__(self, path: Path, sessions: Sequence[Session], log: LiveLog) -> None:
        self._ledger, self._sessions, self._log = Ledger(path), sessions, log
        self.health = Health(statistics.shown(self._ledger, OWN_LOSSES)["lost"])
        self._life = secrets.token_hex(8)
        self._workers: list[Attached] = []
        self._lock = threading.Lock()
        self._latest: dict[str, Any] = {}
        self._read_at, self._is_closed = 0.0, False
        self._first_read_at: float | None = None
        self._settling = threading.Thread()

    def add(self, worker: Attached) -> None:
        self._workers.append(worker)

    def read(self) -> dict[str, Any]:
        """The totals and the `switches`, never older than the call."""
        asked_at = time.monotonic()
        with self._lock:
            if self._read_at <= asked_at and not self._is_closed:
                self._read_at = time.monotonic()
                self._first_read_at = self._first_read_at or self._read_at
                self._read()
            settling = self._settling
        if settling.is_alive():
            settling.join(_SETTLING_SECONDS)
        return self._latest

    def alerts_by_rule(self) -> dict[str, int]:
        self.read()
        with self._lock:
            return statistics.alerts_by_rule(self._ledger)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._ledger.close()

    def _read(self) -> None:
        """Hosts that are read first have no more than the switches gave."""
        ledger = self._ledger
        hosts, unsure = self._read_hosts()
        accounted = ledger.accounted()
        switches, readings = zip(*(each.read_switch() for each in self._sessions), strict=True)
        for number, reading in enumerate(readings):
            if reading:
                ledger.enter_switch(f"switch {number}", reading)
        if all(readings):
            ledger.even_out(accounted)
        ledger.settle_links()
        claim = ledger.claim(accounted)
        if not all(readings):  # then a host's end may have cost more than is known yet
            claim = claim._replace(disturbed=[])
        if not claim.given - accounted:
            ledger.settle_hosts(claim, unsure)
        elif not self._settling.is_alive():
            self._settling = threading.Thread(target=self._settle, args=[claim], daemon=True)
            self._settling.start()
        ledger.enter("log", self._life, statistics.of_log(own := self._log.stats()))
        both = [switch | host for switch, host in zip(switches, hosts, strict=True)]
        self._show({**own, "switches": both})

    def _settle(self, claim: Claim) -> None:
        """Hosts that are read after a barrier have all that the switches gave, and did not lose."""
        if all(session.catch_up() for session in self._sessions):
            with self._lock:
                if not self._is_closed:
                    self._ledger.settle_hosts(claim, self._read_hosts()[1])
                    self._show(self._latest)

    def _show(self, stats: dict[str, Any]) -> None:
        self._ledger.save()
        self._latest = stats | statistics.shown(self._ledger, stats["switches"][0]["host"]["lost"])
        self.health.observe(self._latest)

    def _read_hosts(self) -> tuple[list[dict[str, Any]], set[int]]:
        """The controller's statistics for each switch, and the ports whose counts may be behind."""
        hosts = []
        for number, session in enumerate(self._sessions):
            stats, counts = session.read_host()
            rules = statistics.of_rules(session.host.alerts_by_rule())
            self._ledger.enter(f"host {number}", self._life, {**counts, **rules})
            hosts.append(stats)
        return hosts, self._read_workers()

    def _read_workers(self) -> set[int]:
        ledger, unsure, attached = self._ledger, set(), set()
        for worker in list(self._workers):
            name = _WORKER + worker.interface
            if not worker.refresh():
                unsure.add(worker.port)
            has_gone = worker.gone.is_set()
            if worker.stats:
                ledger.enter(name, worker.life, statistics.of_worker(worker.stats, worker.port))
                ledger.enter(name, worker.life, statistics.of_rules(worker.alerts_by_rule))
            if has_gone:
                self._workers.remove(worker)
            else:
                attached.add(name)
        for name, life in ledger.lives().items():
            if name.startswith(_WORKER) and name not in attached:
                if life_of(int(life.partition(":")[0])) == life:  # it may yet come back
                    unsure |= ledger.ports_of(name)
                else:
                    ledger.retire(name)
        if time.monotonic() < (self._first_read_at or 0) + _ATTACH_SECONDS:
            unsure |= set(_WORKER_PORTS) - {worker.port for worker in self._workers}
        return unsure

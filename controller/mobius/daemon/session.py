"""One switch: keeps a connection to it, and keeps it running the daemon's plan."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mobius._shared.links import FOLLOW_SECONDS
from mobius.daemon import hits, ledger, statistics
from mobius.daemon.endpoint import Attachment, Endpoint
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import Status, tell
from mobius.daemon.plan import Plan
from mobius.daemon.shunts import set_shunted
from mobius.daemon.state import Flow
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.lists import AddressList
from mobius.policy.settings import Core
from mobius.runtime.balancer import Balancer
from mobius.runtime.controller import Controller
from mobius.runtime.counters import as_json
from mobius.runtime.pipeline import Pipeline

_CHECK_SECONDS = 1
_RETRY_SECONDS = 1
_BUSY_SECONDS = 5
_NO_READINGS: dict[str, Any] = {"switch": None, "cores": [], "unserved": 0}
_LINK_KEYS = ("name", "port", "state", "kernel_packets", "not_received", "not_sent")


class Session:
    """Any thread may call any method."""

    def __init__(self, endpoint: Endpoint, pipeline: Pipeline, plan: Plan, log: LiveLog) -> None:
        self.role = "connecting"  # or standby, primary, or installing while it has not succeeded
        self._endpoint, self._pipeline = endpoint, pipeline
        self.host = endpoint.make_host(log)
        self._lock = threading.RLock()
        self._wanted = self._installed = plan
        self._blocked, self._blocks_written = AddressList.of(), False
        self._log = log
        self._controller: Controller | None = None  # while it is primary
        self._balancer: Balancer | None = None  # keeps its maps from one connection to the next
        self._dead_ports: frozenset[int] = frozenset()  # of workers
        self._down_ports: frozenset[int] = frozenset()
        self._host_cores: set[int] = set()  # of all policies so far
        self._loading, self._stood_by = "", False
        self._earlier_hits = hits.Hits()
        self._readings = _NO_READINGS
        self._connections = 0
        self._status = Status()
        self._stopping = threading.Event()

    def start(self, on_election: Callable[[], None]) -> None:
        self._thread = threading.Thread(target=self._run, args=[on_election], daemon=True)
        self._thread.start()

    @property
    def address(self) -> str:
        return self._endpoint.address

    @property
    def controller(self) -> Controller | None:
        """For reading the switch, while this session is its primary."""
        return self._controller if self.role == "primary" else None

    @property
    def failed(self) -> bool:
        return self.host.failed or not self._thread.is_alive()

    def install(self, plan: Plan) -> None:
        """Now, or else once the switch can be reached. A plan that fails is not tried again."""
        with self._lock:
            if self._controller:
                self._install(self._controller, plan)
            self._wanted = plan

    def restore(self, plan: Plan) -> None:
        """As `install`, but it goes on trying by itself."""
        with self._lock, suppress(MobiusError):
            self._wanted = plan
            self.install(plan)

    def block(self, addresses: AddressList) -> None:
        """Now, or else once the switch can be reached."""
        with self._lock:
            self._blocked, self._blocks_written = addresses, False
            if self._controller:
                self._write_blocks(self._controller)

    def set_dead_ports(self, ports: frozenset[int]) -> None:
        with self._lock, suppress(MobiusError):  # the balancer tries again by itself
            self._dead_ports = ports
            if balancer := self._working():
                self._place_cores(balancer)

    def drain(self, core: Core) -> None:
        with self._lock:
            if balancer := self._working():
                balancer.drain(core)

    def shunt(self, flow: Flow, shunted: bool) -> None:
        with self._lock:
            if balancer := self._working():
                done = set_shunted(balancer.controller.connection, flow, shunted)
                if shunted and not done:
                    raise MobiusError(f"{self.address}: another flow holds this one's table entry")

    def top_flows(self) -> list[dict[str, Any]]:
        with self._lock:
            flows = balancer.top_flows() if (balancer := self._working()) else []
        return [{"switch": self.address} | flow._asdict() for flow in flows]

    def hits(self) -> hits.Hits:
        with self._lock:
            total = self._earlier_hits.copy()
            if balancer := self._working():
                controller = balancer.controller
                total.update(hits.read_hits(controller, self._installed, controller.bank))
            return total

    def cores(self) -> list[dict[str, Any]]:
        with self._unless_busy() as balancer:
            if balancer:
                return [core._asdict() for core in balancer.cores()]
        return list(self._readings["cores"])

    def read_switch(self) -> tuple[dict[str, Any], ledger.SwitchReading | None]:
        """Its statistics and, if it could be read just now, what the ledger needs."""
        reading = None
        with self._unless_busy() as balancer:
            if balancer:
                reading = self._read(balancer)
        stats = {
            "address": self.address,
            "state": self.role if reading or self.role != "primary" else self._shown_role(),
            "message": self._status.message,
            "connections": self._connections,
            **self._readings,
        }
        return stats, reading

    def _shown_role(self) -> str:
        """It may have become primary since it could not be read."""
        return "primary" if self._readings["switch"] else "installing"

    def _read(self, balancer: Balancer) -> ledger.SwitchReading:
        endpoint = self._endpoint
        given = balancer.given(sorted(self._host_cores)) if endpoint.packet_ins else {}
        readings = {
            "switch": as_json(balancer.controller.counters.totals(endpoint.header_bytes)),
            "cores": [core._asdict() for core in balancer.cores()],
            "unserved": balancer.unserved(),
        }
        interfaces = endpoint.interfaces()
        shown = [{key: each[key] for key in _LINK_KEYS if key in each} for each in interfaces]
        self._readings = readings | {"interfaces": shown}
        counted = [each for each in interfaces if "kernel_packets" in each]
        stood_by, self._stood_by = self._stood_by, False
        return ledger.SwitchReading(
            statistics.of_switch(readings, counted, given),
            self._loading,
            stood_by,
            statistics.of_links(counted),
        )

    def read_host(self) -> tuple[dict[str, Any], ledger.Counts]:
        """The controller's statistics, and what the ledger needs."""
        host, port = self.host.stats(), constants.CPU_PORT
        if packet_ins := self._endpoint.packet_ins:
            refused = packet_ins.overflowed
            counts = statistics.of_host(host, port, packet_ins.arrived, refused)
        else:  # each worker calls its own switch, so nothing is lost between them
            refused, given = 0, {ledger.given(port << 3): host["packets"]}
            counts = {**statistics.of_host(host, port, host["packets"], refused), **given}
        return {"host": host, "not_received": refused}, counts

    def catch_up(self) -> bool:
        """Waits until all that the switch has given its hosts has arrived. False if it cannot."""
        try:
            if controller := self._controller:
                controller.connection.exchange(b"")
        except MobiusError:
            return False
        return True

    def finish(self) -> None:
        """Leave no packet waiting for this controller."""
        self._stopping.set()
        for step in (self.host.retire, self.host.close):
            step()
            with self._unless_busy() as balancer:
                if balancer:
                    balancer.controller.connection.exchange(b"")
                    self._log_acl_events()

    def close(self) -> None:
        self._stopping.set()
        self._endpoint.close()

    def _working(self) -> Balancer | None:
        return self._balancer if self.role == "primary" else None

    @contextmanager
    def _unless_busy(self) -> Iterator[Balancer | None]:
        """For work that is not worth a long wait or an error."""
        if not self._lock.acquire(timeout=_BUSY_SECONDS):
            yield None
            return
        try:
            with suppress(MobiusError):
                yield self._working()
        finally:
            self._lock.release()

    def _run(self, on_election: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                with self._endpoint.connected() as remote:
                    self._attend(remote, on_election)
            except MobiusError as error:
                if not self._stopping.is_set():
                    self._status.set(f"{error}; trying again")
                    self._stopping.wait(_RETRY_SECONDS)

    def _attend(self, remote: Attachment, on_election: Callable[[], None]) -> None:
        self._connections += 1
        try:
            next_check = 0.0
            while True:
                remote.check()
                if self._stopping.is_set():
                    pass  # the connection is needed until `close`
                elif not remote.primary.is_set():
                    self._resign("standby")
                    self._stood_by = True
                    self._status.set(f"{self.address}: standing by; another controller is primary")
                elif not self._controller or time.monotonic() >= next_check:
                    if not self._controller:
                        on_election()
                    self._repair(remote)
                    next_check = time.monotonic() + _CHECK_SECONDS
                self._follow_ports()
                self._log_acl_events()
                remote.lost.wait(FOLLOW_SECONDS)
        finally:
            self._resign("connecting")

    def _follow_ports(self) -> None:
        with suppress(MobiusError):  # the connection's loss is told of elsewhere
            links = self._endpoint.interfaces() if self._endpoint.packet_ins else ()
            down = frozenset(each["port"] for each in links if each["state"] != "up")
            if down != self._down_ports:
                for each in links:
                    if each["port"] in down ^ self._down_ports:
                        tell(f"{self.address}: link {each['name']}: {each['state']}")
                with self._lock:
                    self._down_ports = down
                    self.set_dead_ports(self._dead_ports)

    def _resign(self, role: str) -> None:
        with self._lock:
            self.role, self._controller, self._readings = role, None, _NO_READINGS
            self._earlier_hits.clear()

    def _repair(self, remote: Attachment) -> None:
        with self._lock:
            # The question also finds a connection that has died in silence.
            needs_loading = remote.cookie() != self._pipeline.cookie
            if needs_loading or not self._controller:
                self._resign("installing")
                if needs_loading:
                    self._loading = secrets.token_hex(8)
                self._controller = Controller(remote, self._pipeline)
                self._blocks_written = False
            try:
                self._write_blocks(self._controller)  # before a new switch forwards anything
                if self.role != "primary" or self._installed is not self._wanted:
                    self._install(self._controller, self._wanted)
                elif balancer := self._balancer:
                    for news in balancer.tick(time.monotonic()):
                        tell(f"{self.address}: {news}")
            except MobiusError as error:
                self._status.set(f"{error}; trying again")

    def _write_blocks(self, controller: Controller) -> None:
        if not self._blocks_written:
            controller.block(self._blocked)
            self._blocks_written = True

    def _log_acl_events(self) -> None:
        with self._lock:
            if controller := self._controller:
                events = controller.acl_events
                for event in events.describe(events.take(), time.time_ns()):
                    self._log.events.write(event)

    def _install(self, controller: Controller, plan: Plan) -> None:
        first = self.role != "primary"
        self._balancer = balancer = self._balancer or Balancer(controller, plan.state.drained_cores)
        balancer.controller = controller
        before, bank = self._installed, None if first else controller.bank
        changed = balancer.install(plan.deployment)
        self._installed = plan
        self._host_cores |= {c.id for c in plan.cores if c.number >= constants.FIRST_HOST_PORT}
        self._place_cores(balancer)
        if first:
            self._endpoint.begin()
        if first or changed:
            controller.connection.exchange(b"")  # no packet of the old policy is left
        if bank is None:
            for flow in plan.state.shunted:
                set_shunted(controller.connection, flow, True)
            found = "installed the policy" if changed else "the switch already runs the policy"
            self._status.set(f"{self.address}: primary; {found}")
            self.role = "primary"
        elif changed:
            self._earlier_hits.update(hits.read_hits(controller, before, bank))
            self._earlier_hits = hits.still_listed(self._earlier_hits, plan)

    def _place_cores(self, balancer: Balancer) -> None:
        plan = self._installed
        for core in balancer.drained - plan.state.drained_cores:
            balancer.undrain(core)
        for core in plan.state.drained_cores - balancer.drained:
            with suppress(MobiusError):  # the policy no longer has it, or has no other
                balancer.drain(core)
        for core in plan.cores:
            balancer.set_alive(core, core.number not in self._dead_ports | self._down_ports)

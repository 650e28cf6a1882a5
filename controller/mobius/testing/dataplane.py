"""A switch under test: its controller, and PTF's data plane on its ports."""

import logging
import socket
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, SupportsBytes

from ptf.dataplane import DataPlane

from mobius._shared.batch import unpack
from mobius.compiler.deployment import prepare
from mobius.compiler.profile import Profile
from mobius.compiler.program import Program
from mobius.pipeline import constants as c
from mobius.policy.model import Policy
from mobius.runtime.controller import Controller
from mobius.runtime.counters import Count, Counters
from mobius.runtime.frames import Report, names
from mobius.runtime.remote import Remote

PATIENCE = 120  # seconds; only a failing test waits that long
_SO_RCVBUFFORCE = 33


class Wiring(NamedTuple):
    controller: Controller
    profile: Profile
    interfaces: Mapping[int, str]  # this machine's end of the link to each port


@dataclass
class Seen:
    """What came of some frames."""

    frames: dict[int, list[bytes]]  # by port; from 256 up, they start with the host header
    counted: Counters  # by how much each counter grew

    @property
    def reports(self) -> list[Report]:
        host_ports = [port for port in self.frames if port >= c.FIRST_HOST_PORT]
        return [Report.read(frame) for port in host_ports for frame in self.frames[port]]

    @property
    def dropped(self) -> dict[str, int]:
        return _nonzero(self.counted.dropped)

    @property
    def uncertain(self) -> dict[str, int]:
        return _nonzero(self.counted.uncertain)

    def reasons(self) -> list[str | None]:
        """Each report's reason for being uncertain, or None."""
        return [names("UNCERTAIN_").get(report.uncertain) for report in self.reports]


def _nonzero(counts: Mapping[str, Count]) -> dict[str, int]:
    return {reason: count.packets for reason, count in counts.items() if count.packets}


def _minus(after: Any, before: Any) -> Any:
    if isinstance(after, dict):
        return {key: _minus(after[key], before[key]) for key in after}
    if isinstance(after, Count):
        return Count(after.packets - before.packets, after.bytes - before.bytes)
    return after - before


class Rig:
    def __init__(
        self, controller: Controller, profile: Profile, interfaces: Mapping[int, str]
    ) -> None:
        self.controller, self.profile = controller, profile
        logging.getLogger("dataplane").setLevel(logging.WARNING)
        self.dataplane = DataPlane({"platform": "eth", "qlen": 10**6, "socket_recv_size": 16384})
        for port, name in interfaces.items():
            self.dataplane.port_add(name, 0, port)
            self.dataplane.ports[0, port].socket.setsockopt(
                socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24
            )

    def install(self, policy: Policy, profile: Profile | None = None) -> Program:
        program = prepare(policy._definition, profile or self.profile).program
        self.controller.install(program)
        return program

    def run(
        self, frames: Iterable[SupportsBytes | tuple[int, SupportsBytes]], port: int = 1
    ) -> Seen:
        """Send frames back to back, and collect all that comes of them. An item may be a pair of
        its port and frame. Every call checks that the counters add up."""
        before = self.controller.counters.totals()
        sent = [item if isinstance(item, tuple) else (port, item) for item in frames]
        for number, frame in sent:
            self.dataplane.send(0, number, bytes(frame))
        return self.collect(before, len(sent))

    def talk(self, connection: Any, frames: Sequence[bytes]) -> Seen:
        """As `run`, with the server's frames on port 2. BMv2 reads its ports in no fixed order, so
        a change of direction waits for what was sent before."""
        before = self.controller.counters.totals()
        client_port, last = connection.client[1].to_bytes(2), 1
        for index, frame in enumerate(frames):
            ports_at = 14 + 4 * len(connection.vlans) + (40 if ":" in connection.client[0] else 20)
            port = 1 if frame[ports_at : ports_at + 2] == client_port else 2
            if port != last:
                self._await(before, index)
            self.dataplane.send(0, port, frame)
            last = port
        return self.collect(before, len(frames))

    def collect(self, before: Counters, sent: int) -> Seen:
        self._await(before, sent)
        self.controller.connection.exchange(b"")
        counted = self._since(before)
        left = counted.forwarded.packets + counted.consumed.packets
        assert counted.received.packets == left + sum(_nonzero(counted.dropped).values())
        frames: dict[int, list[bytes]] = defaultdict(list)
        deadline = time.monotonic() + PATIENCE
        expected = left + counted.copied.packets + counted.handed_back.packets
        while (arrived := sum(map(len, frames.values()))) < expected:
            assert time.monotonic() < deadline, f"{arrived} of {expected} frames came out"
            for port, frame in self._take(0.01):
                frames[port].append(frame)
        return Seen(dict(frames), counted)

    def strays(self) -> list[tuple[int, bytes]]:
        return list(self._take(0.02))

    def _await(self, before: Counters, sent: int) -> None:
        """Until the switch has taken in that many frames. Barriers are control packets too."""
        deadline = time.monotonic() + PATIENCE
        while True:
            now = self._since(before)
            if now.received.packets + now.handed_back.packets + now.refused + now.control >= sent:
                return
            assert time.monotonic() < deadline, f"{now.received.packets} of {sent} frames came in"
            time.sleep(0.005)

    def _since(self, before: Counters) -> Counters:
        after = self.controller.counters.totals()
        return Counters(
            *(_minus(getattr(after, f.name), getattr(before, f.name)) for f in fields(Counters))
        )

    def _take(self, timeout: float) -> Iterator[tuple[int, bytes]]:
        while isinstance(got := self.dataplane.poll(timeout=timeout), DataPlane.PollSuccess):
            yield got.port, got.packet
            timeout = 0
        connection = self.controller.connection
        assert isinstance(connection, Remote)
        for record in unpack(connection.receive(0)):
            yield c.CPU_PORT, record.frame

    def close(self) -> None:
        self.dataplane.kill()

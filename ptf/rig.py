"""A switch under test: its controller, and PTF's data plane on its ports."""

import logging
import os
import socket
import time
from collections import defaultdict
from dataclasses import dataclass, fields

from ptf.dataplane import DataPlane

from mobius._shared.batch import unpack
from mobius.compiler.deployment import prepare
from mobius.compiler.profile import TOFINO, V1MODEL
from mobius.pipeline import constants as c
from mobius.runtime.counters import Count, Counters
from mobius.runtime.frames import Report, names

TARGET = os.environ.get("TARGET", "embedded")
PROFILE = TOFINO if TARGET == "tofino" else V1MODEL
PATIENCE = 120  # seconds; only a failing test waits that long
_SO_RCVBUFFORCE = 33


@dataclass
class Seen:
    """What came of some frames."""

    frames: dict  # by port, in order; from port 256 up they start with the host header
    counted: Counters  # by how much each counter grew

    @property
    def reports(self):
        host_ports = [port for port in self.frames if port >= c.FIRST_HOST_PORT]
        return [Report.read(frame) for port in host_ports for frame in self.frames[port]]

    @property
    def dropped(self):
        return _nonzero(self.counted.dropped)

    @property
    def uncertain(self):
        return _nonzero(self.counted.uncertain)

    def reasons(self):
        """Each report's reason for being uncertain, or None."""
        return [names("UNCERTAIN_").get(report.uncertain) for report in self.reports]


def _nonzero(counts):
    return {reason: count.packets for reason, count in counts.items() if count.packets}


def _minus(after, before):
    if isinstance(after, dict):
        return {key: _minus(after[key], before[key]) for key in after}
    if isinstance(after, Count):
        return Count(after.packets - before.packets, after.bytes - before.bytes)
    return after - before


class Rig:
    def __init__(self, controller, profile, interfaces):
        self.controller, self.profile = controller, profile
        logging.getLogger("dataplane").setLevel(logging.WARNING)
        self.dataplane = DataPlane({"platform": "eth", "qlen": 10**6, "socket_recv_size": 16384})
        for port, name in interfaces.items():
            self.dataplane.port_add(name, 0, port)
            self.dataplane.ports[0, port].socket.setsockopt(
                socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24
            )

    def install(self, policy, profile=None):
        program = prepare(policy._definition, profile or self.profile).program
        self.controller.install(program)
        return program

    def run(self, frames, port=1):
        """Send frames back to back, and collect all that comes of them. An item may be a pair of
        its port and frame. Every call checks that the counters add up."""
        before = self.controller.counters.totals()
        sent = [item if isinstance(item, tuple) else (port, item) for item in frames]
        for number, frame in sent:
            self.dataplane.send(0, number, bytes(frame))
        return self.collect(before, len(sent))

    def talk(self, connection, frames):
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

    def collect(self, before, sent):
        self._await(before, sent)
        self.controller.connection.exchange(b"")
        counted = self._since(before)
        left = counted.forwarded.packets + counted.consumed.packets
        assert counted.received.packets == left + sum(_nonzero(counted.dropped).values())
        frames = defaultdict(list)
        deadline = time.monotonic() + PATIENCE
        expected = left + counted.copied.packets + counted.handed_back.packets
        while (arrived := sum(map(len, frames.values()))) < expected:
            assert time.monotonic() < deadline, f"{arrived} of {expected} frames came out"
            for port, frame in self._take(0.01):
                frames[port].append(frame)
        return Seen(dict(frames), counted)

    def strays(self):
        return list(self._take(0.02))

    def _await(self, before, sent):
        """Until the switch has taken in that many frames. Barriers are control packets too."""
        deadline = time.monotonic() + PATIENCE
        while True:
            now = self._since(before)
            if now.received.packets + now.handed_back.packets + now.refused + now.control >= sent:
                return
            assert time.monotonic() < deadline, f"{now.received.packets} of {sent} frames came in"
            time.sleep(0.005)

    def _since(self, before):
        after = self.controller.counters.totals()
        return Counters(
            *(_minus(getattr(after, f.name), getattr(before, f.name)) for f in fields(Counters))
        )

    def _take(self, timeout):
        while isinstance(got := self.dataplane.poll(timeout=timeout), DataPlane.PollSuccess):
            yield got.port, got.packet
            timeout = 0
        for record in unpack(self.controller.connection.receive(0)):
            yield c.CPU_PORT, record.frame

    def close(self):
        self.dataplane.kill()

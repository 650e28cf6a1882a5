"""The embedded switch with a balancer, and cores that finish packets only when told to."""

from mobius import OUT, Match, Policy
from mobius._shared.batch import Record, pack, unpack
from mobius.compiler.deployment import prepare
from mobius.pipeline import constants as c
from mobius.policy.settings import Core
from mobius.runtime.balancer import Balancer
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.frames import Report, progress
from support.host_traffic import SECOND
from support.policies import udp

WORKERS = [256, 257, 258, 259]


def mice(count, port=1000, net=1):
    """One packet of each of that many flows."""
    clients = ((f"10.{net}.{n // 250}.{n % 250}", 2000 + n) for n in range(count))
    return [udp(b"", client, ("192.0.2.1", port)) for client in clients]


def by_port(**services):
    """The first service gets port 1000 and all that is not listed, the second 1001, and so on."""
    policy = Policy(services=services)
    for number, name in enumerate(services):
        policy.set_init(Match(destination_port=1000 + number), OUT, service=name)
    return policy


def moved(before, after):
    return [(old, new) for old, new in zip(before, after, strict=True) if old != new]


class Cluster:
    def __init__(self, policy=None, **services):
        self.controller = Controller(InProcess())
        self.balancer = Balancer(self.controller)
        self.now = SECOND
        self.queued = []  # the reports of packets that no worker has finished
        self.install(policy, **services)

    def install(self, policy=None, **services):
        return self.balancer.install(prepare((policy or by_port(**services))._definition))

    def process(self, frames, port=1):
        batch = pack(Record(port, frame, self.now) for frame in frames)
        return list(unpack(self.controller.connection.exchange(batch)))

    def send(self, frames):
        """The port of each frame that reaches a core."""
        records = [record for record in self.process(frames) if record.port != 2]
        self.queued += [Report.read(r.frame) for r in records if r.port >= c.FIRST_HOST_PORT]
        return [record.port for record in records]

    def finish(self, count=None):
        """The oldest packets, or all."""
        done = self.queued[:count]
        del self.queued[:count]
        assert not self.process([progress(r.core, r.core_sequence) for r in done], WORKERS[0])

    def homes(self, frames):
        """As `send`, with each frame finished before the next."""
        ports = []
        for frame in frames:
            self.finish()
            ports += self.send([frame])
        self.finish()
        return ports

    def tick(self, seconds=1):
        self.now += round(seconds * SECOND)
        return self.balancer.tick(self.now / SECOND)

    def members(self, service):
        return [Core.parse(s.core).number for s in self.balancer.cores() if s.service == service]

"""The experiments of the policy-passes paper.

The P4 program and the balancer decide how many passes each packet makes. Only time is modelled.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from mobius._shared.batch import Record, pack, unpack
from mobius.compiler.deployment import prepare
from mobius.errors import MobiusError
from mobius.policy.match import Match
from mobius.policy.model import DROP, OUT, Policy
from mobius.policy.settings import Hardware
from mobius.runtime.balancer import Balancer
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.frames import Report
from mobius.sim.laps import datagram
from mobius.sim.processor import GAP_BYTES, Device, Finishes, looping, naive

SIZES = (64, 128, 256, 512, 1024, 1514)
USUAL_SIZE = 256  # the paper's, for latency
PRIORITIES = (2, 1, 0)
_LOADS = (0.25, 0.5, 0.6, 0.75, 1, 0.4)
_MOST_PASSES = 32
_MOST_QUEUED_CHUNKS = 512
_QUEUEFULS = 64  # the length of a run, so that a queue that grows has filled in its first half


class Figures(NamedTuple):
    gbps: float  # on the wire, offered the line rate
    latency_ns: float  # of a lone packet, from its first bit


class Row(NamedTuple):
    passes: int
    gbps_by_size: dict[int, float]
    designs: dict[str, Figures | None]  # None if the design has no room for that many policies


class Step(NamedTuple):
    offered_gbps: float
    budgets: list[int]  # these two in the order of PRIORITIES
    cut: list[int]
    packets: int
    gbps: float
    gbps_unadapted: float


class Experiments:
    def __init__(self, device: Device) -> None:
        if device.queue_chunks < device.chunks(SIZES[-1]):
            raise MobiusError(f"the queue must hold the chunks of a {SIZES[-1]}-byte packet")
        if device.queue_chunks > _MOST_QUEUED_CHUNKS:
            raise MobiusError(f"the queue may hold at most {_MOST_QUEUED_CHUNKS} chunks")
        self.device = device
        self.limit = self._hardware(device.gbps).passes
        self.chain = min(_MOST_PASSES, 2 * max(1, self.limit))
        self._connection = InProcess()
        self._controller = Controller(self._connection)

    def sweep(self) -> list[Row]:
        counts = {1, 2, 3, 4, 5, 6, 8, self.limit, self.limit + 1, self.chain}
        return [self._row(count) for count in sorted(counts) if 0 < count <= _MOST_PASSES]

    def _row(self, length: int) -> Row:
        """The extended and the pipelined processor are built for `limit` groups of policies."""
        device, size = self.device, USUAL_SIZE
        Balancer(self._controller).install(prepare(_chain(length, length)._definition))
        made = {each: self._send(each) for each in SIZES}
        by_size = {each: self._gbps(looping(device, each, made[each])) for each in SIZES}
        passes, once = made[size], [1] * len(made[size])
        designs: dict[str, Figures | None] = {
            "mobius": Figures(by_size[size], self._ns(looping(device, size, passes[:1]))),
            "naive": Figures(
                self._gbps(naive(device, size, passes)), self._ns(naive(device, size, passes[:1]))
            ),
        }
        for name, stages in (("extended", 1), ("pipelined", self.limit)):
            designs[name] = None
            if length <= self.limit:
                designs[name] = Figures(
                    self._gbps(looping(device, size, once, stages=stages)),
                    self._ns(looping(device, size, [1], stages=stages)),
                )
        return Row(length, by_size, designs)

    def adapt(self) -> list[Step]:
        """Three equal streams take a chain that is too long for the line rate."""
        device, size = self.device, USUAL_SIZE
        planned = self._hardware(device.clock_mhz * device.chunk_bits / 1000 / (self.chain + 0.5))
        balancer = Balancer(self._controller)
        balancer.install(prepare(_chain(self.chain, planned)._definition))
        now = 0.0
        balancer.tick(now)
        steps = []
        for load in _LOADS:
            period = (size + GAP_BYTES) * 8 / (device.gbps * 1e9 * load)
            now += period * len(self._send(size))
            balancer.tick(now)  # it has now seen this load for one interval
            budgets, before = balancer.budgets, balancer.cut()
            passes = self._send(size)
            after = balancer.cut()
            now += period * len(passes)
            balancer.tick(now)
            step = Step(
                device.gbps * load,
                [budgets[priority] for priority in PRIORITIES],
                [after[priority] - before[priority] for priority in PRIORITIES],
                len(passes),
                load * self._gbps(looping(device, size, passes, load)),
                load * self._gbps(looping(device, size, [self.chain] * len(passes), load)),
            )
            steps.append(step)
        return steps

    def _hardware(self, gbps: float) -> Hardware:
        return Hardware(
            clock_mhz=self.device.clock_mhz, chunk_bits=self.device.chunk_bits, gbps=gbps
        )

    def _send(self, size: int) -> list[int]:
        """One run's packets through the switch, and the passes that each made."""
        rounds = _QUEUEFULS * self.device.queue_chunks // self.device.chunks(size)
        streams = [Record(1, datagram(1, 1, 1 + p).ljust(size, b"\0")) for p in PRIORITIES]
        batch = pack(itertools.chain.from_iterable([streams] * rounds))
        return [Report.read(r.frame).passes for r in unpack(self._connection.exchange(batch))]

    def _gbps(self, finishes: Finishes) -> float:
        steady: Sequence[int | None] = finishes[len(finishes) // 2 :]
        return self.device.gbps * (1 - steady.count(None) / len(steady))

    def _ns(self, finishes: Finishes) -> float:
        assert finishes[0] is not None  # a queue holds any one packet
        return finishes[0] * 1000 / self.device.clock_mhz


def _chain(length: int, budget: int | Hardware) -> Policy:
    """No packet matches, so each takes the whole chain; and a core is told what became of it."""
    policy = Policy(passes=budget, ports={"pairs": []}, services={"all": {}})
    for priority in PRIORITIES:
        policy.set_init(Match(destination_port=1 + priority), 1, priority=priority)
    for number in range(1, length + 1):
        policy.set_memory(
            number, Match(protocol="tcp"), DROP, number + 1 if number < length else OUT
        )
    return policy

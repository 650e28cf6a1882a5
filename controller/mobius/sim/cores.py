"""The paper's network processor, and the schedulers that LAPS is compared with.

Times are in microseconds.
"""

import heapq
import zlib
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from mobius.pipeline import constants
from mobius.sim.traffic import Packet

CORES = 16
QUEUE = 32
THRESHOLD = QUEUE // 2  # the paper gives none
SERVICES = {  # a packet's time, and what each 64 bytes add to it
    "vpn-out": (3.7, 0.23),
    "forward": (0.5, 0),
    "scan": (3.53, 0),
    "vpn-in": (5.8, 0.21),
}
_TIMES = tuple(SERVICES.values())
_MIGRATION_PENALTY = 0.8
_COLD_CACHE_PENALTY = 10


@dataclass
class Counts:
    """In packets."""

    offered: int = 0
    dropped: int = 0
    reordered: int = 0  # finished before an earlier packet of their flow
    migrated: int = 0  # ran on another core than their flow's last
    cold: int = 0  # ran on a core whose last packet was another service's

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))


class Cores:
    def __init__(self, penalties: bool = True) -> None:
        self.counts = Counts()
        self.finished = [0] * CORES  # the sequence number of each one's last finished packet
        self._queues: list[deque[tuple[float, int]]] = [deque() for _ in range(CORES)]
        self._services: list[int | None] = [None] * CORES
        self._flows: dict[tuple[int, int], tuple[int, float]] = {}  # last core, latest finish
        self._penalties = penalties

    def backlog(self, core: int, now: float) -> int:
        queue = self._queues[core]
        while queue and queue[0][0] <= now:
            self.finished[core] = queue.popleft()[1]
        return len(queue)

    def offer(self, core: int, packet: Packet, sequence: int = 0) -> None:
        if self.backlog(core, packet.time) >= QUEUE:
            self.drop()
        else:
            queue = self._queues[core]
            queue.append((self.run(core, packet, queue[-1][0] if queue else packet.time), sequence))

    def drop(self) -> None:
        self.counts.offered += 1
        self.counts.dropped += 1

    def run(self, core: int, packet: Packet, start: float) -> float:
        """Returns when the packet is finished."""
        counts = self.counts
        _, service, flow, size = packet
        last_core, latest = self._flows.get((service, flow), (core, 0))
        migrated = last_core != core
        cold = self._services[core] not in (service, None)
        fixed, per_chunk = _TIMES[service]
        finish = start + fixed + per_chunk * size / 64
        if self._penalties:
            finish += migrated * _MIGRATION_PENALTY + cold * _COLD_CACHE_PENALTY
        counts.offered += 1
        counts.reordered += finish < latest
        counts.migrated += migrated
        counts.cold += cold
        self._services[core] = service
        self._flows[service, flow] = core, max(finish, latest)
        return finish


def first_come_first_served(packets: Iterable[Packet], penalties: bool = True) -> Counts:
    """One queue, as long as all the cores' together. The first free core takes its head."""
    cores = Cores(penalties)
    free = [(0.0, core) for core in range(CORES)]
    unfinished: list[float] = []
    for packet in packets:
        while unfinished and unfinished[0] <= packet.time:
            heapq.heappop(unfinished)
        if len(unfinished) >= CORES * QUEUE:
            cores.drop()
            continue
        since, core = free[0]
        finish = cores.run(core, packet, max(since, packet.time))
        heapq.heapreplace(free, (finish, core))
        heapq.heappush(unfinished, finish)
    return cores.counts


def static_hash(packets: Iterable[Packet], by_service: bool) -> Counts:
    """A flow stays on the core that it hashes to, as with a NIC's RSS."""
    cores, each = Cores(), CORES // len(SERVICES)
    for packet in packets:
        hashed = zlib.crc32(packet.flow.to_bytes(8), packet.service)
        cores.offer(packet.service * each + hashed % each if by_service else hashed % CORES, packet)
    return cores.counts


def arbitrary_flow_shifting(packets: Iterable[Packet]) -> Counts:
    """Flows hash to bundles. Whichever bundle meets a long queue moves to the shortest."""
    cores = Cores()
    homes = [bundle % CORES for bundle in range(constants.BUNDLES)]
    for packet in packets:
        bundle = zlib.crc32(packet.flow.to_bytes(8), packet.service) % constants.BUNDLES
        if (backlog := cores.backlog(homes[bundle], packet.time)) >= THRESHOLD:
            backlogs = [cores.backlog(core, packet.time) for core in range(CORES)]
            if min(backlogs) < backlog:
                homes[bundle] = backlogs.index(min(backlogs))
        cores.offer(homes[bundle], packet)
    return cores.counts

"""The P4 program and the balancer, in front of the modelled cores."""

import itertools
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from mobius._shared.batch import Record, pack
from mobius.compiler.deployment import prepare
from mobius.pipeline import constants
from mobius.policy.match import Match
from mobius.policy.model import OUT, Policy
from mobius.runtime import frames
from mobius.runtime.balancer import Balancer
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.sim.cores import CORES, SERVICES, THRESHOLD, Cores, Counts
from mobius.sim.traffic import Packet

REPORT_EVERY = 2  # microseconds, as are the next two
TICK_EVERY = 100
_IDLE = 10
_DETECTOR_MEMORY = 2 * constants.AGEING_SAMPLES  # packets
_SERVER = bytes([192, 0, 2, 1])
_FIRST_PORT = 5000  # the server's, for the first service
_DATAGRAM = struct.Struct("!12xHBxH5xB2xI4sHHH2x")
# Of an output record, with its head: to_host_t's core and core_sequence.
_STEERED = struct.Struct(f"!16x40xH2xI32x{_DATAGRAM.size}x")


@dataclass(frozen=True)
class Run:
    counts: Counts
    top_found: list[int]  # at each check: how many of the true top flows the detector held
    allocation: list[tuple[float, list[int]]]  # from each time on: each service's cores


def datagram(client: int, client_port: int, port: int) -> bytes:
    """The headers of a UDP packet. Its size matters only to the modelled hardware."""
    return _DATAGRAM.pack(0x0800, 0x45, 28, 17, client, _SERVER, client_port, port, 8)


def _client(flow: int) -> tuple[int, int]:
    """An address in 10/8 and a high port. No two flows of a run have the same."""
    scattered = flow * 0x9E3779B97F % (1 << 39)
    return 10 << 24 | scattered >> 15, 1 << 15 | scattered & 0x7FFF


@lru_cache(1 << 17)
def _frame(service: int, flow: int) -> bytes:
    return datagram(*_client(flow), _FIRST_PORT + service)


def _policy(services: Sequence[int], safe: bool) -> Policy:
    """The cores start evenly divided."""
    names, each = list(SERVICES), CORES // len(services)
    settings = {"stateful": False, "safe": safe, "threshold": THRESHOLD, "idle": _IDLE / 1e6}
    ports = iter(range(constants.FIRST_HOST_PORT, constants.FIRST_HOST_PORT + CORES))
    listed = {names[s]: {"cores": list(itertools.islice(ports, each))} | settings for s in services}
    policy = Policy(ports={"pairs": []}, services=listed)
    for service in services:
        policy.set_init(Match(destination_port=_FIRST_PORT + service), OUT, service=names[service])
    return policy


def run_laps(packets: Sequence[Packet], safe: bool, services: Sequence[int] = (0, 1, 2, 3)) -> Run:
    connection = InProcess()
    balancer = Balancer(Controller(connection))
    balancer.install(prepare(_policy(services, safe)._definition))
    cores = Cores()
    reported = list(cores.finished)
    top_found, allocation = [], [(0.0, _allocation(balancer))]
    next_tick = sent = checked = 0

    for window, group in itertools.groupby(packets, lambda p: int(p.time // REPORT_EVERY)):
        now = window * REPORT_EVERY
        if now >= next_tick:
            next_tick = now + TICK_EVERY
            if balancer.tick(now / 1e6):
                allocation.append((now, _allocation(balancer)))
            if sent >= checked + _DETECTOR_MEMORY:
                checked = sent
                top_found.append(_top_found(balancer, packets[sent - _DETECTOR_MEMORY : sent]))

        records = []
        for core in range(CORES):
            cores.backlog(core, now)
            if cores.finished[core] != reported[core]:
                reported[core] = cores.finished[core]
                port = constants.FIRST_HOST_PORT + core
                records.append(Record(port, frames.progress(port << 3, reported[core]), now * 1000))
        arrivals = list(group)
        records += (Record(1, _frame(p.service, p.flow), now * 1000) for p in arrivals)
        steered = _STEERED.iter_unpack(connection.exchange(pack(records)))
        for packet, (core_id, sequence) in zip(arrivals, steered, strict=True):
            cores.offer((core_id >> 3) - constants.FIRST_HOST_PORT, packet, sequence)
        sent += len(arrivals)
    return Run(cores.counts, top_found, allocation)


def _allocation(balancer: Balancer) -> list[int]:
    counts = Counter(status.service for status in balancer.cores())
    return [counts[name] for name in SERVICES]


def _top_found(balancer: Balancer, recent: Sequence[Packet]) -> int:
    true = Counter((p.service, p.flow) for p in recent).most_common(constants.TOP_FLOWS)
    held = {(flow.addresses[0], flow.ports) for flow in balancer.top_flows()}
    found = 0
    for (service, flow), _ in true:
        address, port = _client(flow)
        found += (".".join(map(str, address.to_bytes(4))), (port, _FIRST_PORT + service)) in held
    return found

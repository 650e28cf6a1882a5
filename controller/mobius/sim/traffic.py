"""Packets for the steering experiments: which flow, how long, and when."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from mobius._shared.batch import unpack
from mobius.errors import MobiusError
from mobius.pipeline.host_headers import FromHost
from mobius.plugin import Packet as Decoded

SECONDS = 60  # of each of the paper's traces
_CONCURRENT_FLOWS = 10_000  # of each service
_LIFETIME = 30
_IMIX = (64,) * 7 + (576,) * 4 + (1500,)
_MOST_CAPTURED = 1_000_000

Rates = Callable[[int], Sequence[float]]
"""Each service's millions of packets a second, in one second of the paper's time."""


class Packet(NamedTuple):
    time: float  # microseconds
    service: int
    flow: int  # within its service
    size: int


class Flows(Protocol):
    def draw(self, service: int, second: int, count: int) -> Iterable[tuple[int, int]]:
        """The flow and size of a service's next packets."""


class Trend(NamedTuple):
    """The paper's equation 1, with a sine for the season."""

    base: float
    slope: float
    swing: float
    period: float
    noise: float

    def rate(self, second: int, dice: random.Random) -> float:
        season = self.swing * math.sin(2 * math.pi * second / self.period)
        return max(0, self.base + self.slope * second + season + dice.gauss(0, self.noise))


PARAMETER_SETS = (  # its Table IV
    (
        Trend(1, 0.03, 0.3, 40, 0.1),
        Trend(1.8, -0.025, 0.1, 25, 0.05),
        Trend(0.5, 0.01, 0.07, 60, 0.25),
        Trend(0.3, 0.005, 0.09, 600, 0.3),
    ),
    (
        Trend(1.5, 0.002, 0.3, 100, 0.3),
        Trend(1.3, -0.02, 0.15, 25, 0.05),
        Trend(1, 0.004, 0.25, 30, 0.25),
        Trend(0.7, 0.01, 0.18, 200, 0.3),
    ),
)


class HeavyTailed:
    """The nth flow has 1/n of the first one's rate. One that ends is replaced by a new one."""

    def __init__(self, dice: random.Random) -> None:
        self._dice = dice
        self._ranks = range(_CONCURRENT_FLOWS)
        self._weights = list(itertools.accumulate(1 / (rank + 1) for rank in self._ranks))
        self._ages = [dice.randrange(_LIFETIME) for _ in self._ranks]
        self._salt = dice.getrandbits(32)

    def draw(self, service: int, second: int, count: int) -> Iterable[tuple[int, int]]:
        ranks = self._dice.choices(self._ranks, cum_weights=self._weights, k=count)
        flows = (
            self._salt
            + (second + self._ages[rank - service]) // _LIFETIME * len(self._ranks)
            + rank
            for rank in ranks
        )
        return zip(flows, self._dice.choices(_IMIX, k=count), strict=True)


class Replayed:
    """Each service goes round a capture's IP packets, from a place of its own."""

    def __init__(self, packets: Sequence[tuple[int, int]], dice: random.Random) -> None:
        starts = [dice.randrange(len(packets)) for _ in PARAMETER_SETS[0]]
        self._rounds = [itertools.islice(itertools.cycle(packets), at, None) for at in starts]

    def draw(self, service: int, second: int, count: int) -> Iterable[tuple[int, int]]:
        return itertools.islice(self._rounds[service], count)


def read_flows(batches: Iterable[bytes]) -> list[tuple[int, int]]:
    """The flow and size of a capture's first IP packets."""
    numbers: dict[object, int] = {}
    packets = []
    for record in (record for batch in batches for record in unpack(batch)):
        captured = FromHost.read(record.frame)
        size = captured.wire_length
        if flow := Decoded(captured.frame, size, 0, 0, 0, False, False).flow:
            key = flow[0], frozenset([flow[1:3], flow[3:5]])
            packets.append((numbers.setdefault(key, len(numbers)), size))
            if len(packets) == _MOST_CAPTURED:
                break
    if not packets:
        raise MobiusError("the capture has no IP packet")
    return packets


def generate(
    rates: Rates, flows: Flows, compression: int, dice: random.Random, seconds: int = SECONDS
) -> list[Packet]:
    """Poisson arrivals at the true rates. Only the time for which each rate holds is compressed."""
    step = 1e6 / compression
    packets: list[Packet] = []
    for second in range(seconds):
        for service, rate in enumerate(rates(second)):
            times = []
            time = second * step
            while rate and (time := time + dice.expovariate(rate)) < (second + 1) * step:
                times.append(time)
            drawn = flows.draw(service, second, len(times))
            packets += (Packet(t, service, *rest) for t, rest in zip(times, drawn, strict=True))
    packets.sort()
    return packets

"""The experiments of the paper on locality-aware packet scheduling (LAPS)."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mobius.sim import traffic
from mobius.sim.cores import (
    SERVICES,
    Counts,
    arbitrary_flow_shifting,
    first_come_first_served,
    static_hash,
)
from mobius.sim.laps import run_laps
from mobius.sim.traffic import Packet, Rates, Trend

SCHEDULERS = ("fcfs", "afs", "rss", "rss-by-service", "laps", "laps-safe")
_SWEPT_MPPS = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5)
_SWEPT_SECONDS = 10


class Comparison(NamedTuple):
    sets: dict[str, list[Counts]]  # by scheduler, for each parameter set
    top_found: list[int]

    def total(self, scheduler: str) -> Counts:
        return sum(self.sets[scheduler], Counts())


class Dynamics(NamedTuple):
    """By service, over the paper's seconds."""

    mpps: dict[str, list[float]]
    cores: dict[str, list[tuple[float, int]]]


@dataclass(frozen=True)
class Experiments:
    seed: int
    compression: int
    captured: Sequence[tuple[int, int]] | None = None

    def compare(self) -> Comparison:
        """Its Figure 11."""
        result = Comparison({name: [] for name in SCHEDULERS}, [])
        for number, trends in enumerate(traffic.PARAMETER_SETS):
            packets = self._packets(f"set {number}", self._noisy(trends, number))
            laps = run_laps(packets, safe=False)
            result.sets["fcfs"].append(first_come_first_served(packets))
            result.sets["afs"].append(arbitrary_flow_shifting(packets))
            result.sets["rss"].append(static_hash(packets, by_service=False))
            result.sets["rss-by-service"].append(static_hash(packets, by_service=True))
            result.sets["laps"].append(laps.counts)
            result.sets["laps-safe"].append(run_laps(packets, safe=True).counts)
            result.top_found.extend(laps.top_found)
        return result

    def throughput(self) -> dict[str, list[tuple[float, float]]]:
        """Its Figure 12: Mpps in and out, with the services equally loaded."""
        curves: dict[str, list[tuple[float, float]]] = {}
        for mpps in _SWEPT_MPPS:
            packets = self._packets(f"{mpps} Mpps", _even(mpps), _SWEPT_SECONDS)
            tallies = {
                "fcfs": first_come_first_served(packets),
                "afs": arbitrary_flow_shifting(packets),
                "rss": static_hash(packets, by_service=False),
                "laps": run_laps(packets, safe=False).counts,
                "laps-safe": run_laps(packets, safe=True).counts,
                "ideal": first_come_first_served(packets, penalties=False),
            }
            for name, counts in tallies.items():
                delivered = 1 - counts.dropped / max(1, counts.offered)
                curves.setdefault(name, []).append((mpps, mpps * delivered))
        return curves

    def dynamics(self) -> Dynamics:
        """Its Figure 14: two services, each of which is busy when the other is not."""

        def rates(second: int) -> list[float]:
            swing = math.sin(2 * math.pi * second / (traffic.SECONDS / 2))
            return [1.1 + 0.9 * swing, 0, 1.5 - 1.2 * swing, 0]

        services, names = (0, 2), list(SERVICES)
        run = run_laps(self._packets("dynamics", rates), safe=True, services=services)
        steps = [(time * self.compression / 1e6, counts) for time, counts in run.allocation]
        steps.append((traffic.SECONDS, steps[-1][1]))
        return Dynamics(
            {names[s]: [rates(second)[s] for second in range(traffic.SECONDS)] for s in services},
            {names[s]: [(time, counts[s]) for time, counts in steps] for s in services},
        )

    def _noisy(self, trends: Sequence[Trend], number: int) -> Rates:
        dice = random.Random(f"{self.seed} noise {number}")
        return lambda second: [trend.rate(second, dice) for trend in trends]

    def _packets(self, name: str, rates: Rates, seconds: int = traffic.SECONDS) -> list[Packet]:
        dice = random.Random(f"{self.seed} {name}")
        flows = (
            traffic.Replayed(self.captured, dice) if self.captured else traffic.HeavyTailed(dice)
        )
        return traffic.generate(rates, flows, self.compression, dice, seconds)


def _even(mpps: float) -> Rates:
    return lambda _: [mpps / len(SERVICES)] * len(SERVICES)

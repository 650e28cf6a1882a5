"""Services and their cores. Cores go by their IDs here."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from mobius.compiler.entries import Entry, entry
from mobius.pipeline import constants
from mobius.policy.settings import Service

TABLES = ("service_cores", "buckets", "spare_cores", "core_standings")
_ELEPHANT_SAMPLES = 32
_SENSOR_BUFFER = 4  # thresholds: a sensor drops what it cannot buffer, and so catches up


@dataclass(frozen=True)
class CoreMap:
    """A service's buckets, by linear hashing. Each change moves the flows of one bucket."""

    base: int  # how many there were at first
    buckets: tuple[int | None, ...]  # each one's core; None if that has left

    @classmethod
    def of(cls, cores: Sequence[int]) -> Self:
        return cls(len(cores), tuple(cores))

    @property
    def cores(self) -> list[int]:
        return [core for core in self.buckets if core is not None]

    @property
    def span(self) -> int:
        """The range of the hash that split buckets use. The others use half of it."""
        return self.base << (len(self.buckets) // self.base).bit_length()

    def plus(self, core: int) -> Self:
        """The core takes a vacant bucket, or else half of the next one to be split."""
        at = self.buckets.index(None) if None in self.buckets else len(self.buckets)
        return replace(self, buckets=(*self.buckets[:at], core, *self.buckets[at + 1 :]))

    def minus(self, core: int) -> Self:
        """The newest bucket merges back. Any other stays, vacant, so that none is renumbered."""
        if self.buckets[-1] == core and len(self.buckets) > self.base:
            return replace(self, buckets=self.buckets[:-1])
        return replace(self, buckets=tuple(None if c == core else c for c in self.buckets))


@dataclass(frozen=True)
class Layout:
    """Which cores serve which service at one moment."""

    maps: Mapping[str, CoreMap]
    drained: frozenset[int] = frozenset()
    dead: frozenset[int] = frozenset()

    @property
    def cores(self) -> frozenset[int]:
        return frozenset(core for cores in self.maps.values() for core in cores.cores)

    def usable(self, service: str) -> list[int]:
        return [c for c in self.maps[service].cores if c not in self.drained and c not in self.dead]


def shared_cores(services: Mapping[str, Service]) -> dict[int, str]:
    """The cores that may be lent, each with the service that lists it."""
    listings = Counter(core for service in services.values() for core in service.cores)
    return {
        core.id: name
        for name, service in services.items()
        if service.share and not service.sensor
        for core in service.cores
        if listings[core] == 1 and core.port != "cpu"
    }


def steering_entries(services: Mapping[str, Service]) -> Iterator[Entry]:
    """For a switch with no balancer, where a lone core needs no hash, backlog or detector."""
    layout = Layout({n: CoreMap.of([core.id for core in s.cores]) for n, s in services.items()})
    for number, (name, service) in enumerate(services.items()):
        if len(service.cores) == 1 and not service.shunt_elephants:
            yield entry("service_cores", {"service": number}, "use_core", core=service.cores[0].id)
        else:
            yield from _service_entries(number, name, service, layout, ())


def layout_entries(services: Mapping[str, Service], layout: Layout) -> Iterator[Entry]:
    pool = shared_cores(services)
    for number, (name, service) in enumerate(services.items()):
        yield from _service_entries(
            number, name, service, layout, pool if name in pool.values() else ()
        )


def _service_entries(
    number: int, name: str, service: Service, layout: Layout, pool: Collection[int]
) -> Iterator[Entry]:
    cores, usable = layout.maps[name], layout.usable(name)
    if not usable:
        return
    yield _spread_entry(number, service, cores, usable)

    for bucket, core in enumerate(cores.buckets):
        if core is not None and core in usable:
            yield entry("buckets", {"service": number, "bucket": bucket}, "home", core_id=core)
    if len(usable) < len(cores.buckets):
        for part in range(constants.SPARE_SLICES):
            heir = _heir(part, usable)
            yield entry("spare_cores", {"service": number, "slice": part}, "home", core_id=heir)

    for core in sorted({*cores.cores, *pool} - layout.dead):
        standing = constants.STANDING_MEMBER if core in usable else constants.STANDING_LENT
        if core in layout.drained:
            standing = constants.STANDING_DRAINING
        yield entry("core_standings", {"service": number, "core": core}, "stand", rank=standing)


def _heir(part: int, cores: Sequence[int]) -> int:
    """Rendezvous hashing: a slice changes hands only if its core goes, or a new one outbids it."""
    return max(cores, key=lambda core: _bid(part, core))


@cache
def _bid(part: int, core: int) -> bytes:
    return hashlib.sha256(f"{part} {core}".encode()).digest()


def _spread_entry(number: int, service: Service, cores: CoreMap, usable: list[int]) -> Entry:
    cost, most_backlog = 1, 2**32 - 1
    if service.sensor:
        cost = round(1e9 / service.rate) if service.rate else 0
        most_backlog = _SENSOR_BUFFER * service.threshold * cost
    aggressive = _ELEPHANT_SAMPLES
    if service.shunt_elephants:  # that blinds the core, so the flow must be a real part of its load
        aggressive = max(aggressive, constants.AGEING_SAMPLES // (8 * len(usable)))
    return entry(
        "service_cores",
        {"service": number},
        "spread",
        by_addresses=service.key == "addresses",
        stateful=service.stateful,
        safe=service.safe,
        shunt=service.shunt_elephants,
        sensor=service.sensor,
        span=cores.span,
        buckets=len(cores.buckets),
        cost=cost,
        threshold=max(1, service.threshold * cost),
        most_backlog=most_backlog,
        odds=2**32 // service.sample - 1,
        aggressive=aggressive,
        members=sum(usable[n % len(usable)] << 16 * n for n in range(constants.SERVICE_CORES)),
    )

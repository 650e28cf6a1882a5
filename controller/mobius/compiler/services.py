"""How each service is given its packets."""

import itertools
from collections.abc import Iterator, Mapping

from mobius.compiler.entries import Entry, entry
from mobius.errors import Location, MobiusError
from mobius.pipeline import constants
from mobius.policy.settings import Service


def with_workers(services: dict[str, Service], location: Location | None) -> dict[str, Service]:
    """Rules and plugins need workers. If there are only sensors, the controller is one."""
    if not all(service.sensor for service in services.values()):
        return services
    if len(services) == constants.SERVICES:
        message = f"all {constants.SERVICES} services are sensors; rules and plugins need one too"
        raise MobiusError(message, location)
    names = itertools.chain(["default"], (f"default{n}" for n in itertools.count(2)))
    return services | {next(name for name in names if name not in services): Service()}


def shared_sensors(services: Mapping[str, Service], shares: bool) -> set[int]:
    """The ports of sensors that get copies, because the packets themselves go on to workers."""
    return {core.number for s in services.values() if s.sensor and shares for core in s.cores}


def service_entries(services: Mapping[str, Service], holds: bool, shares: bool) -> Iterator[Entry]:
    """If it `shares`, the first service of workers gets the sensors' packets too."""
    listed = list(services.values())
    for number, service in enumerate(listed):
        key, mirror = {"service": number}, service.mode == "mirror"
        if service.sensor and shares:
            workers = next(n for n, each in enumerate(listed) if not each.sensor)
            yield entry("services", key, "share", mirror=mirror, workers=workers)
        else:
            hold = holds and not service.sensor  # a stock sensor hands nothing back
            yield entry("services", key, "serve", mirror=mirror, hold=hold, sensor=service.sensor)

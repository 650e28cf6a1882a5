"""The shape of a plugin graph."""

import graphlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mobius.errors import MobiusError
from mobius.rules.traffic import TrafficSettings

_LARGEST_ID = 0xFFFF


@dataclass(frozen=True, slots=True)
class PluginSpec:
    name: str
    id: int
    use: str  # a built-in's name, an entry point in `mobius.plugins`, or FILE.py:CLASS
    options: Mapping[str, Any] = field(default_factory=dict)
    next: Sequence[str] = ()
    traffic: TrafficSettings = field(default_factory=TrafficSettings)


def order(specs: Iterable[PluginSpec]) -> list[str]:
    """The names, each before those that it leads to. Refuses a graph that is not sound."""
    by_name: dict[str, PluginSpec] = {}
    by_id: dict[int, str] = {}
    for spec in specs:
        if spec.name in by_name:
            raise MobiusError(f"two plugins are named {spec.name}")
        if not 0 <= spec.id <= _LARGEST_ID:
            raise MobiusError(f"plugin {spec.name}: the ID must be 0 to {_LARGEST_ID}")
        if spec.id in by_id:
            raise MobiusError(f"plugins {by_id[spec.id]} and {spec.name} both have ID {spec.id}")
        by_name[spec.name], by_id[spec.id] = spec, spec.name
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for spec in by_name.values():
        graph.add(spec.name)
        for name in spec.next:
            if name not in by_name:
                raise MobiusError(f"plugin {spec.name} leads to {name}, which would not be loaded")
            graph.add(name, spec.name)
    try:
        return list(graph.static_order())
    except graphlib.CycleError as error:
        raise MobiusError(f"plugins form a cycle: {' -> '.join(error.args[1])}") from None

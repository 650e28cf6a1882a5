"""The workers of one process, with their rules and plugins."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mobius._shared import native
from mobius._shared.files import make_folder
from mobius._shared.totals import total
from mobius.compiler.plugins import PluginSpec, order
from mobius.errors import MobiusError
from mobius.host.detection import shown_counts
from mobius.host.plugins import Node, Starter
from mobius.host.settings import worker_settings
from mobius.rules.traffic import TrafficSettings


def open_log(folder: Path, *, live: bool = False) -> native.EventLog:
    return native.EventLog(os.fsencode(make_folder(folder)), live)


def start_all(specs: Sequence[PluginSpec], starter: Starter) -> list[Node]:
    """In the order of the graph. If one fails, those before it are closed."""
    by_name = {spec.name: spec for spec in specs}
    nodes: list[Node] = []
    try:
        nodes.extend(starter.start(by_name[name]) for name in order(specs))
    except MobiusError:
        host = Host(None, starter)
        host.arrange(nodes)
        host.worker.finish()
        raise
    return nodes


class Host:
    """Any thread may call any method. Those that return bytes give frames for the switch.

    In a scan, the workers read captured frames, and a built-in plugin's failure, such as a full
    disk, ends the run. The workers share the rules, and each has its own instance of a plugin.
    """

    def __init__(
        self,
        log: native.EventLog | None,
        starter: Starter,
        workers: int = 1,
        *,
        scans: bool = False,
    ) -> None:
        self._starter, self._scans = starter, scans
        self.merger = native.Merger(log)
        settings = self._plain_settings(TrafficSettings(), workers)
        self.workers = [native.Worker(settings, self.merger, None) for _ in range(workers)]
        self.worker = self.workers[0]
        self._nodes: dict[str, Node] = {}
        self._detecting: Node | None = None
        self._changes, self._graph = threading.Lock(), threading.Lock()

    def _plain_settings(self, traffic: TrafficSettings, workers: int) -> native.WorkerSettings:
        settings = worker_settings(traffic, workers)
        settings.reads_captures = self._scans
        return settings

    def load(self, spec: PluginSpec) -> bytes:
        """Add a plugin, or replace the one of that name. If that fails, nothing changes."""
        with self._changes:
            specs = {name: node.spec for name, node in self._nodes.items()} | {spec.name: spec}
            names = order(specs.values())
            nodes = self._nodes | {spec.name: self._start(spec)}
            return self.arrange([nodes[name] for name in names], newest=nodes[spec.name])

    def _start(self, spec: PluginSpec) -> Node:
        node = self._starter.start(spec)
        others = self.workers[1:] if node.plugin else ()
        return replace(node, copies=tuple(self._starter.start(spec).plugin for _ in others))

    def unload(self, name: str) -> bytes:
        with self._changes:
            if name not in self._nodes:
                raise MobiusError(f"no plugin is named {name}")
            names = order(node.spec for node in self._nodes.values() if node.spec.name != name)
            return self.arrange([self._nodes[each] for each in names])

    def arrange(self, nodes: Sequence[Node], newest: Node | None = None) -> bytes:
        """Run these, which are in the order of the graph, and close all others."""
        places = {node.spec.name: place for place, node in enumerate(nodes)}
        edges = [[places[name] for name in node.spec.next if name in places] for node in nodes]
        with self._graph:
            self._set_rules(nodes, newest)
            self._nodes = {node.spec.name: node for node in nodes}
            return b"".join(
                worker.set_plugins(
                    [
                        (n.spec.id, to, n.plugin_of(index))
                        for n, to in zip(nodes, edges, strict=True)
                    ],
                    self._scans,
                )
                for index, worker in enumerate(self.workers)
            )

    def _set_rules(self, nodes: Sequence[Node], newest: Node | None) -> None:
        """Every `use: rules` of a graph has the same rules, but for the moment of a change."""
        preferred = (newest, self._detecting, *nodes)
        self._detecting = next(
            (
                each
                for each in preferred
                if each and each.detection and any(each is n for n in nodes)
            ),
            None,
        )
        if self._detecting and (detection := self._detecting.detection):
            rules, settings = self._detecting.rules, detection.settings(len(self.workers))
            settings.reads_captures = self._scans
        else:
            traffic = nodes[0].spec.traffic if nodes else TrafficSettings()
            rules, settings = None, self._plain_settings(traffic, len(self.workers))
        for worker in self.workers:
            worker.set_rules(rules, settings)

    def save_datasets(self) -> None:
        self._starter.datasets.save()

    def plugins(self) -> list[PluginSpec]:
        return [node.spec for node in self._nodes.values()]

    def stats(self) -> dict[str, Any]:
        with self._graph:
            each = [worker.stats() for worker in self.workers]
            nodes = self._nodes
        plugins = {name: self._plugin_stats(node, each) for name, node in nodes.items()}
        lost = total([stats["lost"] for stats in each])
        return {**total([stats["host"] for stats in each]), "lost": lost, "plugins": plugins}

    def _plugin_stats(self, node: Node, each: "Sequence[native._Stats]") -> dict[str, Any]:
        counts = total([stats["plugins"][node.spec.id][0] for stats in each])
        instances = [stats["plugins"][node.spec.id] for stats in each]
        own = total([instance[1] for instance in instances])
        _, _, state, error = min(instances, key=lambda it: (it[2] == "running", not it[3]))
        details: Mapping[str, Any] = {"reassembly": own} if node.takes_blocks else own
        if node.detection:
            details = shown_counts(
                total([stats["counts"] for stats in each]) | self.merger.counts()
            )
            if node.detection.profile:
                details["rules"] = _by_sid(self.worker.profile())
        return {**details, "state": state, **counts, "error": error}


def _by_sid(rows: Iterable[tuple[int, int, int, int, int, int]]) -> dict[str, dict[str, int]]:
    return {
        f"{gid}:{sid}": {"hits": hits, "confirmed": confirmed, "work": work, "nanoseconds": time}
        for gid, sid, hits, confirmed, work, time in rows
    }

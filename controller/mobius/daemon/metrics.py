"""A daemon's statistics, for Prometheus."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.registry import Collector

from mobius.daemon.statistics import LIVE_REASONS
from mobius.errors import MobiusError, printable

_LOOPBACK = "127.0.0.1"

_COUNTERS = {
    "changes": "Reloads and ctl changes that were made",
    "refused_changes": "Reloads and ctl changes that left the old policy running",
    "alerts": "Alerts raised",
    "log_failures": "Events that could not be written to the log",
    "handled_packets": "Packets that a switch handled alone, or that a host received",
    "switch_connections": "P4Runtime sessions opened",
    "switch_packets": "Packets, by what became of them",
    "switch_bytes": "Bytes, by what became of them",
    "switch_events": "Passes, waits, and the other counts that have no bytes",
    "dropped_packets": "Packets that the switch dropped",
    "dropped_bytes": "Bytes that the switch dropped",
    "uncertain_packets": "Packets that the switch could not follow",
    "uncertain_bytes": "Bytes that the switch could not follow",
    "shed_packets": "Packets that the cores were spared",
    "shed_bytes": "Bytes that the cores were spared",
    "unserved_packets": "Packets that were due to a core, and found none alive",
    "core_packets": "Packets given to a core",
    "core_bytes": "Bytes given to a core",
    "core_overloaded": "Packets that found a core's backlog at the threshold",
    "core_moved": "Elephants that were moved off a core",
    "host_packets": "Packets of the controller or a worker, by what became of them",
    "lost_packets": "Packets that a host could not inspect in full",
    "lost_bytes": "Bytes that a host could not inspect",
    "plugin_packets": "Packets given to a plugin",
    "plugin_errors": "Exceptions and hangs of a plugin",
    "worker_restarts": "Times that a worker was started again",
}
_GAUGES = {
    "switch_up": "1 while the switch is connected",
    "switch_primary": "1 while this controller is primary and its policy is installed",
    "link_up": "1 while an interface of a switch or a worker is up and has a carrier",
    "core_up": "0 while a core is drained or dead",
    "plugin_up": "0 once a plugin has hung",
    "worker_up": "1 while the worker answers",
}


class _Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def _samples(stats: dict[str, Any]) -> Iterator[_Sample]:
    for name in ("changes", "refused_changes"):
        yield _Sample(name, {}, stats[name])
    for name in ("alerts", "log_failures"):
        yield _Sample(name, {"place": "controller"}, stats[name])
    for place, packets in stats["handled"].items():
        yield _Sample("handled_packets", {"by": place}, packets)
    for reason in LIVE_REASONS:
        yield _Sample(
            "lost_packets", {"place": "all", "reason": reason}, stats["lost"][reason]["packets"]
        )
    for session in stats["switches"]:
        switch = {"switch": session["address"]}
        for link in session.get("interfaces", ()):
            yield _Sample("link_up", switch | {"interface": link["name"]}, link["state"] == "up")
        yield _Sample("switch_up", switch, session["state"] != "connecting")
        yield _Sample("switch_primary", switch, session["state"] == "primary")
        yield _Sample("switch_connections", switch, session["connections"])
        yield from _switch_samples(switch, session["switch"] or {})
        yield _Sample("unserved_packets", switch, session["unserved"])
        for core in session["cores"]:
            labels = switch | {"core": core["core"], "service": core["service"]}
            yield _Sample("core_up", labels, core["state"] in ("active", "surplus"))
            for name in ("packets", "bytes", "overloaded", "moved"):
                yield _Sample(f"core_{name}", labels, core[name])
        yield from _host_samples({"place": session["address"]}, session)
    for worker in stats["workers"]:
        place = {"place": worker["interface"]}
        yield _Sample("worker_up", place, worker["state"] == "running")
        yield _Sample("worker_restarts", place, worker["restarts"])
        if "host" in worker:
            yield from (_Sample(name, place, worker[name]) for name in ("alerts", "log_failures"))
            yield _Sample("link_up", {"interface": worker["interface"]}, worker["link"] == "up")
            yield from _host_samples(place, worker)


def _switch_samples(switch: dict[str, str], counters: dict[str, Any]) -> Iterator[_Sample]:
    for name, value in counters.items():
        if isinstance(value, int):
            yield _Sample("switch_events", switch | {"event": name}, value)
        elif "packets" in value:
            for unit, count in value.items():
                yield _Sample(f"switch_{unit}", switch | {"outcome": name}, count)
        elif f"{name}_packets" in _COUNTERS:
            for reason, counts in value.items():
                for unit, count in counts.items():
                    yield _Sample(f"{name}_{unit}", switch | {"reason": reason}, count)


def _host_samples(place: dict[str, str], holder: dict[str, Any]) -> Iterator[_Sample]:
    host = holder["host"]
    counts = {name: host[name] for name in ("unclaimed", "held", "handed_back", "dropped")}
    counts |= {name: holder[name] for name in ("not_received", "not_sent") if name in holder}
    for outcome, count in ({"received": host["packets"]} | counts).items():
        yield _Sample("host_packets", place | {"outcome": outcome}, count)
    for reason, amounts in host["lost"].items():
        for unit, count in amounts.items():
            yield _Sample(f"lost_{unit}", place | {"reason": reason}, count)
    for name, plugin in host["plugins"].items():
        labels = place | {"plugin": name}
        yield _Sample("plugin_packets", labels, plugin["packets"])
        yield _Sample("plugin_errors", labels, plugin["errors"])
        yield _Sample("plugin_up", labels, plugin["state"] == "running")


class _Statistics(Collector):
    def __init__(self, read: Callable[[], dict[str, Any]]) -> None:
        self._read = read

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(f"mobius_{name}", text, "counter" if name in _COUNTERS else "gauge")
            for name, text in (_COUNTERS | _GAUGES).items()
        }
        for name, labels, value in _samples(self._read()):
            suffix = "_total" if name in _COUNTERS else ""
            shown = {label: printable(text) for label, text in labels.items()}
            families[name].add_sample(f"mobius_{name}{suffix}", shown, value)
        return list(families.values())


@contextmanager
def serving_metrics(port: int, read: Callable[[], dict[str, Any]]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Statistics(read))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, _LOOPBACK, registry)
    except OSError as error:
        raise MobiusError(
            f"cannot serve metrics on {_LOOPBACK}:{port}: {error.strerror}; see --metrics-port"
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()

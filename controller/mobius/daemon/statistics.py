"""The daemon's totals, from those of its switches and workers."""

from collections.abc import Mapping, Sequence
from typing import Any

from mobius._shared.totals import total

Stats = Mapping[str, Any]


def with_worker(departed: Stats, last: Stats) -> dict[str, Any]:
    """Adds a worker's last counts to those of the workers that went before it."""
    counts = {name: value for name, value in last.items() if name != "host"}
    return total([departed, counts, {"host": {"lost": last.get("host", {}).get("lost", {})}}])


def _lost_by(place: Stats) -> dict[str, Any]:
    """The kernel tells no sizes, so these have no bytes."""
    counts = {"ring": "not_received", "send": "not_sent", "log": "log_failures"}
    return {reason: {"packets": place.get(name, 0), "bytes": 0} for reason, name in counts.items()}


def totals(own: Stats, switches: Sequence[Stats], workers: Sequence[Stats]) -> dict[str, Any]:
    """`own` is the daemon's log. `workers` has those that have gone, too."""
    interfaces = [each for switch in switches for each in switch.get("interfaces", ())]
    hosts = [each["host"] for each in (*switches, *workers) if "host" in each]
    queued = {"queue": {"packets": sum(each["not_received"] for each in switches), "bytes": 0}}
    places = (own, *interfaces, *workers)
    lost = total([*(host["lost"] for host in hosts), *map(_lost_by, places), queued])
    received = total([each["switch"]["received"] for each in switches if each["switch"]])
    packets, drops = received.get("packets", 0), lost["ring"]["packets"]
    return {
        "capture": {
            "kernel_packets": sum(each["kernel_packets"] for each in interfaces) or packets,
            "kernel_drops": drops + lost["queue"]["packets"],
        },
        "decoder": {"pkts": packets, "bytes": received.get("bytes", 0)},
        "detect": {"alert": sum(each.get("alerts", 0) for each in (own, *workers))},
        "lost": lost,
    }

"""What each switch, host and log adds to the daemon's totals, and those as the `stats` event."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mobius.daemon import ledger
from mobius.daemon.ledger import Counts, Ledger, LinkCounts
from mobius.pipeline import constants

Stats = Mapping[str, Any]

# The sizes of these are not known.
LIVE_REASONS = ("ring", "queue", "restart", "unserved", "send", "log")
_RULE = "rule."


def _data_links(interfaces: Sequence[Stats]) -> list[Stats]:
    return [each for each in interfaces if each["port"] < constants.FIRST_HOST_PORT]


def of_log(log: Stats) -> Counts:
    return {"detect.alert": log["alerts"], "lost.log.packets": log["log_failures"]}


def of_rules(alerts: Counts) -> Counts:
    return {_RULE + rule: count for rule, count in alerts.items()}


def alerts_by_rule(book: Ledger) -> dict[str, int]:
    return {key.removeprefix(_RULE): n for key, n in book.totals.items() if key.startswith(_RULE)}


def of_host(host: Stats, port: int, arrived: int, refused: int) -> Counts:
    """Of the packets that `arrived`, a full ring or queue `refused` some."""
    lost = host["lost"].items()
    return {
        **{f"lost.{reason}.{unit}": n for reason, amount in lost for unit, n in amount.items()},
        f"lost.{'queue' if port == constants.CPU_PORT else 'ring'}.packets": refused,
        "handled.hosts": host["packets"],
        ledger.arrived(port): arrived,
        ledger.waiting(port): arrived - refused - host["packets"],
    }


def of_worker(worker: Stats, port: int) -> Counts:
    host = of_host(worker["host"], port, worker["kernel_packets"], worker["not_received"])
    return {**host, **of_log(worker), "lost.send.packets": worker["not_sent"]}


def of_switch(readings: Stats, interfaces: Sequence[Stats], given: Mapping[int, int]) -> Counts:
    """What it could not send to a host shows as the difference to what that received."""
    counts = Counter({ledger.given(core): packets for core, packets in given.items()})
    counts["decoder.pkts"], counts["decoder.bytes"] = readings["switch"]["received"].values()
    counts["lost.unserved.packets"] = readings["unserved"]
    data_links = _data_links(interfaces)
    for each in interfaces:
        if each in data_links:
            counts["capture.kernel_packets"] += each["kernel_packets"]
            counts["lost.ring.packets"] += each["not_received"]
        counts["lost.send.packets"] += each["not_sent" if each in data_links else "not_received"]
    return counts


def of_links(interfaces: Sequence[Stats]) -> LinkCounts | None:
    names, links = ("link_packets_before", "link_packets", "waiting"), _data_links(interfaces)
    return LinkCounts(*(sum(each[name] for each in links) for name in names)) if links else None


def shown(book: Ledger, host_reasons: Iterable[str]) -> dict[str, Any]:
    totals = book.totals
    return {
        "capture": {
            "kernel_packets": totals["capture.kernel_packets"] or totals["decoder.pkts"],
            "kernel_drops": totals["lost.ring.packets"] + totals["lost.queue.packets"],
        },
        "decoder": {name: totals[f"decoder.{name}"] for name in ("pkts", "bytes")},
        "detect": {"alert": totals["detect.alert"]},
        "handled": {
            "switch": totals["decoder.pkts"] - book.given_to_hosts(),
            "hosts": totals["handled.hosts"],
        },
        "lost": {
            reason: {unit: totals[f"lost.{reason}.{unit}"] for unit in ("packets", "bytes")}
            for reason in (*host_reasons, *LIVE_REASONS)
        },
    }

"""A switch's tables and a flow's registers, as `mobius ctl` prints them."""

from collections.abc import Iterator
from typing import Any

from mobius._shared.output import columns
from mobius._shared.wording import counted
from mobius.cli import ctl_words as words
from mobius.cli.ctl_report import Items, table
from mobius.explain.coverage import as_content


def _pairs(fields: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in fields.items())


def tables(switches: Items) -> Iterator[str]:
    for each in switches:
        if switches[1:]:
            yield f"{each['switch']}:"
        if "tables" in each:
            rows = [(count, name) for name, count in each["tables"].items()]
            yield from table(("entries", "table"), rows, "no tables")
        else:
            yield from _entries(each["entries"])


def _entries(entries: Items) -> Iterator[str]:
    first = 0 if any(each["priority"] for each in entries) else 1
    rows = [
        (e["priority"], _pairs(e["match"]) or "any", e["action"], _pairs(e["arguments"]))[first:]
        for e in entries
    ]
    return table(("priority", "match", "action", "arguments")[first:], rows, "no entries")


def flows(found: Items) -> Iterator[str]:
    if not found:
        yield "the switch has no entry for this flow; give --vlan if it is tagged"
    for flow in found:
        client, server = (
            words.endpoint(*flow[way]["source"]) for way in ("to_server", "to_client")
        )
        inside = f", inside {counted(flow['tunnels'], 'tunnel')}" if flow["tunnels"] else ""
        yield f"{flow['protocol']} {client} -> {server}{inside}"
        yield from columns([row for row in _facts(flow) if row[1]])


def _facts(flow: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    if flow["protocol"] == "tcp":
        yield "handshake", flow["handshake"].replace("_", "-") + ", closed" * flow["closed"]
    yield "to server", _direction(flow["to_server"])
    yield "to client", _direction(flow["to_client"])
    yield "verdict", flow["verdict"] or "none"
    yield "released", flow["released"]
    yield "core", flow["core"] or "none"
    yield "sensor", flow["sensor"]
    yield "expires", f"in {flow['expires_in']:.0f} s"
    yield "switch", flow["switch"]


def _direction(way: dict[str, Any]) -> str:
    facts = []
    if way["next_sequence"] is not None:
        facts += [
            f"next {way['next_sequence']}",
            f'history "{as_content(bytes.fromhex(way["history"]))}"',
        ]
    if way["hole"]:
        facts.append("hole from {} to {}".format(*way["hole"]))
    if way["finished"]:
        facts.append("finished")
    if packets := way["spared_packets"]:
        facts.append(
            f"{counted(packets, 'packet')} ({counted(way['spared_bytes'], 'byte')}) spared"
        )
    return ", ".join(facts)

"""What one scan of a capture shows of the rules that are being traced."""

import base64
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mobius._shared.batch import unpack
from mobius.compiler.deployment import Deployment
from mobius.explain.coverage import as_content
from mobius.host.capture import Capture
from mobius.host.host import open_log
from mobius.host.scan import scanning
from mobius.runtime.frames import Report

Event = dict[str, Any]
Flow = tuple[str, ...]
"""The protocol and both ends, in an order that does not depend on the direction."""

_BYTES_BEFORE, _BYTES_SHOWN = 96, 256


@dataclass
class Sightings:
    # By gid and sid, each flow's first alert.
    alerts: defaultdict[tuple[int, int], dict[Flow, Event]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    counts: defaultdict[tuple[int, int], int] = field(default_factory=lambda: defaultdict(int))
    flows: dict[Flow, Event] = field(default_factory=dict)  # each one's first record
    reports: dict[int, Report] = field(default_factory=dict)  # the switch's, by packet
    lost: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scanner:
    open_capture: Callable[[], Capture]
    target: str

    def scan(self, deployment: Deployment, packets: Collection[int] = ()) -> Sightings:
        """`packets` are those whose reports are wanted."""
        seen = Sightings()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            capture, log = self.open_capture(), open_log(folder)
            with scanning(capture, deployment, self.target, folder, log) as scan:
                if packets:
                    scan.host.merger.keep_reports(0, None)
                for _ in scan.replay.run():
                    for record in unpack(scan.host.merger.take_reports()):
                        if (report := Report.read(record.frame)).number in packets:
                            seen.reports.setdefault(report.number, report)
                seen.lost = scan.stats()["lost"]
            with (folder / "eve.json").open() as lines:
                for event in map(json.loads, lines):
                    _note(event, seen)
        return seen


def _note(event: Event, seen: Sightings) -> None:
    if event["event_type"] == "flow":
        seen.flows.setdefault(flow_of(event), event)
    elif event["event_type"] == "alert" and "plugin" not in event:
        rule = event["alert"]["gid"], event["alert"]["signature_id"]
        seen.alerts[rule].setdefault(flow_of(event), event)
        seen.counts[rule] += 1


def _end(event: Event, side: str) -> str:
    address, port = event[f"{side}_ip"], event.get(f"{side}_port")
    return (
        str(address)
        if port is None
        else f"[{address}]:{port}"
        if ":" in address
        else f"{address}:{port}"
    )


def flow_of(event: Event) -> Flow:
    return event["proto"], *sorted((_end(event, "src"), _end(event, "dest")))


def described(event: Event) -> dict[str, Any]:
    """A probe's alert: its packet, and the buffers that it read, around where each match ends."""
    return {
        "packet": event.get("pcap_cnt"),
        "flow": f"{event['proto']} {_end(event, 'src')} -> {_end(event, 'dest')}",
        "app_proto": event.get("app_proto"),
        "buffers": [_excerpt(**each) for each in event.get("buffers", ())],
    }


def _excerpt(name: str, value: str, match_end: int) -> dict[str, Any]:
    data = base64.b64decode(value)
    start = max(0, min(match_end - _BYTES_BEFORE, len(data) - _BYTES_SHOWN))
    shown = as_content(data[start : start + _BYTES_SHOWN])
    return {
        "name": name,
        "size": len(data),
        "match_end": match_end,
        "offset": start,
        "bytes": shown,
    }

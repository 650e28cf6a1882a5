"""What the switch keeps from the host: long encrypted flows, and a million flows in its table."""

import random
import ssl
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench import _engines as engines
from bench._connections import as_pcap, connection, tls
from bench._corpus import corpus, ordinary_captures
from mobius._shared.output import columns, say

LONG_FLOW, MOST_GIVEN = 100_000, 0.05
FLOWS, LEAST_TRACKED = 10**6, 0.95
_SENSORS = engines.UNSHED.with_name("front-suricata.yaml")
_SOURCE_AT = 26
_ENCRYPTED = ("tls", "ssh", "quic")


def _is_long(event: dict[str, Any]) -> bool:
    counts = event.get("flow") if event["event_type"] == "flow" else None
    size = counts["bytes_toserver"] + counts["bytes_toclient"] if counts else 0
    return size > LONG_FLOW and event.get("app_proto") in _ENCRYPTED


def _filter_for(flows: list[dict[str, Any]]) -> str:
    words = "(host {src_ip} and host {dest_ip} and port {src_port} and port {dest_port})"
    return " or ".join(words.format_map(flow) for flow in flows)


def on_the_corpus(folder: Path) -> bool:
    rules, nothing = corpus("rules/et-open.rules"), folder / "no.rules"
    nothing.touch()
    (captures := folder / "captures").mkdir()
    for capture in ordinary_captures():
        (captures / capture.name).symlink_to(capture)
    released, searched = (
        engines.scan_here(captures, rules, *more)[:-1] for more in ([], ["-c", str(engines.UNSHED)])
    )
    flows = [event for event in released if _is_long(event)]
    same = sorted(map(str, released)) == sorted(map(str, searched))
    say([f"{len(released):,} events of the corpus: {'the same' if same else 'OTHERS'} unreleased"])
    shares = []
    for taker, used, more in (("the host", rules, []), ("a sensor", nothing, [f"-c{_SENSORS}"])):
        stats = engines.scan_here(captures, used, *more, _filter_for(flows))[-1]["stats"]
        size = stats["decoder"]["bytes"]
        shares.append(stats["host"]["bytes"] / size)
        say([f"{taker} gets {shares[-1]:.1%} of the {size:,} bytes of {len(flows)} long flows"])
    return same and max(shares) <= MOST_GIVEN


def cost(folder: Path) -> None:
    turns = list(tls(ssl.TLSVersion.TLSv1_3, 300, 2_000_000))
    capture = folder / "tls.pcap"
    capture.write_bytes(as_pcap(f for n in range(1, 101) for f in connection(turns, n, 443)))
    rows = []
    for label, more in (("released", []), ("searched", ["-c", str(engines.UNSHED)])):
        runs = [
            engines.mobius(capture, corpus("rules/et-open-raw.rules"), {}, *more) for _ in "123"
        ]
        each = min(run.scan_cpu for run in runs) / runs[0].stats["decoder"]["pkts"]
        rows.append((label, f"{each * 1e6:.2f} us"))
    say(["A packet of 100 TLS downloads of 2 MB, through all of `mobius scan`:", *columns(rows)])


def tracking(folder: Path) -> bool:
    """A segment with data is a `collision` exactly when its flow has no entry. The addresses are
    random, since a CRC spreads consecutive ones better than chance would."""
    capture, rules = folder / "flows.pcap", folder / "one.rules"
    segment = connection([(True, b"hello")])[3]
    sources = random.Random(1).sample(range(1 << 32), FLOWS)
    head, record = as_pcap([]), as_pcap([segment])[len(as_pcap([])) :]
    at = len(record) - len(segment) + _SOURCE_AT
    capture.write_bytes(
        head + b"".join(record[:at] + n.to_bytes(4) + record[at + 4 :] for n in sources)
    )
    rules.write_text('alert tcp any any -> any any (content:"absent"; sid:1;)')
    stats = engines.scan_here(capture, rules, "--workers=1", "--events=alert")[-1]["stats"]
    tracked = 1 - stats["switch"]["uncertain"]["collision"]["packets"] / FLOWS
    say([f"One embedded switch tracks {tracked:.1%} of {FLOWS:,} concurrent flows"])
    return bool(tracked >= LEAST_TRACKED)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        results = [on_the_corpus(Path(name)), tracking(Path(name))]
        cost(Path(name))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

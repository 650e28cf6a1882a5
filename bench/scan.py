"""`mobius scan` against Suricata, both with all of ET Open and their records, and how it scales.

PLOT=docs/comparison.svg draws the result. RUNS=N sets how often each is run.
"""

import os
import shutil
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import _engines as engines
from bench import _stream_traffic as traffic
from bench._corpus import corpus
from bench._engines import Run
from bench._host_alone import HostAlone
from bench._repeated import write_repeated
from mobius._shared.output import columns, say

MB = 10**6
SIZE, ENCRYPTED_SHARE, FLOWS = 500 * MB, 0.8, 100_000
RUNS = int(os.environ.get("RUNS", "3"))
_REQUEST = b"GET /index.html HTTP/1.1\r\nHost: www.example.com\r\nUser-Agent: curl/8.5.0\r\n\r\n"
Row = tuple[str, str, str]


def contenders(folder: Path, rules: Path) -> dict[str, Callable[[], Run]]:
    """Each is named for its engine and its capture."""
    # In memory, or whichever engine comes first may pay for reading the disk.
    for name in ("tenth", "plain", "encrypted", "flows", "few-flows"):
        (folder / name).symlink_to(f"/proc/{os.getpid()}/fd/{os.memfd_create(name)}")
    write_repeated(folder / "empty", 0)
    write_repeated(folder / "tenth", SIZE // 10)
    write_repeated(folder / "plain", SIZE)
    write_repeated(folder / "encrypted", SIZE, ENCRYPTED_SHARE)
    traffic.uploads([_REQUEST], FLOWS).write(folder / "flows")
    traffic.uploads([_REQUEST], FLOWS // 10).write(folder / "few-flows")
    (few := folder / "few.rules").write_bytes(b"".join(rules.read_bytes().splitlines(True)[::10]))

    def cold() -> Run:
        shutil.rmtree(folder / "mobius", ignore_errors=True)
        return engines.mobius(folder / "empty", rules, {})

    runs: dict[str, Callable[[], Run]] = {"cold empty": cold}
    for name in ("empty", "plain", "encrypted", "flows"):
        runs[f"mobius {name}"] = partial(engines.mobius, folder / name, rules, {})
        runs[f"suricata {name}"] = partial(
            engines.suricata, folder / name, rules, {}, parsers=True, bypass=name == "encrypted"
        )
    for name in ("tenth", "few-flows"):
        runs[f"mobius {name}"] = partial(engines.mobius, folder / name, rules, {})
    runs["two plain"] = partial(engines.mobius, folder / "plain", rules, {}, workers=2)
    runs["few-rules plain"] = partial(engines.mobius, folder / "plain", few, {})
    return runs


class Results:
    def __init__(self, folder: Path, rules: Path) -> None:
        self.runs: defaultdict[str, list[Run]] = defaultdict(list)
        each = contenders(folder, rules)
        for _ in range(RUNS):
            for name, run in each.items():
                self.runs[name].append(run())
        host = HostAlone(folder / "encrypted", rules)
        times, alerts = zip(*(host.run() for _ in range(RUNS)), strict=True)
        self.host_cpu, self.host_alerts = statistics.median(times), alerts[0]

    def median(self, name: str, field: str) -> float:
        return float(statistics.median(getattr(run, field) for run in self.runs[name]))

    def cpu(self, engine: str, capture: str) -> float:
        """What ending costs with no traffic counts as start-up too."""
        return self.median(f"{engine} {capture}", "scan_cpu") - self.median(
            f"{engine} empty", "scan_cpu"
        )

    def gigabits(self, capture: str) -> float:
        return float(self.runs[f"mobius {capture}"][0].stats["decoder"]["bytes"]) * 8 / 1e9

    def rates(self, capture: str) -> tuple[float, float]:
        ours, theirs = (self.cpu(engine, capture) for engine in ("mobius", "suricata"))
        return self.gigabits(capture) / ours, self.gigabits(capture) / theirs


def _row(what: str, ours: float, theirs: float, unit: str) -> Row:
    return what, f"{ours / theirs:.2f}x", f"{ours:,.2f} against {theirs:,.2f} {unit}"


def rows(results: Results) -> Iterator[Row]:
    yield _row("Bytes for a CPU-second, the captures as they are", *results.rates("plain"), "Gb/s")
    yield _row("The same, 80% encrypted, against bypass", *results.rates("encrypted"), "Gb/s")
    yield _row(
        "The host's own CPU on that mix",
        results.host_cpu,
        results.cpu("suricata", "encrypted"),
        "s",
    )
    for what, field, first, second in (
        ("Start-up", "wall", "cold empty", "suricata empty"),
        ("Start-up with a warm cache", "wall", "mobius empty", "suricata empty"),
        ("Memory at the start", "memory", "cold empty", "suricata empty"),
        ("Memory at the start, with a warm cache", "memory", "mobius empty", "suricata empty"),
        (f"Memory with {FLOWS:,} flows", "memory", "mobius flows", "suricata flows"),
        ("One worker's time, against two", "scan_wall", "mobius plain", "two plain"),
        ("Ten times the packets: time", "scan_cpu", "mobius plain", "mobius tenth"),
        ("Ten times the flows: time", "scan_cpu", "mobius flows", "mobius few-flows"),
        ("Ten times the rules: time", "scan_cpu", "mobius plain", "few-rules plain"),
    ):
        scale, unit = (MB, "MB") if field == "memory" else (1, "s")
        yield _row(
            what, results.median(first, field) / scale, results.median(second, field) / scale, unit
        )


def agree(results: Results) -> bool:
    is_alike = True
    for capture in ("plain", "encrypted"):
        ours, theirs = (results.runs[f"{name} {capture}"][0] for name in ("mobius", "suricata"))
        for what in ("alerts", "records"):
            own, other = getattr(ours, what), getattr(theirs, what)
            if (
                what == "records" and capture == "encrypted"
            ):  # Suricata stops counting a bypassed flow
                own, other = (
                    Counter({r: n for r, n in each.items() if r.kind != "flow"})
                    for each in (own, other)
                )
            both = (own & other).total()
            say([f"  {capture}: {both:,} of its {other.total():,} {what}, in our {own.total():,}"])
            is_alike &= both >= 0.95 * other.total()
    is_alike &= results.host_alerts == results.runs["mobius encrypted"][0].alerts.total()
    digests = {run.digest for name in ("mobius", "two") for run in results.runs[f"{name} plain"]}
    say([f"  one worker and two wrote {'other' if len(digests) > 1 else 'the same'} events"])
    return is_alike and len(digests) == 1


def plot(results: Results, path: Path) -> None:
    from bench._plot import draw

    plain, encrypted = (
        dict(zip(("Mobius", "Suricata 7"), results.rates(name), strict=True))
        for name in ("plain", "encrypted")
    )
    alone = {"Mobius's host alone": results.gigabits("encrypted") / results.host_cpu}
    draw(
        {
            "The captures as they are": plain,
            "80% encrypted, with Suricata's bypass on": alone | encrypted,
        },
        path,
    )


def main() -> None:
    if not shutil.which("suricata"):
        say(["NOT RUN: needs suricata on PATH"])
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        results = Results(Path(folder), corpus("rules/et-open.rules"))
    say([f"mobius scan against Suricata, with et-open.rules; medians of {RUNS} alternating runs"])
    say(columns(list(rows(results))))
    if path := os.environ.get("PLOT"):
        plot(results, Path(path))
    if not agree(results):
        sys.exit("The events differ")


if __name__ == "__main__":
    main()

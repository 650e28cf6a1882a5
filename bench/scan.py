"""`mobius scan` against Suricata on real traffic, and how it scales."""

import os
import random
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import _engines as engines
from bench._corpus import corpus
from bench._engines import EVERYWHERE, Run
from bench._repeated import write_repeated
from mobius._shared.output import columns, say
from mobius.rules import load_rules

MB = 10**6
SIZE = 500 * MB
RUNS = 5


def write_tenfold(rules: Path, path: Path) -> None:
    """The rules, and nine more for each pattern that the switch searches, each a byte off."""
    rng = random.Random(1)
    loaded = load_rules([rules], variables=EVERYWHERE).rules
    patterns = sorted({trigger.pattern for rule in loaded for trigger in rule.triggers} - {b""})
    with path.open("wb") as file:
        file.write(rules.read_bytes() + b"\n")
        for sid, pattern in enumerate(patterns * 9, 9_000_000):
            changed = bytearray(pattern + rng.randbytes(max(0, 6 - len(pattern))))
            changed[rng.randrange(len(changed))] ^= rng.randrange(1, 256)
            rule = f'alert tcp any any -> any any (content:"|{changed.hex(" ")}|"; sid:{sid};)\n'
            file.write(rule.encode())


def measure(folder: Path, rules: Path) -> dict[str, list[Run]]:
    captures = {name: folder / name for name in ("empty", "tenth", "all")}
    for path, size in zip(captures.values(), (0, SIZE // 10, SIZE), strict=True):
        write_repeated(path, size)
    write_tenfold(rules, folder / "tenfold.rules")
    scan = partial(engines.mobius, rules=rules, variables=EVERYWHERE)
    contenders: dict[str, Callable[[Path], Run]] = {
        "mobius": scan,
        "suricata": partial(engines.suricata, rules=rules, variables=EVERYWHERE),
        "two": partial(scan, workers=2),
        "tenfold": partial(scan, rules=folder / "tenfold.rules"),
    }
    if baseline := os.environ.get("BASELINE"):
        contenders["baseline"] = partial(scan, checkout=Path(baseline))
    runs = defaultdict(list)
    for _ in range(RUNS):
        runs["mobius tenth"].append(scan(captures["tenth"]))
        for name, run in contenders.items():
            for capture in ("empty", "all") if name in ("mobius", "suricata") else ("all",):
                runs[f"{name} {capture}"].append(run(captures[capture]))
    return runs


def rows(runs: dict[str, list[Run]]) -> Iterator[tuple[str, str, str]]:
    def median(name: str, field: str = "cpu") -> float:
        return float(statistics.median(getattr(run, field) for run in runs[name]))

    def net(name: str) -> float:
        return median(f"{name} all") - median(f"{name} empty")

    def pair(ours: float, theirs: float, unit: str) -> tuple[str, str]:
        return f"{ours / theirs:.2f}x", f"{ours:,.2f} against {theirs:,.2f} {unit}"

    stats = runs["mobius all"][0].stats
    size = stats["decoder"]["bytes"]
    rates = (size * 8 / 1e9 / net(name) for name in ("mobius", "suricata"))
    yield "Bytes per CPU-second, against Suricata", *pair(next(rates), next(rates), "Gb/s")
    evaluated = stats["host"]["plugins"]["rules"]["evaluated_bytes"]
    yield "Bytes that the host evaluates", f"{evaluated / size:.1%}", f"of {size // MB} MB"
    starts = "mobius empty", "suricata empty"
    yield "Start-up time", *pair(median(starts[0], "wall"), median(starts[1], "wall"), "s")
    for what, (ours, theirs) in (
        ("Memory at start-up", starts),
        ("Memory at the end", ("mobius all", "suricata all")),
        ("Ten times the packets: memory", ("mobius all", "mobius tenth")),
    ):
        yield what, *pair(median(ours, "memory") / MB, median(theirs, "memory") / MB, "MB")
    for what, field, first, second in (
        ("Ten times the packets: time", "scan_cpu", "mobius all", "mobius tenth"),
        ("Ten times the patterns: time", "scan_cpu", "tenfold all", "mobius all"),
        ("One worker's time, against two", "scan_wall", "mobius all", "two all"),
        ("Two workers' CPU time, against one", "scan_cpu", "two all", "mobius all"),
        ("BASELINE's time, against one worker", "scan_wall", "baseline all", "mobius all"),
    ):
        if first in runs:
            yield what, *pair(median(first, field), median(second, field), "s")


def main() -> None:
    if not shutil.which("suricata"):
        say(["NOT RUN: needs suricata on PATH"])
        return
    with tempfile.TemporaryDirectory() as folder:
        runs = measure(Path(folder), corpus("rules/et-open-raw.rules"))
    say([f"mobius scan with et-open-raw.rules; medians of {RUNS} alternating runs"])
    say(columns(list(rows(runs))))
    ours, two, theirs = (runs[f"{name} all"][0].alerts for name in ("mobius", "two", "suricata"))
    say([f"  {ours.total():,} alerts; two workers {two.total():,}; Suricata {theirs.total():,}"])
    if len({run.digest for run in runs["mobius all"] + runs["two all"]}) > 1:
        sys.exit("The events of one worker and of two differ")
    say(["  one worker and two wrote the same events in the same order"])
    if set(ours) != set(theirs):
        sids = {alert.sid for alert in set(ours) ^ set(theirs)}
        sys.exit(f"The alerts differ, for these sids: {sids}")


if __name__ == "__main__":
    main()

"""Traffic that is made to be costly, through the whole of `mobius scan`, against real traffic."""

import random
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import _engines as engines
from bench import _stream_traffic as traffic
from bench._corpus import corpus
from bench._repeated import write_repeated
from mobius._shared.output import columns, say
from mobius.rules import load_rules

PACKETS, RUNS = 300_000, 3
_HEADERS = 54
_BACKTRACKING = 'alert tcp any any -> any any (content:"aaaa!"; pcre:"/(a|aa)+[0-9]$/"; sid:1;)\n'
_COUNTED = ("flows_evicted", "stream_gaps", "datagrams_lost", "pcre_limit_hits", "postponed")


def filled(pieces: list[bytes], packets: int) -> traffic.Traffic:
    """Web connections whose every payload is made of these."""
    rng, plain = random.Random(1), traffic.ordinary(packets)
    frames = [
        (frame[:_HEADERS] + b"".join(rng.choices(pieces, k=len(frame))))[: len(frame)]
        for frame in plain.frames
    ]
    return plain._replace(frames=frames)


def writers(rules: Path) -> Iterator[tuple[str, Callable[[Path], None]]]:
    yield "real traffic", partial(write_repeated, size=PACKETS * 700)
    yield "SYN flood", traffic.syn_flood(PACKETS).write
    yield "a million flows", traffic.KINDS["short flows, never closed"](10**6).write
    for kind in ("one-byte segments", "endless holes", "endless fragments"):
        yield kind, traffic.KINDS[kind](PACKETS).write
    triggers = [t for rule in load_rules([rules]).rules for t in rule.triggers]
    patterns = sorted({trigger.pattern for trigger in triggers if len(trigger.pattern) > 4})
    yield "pattern prefixes", filled([p[:-1] for p in patterns], PACKETS // 10).write
    yield "pattern suffixes", filled([p[1:] for p in patterns], PACKETS // 10).write
    yield "a pcre that backtracks", filled([b"a" * 60 + b"!"], PACKETS // 10).write


def counted(run: engines.Run) -> str:
    switch, host = run.stats["switch"], run.stats["host"]["plugins"]["rules"]
    counts = {why: count["packets"] for why, count in switch["uncertain"].items()}
    counts |= {"flagged": switch["flagged"]["packets"]}
    counts |= {name: host[name] for name in _COUNTED}
    largest = sorted(counts, key=lambda name: -counts[name])[:3]
    return ", ".join(f"{counts[name]:,} {name}" for name in largest if counts[name])


def main() -> None:
    rows: list[tuple[object, ...]] = [("", "time a packet", "memory", "counted")]
    with tempfile.TemporaryDirectory() as folder:
        capture, rules = Path(folder, "capture"), Path(folder, "rules")
        rules.write_bytes(_BACKTRACKING.encode() + corpus("rules/et-open-raw.rules").read_bytes())

        def scan() -> tuple[float, engines.Run]:
            runs = [engines.mobius(capture, rules, engines.EVERYWHERE) for _ in range(RUNS)]
            return statistics.median(run.scan_cpu for run in runs), runs[0]

        ordinary = 0.0
        for kind, write in writers(rules):
            write(capture)
            cpu, run = scan()
            each = cpu / run.stats["decoder"]["pkts"]
            ordinary = ordinary or each
            rows.append(
                (kind, f"{each / ordinary:.1f}x", f"{run.memory // 10**6} MB", counted(run))
            )
    say([f"mobius scan on costly traffic; real traffic takes {ordinary * 1e6:.1f} us a packet"])
    say(columns(rows))


if __name__ == "__main__":
    main()

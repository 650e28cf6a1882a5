"""Traffic that is made to be costly, through the whole of `mobius scan`, at two sizes."""

import random
import sys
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

Writer = Callable[[Path], None]

PACKETS, RUNS, MOST_GROWTH = 100_000, 3, 12
_HEADERS = 54
# They drop, so that inline the switch holds their packets; and they never match.
_COSTLY_RULES = b"""
drop tcp any any -> any any (content:"aaaa!"; pcre:"/(a|aa)+[0-9]$/"; sid:1;)
drop tcp any any -> any any (content:"zzz"; pcre:"/^z+y/"; sid:2;)
"""


def filled(pieces: list[bytes], packets: int) -> traffic.Traffic:
    """Web connections whose every payload is made of these."""
    rng, plain = random.Random(1), traffic.ordinary(packets)
    frames = [
        (frame[:_HEADERS] + b"".join(rng.choices(pieces, k=len(frame))))[: len(frame)]
        for frame in plain.frames
    ]
    return plain._replace(frames=frames)


def writers(patterns: list[bytes], packets: int) -> Iterator[tuple[str, Writer]]:
    yield "real traffic", partial(write_repeated, size=packets * 700)
    yield "open flows", traffic.KINDS["short flows, never closed"](packets // 4).write
    for kind in ("SYN flood", "one-byte segments", "endless holes", "endless fragments"):
        yield kind, traffic.KINDS[kind](packets).write
    yield "pattern prefixes", filled([p[:-1] for p in patterns], packets // 5).write
    yield "pattern suffixes", filled([p[1:] for p in patterns], packets // 5).write
    yield "a pcre that backtracks", filled([b"a" * 60 + b"!"], packets // 20).write
    yield "an anchored pcre", traffic.uploads([b"zzz"] * (packets // 25), 10).write


def measure(write: Writer, rules: Path) -> list[engines.Run]:
    """The fastest run when passive, and when inline: whatever else runs can only add time."""
    capture = rules.with_name("capture")
    write(capture)
    return [
        min(
            (engines.mobius(capture, rules, engines.EVERYWHERE, *mode) for _ in range(RUNS)),
            key=lambda run: run.scan_cpu,
        )
        for mode in ([], ["--inline"])
    ]


def main() -> None:
    rows: list[tuple[object, ...]] = [("", "passive", "inline", "a packet", "memory", "lost as")]
    worst = real = 0.0
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules")
        rules.write_bytes(_COSTLY_RULES + corpus("rules/et-open-raw.rules").read_bytes())
        triggers = [trigger for rule in load_rules([rules]).rules for trigger in rule.triggers]
        patterns = sorted({trigger.pattern for trigger in triggers if len(trigger.pattern) > 4})
        tenfold = dict(writers(patterns, 10 * PACKETS))
        for kind, write in writers(patterns, PACKETS):
            few, many = measure(write, rules), measure(tenfold[kind], rules)
            # A kind's size is rounded to whole connections, so it is not exactly tenfold.
            scale = 10 * few[0].stats["decoder"]["pkts"] / many[0].stats["decoder"]["pkts"]
            growth = [scale * b.scan_cpu / a.scan_cpu for a, b in zip(few, many, strict=True)]
            each = many[0].scan_cpu / many[0].stats["decoder"]["pkts"]
            worst, real = max(worst, *growth), real or each
            lost = ", ".join(why for why, n in many[0].stats["lost"].items() if n["packets"])
            times = (f"{ratio:.1f}x" for ratio in (*growth, each / real))
            rows.append((kind, *times, f"{many[0].memory // 10**6} MB", lost))
    say(["mobius scan: the CPU time for ten times the input, and a packet's against a real one"])
    say([*columns(rows), f"  a packet of real traffic takes {real * 1e6:.1f} us"])
    if worst > MOST_GROWTH:
        sys.exit(f"Ten times the input took more than {MOST_GROWTH} times as long")


if __name__ == "__main__":
    main()

"""On veth links: `mobius run` beside Suricata, and `mobius switch` beside a Linux bridge."""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from bench._live import datagram, far_end, private_links, switch_on, tap
from bench._live_sensor import compare_sensors
from mobius import DROP, OUT, Match, Patterns, Policy
from mobius._shared.batch import Record, pack
from mobius._shared.native import Link
from mobius._shared.output import columns, say
from mobius.compiler.deployment import prepare
from mobius.runtime.controller import Controller

PORTS = (1, 2)
FRAME_SIZES = (64, 1514)
PATTERNS = 1000
BURST, FLOWS = 32, 256
TRIAL_SECONDS, HALVINGS = 1.0, 6
PROBES = 3000


@contextmanager
def bridge() -> Iterator[None]:
    # Otherwise the firewall sees bridged packets, and drops ours for their checksums.
    with suppress(FileNotFoundError):
        Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("0")
    lines = ["link add name bridge0 type bridge mcast_snooping 0", "link set bridge0 up"]
    lines += [f"link set s{port} master bridge0" for port in PORTS]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)
    yield


@contextmanager
def mobius() -> Iterator[None]:
    """It tracks each flow, and searches each payload to its end."""
    draw, policy = random.Random(1), Policy()
    patterns = [draw.randbytes(draw.randint(6, 32)) for _ in range(PATTERNS)]
    policy.set_init(Match(), 1)
    policy.set_memory(1, Patterns(patterns), DROP, OUT)
    with switch_on(PORTS) as process, closing(process.connect()) as connection:
        Controller(connection).install(prepare(policy._definition).program)
        yield


def frames(size: int) -> list[bytes]:
    draw, payload = random.Random(size), size - len(datagram(b""))
    return [datagram(draw.randbytes(payload), client=flow) for flow in range(FLOWS)]


def delivered() -> int:
    """By the kernel's count, so that no receiver takes CPU time from the switch."""
    lines = Path("/proc/thread-self/net/dev").read_text().splitlines()
    rows = (line.replace(":", " ").split() for line in lines)
    return next(int(row[2]) for row in rows if row[0] == far_end(PORTS[1]))


def trial(link: Link, bursts: list[bytes], rate: float) -> tuple[float, int]:
    """The packets a second that were sent, at `rate` or as near as can be, and the packets lost."""
    before, start, sent = delivered(), time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < TRIAL_SECONDS:
        if sent > rate * elapsed:
            time.sleep(sent / rate - elapsed)
        link.send(bursts[sent // BURST % len(bursts)])
        sent += BURST
    arrived = -1
    while arrived != (arrived := delivered() - before) and arrived < sent:
        time.sleep(0.1)
    return sent / elapsed, sent - arrived


def loss_free_rate(sent: Sequence[bytes]) -> tuple[float, bool]:
    """Packets a second, and whether the sender could go no faster."""
    records = [Record(0, frame) for frame in sent]
    bursts = [pack(records[start : start + BURST]) for start in range(0, len(sent), BURST)]
    link = Link(far_end(PORTS[0]))
    too_fast, lost = trial(link, bursts, float("inf"))
    if not lost:
        return too_fast, True
    best = 0.0
    for _ in range(HALVINGS):
        rate, lost = trial(link, bursts, (best + too_fast) / 2)
        best, too_fast = (best, rate) if lost else (max(best, rate), too_fast)
    return best, False


def latencies(size: int) -> list[float]:
    """Microseconds from one socket to the other, for packets that find the switch idle."""
    times, probes = [], frames(size)
    with tap(PORTS[0]) as near, tap(PORTS[1]) as far:
        for number in range(PROBES):
            time.sleep(0.0002)
            start = time.perf_counter()
            near.send(probes[number % FLOWS])
            while far.recv(size) != probes[number % FLOWS]:
                continue
            times.append((time.perf_counter() - start) * 1e6)
    return times


def compare_switches() -> None:
    rows: list[Sequence[str]] = [
        ("", "frame", "with no loss", "", "of the bridge's", "latency", "99th", "added")
    ]
    for size in FRAME_SIZES:
        results = []
        for name, middle in ("bridge", bridge), ("mobius switch", mobius):
            with private_links(PORTS), middle():
                times = latencies(size)
                rate, at_limit = loss_free_rate(frames(size))
            median, tail = statistics.median(times), statistics.quantiles(times, n=100)[-1]
            results.append((rate, median))
            speeds = f"{rate:,.0f}/s{'*' * at_limit}", f"{rate * size * 8 / 1e9:.2f} Gb/s"
            delays = (f"{us:.1f} us" for us in (median, tail, median - results[0][1]))
            rows.append((name, f"{size} B", *speeds, f"{rate / results[0][0]:.2f}", *delays))
    say(columns(rows))
    say(["* as fast as the sender goes; a bridge forwards on the sender's own CPU time"])


def main() -> None:
    if os.geteuid():
        say(["NOT RUN: the live benchmark needs root"])
        return
    has_kept_up = compare_sensors()
    compare_switches()
    if not has_kept_up:
        sys.exit("mobius run lost alerts at the lowest rate")


if __name__ == "__main__":
    main()

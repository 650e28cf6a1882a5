"""`mobius run` against Suricata's AF_PACKET: the highest rate at which no alert is lost, and
the CPU time for a packet."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from bench import _engines as engines
from bench._corpus import corpus
from bench._live import MOBIUS, datagram, far_end, private_links, until
from bench._repeated import write_repeated
from mobius._shared.batch import Record, pack, unpack
from mobius._shared.native import Link
from mobius._shared.output import columns, say
from mobius.host.capture import Capture
from mobius.host.settings import default_workers
from mobius.pipeline.host_headers import FromHost

RATES = (200, 400, 800, 1600, 3200)  # Mb/s
SECONDS, BURST, LONGEST_FRAME = 2, 64, 1514
_PLANTED = b'alert udp any any -> any any (msg:"PLANTED"; content:"planted-secret"; sid:1;)\n'


class Burst(NamedTuple):
    batch: bytes
    packets: int


class Trial(NamedTuple):
    rate: int  # that was reached
    alerts_lost: int
    microseconds: float  # of the engine's CPU time, for a packet


def bursts_of(path: Path) -> list[Burst]:
    """Real traffic, with a planted signature in each burst. No trial has to repeat any of it."""
    write_repeated(path, sum(RATES) * SECONDS * 10**6 // 8)
    bursts: list[Burst] = []
    for batch in Capture(path):
        frames = (FromHost.read(record.frame).frame for record in unpack(batch))
        records = [Record(0, frame) for frame in frames if len(frame) <= LONGEST_FRAME]
        for start in range(0, len(records), BURST):
            planted = Record(0, datagram(b"planted-secret", client=len(bursts) + 1))
            burst = [*records[start : start + BURST], planted]
            bursts.append(Burst(pack(burst), len(burst)))
    return bursts


def commands(folder: Path) -> dict[str, Sequence[str]]:
    config = engines.suricata_config({}, parsers=True, midstream=True)
    ring = {"threads": default_workers(), "cluster-id": 9, "cluster-type": "cluster_flow"}
    config["af-packet"] = [{"interface": "s1", "tpacket-v3": True, "ring-size": 32768, **ring}]
    config["outputs"].append({"fast": {"enabled": "yes", "filename": "fast.log"}})
    (folder / "suricata.yaml").write_text(yaml.safe_dump(config, version=(1, 1)))
    settings = ["-c", str(folder / "suricata.yaml"), "-k", "none", "--runmode", "workers"]
    return {
        "mobius run": [*MOBIUS, "run", "-i", "s1", "--socket", str(folder / "ctl")],
        "Suricata": ["suricata", "--af-packet=s1", *settings],
    }


@contextmanager
def running(command: Sequence[str], rules: Path, log: Path, link: Link) -> Iterator[int]:
    """From its first alert on, which is of a probe. Gives the process's ID."""
    words = [*command, "-S", str(rules), "-l", str(log)]
    probe = pack([Record(0, datagram(b"planted-secret", port=10))])

    def has_alerted() -> bool:
        link.send(probe)
        time.sleep(0.1)
        return (log / "fast.log").exists() and "PLANTED" in (log / "fast.log").read_text()

    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(has_alerted, f"{command[0]} to start")
            yield process.pid
        finally:
            process.terminate()


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def planted_alerts(log: Path) -> int:
    lines = (log / "fast.log").read_text().splitlines()
    return sum("PLANTED" in line and line.endswith(":9") for line in lines)


def trial(pid: int, log: Path, link: Link, bursts: Iterator[Burst], rate: int) -> Trial:
    expected, packets, bits, elapsed = planted_alerts(log), 0, 0, 0.0
    cpu, start = cpu_seconds(pid), time.monotonic()
    for burst in bursts:
        link.send(burst.batch)
        expected, packets, bits = expected + 1, packets + burst.packets, bits + 8 * len(burst.batch)
        if (ahead := start + bits / rate / 1e6 - time.monotonic()) > 0:
            time.sleep(ahead)
        if (elapsed := time.monotonic() - start) >= SECONDS:
            break
    found = -1
    while found < (found := planted_alerts(log)) < expected:  # for what waits in the rings
        time.sleep(1)
    microseconds = (cpu_seconds(pid) - cpu) * 1e6 / packets
    return Trial(round(bits / elapsed / 1e6), expected - found, microseconds)


def trials(command: Sequence[str], rules: Path, bursts: list[Burst]) -> dict[int, Trial]:
    """At rising rates, until it loses an alert or the sender, which shares the cores, is slower."""
    done: dict[int, Trial] = {}
    with tempfile.TemporaryDirectory() as log, private_links([1]):
        link, left = Link(far_end(1)), iter(bursts)
        with running(command, rules, Path(log), link) as pid:
            for rate in RATES:
                done[rate] = last = trial(pid, Path(log), link, left, rate)
                if last.alerts_lost or last.rate < 0.9 * rate:
                    break
    return done


def compare_sensors() -> bool:
    """False if `mobius run` loses alerts at the lowest rate."""
    if not shutil.which("suricata"):
        say(["NOT RUN: the comparison of sensors needs suricata on PATH"])
        return True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rules, bursts = folder / "rules", bursts_of(folder / "capture")
        (folder / "capture").unlink()
        rules.write_bytes(_PLANTED + corpus("rules/et-open.rules").read_bytes())
        results = {name: trials(words, rules, bursts) for name, words in commands(folder).items()}
    ours, theirs = results.values()
    rows: list[tuple[object, ...]] = [("", "Mb/s sent", "alerts lost", "CPU for a packet", "")]
    for rate in RATES:
        for engine, done in results.items():
            if each := done.get(rate):
                peer = theirs.get(rate) if done is ours else None
                ratio = f"{each.microseconds / peer.microseconds:.2f} of Suricata's" if peer else ""
                rows.append((engine, *each[:2], f"{each.microseconds:.2f} us", ratio))
    best, their_best = (
        max((each.rate for each in done.values() if not each.alerts_lost), default=0)
        for done in (ours, theirs)
    )
    say([*columns(rows), f"With no lost alert: {best:,} Mb/s, against Suricata's {their_best:,}"])
    return bool(best)

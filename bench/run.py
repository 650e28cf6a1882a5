"""`mobius run` against Suricata's AF_PACKET: the highest rate at which no alert is lost."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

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

RATES = (200, 400, 800, 1200, 1600, 2400, 3200)  # Mb/s
SECONDS, BURST, LONGEST_FRAME = 3, 64, 1514
_PLANTED = b'alert udp any any -> any any (msg:"PLANTED"; content:"planted-secret"; sid:1;)\n'


def bursts_of(path: Path) -> list[bytes]:
    """Real traffic, with a planted signature in each burst. No rate has to repeat any of it."""
    write_repeated(path, max(RATES) * SECONDS * 10**6 // 8)
    bursts: list[bytes] = []
    for batch in Capture(path):
        frames = (FromHost.read(record.frame).frame for record in unpack(batch))
        records = [Record(0, frame) for frame in frames if len(frame) <= LONGEST_FRAME]
        for start in range(0, len(records), BURST):
            planted = Record(0, datagram(b"planted-secret", client=len(bursts) + 1))
            bursts.append(pack([*records[start : start + BURST], planted]))
    return bursts


def commands(folder: Path) -> dict[str, Sequence[str]]:
    config = engines.suricata_config(engines.EVERYWHERE, parsers=False, midstream=True)
    ring = {"threads": default_workers(), "cluster-id": 9, "cluster-type": "cluster_flow"}
    config["af-packet"] = [{"interface": "s1", "tpacket-v3": True, "ring-size": 32768, **ring}]
    config["outputs"].append({"fast": {"enabled": "yes", "filename": "fast.log"}})
    (folder / "suricata.yaml").write_text(yaml.safe_dump(config, version=(1, 1)))
    variables = [f"--var={name}={value}" for name, value in engines.EVERYWHERE.items()]
    private = ["--socket", str(folder / "ctl"), "--metrics-port", "0"]
    settings = ["-c", str(folder / "suricata.yaml"), "-k", "none", "--runmode", "workers"]
    return {
        "mobius run": [*MOBIUS, "run", "-i", "s1", *variables, *private],
        "Suricata": ["suricata", "--af-packet=s1", *settings],
    }


@contextmanager
def running(command: Sequence[str], rules: Path, log: Path, link: Link) -> Iterator[None]:
    """From its first alert on, which is of a probe."""
    words = [*command, "-S", str(rules), "-l", str(log)]
    probe = pack([Record(0, datagram(b"planted-secret", port=10))])

    def has_alerted() -> bool:
        link.send(probe)
        time.sleep(0.1)
        return (log / "fast.log").exists() and "PLANTED" in (log / "fast.log").read_text()

    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(has_alerted, f"{command[0]} to start")
            yield
            time.sleep(1)  # for what waits in the rings
        finally:
            process.terminate()


def trial(command: Sequence[str], rules: Path, bursts: list[bytes], rate: int) -> tuple[int, int]:
    """The Mb/s that were sent, and the planted alerts that were lost."""
    with tempfile.TemporaryDirectory() as log, private_links([1]):
        link, sent, bits = Link(far_end(1)), 0, 0
        with running(command, rules, Path(log), link):
            start = time.monotonic()
            while (elapsed := time.monotonic() - start) < SECONDS and sent < len(bursts):
                if (ahead := bits / rate / 1e6 - elapsed) > 0:
                    time.sleep(ahead)
                link.send(bursts[sent])
                bits, sent = bits + 8 * len(bursts[sent]), sent + 1
        lines = Path(log, "fast.log").read_text().splitlines()
    found = sum("PLANTED" in line and line.endswith(":9") for line in lines)
    return round(bits / elapsed / 1e6), sent - found


def main() -> None:
    if os.geteuid() or not shutil.which("suricata"):
        say(["NOT RUN: needs root, and suricata on PATH"])
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rules, bursts = folder / "rules", bursts_of(folder / "capture")
        rules.write_bytes(_PLANTED + corpus("rules/et-open-raw.rules").read_bytes())
        contenders = commands(folder)
        best = dict.fromkeys(contenders, 0)
        rows: list[tuple[object, ...]] = [("", "Mb/s sent", "alerts lost")]
        for rate in RATES:
            for engine, command in list(contenders.items()):
                reached, lost = trial(command, rules, bursts, rate)
                rows.append((engine, reached, lost))
                if not lost:
                    best[engine] = max(best[engine], reached)
                if lost or reached < 0.9 * rate:  # the sender shares the cores
                    del contenders[engine]
    ours, theirs = best.values()
    say([*columns(rows), f"With no lost alert: {ours:,} Mb/s, against Suricata's {theirs:,}"])
    if not ours:
        sys.exit("mobius run lost alerts at the lowest rate")


if __name__ == "__main__":
    main()

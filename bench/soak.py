"""Live traffic and constant changes for 15 minutes: memory must stay flat and the counts add up.

`mobius run` and `mobius serve` are soaked side by side, with all of ET Open.
`python -m bench.soak [--minutes N] [--rate PACKETS_PER_SECOND]`, as root.
"""

import argparse
import itertools
import random
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from bench import _live
from bench._connections import connection
from bench._corpus import corpus
from mobius.daemon.statistics import LIVE_REASONS

_WORKERS = (256, 257)
_PORTS = (1, 2, *_WORKERS)
_CHANGE_SECONDS = 1
_MOST_GROWTH = 1.03  # from the middle third of the run to the last
_POLICY = """
version: 1
inline: true
rules: {{files: [soak.rules, et-open.rules]}}
services: {{workers: {{cores: [256, 257]}}, controller: {{cores: cpu}}}}
acl:
  - {{protocol: tcp, destination_port: 23, action: deny}}
  - {{protocol: tcp, destination_port: 81, service: controller, policy: words}}
  - {{protocol: tcp, policy: words}}
policies: {{words: {{patterns: [unseen-{edition}], match: drop}}}}
"""
_RULES = 'alert tcp any any -> any any (msg:"planted"; content:"planted-secret"; sid:1;)\n'
_ANSWER = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n"
_FILLER = 'drop tcp any any -> any any (content:"unseen-{0}-{1}"; pcre:"/x{0}/"; sid:{1};)\n'


def _write_files(folder: Path, edition: int, rules_too: bool) -> None:
    (folder / "policy.yaml").write_text(_POLICY.format(edition=edition))
    if rules_too:
        fillers = (_FILLER.format(edition, sid) for sid in range(2, 50))
        (folder / "soak.rules").write_text(_RULES + "".join(fillers))


def _changes(folder: Path, daemon: _live.Serve) -> Iterator[None]:
    for edition in itertools.count(1):
        _write_files(folder, edition, rules_too=edition % 2 == 0)
        yield daemon.ask("reload")
        yield daemon.ask("add_rule", rule={"name": "x", "protocol": "gre"}, last=False)
        yield daemon.ask("load_plugin", name=f"files{edition}", plugin={"use": "capture"})
        yield daemon.ask("reload")
        yield daemon.ask("delete_rule", which="x")
        yield daemon.ask("unload_plugin", name=f"files{edition}")


class _Traffic(threading.Thread):
    """Short connections, each from a new address."""

    def __init__(self, taps: Mapping[int, socket.socket], rate: float) -> None:
        super().__init__(daemon=True)
        self.counts: Counter[str] = Counter()
        self.stopping = threading.Event()
        self._taps, self._rate = taps, rate

    def run(self) -> None:
        chance = random.Random(0)
        for client in itertools.count(1):
            port, planted = chance.choice([23, 81, 80, 80, 80, 80]), chance.random() < 0.1
            request = b"GET /%s HTTP/1.0\r\n\r\n" % (b"planted-secret" if planted else b"")
            reply = chance.choice([b"", _ANSWER]) + chance.randbytes(chance.randrange(1, 12_000))
            frames = connection([(True, request), (False, reply)], client, port)
            if port == 23:  # no server answers a SYN that is denied
                frames = frames[:1]
            for frame in frames:
                self._taps[1].send(frame)
            self.counts.update(sent=len(frames), denied=port == 23, planted=planted and port != 23)
            self.collect()
            if self.stopping.wait(len(frames) / self._rate):
                return

    def collect(self) -> int:
        with suppress(BlockingIOError):
            while self._taps[2].recv(2048):
                self.counts["came out"] += 1
        return self.counts["came out"]


def _resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def _balances(daemon: _live.Serve, traffic: _Traffic) -> dict[str, tuple[int, int]]:
    stats = daemon.ask("stats")
    switch, counts = stats["switches"][0]["switch"], traffic.counts
    hosts = [place["host"] for place in stats["switches"] + stats["workers"]]
    packets = {name: count["packets"] for name, count in list(switch.items())[:6]}
    logged = (daemon.folder / "fast.log").read_text().count("planted")
    return {
        "sent = received": (counts["sent"], packets["received"]),
        "received = forwarded + consumed + dropped": (packets["received"], _live.accounted(switch)),
        "sent - denied = came out": (counts["sent"] - counts["denied"], traffic.collect()),
        "copied + consumed = taken by the cores": (
            packets["copied"] + packets["consumed"],
            sum(host["packets"] for host in hosts),
        ),
        "consumed = handed back": (packets["consumed"], packets["handed_back"]),
        "sent = handled by the switch or a host": (counts["sent"], sum(stats["handled"].values())),
        "lost in Mobius": (sum(stats["lost"][reason]["packets"] for reason in LIVE_REASONS), 0),
        "planted = alerts": (counts["planted"], logged),
    }


def _soak(daemon: _live.Serve, pids: dict[str, int], seconds: float, rate: float) -> list[str]:
    pids["daemon"] = daemon.process.pid
    pids |= {f"worker {w['interface']}": w["pid"] for w in daemon.ask("stats")["workers"]}
    memory: dict[str, list[float]] = {name: [] for name in pids}
    with _live.tap(1) as sender, _live.tap(2) as receiver:
        receiver.setblocking(False)
        traffic, end = _Traffic({1: sender, 2: receiver}, rate), time.monotonic() + seconds
        traffic.start()
        for _ in _changes(daemon.folder, daemon):
            time.sleep(_CHANGE_SECONDS)
            for name, pid in pids.items():
                memory[name].append(_resident_mb(pid))
            if time.monotonic() > end:
                break
        traffic.stopping.set()
        traffic.join()
        with suppress(TimeoutError):
            _live.until(lambda: all(a == b for a, b in _balances(daemon, traffic).values()))
        balances = _balances(daemon, traffic)

    lines = [f"{daemon.ask('stats')['changes']:,} changes in {seconds / 60:g} minutes"]
    for name, (one, other) in balances.items():
        lines.append(f"{name:44}{one:10,}{other:10,}  {'ok' if one == other else 'WRONG'}")
    lines.append(f"{'resident MB, median of each third':34}     first    middle      last")
    for name, samples in memory.items():
        size = len(samples) // 3
        thirds = [statistics.median(samples[n * size : (n + 1) * size]) for n in range(3)]
        verdict = "ok" if thirds[2] <= thirds[1] * _MOST_GROWTH else "GROWS"
        lines.append(f"{name:34}{''.join(f'{t:10.1f}' for t in thirds)}  {verdict}")
    return lines


def _start_and_soak(command: str, seconds: float, rate: float) -> list[str]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(_live.private_links(_PORTS))
        _write_files(folder, 0, rules_too=True)
        (folder / "et-open.rules").symlink_to(corpus("rules/et-open.rules").resolve())
        words, pids = ["-c", str(folder / "policy.yaml")], {}
        if command == "run":
            words += ["--inline", "-i", "s1", "-i", "s2"]
        else:
            switch = stack.enter_context(_live.switch_on(_PORTS))
            pids["switch"] = switch.process.pid
            words += ["--switch", switch.address]
            words += [f"--worker={port}@{_live.far_end(port)}" for port in _WORKERS]
        daemon = stack.enter_context(closing(_live.Serve(folder, words, command)))
        lines = _soak(daemon.wait(), pids, seconds, rate)
        daemon.stop()
    return [f"mobius {command}: {lines[0]}", *lines[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--rate", type=float, default=500)
    given = parser.parse_args()
    with ThreadPoolExecutor(2) as threads:  # a network namespace belongs to a thread
        soaks = [
            threads.submit(_start_and_soak, command, given.minutes * 60, given.rate)
            for command in ("run", "serve")
        ]
        lines = [line for soak in soaks for line in soak.result()]
    print(*lines, sep="\n")
    sys.exit(any(line.endswith(("WRONG", "GROWS")) for line in lines))


if __name__ == "__main__":
    main()

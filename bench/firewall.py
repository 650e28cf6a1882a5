"""An ACL of 10,000 rules inline, beside iptables; and what a million listed addresses cost."""

import os
import random
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench._live import MOBIUS, Serve, far_end, private_links, until
from bench.classifier import medians
from bench.live import PORTS, bridge, delivered, loss_free_rate
from mobius import DROP, Match, Policy
from mobius._shared.batch import Record, pack
from mobius._shared.native import Link
from mobius._shared.output import columns, say
from mobius.compiler.program import compile_policy
from mobius.pipeline import constants
from mobius.policy.addresses import spell_address
from mobius.runtime import frames, offline
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller

RULES, FLOWS, LISTED = 10_000, 4096, 1_000_000


class Rule(NamedTuple):
    source: int  # a /24
    destination: int
    port: int
    accepts: bool

    def __str__(self) -> str:
        ends = f"-s {spell_address(self.source)}/24 -d {spell_address(self.destination)}/32"
        target = "ACCEPT" if self.accepts else "DROP"
        return f"-A FORWARD {ends} -p udp -m udp --dport {self.port} -j {target}"


def frame(source: int, destination: int, port: int) -> bytes:
    """64 bytes of UDP, with the IP checksum that a bridge's firewall checks."""
    ip = struct.pack("!BxH4xBB2xII", 0x45, 50, 64, 17, source, destination)
    ip = ip[:10] + (-int.from_bytes(ip) % 0xFFFF).to_bytes(2) + ip[12:]
    udp = struct.pack("!HHH24x", 4000, port, 30)
    return bytes.fromhex("020000000002 020000000001 0800") + ip + udp


def some_rules(draw: random.Random) -> list[Rule]:
    """Offices that may, or may not, reach a port of a server."""
    keys = draw.sample(range(1 << 30), RULES)
    return [
        Rule(
            10 << 24 | (key & 1023) << 8,
            172 << 24 | 16 << 16 | key >> 10 & 1023,
            1 + (key >> 20),
            n % 4 > 0,
        )
        for n, key in enumerate(keys)
    ]


@contextmanager
def iptables(saved: Path, command: str) -> Iterator[None]:
    with bridge():
        Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("1")
        subprocess.run([f"{command}-restore", saved], check=True)
        yield


@contextmanager
def mobius(saved: Path) -> Iterator[None]:
    policy = saved.with_suffix(".yaml")
    subprocess.run([*MOBIUS, "acl", "import", saved, "-o", policy], check=True, capture_output=True)
    words: list[str | Path] = ["-c", policy, "--inline", "--workers", "1", "-i", "s1", "-i", "s2"]
    with closing(Serve(saved.parent / "log", words, "run")) as daemon:
        daemon.wait()
        yield


def require_verdicts(denied: Sequence[bytes], permitted: Sequence[bytes]) -> None:
    before = delivered()
    Link(far_end(PORTS[0])).send(pack(Record(0, each) for each in (*denied, *permitted)))
    until(lambda: delivered() - before >= len(permitted), "the permitted packets")
    time.sleep(0.2)
    if delivered() - before != len(permitted):
        raise SystemExit("a denied packet was forwarded")


def compare_firewalls(folder: Path) -> None:
    draw = random.Random(1)
    rules = some_rules(draw)
    permitted, denied = (
        [frame(r.source + 1, r.destination, r.port) for r in draw.choices(kind, k=FLOWS)]
        for kind in ([r for r in rules if r.accepts], [r for r in rules if not r.accepts])
    )
    stateful = "-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
    rows: list[Sequence[str]] = [("rules", "firewall", "with no loss", "of iptables'")]
    for kind, first in (("stateless", []), ("stateful", [stateful])):
        saved = folder / f"{kind}.rules"
        lines = ["*filter", ":FORWARD DROP", *first, *map(str, rules), "COMMIT\n"]
        saved.write_text("\n".join(lines))
        middles = {name: iptables(saved, name) for name in ("iptables-legacy", "iptables-nft")}
        rates = []
        for name, middle in (middles | {"mobius run": mobius(saved)}).items():
            with private_links(PORTS), middle:
                require_verdicts(denied[:100], permitted[:100])
                rate, at_limit = loss_free_rate(permitted)
            rates.append(rate)
            rows.append((kind, name, f"{rate:,.0f}/s{'*' * at_limit}", f"{rate / rates[0]:.1f}"))
    say([f"Packets that match any of {RULES:,} rules, none of them a reply:", *columns(rows)])
    say(["* as fast as the sender goes; the kernel filters on the sender's own CPU time"])


def usage(daemon: Serve) -> tuple[float, int]:
    """Its CPU seconds, and the most memory that it has had in MB."""
    process = Path("/proc", str(daemon.process.pid))
    ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
    peak = (process / "status").read_text().partition("VmHWM:")[2].split()[0]
    return ticks / os.sysconf("SC_CLK_TCK"), int(peak) >> 10


def load_lists(folder: Path, feed: Path) -> None:
    rows: list[Sequence[str]] = []
    for name, acl in (
        ("in a rule", f"[{{source: {{file: {feed}}}, action: deny}}]"),
        ("blocked", "[]"),
    ):
        policy = folder / "lists.yaml"
        policy.write_text(f"version: 1\nacl: {acl}\n")
        words: list[str | Path] = [
            "-c",
            policy,
            "--inline",
            "--workers",
            "2",
            "-i",
            "s1",
            "-i",
            "s2",
        ]
        with private_links(PORTS), closing(Serve(folder / name, words, "run")) as daemon:
            daemon.wait()
            before = os.times()
            if name == "blocked":
                command: list[str | Path] = [
                    *MOBIUS,
                    "ctl",
                    "--socket",
                    daemon.socket,
                    "block",
                    "add",
                    "--file",
                    feed,
                ]
                subprocess.run(command, check=True, capture_output=True)
            client = sum(os.times()[2:4]) - sum(before[2:4])
            seconds, memory = usage(daemon)
            times = []
            for address in range(1, 22, 2):
                start = time.perf_counter()
                daemon.ask("block", bounds=[address, address], ttl=None)
                times.append((time.perf_counter() - start) * 1000)
        one = f"one more is blocked in {statistics.median(times):.0f} ms"
        rows.append((name, f"{seconds + client:.1f} CPU seconds", f"{memory} MB", one))
    say([f"`mobius run` with two workers and {LISTED:,} addresses:", *columns(rows)])


def time_lookups(feed: Path) -> None:
    draw = random.Random(3)
    sent = (frame(draw.getrandbits(32), draw.getrandbits(32), 53) for _ in range(FLOWS))
    batch = pack(
        Record(constants.CPU_PORT, frames.from_host(constants.OP_PACKET, each, number=1))
        for each in sent
    )
    listing, plain = Policy(), Policy()
    listing.set_init(Match(source={"file": feed}), DROP)
    one = feed.with_name("one.txt")
    one.write_text("10.0.0.1")
    plain.set_init(Match(source={"file": one}), DROP)

    def switch(policy: Policy, is_blocking: bool = False) -> Callable[[], object]:
        controller = Controller(connection := InProcess())
        controller.install(compile_policy(policy._definition, profile=offline.PROFILE))
        if is_blocking:
            controller.block(listing._definition.lists[str(feed)])
        return lambda: connection.exchange(batch)

    times = medians([switch(plain), switch(listing), switch(plain, is_blocking=True)])
    names = "a rule with a list of one", "the million in that rule", "the million blocked"
    rows = [
        (name, f"{each / FLOWS * 1e9:.0f} ns", f"{each / times[0]:.2f}")
        for name, each in zip(names, times, strict=True)
    ]
    say([f"The switch's CPU time for a packet of {FLOWS:,} flows:", *columns(rows)])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        draw, feed = random.Random(2), Path(scratch, "feed.txt")
        feed.write_text("".join(f"{spell_address(draw.getrandbits(32))}\n" for _ in range(LISTED)))
        time_lookups(feed)
        if os.geteuid():
            say(["NOT RUN: the live firewalls need root"])
            return
        load_lists(Path(scratch), feed)
        if shutil.which("iptables-legacy") and Path("/proc/sys/net/bridge").exists():
            compare_firewalls(Path(scratch))
        else:
            say(["NOT RUN: the comparison needs iptables, and the kernel's br_netfilter"])


if __name__ == "__main__":
    main()

"""The embedded switch: against BMv2, and with ten times the patterns."""

import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from bench._corpus import corpus
from mobius._shared.batch import Record, pack, unpack
from mobius._shared.output import columns, say
from mobius.compiler.entries import LANES
from mobius.compiler.program import Program, compile_policy
from mobius.host.capture import Capture
from mobius.pipeline import constants
from mobius.policy.model import Definition
from mobius.rules import load_rules
from mobius.runtime import frames, offline
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.launch import SwitchProcess

RUNS = 15
BATCH = 256
NO_PAYLOAD = 66  # Ethernet, IPv4 and TCP with timestamps
ANY = {"HOME_NET": "any", "EXTERNAL_NET": "any"}


def captured() -> list[bytes]:
    files = sorted(corpus("captures").glob("*.pcap*"))
    records = (record for file in files for batch in Capture(file) for record in unpack(batch))
    return [record.frame[constants.FROM_HOST_BYTES :] for record in records]


def batches(packets: Sequence[bytes], run: int) -> list[bytes]:
    """Each run comes a day after the last, so its flows are new."""
    sent = partial(frames.from_host, constants.OP_PACKET)
    records = [
        Record(constants.CPU_PORT, sent(frame, time_ns=(run * 86400 + 1) * 10**9 + n, number=n))
        for n, frame in enumerate(packets, 1)
    ]
    return [pack(records[start : start + BATCH]) for start in range(0, len(records), BATCH)]


def with_rules(*files: Path) -> Program:
    rules = load_rules(files, variables=ANY).rules
    return compile_policy(Definition(), rules, offline.PROFILE)


def tenfold(path: Path, folder: Path) -> Path:
    """Nine more of each rule, with one of the last four letters or digits of each content changed.

    Their headers are real, and their patterns are near misses of real ones.
    """
    draw = random.Random(1)

    def changed(content: re.Match[str]) -> str:
        text = content[0]
        places = [i for i, c in enumerate(text) if c.isalnum() and i >= len('content:"')]
        at = draw.choice(places[-4:] or [0])
        return text[:at] + draw.choice("0123456789abcdef") + text[at + 1 :] if at else text

    lines = [line for line in path.read_text().splitlines() if "content:" in line]
    copies = (
        re.sub(r'content:"[^"]*"', changed, line).replace("sid:", f"sid:{copy}0")
        for copy in range(1, 10)
        for line in lines
    )
    (folder / "more.rules").write_text("\n".join(copies))
    return folder / "more.rules"


def lane_entries(program: Program) -> int:
    return sum(entry.table == LANES for entry in program.entries)


def in_process(program: Program) -> Controller:
    switch = Controller(InProcess())
    switch.install(program)
    return switch


def cpu_seconds(switch: Controller, sent: Iterable[bytes]) -> float:
    start = time.thread_time()
    for batch in sent:
        switch.connection.exchange(batch)
    return time.thread_time() - start


def medians(*loads: tuple[Controller, Sequence[bytes]], first_run: int) -> list[float]:
    """The loads take turns, so that each meets the same disturbances."""
    runs = [
        [cpu_seconds(switch, batches(packets, run)) for switch, packets in loads]
        for run in range(first_run, first_run + RUNS)
    ]
    return [statistics.median(times) for times in zip(*runs, strict=True)]


def answers(switch: Controller, packets: Sequence[bytes]) -> list[bytes]:
    replies = map(switch.connection.exchange, batches(packets, 0))
    return [record.frame for reply in replies for record in unpack(reply)]


def over_grpc(target: str, program: Program, packets: list[bytes], expected: list[bytes]) -> float:
    """The CPU seconds of the switch's process."""
    with SwitchProcess(target) as child, closing(child.connect()) as connection:

        def used() -> float:
            fields = Path(f"/proc/{child.process.pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        switch = Controller(connection)
        switch.install(program)
        start = used()
        if answers(switch, packets) != expected:
            sys.exit(f"{target} over gRPC gives other answers than the switch in this process")
        return used() - start


def main() -> None:
    packets, rules = captured(), corpus("rules/et-open-raw.rules")
    with tempfile.TemporaryDirectory() as folder:
        program, larger = with_rules(rules), with_rules(rules, tenfold(rules, Path(folder)))
    bare = [frame for frame in packets if len(frame) <= NO_PAYLOAD]
    switch = in_process(program)
    expected = answers(switch, packets)
    whole, more = medians((switch, packets), (in_process(larger), packets), first_run=1)
    (headers,) = medians((switch, bare), first_run=1 + RUNS)
    seconds = {"embedded, in process": whole}
    seconds["embedded, over gRPC"] = over_grpc("embedded", program, packets, expected)
    if shutil.which("simple_switch_grpc"):
        seconds["BMv2, over gRPC"] = over_grpc("bmv2", program, packets, expected)
    else:
        say(["NOT RUN: BMv2, since simple_switch_grpc is not on PATH"])

    size, slowest = sum(map(len, packets)), list(seconds.values())[-1]
    say([f"et-open-raw.rules, {len(packets):,} packets, {size:,} bytes, the same answers:"])
    say(
        columns(
            [
                (name, f"{size * 8 / t / 1e6:,.1f} Mb/s", f"{slowest / t:,.0f} times the last")
                for name, t in seconds.items()
            ]
        )
    )
    say([f"in process: {whole / size * 1e9:.2f} ns a byte"])
    say([f"a packet with no payload: {headers / len(bare) * 1e9:.0f} ns"])
    counts = f"{lane_entries(larger):,} patterns against {lane_entries(program):,}"
    say([f"{counts}: {more / whole:.2f} times the time"])


if __name__ == "__main__":
    main()

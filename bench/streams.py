"""Host reassembly: against libnids, with two workers, and on costly traffic."""

import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench import _stream_traffic as traffic
from bench._repeated import write_repeated
from mobius._shared import native
from mobius._shared.batch import Record, pack, unpack
from mobius._shared.output import columns, say
from mobius.host.capture import Capture
from mobius.host.settings import MIB
from mobius.host.streams import Reassembly, Settings, block_settings
from mobius.pipeline import constants
from mobius.pipeline.host_headers import FromHost, ToHost

MILLION = 1_000_000
RUNS = 7


class Run(NamedTuple):
    seconds: float
    stats: dict[str, int]
    resident_growth: int = 0


def as_report(record: Record) -> Record:
    """As a switch would give it to a worker."""
    sent = FromHost.read(record.frame)
    kept = {name: getattr(sent, name) for name in ("op", "ether_type", "wire_length", "frame")}
    return record._replace(frame=ToHost(flags=constants.FLAG_TO_CORE, **kept).pack())


def reassemble(path: Path) -> Run:
    """One worker's CPU time, without the reading."""
    before = resident("VmRSS")
    worker = native.Worker(block_settings(Settings()), native.Merger(None), native.Discard())
    seconds = 0.0
    for batch in Capture(path):
        seconds += timed(partial(worker.feed, pack(map(as_report, unpack(batch)))))
    seconds += timed(worker.finish)
    return Run(seconds, worker.stats()["counts"], resident("VmHWM") - before)


def read_and_reassemble(path: Path, count: int, clock: Callable[[], float]) -> Run:
    workers = Reassembly(Capture(path), Settings(), [native.Discard() for _ in range(count)])
    return Run(timed(lambda: deque(workers.replay.run(), 0), clock), workers.stats())


def timed(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work()
    return clock() - start


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def build_libnids(folder: Path) -> Path | None:
    source, program = Path(__file__).with_name("libnids.c"), folder / "libnids"
    command = ["cc", "-O2", str(source), "-o", str(program), "-lnids", "-lpcap"]
    return None if subprocess.run(command, capture_output=True).returncode else program


def libnids(*command: Path | str) -> Run:
    delivered, seconds = subprocess.check_output(command).split()
    return Run(float(seconds), {"bytes": int(delivered)})


def rates(title: str, path: Path, peer: Path | None) -> None:
    alone, reading, wall = "reassembly, CPU time", "with reading, CPU time", "with reading, wall"
    whole = partial(read_and_reassemble, path)
    rows: dict[tuple[str, str], Callable[[], Run] | None] = {
        (alone, "libnids"): partial(libnids, peer, path, "apart") if peer else None,
        (alone, "one worker"): partial(reassemble, path),
        (reading, "libnids"): partial(libnids, peer, path) if peer else None,
        (reading, "one worker"): partial(whole, 1, time.process_time),
        (wall, "one worker"): partial(whole, 1, time.monotonic),
        (wall, "two workers"): partial(whole, 2, time.monotonic),
    }
    rounds = [{row: run() for row, run in rows.items() if run} for _ in range(RUNS)]
    size = sum(FromHost.read(r.frame).wire_length for batch in Capture(path) for r in unpack(batch))
    table: list[list[object]] = [["measure", "engine", "Gb/s", "ratio", "bytes delivered"]]
    first: dict[str, float] = {}
    for row, run in rounds[0].items():
        gbps = size * 8e-9 / statistics.median(runs[row].seconds for runs in rounds)
        ratio = gbps / first.setdefault(row[0], gbps)
        table.append([*row, f"{gbps:.1f}", f"{ratio:.2f}", run.stats["bytes"]])
    say([f"{title}: {size / 1e6:.0f} MB, no checksums, median of {RUNS} runs", *columns(table), ""])


def in_fresh_process(kind: traffic.Traffic, path: Path) -> Run:
    kind.write(path)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mobius.host.streams"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        return min(pool.map(reassemble, [path] * 3, 1), key=lambda run: run.seconds)


def costs(path: Path) -> None:
    head = ["traffic", "packets", "ns each", "slowdown", "by bytes", "10x packets", "MiB"]
    table: list[list[object]] = [[*head, "resident", "given up"]]
    cap, usual, over_cap = Settings().memory_cap, None, []
    for name, make in traffic.KINDS.items():
        tenth = in_fresh_process(make(MILLION // 10), path)
        run = in_fresh_process(whole := make(MILLION), path)
        cost = (run.seconds / whole.packets, run.seconds / whole.wire_bytes)
        usual = usual or cost
        ratios = (cost[0] / usual[0], cost[1] / usual[1], run.seconds / tenth.seconds)
        memory = (run.stats["peak_memory"] // MIB, run.resident_growth // MIB)
        row = [name, whole.packets, round(cost[0] * 1e9), *(f"{ratio:.1f}" for ratio in ratios)]
        table.append([*row, *memory, run.stats["evicted"] + run.stats["incomplete_datagrams"]])
        if run.stats["peak_memory"] > cap:
            over_cap.append(name)
    title = f"Costly traffic: reassembly alone, a cap of {cap // MIB} MiB, best of 3"
    say([title, *columns(table), ""])
    if over_cap:
        sys.exit(f"over the memory cap: {', '.join(over_cap)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, peer = Path(folder, "traffic.pcap"), build_libnids(Path(folder))
        if not peer:
            say(["NOT RUN: the comparison with libnids, which needs libnids-dev"])
        traffic.ordinary(MILLION // 2).write(path)
        rates("Ordinary traffic, generated", path, peer)
        costs(path)
        write_repeated(path, 200 * MILLION)  # last, as it ends the run if there is no corpus
        rates("Real captures, repeated", path, peer)


if __name__ == "__main__":
    main()

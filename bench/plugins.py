"""Rate and round-trip time through an empty plugin, in the controller and in a worker."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bench import _live
from mobius._shared.batch import Record, pack
from mobius._shared.native import Link
from mobius.errors import MobiusError

_PORTS = (1, 2, 256)
_PLACES = {"worker": "256", "controller": "cpu"}
_SIZES = (72, 1460)
_ROUNDS, _SECONDS, _PINGS = 3, 1.5, 100
_BURST, _IN_FLIGHT = 256, 2048  # fewer than any queue on the way holds
# PromethOS NP, Table 1: the highest packets/s and the least round trip in microseconds, with the
# plugins on the host's Xeon and on the network processor's embedded PowerPC.
_PAPER = {
    ("worker", 72): (297_985, 48.7),
    ("worker", 1460): (81_846, 96.2),
    ("controller", 72): (9_807, 124.3),
    ("controller", 1460): (3_638, 786.6),
}
_PLUGIN = """
from mobius.plugin import Plugin

class Empty(Plugin):
    def on_packet(self, packet):
        pass
"""
_POLICY = """
version: 1
services: {{only: {{cores: {core}}}}}
plugins: {{empty: {{use: "empty.py:Empty"}}}}
start: {{plugin: empty}}
"""


class _Result(NamedTuple):
    per_second: float
    per_cpu_second: float
    round_trip_us: float


def _cpu_seconds(pids: Sequence[int]) -> float:
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def _came_out() -> int:
    table = Path("/proc/thread-self/net/dev").read_text()
    return int(table.partition(f"{_live.far_end(2)}:")[2].split()[1])


def _measure(frame: bytes, link: Link, pids: Sequence[int]) -> _Result:
    with _live.tap(1) as sender, _live.tap(2) as receiver:
        trips = []
        for _ in range(_PINGS):
            start = time.perf_counter()
            sender.send(frame)
            receiver.recv(2048)
            trips.append(time.perf_counter() - start)

    burst, sent = pack([Record(0, frame)] * _BURST), 0
    first, cpu, start = _came_out(), _cpu_seconds(pids), time.perf_counter()
    while time.perf_counter() < start + _SECONDS:
        if sent - (_came_out() - first) <= _IN_FLIGHT - _BURST:
            link.send(burst)
            sent += _BURST
        else:
            time.sleep(0.001)
    _live.until(lambda: _came_out() - first == sent, "every packet to be handed back")
    wall, cpu = time.perf_counter() - start, _cpu_seconds(pids) - cpu
    return _Result(sent / wall, sent / cpu, statistics.median(trips) * 1e6)


def _run(folder: Path) -> dict[tuple[str, int], _Result]:
    policy = folder / "policy.yaml"
    policy.write_text(_POLICY.format(core="cpu"))
    (folder / "empty.py").write_text(_PLUGIN)
    runs: dict[tuple[str, int], list[_Result]] = {key: [] for key in _PAPER}
    with _live.private_links(_PORTS), _live.switch_on(_PORTS) as switch:
        words = [
            "-c",
            str(policy),
            "--switch",
            switch.address,
            f"--worker=256@{_live.far_end(256)}",
        ]
        with closing(_live.Serve(folder, words)) as daemon:
            worker = daemon.wait().ask("stats")["workers"][0]["pid"]
            pids, link = (switch.process.pid, daemon.process.pid, worker), Link(_live.far_end(1))
            for place, core in [*_PLACES.items()] * _ROUNDS:
                policy.write_text(_POLICY.format(core=core))
                daemon.ask("reload")
                for size in _SIZES:
                    frame = _live.datagram(bytes(size - len(_live.datagram(b""))))
                    runs[place, size].append(_measure(frame, link, pids))
            daemon.stop()
    return {key: _Result(*map(statistics.median, zip(*r, strict=True))) for key, r in runs.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            results = _run(Path(scratch))
        except MobiusError as error:
            sys.exit(f"this benchmark needs root: {error}")
    print("place       bytes  packets/s  per CPU-s  round trip    paper: packets/s  round trip")
    for (place, size), result in results.items():
        rate, trip = _PAPER[place, size]
        print(
            f"{place:11}{size:6}{result.per_second:11,.0f}{result.per_cpu_second:11,.0f}"
            f"{result.round_trip_us:9,.0f} us{rate:20,}{trip:9,.0f} us"
        )
    for size in _SIZES:
        worker, controller = results["worker", size], results["controller", size]
        print(
            f"worker / controller at {size} bytes: "
            f"{worker.per_second / controller.per_second:.1f} times the rate, "
            f"{worker.per_cpu_second / controller.per_cpu_second:.1f} times per CPU-second "
            f"(paper: {_PAPER['worker', size][0] / _PAPER['controller', size][0]:.1f})"
        )


if __name__ == "__main__":
    main()

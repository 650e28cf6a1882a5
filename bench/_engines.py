"""`mobius scan` and Suricata as processes: what each costs, and what it raises."""

import ipaddress
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from bench._records import Record, records_of
from mobius.cli import scan
from mobius.errors import MobiusError
from mobius.rules.variables import DEFAULTS

EVERYWHERE = {"HOME_NET": "any", "EXTERNAL_NET": "any"}
UNSHED = Path(__file__).parents[1] / "examples/search-ciphertext.yaml"
_TIMED_SCAN = Path(__file__).with_name("_timed_scan.py")


class FailedError(SystemExit):
    """An engine's run failed, which ends a benchmark unless it expects that."""


class Alert(NamedTuple):
    sid: int
    source: str
    destination: str
    source_port: int
    destination_port: int

    @classmethod
    def of(cls, sid: int, event: Mapping[str, Any]) -> "Alert":
        source, destination = (str(ipaddress.ip_address(event[e])) for e in ("src_ip", "dest_ip"))
        ports = (event.get(end) or 0 for end in ("src_port", "dest_port"))
        return cls(sid, source, destination, *ports)


class Run(NamedTuple):
    cpu: float  # seconds, of all threads and children
    wall: float
    memory: int  # the most bytes resident
    alerts: Counter[Alert]
    records: Counter[Record]
    stats: dict[str, Any]
    digest: int  # of every event but the statistics, in order
    scan_cpu: float = 0  # these two without start-up
    scan_wall: float = 0  # only for Mobius


def mobius(
    capture: Path,
    rules: Path,
    variables: Mapping[str, str],
    *options: str,
    workers: int = 1,
) -> Run:
    settings = [f"--var={name}={value}" for name, value in variables.items()]
    scan = ["scan", f"--workers={workers}", *settings, *options]
    command = [sys.executable, "-P", str(_TIMED_SCAN), *scan]
    return _run(lambda _: command, capture, rules)


def scan_here(capture: Path, rules: Path, *options: str) -> list[dict[str, Any]]:
    """The events of `mobius scan`, run in this process, or none if it refuses."""
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w") as said:
        words = ["-r", str(capture), "-S", str(rules), "-l", name, *options]
        try:
            with redirect_stdout(said), redirect_stderr(said):
                scan.app(words, standalone_mode=False)
        except MobiusError as error:
            print(error, file=sys.stderr)
            return []
        return _events_in(Path(name))


def alerts_of(events: Iterable[Mapping[str, Any]]) -> Counter[Alert]:
    return Counter(Alert.of(e["alert"]["signature_id"], e) for e in events if "alert" in e)


def _events_in(folder: Path) -> list[dict[str, Any]]:
    with (folder / "eve.json").open() as lines:
        return [json.loads(line) for line in lines]


def suricata_config(
    variables: Mapping[str, str], *, parsers: bool, midstream: bool, bypass: bool = False
) -> dict[str, Any]:
    listed = subprocess.check_output(["suricata", "--list-app-layer-protos"], text=True)
    protocols = [line for line in listed.splitlines() if line.replace("-", "").isalnum()]
    values = DEFAULTS | dict(variables)
    enabled: dict[str, dict[str, Any]] = {name: {"enabled": parsers} for name in protocols}
    limits = {"request-body-limit": "100kb", "response-body-limit": "100kb"}
    enabled["http"]["libhtp"] = {"default-config": {"personality": "IDS", **limits}}
    enabled["tls"]["encryption-handling"] = "bypass" if bypass else "default"
    records = [
        {"http": {"extended": True}},
        "dns",
        {"tls": {"extended": True}},
        "ssh",
        "quic",
        "flow",
    ]
    log = {"enabled": "yes", "filename": "eve.json", "types": ["alert", *records * parsers]}
    return {
        "vars": {
            "address-groups": {k: v for k, v in values.items() if not k.endswith("_PORTS")},
            "port-groups": {k: v for k, v in values.items() if k.endswith("_PORTS")},
        },
        "mpm-algo": "hs",
        "spm-algo": "hs",
        "app-layer": {"protocols": enabled},
        "stream": {
            "midstream": midstream,
            "memcap": "1gb",
            "bypass": bypass,
            "reassembly": {"depth": "1mb" if parsers else 0, "memcap": "2gb"},
        },
        "flow": {"memcap": "1gb"},
        "stats": {"enabled": "no"},
        "outputs": [{"eve-log": log}],
    }


def suricata(
    capture: Path,
    rules: Path,
    variables: Mapping[str, str],
    *,
    parsers: bool = False,
    midstream: bool = False,
    bypass: bool = False,
) -> Run:
    """One thread, Hyperscan and no checksums.

    With `parsers` it has its stock limits and logs records. Without, a stream's depth has no limit.
    """
    config = suricata_config(variables, parsers=parsers, midstream=midstream, bypass=bypass)

    def command(folder: Path) -> list[str]:
        path = folder / "suricata.yaml"
        path.write_text(yaml.safe_dump(config, version=(1, 1)))
        return ["suricata", "-c", str(path), "-k", "none", "--runmode", "single"]

    return _run(command, capture, rules)


def _cpu_so_far(parent: int) -> float:
    pid = int(Path(f"/proc/{parent}/task/{parent}/children").read_text())
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _run(command: Callable[[Path], Sequence[str]], capture: Path, rules: Path) -> Run:
    with tempfile.TemporaryDirectory() as name:
        words = [*command(Path(name)), "-r", str(capture), "-S", str(rules), "-l", name]
        # A child of this process would report this one's peak memory as its own.
        measured = ["time", "--format=%M", f"--output={name}/kilobytes", *words]
        start = time.monotonic()
        process = subprocess.Popen(
            measured, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        said, start_up = "", 0.0
        for line in process.stdout or ():
            said += line
            if "engine started" in line.lower():
                start_up = _cpu_so_far(process.pid)
        _, process.returncode, used = os.wait4(process.pid, 0)
        wall, cpu = time.monotonic() - start, used.ru_utime + used.ru_stime
        if process.returncode:
            raise FailedError(f"{words[0]} failed: {said}")
        events = _events_in(Path(name))
        memory = int(Path(name, "kilobytes").read_text()) * 1024
        times = Path(name, "times")
        timed = [*map(float, times.read_text().split())] if times.exists() else [cpu - start_up]
    stats: dict[str, Any] = events[-1].get("stats", {}) if events else {}
    digest = hash(json.dumps([event for event in events if "stats" not in event]))
    return Run(
        cpu,
        wall,
        memory,
        alerts_of(events),
        records_of(events),
        stats,
        digest,
        *timed,
    )

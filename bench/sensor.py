"""Suricata on whole captures, and on what examples/front-suricata.yaml leaves of them.

`python -m bench.sensor [-S RULES] [CAPTURE...]`; with no capture, on the corpus with ET Open.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench._connections import as_pcap
from bench._corpus import corpus, ordinary_captures
from bench._live import MOBIUS
from mobius._shared.batch import unpack
from mobius.host.capture import Capture
from mobius.pipeline import constants
from mobius.plugin import Packet

_POLICY = Path(__file__).parents[1] / "examples/front-suricata.yaml"
_COOKED_V2 = 276  # a link type
# A rule for each part of a handshake, so that losing any part loses an alert.
_FIELDS = {
    "tls": ("tls.sni", "tls.certs", "tls.cert_subject", "ja3.hash", "ja3s.hash"),
    "ssh": ("ssh.software", "ssh.hassh", "ssh.hassh.server"),
    "quic": ("quic.version", "quic.sni"),
    "http": ("http.uri", "http.stat_code"),
}
_SETTINGS = (
    "unix-command.enabled=no",
    "vars.address-groups.HOME_NET=any",
    "vars.address-groups.EXTERNAL_NET=any",
    "app-layer.protocols.tls.ja3-fingerprints=yes",
    "app-layer.protocols.ssh.hassh=yes",
)
_COMPARED = ("alert", "tls", "ssh", "quic", "http")


def _suricata(captures: Path, rules: Path) -> Counter[tuple[str, str]]:
    log = captures.with_suffix(".log")
    log.mkdir()
    command = ["suricata", f"-r{captures}", f"-S{rules}", f"-l{log}", "-knone", "--runmode=single"]
    subprocess.run([*command, *(f"--set={s}" for s in _SETTINGS)], check=True, capture_output=True)
    found: Counter[tuple[str, str]] = Counter()
    for event in map(json.loads, (log / "eve.json").read_text().splitlines()):
        if (kind := event["event_type"]) in _COMPARED:
            ends = [event.get(key) for key in ("src_ip", "src_port", "dest_ip", "dest_port")]
            found[kind, json.dumps([ends, event[kind]], sort_keys=True)] += 1
    return found


def _packets(capture: Path) -> Iterator[Packet]:
    for record in (record for batch in Capture(capture) for record in unpack(batch)):
        frame = record.frame[constants.FROM_HOST_BYTES :]
        yield Packet(frame, len(frame), record.time_ns, 0, 0, False, False)


def _copy_for_suricata(capture: Path, copy: Path) -> None:
    """Suricata 7 passes over a cooked v2 capture, so it is given those packets as Ethernet."""
    with capture.open("rb") as file:
        cooked = file.read(24)[20:] == _COOKED_V2.to_bytes(4, sys.byteorder)
    if cooked:
        copy.write_bytes(as_pcap(packet.frame for packet in _packets(capture)))
    else:
        shutil.copyfile(capture, copy)


def _scan(capture: Path, kept: Path, folder: Path) -> None:
    scan = [*MOBIUS, "scan", "-r", capture, "-c", _POLICY, "-w", kept, "-l", folder]
    subprocess.run(list(map(str, scan)), check=True, stdout=subprocess.DEVNULL)


def compare(
    captures: Sequence[Path],
    more_rules: Path | None,
    folder: Path,
    shed: Callable[[Path, Path, Path], None] = _scan,
) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """Suricata's events without and with Mobius. Its captures stay in `whole` and `kept`."""
    whole, kept, rules = folder / "whole", folder / "kept", folder / "rules"
    fields = [(protocol, field) for protocol, names in _FIELDS.items() for field in names]
    probes = "".join(
        f'alert {protocol} any any -> any any (msg:"{field}"; {field}; bsize:>0; sid:{sid};)\n'
        for sid, (protocol, field) in enumerate(fields, 1)
    )
    rules.write_bytes(probes.encode() + (more_rules.read_bytes() if more_rules else b""))
    for each in (whole, kept):
        each.mkdir()
    for number, capture in enumerate(captures):
        name = f"{number:04}.pcap"
        _copy_for_suricata(capture, whole / name)
        shed(capture, kept / name, folder)
    return _suricata(whole, rules), _suricata(kept, rules)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="*", type=Path)
    parser.add_argument("-S", dest="rules", type=Path)
    given = parser.parse_args()
    if not shutil.which("suricata"):
        print("NOT RUN: needs suricata on PATH")
        return
    captures = given.captures or ordinary_captures()
    rules = given.rules if given.captures else corpus("rules/et-open.rules")
    with tempfile.TemporaryDirectory() as scratch:
        whole, kept = compare(captures, rules, Path(scratch))
    print("Suricata's events   whole  behind Mobius  differing")
    for kind in _COMPARED:
        counts = [
            sum(n for (each, _), n in events.items() if each == kind)
            for events in (whole, kept, (whole - kept) + (kept - whole))
        ]
        print(f"{kind:18}{counts[0]:7}{counts[1]:15}{counts[2]:11}")
    for label, events in (("lost", whole - kept), ("gained", kept - whole)):
        for kind, event in events:
            print(f"{label}: {kind} {event}")
    sys.exit(whole != kept)


if __name__ == "__main__":
    main()

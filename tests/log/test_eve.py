import json
import os
import shutil
import subprocess
import sys

import pytest

from mobius.host.host import open_log
from support.commands import events, save
from support.host_traffic import SECOND, ethernet, ip
from support.policies import udp
from support.rules import Session, icmp

RULES = """\
alert ip any any -> any any (msg:"all \\"of\\" it"; content:"hit"; classtype:trojan-activity; \
metadata:tag a, tag b, created_at 2020_01_02; target:dest_ip; gid:3; sid:7; rev:2;)
"""
FRAMES = [
    udp(b"hit", ("2001:db8::1", 5353), ("2001:db8::2", 53), vlans=(5, 6)),
    icmp(8, b"hit"),
    icmp(0, b"hit", source="10.0.0.2", destination="10.0.0.1"),
    udp(b"hit", ("128.232.110.120", 34855), ("66.35.250.204", 80)),
    udp(b"hit", ("66.35.250.204", 80), ("128.232.110.120", 34855)),
]
SURICATA = """%YAML 1.1
---
app-layer: {protocols: {quic: {enabled: no}}}
outputs:
  - fast: {enabled: yes, filename: fast.log}
  - eve-log: {enabled: yes, filename: eve.json, community-id: true, types: [alert]}
"""


@pytest.fixture
def scanned(mobius, tmp_path):
    frames = [(1_700_000_000 * SECOND + n * 1000, frame) for n, frame in enumerate(FRAMES, 1)]
    mobius("scan", "-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", RULES))
    return events(tmp_path, "alert")


def test_an_alert_s_fields(scanned, tmp_path):
    first, request, reply, *_ = scanned
    ends = [f"2001:0db8:0000:0000:0000:0000:0000:000{n}" for n in (1, 2)]
    assert 0 < first.pop("flow_id") < 2**53 and first.pop("community_id").startswith("1:")
    assert first == {
        **{"timestamp": "2023-11-14T22:13:20.000001+0000", "pcap_cnt": 1, "event_type": "alert"},
        **{"vlan": [5, 6], "proto": "UDP", "direction": "to_server"},
        **{"src_ip": ends[0], "src_port": 5353, "dest_ip": ends[1], "dest_port": 53},
        "app_proto": "failed",
        "flow": {
            **{"pkts_toserver": 1, "pkts_toclient": 0, "bytes_toserver": 73, "bytes_toclient": 0},
            **{"src_ip": ends[0], "src_port": 5353, "dest_ip": ends[1], "dest_port": 53},
            "start": "2023-11-14T22:13:20.000001+0000",
        },
        "alert": {
            **{"action": "allowed", "gid": 3, "signature_id": 7, "rev": 2, "severity": 1},
            **{"signature": 'all "of" it', "category": "A Network Trojan was detected"},
            **{"source": {"ip": ends[0], "port": 5353}, "target": {"ip": ends[1], "port": 53}},
            "metadata": {"tag": ["a", "b"], "created_at": ["2020_01_02"]},
        },
    }
    assert [request[k] == reply[k] for k in ("flow_id", "community_id")] == [True, True]
    assert (tmp_path / "fast.log").read_text().splitlines()[1] == (
        '11/14/2023-22:13:20.000002  [**] [3:7:2] all "of" it [**] [Classification: '
        "A Network Trojan was detected] [Priority: 1] {ICMP} 10.0.0.1:8 -> 10.0.0.2:0"
    )


def by_suricata(tmp_path):
    """The folder of its logs."""
    if not shutil.which("suricata"):
        pytest.skip("NOT RUN: needs suricata on PATH")
    (theirs := tmp_path / "theirs").mkdir()
    classes = "config classification: trojan-activity,A Network Trojan was detected,1\n"
    command = ["suricata", "-c", save(tmp_path / "s.yaml", SURICATA), "-r", "c", "-S", "r"]
    command += ["-l", theirs, "-k", "none", "--runmode", "single"]
    command += ["--set", f"classification-file={save(tmp_path / 'classes', classes)}"]
    subprocess.run(["env", "TZ=UTC", *command], check=True, capture_output=True)
    return theirs


def test_suricata_writes_the_same(scanned, tmp_path):
    theirs = by_suricata(tmp_path)
    for ours, event in zip(scanned, events(theirs, "alert"), strict=True):
        for values in event["alert"]["metadata"].values():
            values.sort()
        assert ours == {key: event[key] for key in ours} | {"flow_id": ours["flow_id"]}
    assert (tmp_path / "fast.log").read_text() == (theirs / "fast.log").read_text()


def test_any_bytes_in_a_msg_stay_one_line_of_text(mobius, tmp_path):
    text = bytes(b for b in range(1, 256) if b not in b'\r\n";\\') + "\u2028\x9bé".encode()
    rule = b'alert tcp any any -> any any (msg:"<%s>"; content:"hit"; sid:1;)' % text
    (tmp_path / "r").write_bytes(rule)
    result = mobius("scan", "-r", save(tmp_path / "c", Session().up(b"hit").closed()), "-S", "r")
    alert, *_ = map(json.loads, (tmp_path / "eve.json").read_bytes().splitlines())
    assert (
        alert["alert"]["signature"].startswith("<\1\2") and "\\xff" in alert["alert"]["signature"]
    )
    (line,) = (tmp_path / "fast.log").read_text().splitlines()
    assert line.isprintable() and "é>" in line and result.out.replace("\n", "").isprintable()


@pytest.fixture
def every_protocol(mobius, tmp_path):
    payload = b"\x12\x34\x56\x78\0\0\0\1drop"
    plain = [n for n in range(256) if n not in (1, 4, 6, 17, 41, 47, 58, 132)]
    packets = [ip("10.0.9.1", f"10.0.1.{n}", n, payload) for n in plain]
    frames = [ethernet(0x0800, p) for p in (*packets, ip("10.0.1.50", "10.0.9.1", 50, payload))]
    rules = 'drop ip any any -> any any (msg:"any"; ttl:>1; sid:1;)'
    mobius("scan", "-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", rules))
    return events(tmp_path, "alert")


def test_protocols_are_spelled_as_suricata_spells_them(every_protocol, tmp_path):
    names = {event["dest_ip"]: event["proto"] for event in every_protocol}
    assert [names[f"10.0.1.{n}"] for n in (50, 112, 200)] == ["ESP", "VRRP", "200"]
    assert (tmp_path / "fast.log").read_text().splitlines()[-2][28:] == (
        "[wDrop] [**] [1:1:0] any [**] [Classification: (null)] [Priority: 3] "
        "{PROTO:255} 10.0.9.1:0 -> 10.0.1.255:0"
    )


def test_suricata_agrees_on_every_protocol(every_protocol, tmp_path):
    theirs = by_suricata(tmp_path)
    ours, its = (
        [(event["proto"], event.get("community_id")) for event in each]
        for each in (every_protocol, events(theirs, "alert"))
    )
    assert ours == its
    assert (tmp_path / "fast.log").read_text() == (theirs / "fast.log").read_text()


def test_a_half_line_of_a_killed_run_spoils_no_event(mobius, tmp_path):
    for name in ("eve.json", "fast.log"):
        (tmp_path / name).write_text('{"half')
    mobius("scan", "-r", save(tmp_path / "c", FRAMES[:1]), "-S", save(tmp_path / "r", RULES))
    half, *lines = (tmp_path / "eve.json").read_text().splitlines()
    assert (half, [json.loads(line)["event_type"] for line in lines]) == (
        '{"half',
        ["alert", "flow", "stats"],
    )
    assert len((tmp_path / "fast.log").read_text().splitlines()) == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_half_a_million_alerts_take_little_memory(tmp_path, workers):
    rules = (f'alert udp any any -> any any (content:"x"; sid:{n};)\n' for n in range(1, 201))
    frames = [udp(b"x", (f"10.0.1.{n % 200}", 9)) for n in range(2500)]
    inputs = ["-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", "".join(rules))]
    # A child's peak counts that of its parent at the fork, so a small process stands between.
    measure = (
        "import os, sys; child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]);"
        "print(os.wait4(child, 0)[2].ru_maxrss)"
    )
    command = [sys.executable, "-m", "mobius", "scan", *inputs, f"--workers={workers}"]
    said = subprocess.check_output(
        [sys.executable, "-c", measure, *command], cwd=tmp_path, text=True
    )
    assert "500,000 alerts" in said and int(said.split()[-1]) * 1024 < 250e6
    (tmp_path / "eve.json").unlink()


def test_a_pipe_that_is_not_read_stalls_no_live_log(tmp_path):
    os.mkfifo(tmp_path / "eve.json")
    with os.fdopen(os.open(tmp_path / "eve.json", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        log = open_log(tmp_path, live=True)
        for _ in range(20):
            log.write({"text": "x" * 9000})
        *whole, half = pipe.read().split(b"\n")
        log.write({"last": 1})
        assert len(whole) + log.lost_events() == 20 > len(whole)
        assert pipe.read() == b"\n" * bool(half) + b'{"last":1}\n'

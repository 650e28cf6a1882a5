import json
import shutil
import subprocess

import pytest

from support.commands import events, save
from support.host_traffic import SECOND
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


def test_suricata_writes_the_same(scanned, tmp_path):
    if not shutil.which("suricata"):
        pytest.skip("NOT RUN: needs suricata on PATH")
    (theirs := tmp_path / "theirs").mkdir()
    classes = "config classification: trojan-activity,A Network Trojan was detected,1\n"
    command = ["suricata", "-c", save(tmp_path / "s.yaml", SURICATA), "-r", "c", "-S", "r"]
    command += ["-l", theirs, "-k", "none", "--runmode", "single"]
    command += ["--set", f"classification-file={save(tmp_path / 'classes', classes)}"]
    subprocess.run(["env", "TZ=UTC", *command], check=True, capture_output=True)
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
    alert, _ = map(json.loads, (tmp_path / "eve.json").read_bytes().splitlines())
    assert (
        alert["alert"]["signature"].startswith("<\1\2") and "\\xff" in alert["alert"]["signature"]
    )
    (line,) = (tmp_path / "fast.log").read_text().splitlines()
    assert line.isprintable() and "é>" in line and result.out.replace("\n", "").isprintable()

"""A scan's output does not depend on how many workers it has."""

import json
import random
import subprocess
import sys
import time

import pytest

from mobius.host import scan as scans
from support.commands import events, save
from support.host_streams import fragment
from support.host_traffic import SECOND, SERVER, ethernet, ip, pcap
from support.policies import udp
from support.rules import Session, deploy, icmp, rule, run

ANY = "alert ip any any -> any any"
RULES = [
    rule('content:"start"; content:!"end"; distance:0;'),  # decided by a timer, or at the end
    rule('content:"start"; threshold:type threshold,track by_dst,count 3,seconds 5;', ANY, 2),
    rule('flow:established,to_client; content:"reply";', ANY, 3),
    rule("itype:3; flow:to_client;", "alert icmp any any -> any any", 4),
]
NUMBERING = """
from mobius.plugin import Plugin

class Numbering(Plugin):
    def on_packet(self, packet):
        self.seen = getattr(self, "seen", 0) + 1
        self.context.emit({"event_type": "seen", "numbers": [self.seen, packet.number]})
"""


def tunnelled(frame, tunnel):
    return ethernet(0x0800, ip(f"192.0.2.{tunnel}", "192.0.2.200", 4, frame[14:]))


def flow(rng, client):
    kind = rng.randrange(5)
    if kind == 0:
        asked = udp(b"start", client, SERVER)
        answer = udp(b"a long reply", SERVER, client)
        refusal = icmp(3, asked[14:42], source="198.51.100.1", destination=client[0])
        return [asked, fragment(answer, 8), fragment(answer, 0, 8), refusal]
    session = Session(client).up(b"lost", b"start").down(*[b"reply"] * (kind > 2))
    if kind == 3:
        del session.frames[3]
    if kind == 4:  # each direction comes by another mirror
        return [tunnelled(frame, frame[29]) for frame in session.frames]
    return session.frames


def test_the_events_and_their_order_are_the_same():
    rng, timed = random.Random(1), []
    for number in range(3000):
        start = rng.randrange(1, 60) * SECOND // 2
        frames = flow(rng, (f"10.1.{number // 200}.{number % 200}", 40000))
        timed += [(start + step * SECOND // 4, frame) for step, frame in enumerate(frames)]
    timed.sort(key=lambda pair: pair[0])
    one, *more = (run(deploy(RULES), timed, workers=workers) for workers in (1, 2, 5))
    assert set(one.sids) == {1, 2, 3, 4}
    for outcome in more:
        assert (outcome.events, outcome.lost) == (one.events, one.lost)


@pytest.fixture
def workers_of(mobius, tmp_path, monkeypatch):
    """How many workers a scan takes on a machine with twelve cores."""
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(12))
    hosts, make = [], scans.Host
    monkeypatch.setattr(scans, "Host", lambda *a, **k: hosts.append(make(*a, **k)) or hosts[-1])

    def count(rules, policy="", *words):
        files = [
            "-S",
            save(tmp_path / "r", rules),
            "-c",
            save(tmp_path / "p", f"version: 1\n{policy}"),
        ]
        assert mobius("scan", "-r", save(tmp_path / "c", [udp()]), *files, *words).status == 0
        return len(hosts[-1].workers)

    return count


def test_the_default_is_the_cores_up_to_eight_or_one_where_the_policy_needs_that(workers_of):
    counted = RULES[1].replace("alert", "drop")
    assert (workers_of(counted), workers_of(counted, "", "--inline")) == (8, 1)
    assert workers_of(RULES[0], "start: n\npolicies: {n: {nth_packet: 5}}") == 1
    assert workers_of(RULES[0], "plugins: {keep: {use: capture}}") == 1


@pytest.mark.parametrize(
    "plugins",
    [
        "{rules: {use: rules, next: n}, n: {use: 'n.py:Numbering'}}",
        "{n: {use: 'n.py:Numbering', next: rules}}\nplugin: n",
    ],
    ids=["after the rules", "before them"],
)
def test_a_plugin_has_one_instance_and_sees_the_captures_order(mobius, tmp_path, plugins):
    save(tmp_path / "n.py", NUMBERING)
    frames = [udp(b"start", (f"10.1.0.{n % 200}", 9)) for n in range(1500)]
    inputs = ["-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", RULES[1])]
    mobius(
        "scan",
        *inputs,
        "-c",
        save(tmp_path / "p", f"version: 1\nplugins: {plugins}"),
        "--workers=4",
    )
    assert [event["numbers"] for event in events(tmp_path, "seen")] == [
        [n, n] for n in range(1, 1501)
    ]
    assert len(events(tmp_path, "alert")) == 500


def test_a_pipes_packets_are_handled_as_they_come(tmp_path):
    rules = save(tmp_path / "r", rule('content:"start";', ANY))
    command = [sys.executable, "-m", "mobius", "scan", "-r", "-", "-S", rules, "--workers=3"]
    command.append("--events=alert")
    log = tmp_path / "eve.json"
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        for number in range(1, 5):
            data = pcap([(number * 9 * SECOND, udp(b"start", (f"10.1.0.{number}", 9)))])
            process.stdin.write(data[24 * (number > 1) :])
            process.stdin.flush()
            while not log.exists() or log.read_text().count("\n") < number:
                time.sleep(0.01)
    assert [json.loads(line).get("pcap_cnt") for line in log.read_text().splitlines()] == [
        1,
        2,
        3,
        4,
        None,
    ]

"""Rules beside stock sensors, and held packets that no core can take."""

import pytest

from mobius import Match, Policy, ToPlugin
from mobius.pipeline import constants as c
from mobius.runtime.frames import from_host
from support.policies import udp, with_rules

SENSOR = {"sensors": {"cores": [10]}}
RULES = (
    'alert udp any any -> any any (content:"odd"; sid:1;)',
    'drop udp any any -> any any (content:"evil"; sid:2;)',
    'drop udp any any -> any any (content:"maybe"; depth:5; sid:3;)',
)


@pytest.mark.parametrize(("workers", "port"), [({}, c.CPU_PORT), ({"w": {"cores": [257]}}, 257)])
def test_shared_packets_reach_the_wire_a_sensor_and_a_worker(rig, own_udp, tmp_path, workers, port):
    rig.install(with_rules(tmp_path, *RULES, services=SENSOR | workers))
    frames = [own_udp(b"plain %d" % n) for n in range(20)] + [own_udp(b"odd")]
    seen = rig.run(frames)
    assert (seen.frames[2], seen.frames[10], set(seen.frames)) == (frames, frames, {2, 10, port})
    assert [report.frame for report in seen.reports] == frames
    assert [report.flags & c.FLAG_FLAGGED for report in seen.reports] == [0] * 20 + [1]


def test_inline_a_shared_packet_is_held_or_dropped_as_without_sensors(rig, own_udp, tmp_path):
    rig.install(with_rules(tmp_path, *RULES, services=SENSOR, inline=True))
    frames = [own_udp(text) for text in (b"plain", b"maybe", b"evil")]
    seen = rig.run(frames)
    assert (seen.frames[2], seen.frames[10], seen.dropped) == (frames[:1], frames, {"signature": 1})
    assert [bool(report.flags & c.FLAG_HELD) for report in seen.reports] == [False, True, False]


def test_on_a_tap_a_shared_packet_that_only_a_sensor_gets_is_no_drop(rig, own_udp, tmp_path):
    services = SENSOR | {"w": {"cores": [257], "mode": "flagged"}}
    rig.install(with_rules(tmp_path, *RULES, services=services, ports={"pairs": []}))
    seen = rig.run([own_udp(b"plain")])
    assert (seen.frames, seen.dropped) == ({10: [own_udp(b"plain")]}, {})


@pytest.mark.parametrize(("fail", "passing"), [(None, [0]), ("open", [0, 1]), ("closed", [])])
def test_fail_says_what_becomes_of_unjudged_packets(rig, talk, tmp_path, fail, passing):
    settings = {"services": {"w": {"cores": [259]}}, "plugins": {"judge": {"use": "capture"}}}
    policy = with_rules(tmp_path, *RULES, inline=True, fail=fail, **settings)
    policy.set_init(Match(destination_port=7), ToPlugin("judge"))
    rig.install(policy)
    held = [udp(b"maybe", talk().client), udp(b"any", talk().client, ("192.0.2.1", 7))]
    plain = udp(b"plain", talk().client)
    rig.run([from_host(c.OP_LEASE, argument=0)], port=259)
    try:
        seen = rig.run([plain, *held])
    finally:
        rig.run([from_host(c.OP_LEASE, argument=2**32 - 1)], port=259)
    assert sorted(seen.frames[2]) == sorted([plain, *(held[n] for n in passing)])
    assert (seen.counted.unjudged, seen.counted.dropped["no_core"].packets) == (2, 2 - len(passing))


@pytest.mark.parametrize(("fail", "passes"), [(None, True), ("closed", False)])
def test_fail_decides_a_packet_that_a_worker_hands_back_unjudged(rig, fail, passes):
    rig.install(Policy(fail=fail))
    seen = rig.run([from_host(c.OP_HAND_BACK, udp(b"a"), flags=c.NOT_JUDGED)], port=256)
    assert (seen.frames, seen.counted.unjudged) == ({2: [udp(b"a")]} if passes else {}, 1)

"""What ACL rules test beyond the five-tuple, against the plain model and case by case."""

import random
import struct
from dataclasses import replace

import pytest

from firewalls import generated
from mobius import DROP, OUT, SHUNT, Match, Policy
from mobius._shared.batch import Record, pack, unpack
from mobius.compiler.program import compile_policy
from mobius.pipeline import constants as c
from mobius.runtime import frames, offline
from support.acl_model import Model
from support.acl_packets import connection, datagram, echo, segment
from support.collisions import neighbours
from support.commands import events, save
from support.host_traffic import ACK, SECOND, SYN, Talk
from switch.packets import PSEUDOWIRES, fragments, tagged

A, B = "10.1.0.1", "10.2.0.1"


def acl(*rules, **settings):
    """Each rule is a Match's fields and an action. The rest is denied."""
    policy = Policy(**settings)
    for fields, action in (*rules, ({}, DROP)):
        policy.set_init(Match(**fields), action)
    return policy


def outbound(**settings):
    return acl(
        ({"state": "established"}, OUT), ({"source": "10.1.0.0/16, fd00:1::/32"}, OUT), **settings
    )


def passed(switch, packets):
    return [outcome.out_port is not None for outcome in switch.send(packets)]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_acl_gives_what_the_model_does(switch, tmp_path, seed):
    rng = random.Random(seed)
    policy = generated.policy(rng, tmp_path)
    switch.install(policy)
    model, rules = Model(policy), set()
    for packet in generated.traffic(rng, 80, vlans=(0, 0, 5, 7)):
        (outcome,) = switch.send([packet], port=packet.port)
        assert (outcome.rule, outcome.out_port is not None) == model.judge(packet), packet
        rules.add(outcome.rule)
    assert len(rules) > 4


def test_replies_and_errors_pass_and_nothing_else_comes_in(switch):
    switch.install(outbound())
    query, (request, reply) = datagram(A, B, 53), echo("fd00:1::1", "fd00:2::1")
    talk = [*connection(segment(A, B, 80)), query, query.reply(), query.error("10.9.9.9")]
    assert all(passed(switch, [*talk, request, reply, request.error()]))
    strangers = [
        segment(B, A, 22),
        segment(B, A, 40001, SYN | ACK, source_port=80),
        segment(B, A, 40001, ACK, source_port=80),
        datagram(A, B, 54).reply(),
        datagram(A, B, 54).error(),
        replace(query.error(), destination="10.1.0.2"),
        replace(reply, identifier=2),
        request.reply(),
        replace(query.reply(), vlan=9),
    ]
    assert not any(passed(switch, strangers))


def test_a_denied_packet_makes_no_state_and_a_shunted_one_does(switch):
    rules = [({"state": "established"}, OUT), ({"destination_port": "ntp"}, SHUNT)]
    switch.install(acl(*rules))
    denied, shunted = datagram(A, B, 53), datagram(A, B, 123)
    packets = [denied, denied.reply(), denied, shunted, shunted.reply()]
    assert passed(switch, packets) == [False, False, False, True, True]


def test_state_outlasts_a_change_of_policy(switch):
    query = datagram(A, B, 53)
    switch.install(outbound())
    switch.send([query])
    switch.install(acl(({"state": "established"}, OUT)))
    assert passed(switch, [query.reply()]) == [True]


def replay(policy, timed):
    """Whether each frame passes at its second, and the switch's counters."""
    with offline.offline_switch("embedded") as switch:
        switch.install(compile_policy(policy._definition, profile=offline.PROFILE))
        sent = (
            frames.from_host(c.OP_PACKET, bytes(frame), time_ns=seconds * SECOND, number=number)
            for number, (seconds, frame) in enumerate(timed, 1)
        )
        answers = unpack(switch.connection.exchange(pack(Record(c.CPU_PORT, f) for f in sent)))
        return [not frames.Report.read(a.frame).dropped for a in answers], switch.counters.totals()


QUERY, TALK = datagram(A, B, 53), connection(segment(A, B, 80))


@pytest.mark.parametrize(
    ("before", "late", "timeouts", "lasts"),
    [
        ([QUERY], QUERY.reply(), {}, 30),
        ([QUERY], QUERY.reply(), {"other": 5}, 5),
        ([QUERY, QUERY.reply(), QUERY], QUERY.reply(), {}, 120),
        (TALK[:2], TALK[1], {}, 30),
        (TALK[:3], TALK[4], {}, 600),
        (TALK[:3], TALK[4], {"established": 9000}, 9000),
        (TALK[:3], TALK[4], {"established": 90}, 90),
        (TALK, TALK[6], {"established": 9000}, 30),
    ],
)
def test_an_idle_connection_is_forgotten(before, late, timeouts, lasts):
    for idle, expected in ((lasts - 1, True), (lasts + 1, False)):
        timed = [*((1, packet) for packet in before), (1 + idle, late)]
        assert replay(outbound(timeouts=timeouts), timed)[0][-1] is expected


def test_a_connection_with_no_room_gets_no_state_and_is_counted():
    late = Talk(("10.1.0.9", 5000), ("192.0.2.200", 80))
    others = neighbours(late)
    policy = acl(
        ({"state": "established"}, OUT),
        ({"destination_port": 80}, OUT),
        timeouts={"established": 9000},
    )
    held = [(1, frame) for talk in others for frame in talk.handshake()]
    replies = [(3, talk.down(0)) for talk in others]
    passing, counters = replay(policy, [*held, *((2, f) for f in late.handshake()[:2]), *replies])
    assert (passing[len(held) :], counters.stateless) == ([True, False, *[True] * 4], 1)

    # It takes the place of a handshake that was not finished, or of a connection long idle.
    for earlier, time, lost in ((held[:-1], 2, 1), (held, 700, 0)):
        passing, counters = replay(policy, [*earlier, *((time, f) for f in late.handshake())])
        assert (passing[-3:], counters.stateless) == ([True] * 3, lost)


@pytest.mark.parametrize("ends", [(A, B), ("fd00:1::1", "fd00:2::1")], ids=["ipv4", "ipv6"])
def test_a_fragmented_reply_passes_whole_and_a_stranger_lacks_its_start(switch, ends):
    rules = [
        ({"state": "invalid"}, DROP),
        ({"state": "established"}, OUT),
        ({"source": ends[0]}, OUT),
    ]
    switch.install(acl(*rules))
    switch.send([datagram(*ends, 9, source_port=700)])
    assert passed(switch, fragments(*ends[::-1], 700)[::-1]) == [True] * 3
    assert passed(switch, fragments(*ends[::-1], 701))[0] is False


def test_a_later_fragment_keeps_to_its_rules_port_vlan_and_protocol(switch):
    switch.install(
        acl(
            ({"ingress_port": 1, "vlan": 5, "destination_port": 53}, OUT),
            ({"icmp_type": "ping"}, OUT),
        )
    )
    later = fragments(A, B, 53)[1]
    assert passed(switch, [tagged(later, 5), tagged(later, 6), later]) == [True, False, False]
    assert switch.send([tagged(later, 5)], port=2)[0].dropped == "acl"
    assert passed(switch, [later[:23] + b"\1" + later[24:]]) == [True]


def test_flags_cannot_be_hidden_from_a_rule_that_denies_by_them(switch):
    policy = Policy()
    policy.set_init(Match(tcp_flags="syn, !ack"), DROP)
    switch.install(policy)
    whole = bytes(segment(A, B, 80, data=bytes(32)))

    def piece(start, end):
        head = whole[:16] + struct.pack("!HHH", 20 + end - start, 1, 1 << 13 | start // 8)
        return head + whole[22:34] + whole[34 + start : 34 + end].ljust(26, b"\0")

    assert passed(switch, [piece(0, 8), piece(8, 32), piece(24, 48)]) == [False, False, True]
    assert passed(switch, [segment(A, B, 80, ACK), datagram(A, B, 80)]) == [True, True]


def test_the_vlan_is_the_outermost_tag(switch):
    switch.install(acl(({"vlan": 5}, OUT)))
    plain = bytes(datagram(A, B, 1))
    inside = PSEUDOWIRES["without one"](plain)
    assert passed(switch, [tagged(plain, 5, 6), tagged(plain, 6, 5), inside]) == [
        True,
        False,
        False,
    ]


LOGGING = """version: 1
acl:
  - {name: no ssh, destination_port: ssh, action: deny, log: true}
  - {icmp_type: echo-request, log: yes}
  - {destination_port: 23, action: deny}
"""


@pytest.mark.parametrize("way", ["--workers 1", "--workers 3", "--target bmv2"])
def test_a_logging_rule_writes_events_up_to_a_rate(mobius, tmp_path, request, way):
    if "bmv2" in way:
        request.getfixturevalue("bmv2")
    start = 1600 << c.LOG_PERIOD_BITS
    flood = [(start + n * 1000, bytes(segment(f"10.1.0.{n}", B, 22))) for n in range(1, 60)]
    later = [echo("fd00:1::1", "fd00:2::1", vlan=4)[0], segment(A, B, 23), segment(A, B, 22)]
    capture = save(tmp_path / "in.pcap", [*flood, *((start + 2 * SECOND, bytes(p)) for p in later)])
    result = mobius("scan", "-r", capture, "-c", save(tmp_path / "p.yaml", LOGGING), *way.split())
    assert (result.status, result.err) == (0, "")
    logged = events(tmp_path, "acl")
    assert [event["pcap_cnt"] for event in logged] == [*range(1, 11), 60, 62]
    assert logged[0] == {
        "timestamp": logged[0]["timestamp"],
        "pcap_cnt": 1,
        "event_type": "acl",
        **{"src_ip": A, "src_port": 40000, "dest_ip": B, "dest_port": 22, "proto": "TCP"},
        "acl": {"rule": "no ssh", "number": 1, "action": "deny", "ingress_port": 1},
    }
    ping = {key: logged[-2][key] for key in ("vlan", "src_ip", "proto", "icmp_type")}
    assert ping == {"vlan": [4], "src_ip": "fd00:1::1", "proto": "IPv6-ICMP", "icmp_type": 128}
    assert logged[-2]["acl"]["rule"].endswith("p.yaml:4")
    assert events(tmp_path, "stats")[0]["stats"]["acl"][0]["packets"] == 60

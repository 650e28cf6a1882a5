"""A worker releases an encrypted flow, and the switch then counts its packets in its place."""

from functools import partial

import pytest

from mobius import DROP, OUT, Match, Patterns, Policy
from mobius._shared.batch import Record, pack, unpack
from mobius.pipeline import constants as c
from mobius.runtime.frames import Report, from_host
from support.host_traffic import ACK, FIN, SERVER
from support.policies import udp, with_rules
from switch.packets import CLIENT_HELLO, MIRRORS, handshake, quic_initial, record, spared

RULE = 'alert ip any any -> any any (content:"evil"; sid:1;)'
MIRROR = {"services": {"all": {"cores": [256]}}}
BODY = record(23, b"evil".ljust(95))


def ask(rig, op, frame, reason=c.SHED_TLS):
    """The switch's answer, if it gives one."""
    order = from_host(op, frame, argument=reason, number=1)
    answers = unpack(rig.controller.connection.exchange(pack([Record(c.CPU_PORT, order)])))
    return next((Report.read(answer.frame) for answer in answers), None)


@pytest.fixture
def released(rig, talk, tmp_path):
    def connection(policy=None, **settings):
        rig.install(policy or with_rules(tmp_path, RULE, **MIRROR, **settings))
        made = talk()
        rig.talk(made, handshake(made))
        ask(rig, c.OP_RELEASE, made.up(0))
        return made

    return connection


def test_ciphertext_is_forwarded_and_counted_but_neither_searched_nor_copied(rig, released):
    talk = released()
    frames = [talk.up(0, BODY), talk.up(500, BODY), talk.down(0, b"evil")]
    seen = rig.talk(talk, frames)
    assert seen.frames == {2: frames[:2], 1: frames[2:]}
    assert (seen.counted.passes, seen.counted.shed["tls"].packets, seen.uncertain) == (0, 3, {})
    assert spared(ask(rig, c.OP_COLLECT, talk.down(0))) == (1, 58, 2, 308)


def test_a_worker_that_has_collected_nothing_is_given_the_next_packet(rig, released):
    talk = released()
    assert spared(ask(rig, c.OP_COLLECT, talk.up(0))) == (0, 0, 0, 0)
    (report,) = rig.run([talk.up(0, BODY), talk.up(100, BODY)]).reports
    assert (report.frame, report.shed) == (talk.up(0, BODY), c.SHED_TLS)


def test_what_can_be_read_is_passed_on_with_the_counts(rig, released):
    talk = released()
    readable = [talk.up(100, record(kind, b"evil")) for kind in (21, 22, 24)]
    frames = [talk.up(0, BODY), *readable, talk.up(200, BODY), talk.up(300, BODY, FIN | ACK)]
    reports = rig.run(frames).reports
    assert [report.frame for report in reports] == [*readable, frames[-1]]
    assert [spared(report)[0] for report in reports] == [1, 0, 0, 1]
    assert [report.flags & c.FLAG_FLAGGED for report in reports] == [1, 1, 1, 0]


def test_a_new_hello_ends_the_release(rig, released):
    talk = released()
    assert len(rig.run([talk.up(0, CLIENT_HELLO), talk.up(105, BODY)]).reports) == 2


def test_a_late_release_does_not_fall_on_the_next_connection(rig, released):
    talk = released()
    first = rig.talk(talk, [talk.up(0, BODY), *handshake(talk)]).reports[0]
    assert spared(first) == (1, 154, 0, 0)
    assert ask(rig, c.OP_RELEASE, talk.up(0)) is None
    assert rig.run([talk.up(0, BODY)]).counted.flagged.packets == 1


def test_header_rules_and_the_acl_still_apply(rig, released, tmp_path):
    policy = with_rules(tmp_path, RULE, "alert tcp any any -> any any (dsize:7; sid:2;)", **MIRROR)
    talk = released(policy)
    (report,) = rig.run([talk.up(0, BODY), talk.up(100, bytes(7))]).reports
    assert (report.flags & c.FLAG_FLAGGED, report.shed) == (c.FLAG_FLAGGED, c.SHED_TLS)
    policy.set_init(Match(destination_port=80), DROP)
    rig.install(policy)
    assert rig.run([talk.up(107, BODY)]).dropped == {"acl": 1}


def test_a_policys_patterns_still_see_every_byte(rig, released, tmp_path):
    policy = with_rules(tmp_path, RULE, **MIRROR)
    policy.set_init(Match(), 1)
    policy.set_memory(1, Patterns(["forbidden"]), DROP, OUT)
    talk = released(policy)
    seen = rig.run([talk.up(0, b"evil forb"), talk.up(9, b"idden")])
    assert (seen.reports, seen.dropped) == ([], {"policy": 1})


@pytest.mark.parametrize(
    ("settings", "copied", "flagged"),
    [
        ({"shed": {"tls": False}}, 1, 1),
        ({"shed": {"ssh": False}}, 0, 0),
        ({"plugins": {"saver": {"use": "capture"}}}, 1, 0),
        ({"plugins": {"saver": {"use": "capture"}}, "shed": {"tls": True}}, 0, 0),
    ],
)
def test_shed_and_plugins_decide_what_a_release_spares(rig, released, settings, copied, flagged):
    counted = rig.run([released(**settings).up(0, BODY)]).counted
    assert (counted.copied.packets, counted.flagged.packets) == (copied, flagged)


def test_of_released_quic_only_long_headers_are_passed_on(rig, own_udp, tmp_path):
    rig.install(with_rules(tmp_path, RULE, **MIRROR))
    initial, short = own_udp(quic_initial()), own_udp(b"\x40 evil bytes")
    rig.run([initial])
    ask(rig, c.OP_RELEASE, own_udp(), c.SHED_QUIC)
    (report,) = rig.run([short, short, initial, short]).reports
    assert (report.frame, spared(report)) == (initial, (2, 2 * len(short), 0, 0))


def test_a_flow_in_a_tunnel_is_released_apart_from_a_bare_one(rig, talk, tmp_path):
    rig.install(with_rules(tmp_path, RULE, **MIRROR))
    inner, wrap = talk(), MIRRORS["Geneve"]
    rig.run([*handshake(inner), *map(wrap, handshake(inner))])
    ask(rig, c.OP_RELEASE, wrap(inner.up(0)))
    frames = [wrap(inner.up(0, BODY)), inner.up(0, BODY)]
    assert [report.frame for report in rig.run(frames).reports] == frames[1:]


def test_a_sensor_is_spared_quic_once_both_ends_have_spoken(rig, talk):
    rig.install(Policy(services={"s": {"cores": [10]}}, shed={"quic": True}))
    client = talk().client
    up, down = partial(udp, source=client), partial(udp, source=SERVER, destination=client)
    kept = [up(quic_initial()), up(b"\x40 early"), down(quic_initial(size=90))]
    frames = [*kept, up(b"\x40 secret"), down(b"\x01 secret"), up(quic_initial())]
    assert rig.run(frames).frames == {2: frames, 10: [*kept, frames[-1]]}

"""The broker's logic, run in the interpreter with the controller's own entries."""

import random
from functools import partial
from ssl import TLSVersion

import pytest

from bench._connections import connection, ssh, tls
from mobius import DROP, OUT, SHUNT, Match, Policy, ToPlugin
from mobius.compiler.tna import programs
from mobius.errors import MobiusError
from mobius.pipeline import constants as c
from mobius.runtime import tofino
from mobius.runtime.frames import from_host
from support.host_traffic import ACK, CLIENT, FIN, RST, SECOND, SERVER, SYN, Talk
from support.policies import dropping, example, udp, with_rules
from switch.packets import CLIENT_HELLO, SERVER_HELLO, handshake, quic_initial, record
from tofino.bench import Bench

SENSOR = {"services": {"s": {"cores": [10]}}, "shed": {"tls": True, "ssh": True, "quic": True}}
WORKER = {"services": {"w": {"cores": [256]}}}
RULE = 'alert ip any any -> any any (content:"evil"; sid:1;)'
BODY = record(23)
IPV6 = ("2001:db8::9", 7000), ("2001:db8::1", 443)


def encrypting(talk):
    """Up to the last packet that a sensor is given."""
    hellos = [talk.up(0, CLIENT_HELLO), talk.down(0, SERVER_HELLO)]
    return [*handshake(talk), *hellos, talk.up(105, BODY), talk.down(75, BODY)]


def is_shed(broker, frame):
    return list(broker.run([frame]).frames) == [2]


@pytest.mark.parametrize("talk", [Talk(), Talk(*IPV6), Talk(vlans=(5,)), Talk(SERVER, CLIENT)])
def test_a_sensor_gets_the_handshake_what_it_can_read_and_the_end(broker, talk):
    broker.install(Policy(**SENSOR))
    ends = [talk.down(300, record(21)), talk.up(300, BODY, FIN | ACK), talk.down(400)]
    body = [talk.up(150, BODY), talk.down(120, b"the middle of a record"), talk.up(195)]
    frames = [*encrypting(talk), *body, *ends]
    assert broker.run(frames).frames == {2: frames, 10: [*encrypting(talk), *ends]}
    assert (broker.controller.counters.totals().shed["tls"].packets, broker.chip.trips) == (3, 0)


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        (lambda: tls(TLSVersion.TLSv1_2, 300, 60_000), "tls"),
        (lambda: tls(TLSVersion.TLSv1_3, 60_000, 300), "tls"),
        (lambda: ssh(60_000), "ssh"),
    ],
)
def test_the_example_sheds_most_of_a_long_flow(broker, turns, reason):
    broker.install(example("front-suricata"))
    frames = connection(list(turns()))
    assert broker.run(frames).frames[2] == frames
    assert broker.controller.counters.totals().shed[reason].bytes > 0.94 * 60_000


def test_tcp_options_do_not_hide_a_handshake(broker):
    def with_options(frame):
        length = (int.from_bytes(frame[16:18]) + 12).to_bytes(2)
        return frame[:16] + length + frame[18:46] + b"\x80" + frame[47:54] + b"\1" * 12 + frame[54:]

    broker.install(Policy(**SENSOR))
    frames = [*map(with_options, encrypting(Talk()))]
    assert broker.run(frames).frames == {2: frames, 10: frames}
    assert is_shed(broker, with_options(Talk().up(150, BODY)))


def test_a_client_that_talks_tls_to_itself_hides_nothing(broker):
    broker.install(Policy(**SENSOR))
    talk = Talk()
    texts = CLIENT_HELLO, SERVER_HELLO, b"SSH-2.0-a", BODY, BODY, b"evil"
    frames = [*handshake(talk), *(talk.up(0, text) for text in texts), talk.down(0, b"hello")]
    assert broker.run(frames).frames[10] == frames


def test_the_ports_next_connection_is_not_shed(broker):
    broker.install(Policy(**SENSOR))
    talk = Talk()
    broker.run(encrypting(talk))
    broker.chip.time_ns += 500 * SECOND
    assert is_shed(broker, talk.up(150, BODY))
    frames = [*handshake(talk), talk.up(0, b"GET /"), talk.up(5, BODY), talk.up(50, BODY)]
    assert broker.run(frames).frames[10] == frames


def test_quic_is_shed_until_its_ports_have_been_idle(broker):
    broker.install(Policy(**SENSOR))
    down = partial(udp, source=SERVER, destination=CLIENT)
    broker.run([udp(quic_initial(size=1199)), down(quic_initial(size=90))])
    assert not is_shed(broker, udp(b"\x40 early"))
    broker.run([udp(quic_initial()), down(quic_initial(size=90))])
    assert is_shed(broker, udp(b"\x40 secret"))
    broker.chip.time_ns += 35 * SECOND
    assert not is_shed(broker, udp(b"\x40 something else"))


def colliding(broker, address_of, server):
    """Two flows with the same ports and entry. A CRC is linear, so elimination finds them."""

    def talk(bits):
        return Talk((address_of(bits), 5000), server)

    def index(bits):
        broker.chip.run([(128, talk(bits).up(0))])
        return broker.chip.program.v["meta.flow.index"]

    basis, start = {}, index(0)
    for bits in (1 << n for n in range(24)):
        change = index(bits) ^ start
        while change.bit_length() in basis:
            known = basis[change.bit_length()]
            change, bits = change ^ known[0], bits ^ known[1]
        if not change:
            break
        basis[change.bit_length()] = change, bits
    assert index(bits) == start
    return talk(0), talk(bits)


@pytest.mark.parametrize(
    ("address_of", "server"),
    [
        (lambda bits: "10.{}.{}.{}".format(*bits.to_bytes(3)), ("192.0.2.1", 443)),
        (lambda bits: f"2001:db8::{bits.to_bytes(4).hex(':', 2)}:0:9", IPV6[1]),
    ],
)
def test_a_colliding_flow_inherits_nothing_and_gets_an_idle_entry(broker, address_of, server):
    broker.install(Policy(**SENSOR))
    owner, other = colliding(broker, address_of, server)
    broker.run(encrypting(owner))
    broker.run([from_host(c.OP_DROP_FLOW, owner.up(0))], port=256)
    broker.run(encrypting(other))
    assert list(broker.run([other.up(150, BODY)]).frames) == [2, 10]
    assert broker.run([owner.up(150, BODY)]).frames == {}
    broker.chip.time_ns += 35 * SECOND
    broker.run(encrypting(other)[3:])
    assert is_shed(broker, other.up(150, BODY))
    assert list(broker.run([owner.up(150, BODY)]).frames) == [2, 10]


def test_a_drop_outlives_forged_flags_but_not_a_syn_on_idle_ports(broker):
    broker.install(Policy(**WORKER))
    talk = Talk()
    broker.run([from_host(c.OP_DROP_FLOW, talk.down(0))], port=256)
    forged = [talk.up(0, flags=flags) for flags in (RST, FIN | ACK, SYN)]
    assert broker.run([*forged, talk.up(0, b"more")]).frames == {}
    assert broker.run([Talk(vlans=(7,)).up(0)]).frames != {}
    broker.chip.time_ns += 500 * SECOND
    assert broker.run([talk.up(0, b"more")]).frames == {}
    broker.chip.time_ns += 35 * SECOND
    assert broker.run(handshake(talk)).frames[2] == handshake(talk)


def test_an_order_reaches_every_pipe_and_is_answered_once():
    broker = Bench(tofino.profile("1=0,2=8,3=256,4=264,256=384,cpu=192", programs.BROKER))
    broker.install(Policy(ports={"pairs": [(1, 2), (3, 4)]}, **WORKER))
    for op, to in ((c.OP_SHUNT, []), (c.OP_UNSHUNT, [256])):
        order = from_host(op, udp(b"", SERVER, CLIENT), flags=c.WANT_ANSWER, number=7)
        (answer,) = broker.run([order], port=c.CPU_PORT).reports
        assert (answer.op, answer.number, answer.uncertain) == (op, 7, 0)
        assert [list(broker.run([udp()], port).frames) for port in (1, 3)] == [[2, *to], [4, *to]]


def test_workers_get_every_packet_flagged_until_they_release_the_flow(broker, tmp_path):
    broker.install(with_rules(tmp_path, RULE, **WORKER))
    talk = Talk()
    frames = [*encrypting(talk), talk.up(150, BODY)]
    seen = broker.run(frames)
    assert ([r.frame for r in seen.reports], seen.flagged) == (frames, [*range(len(frames))])
    for op in (c.OP_RELEASE, c.OP_COLLECT):
        broker.run([from_host(op, talk.up(0), argument=c.SHED_TLS)], port=256)
        frames = [talk.up(200, BODY), talk.up(250, BODY), talk.up(300, record(24))]
        reports = broker.run(frames).reports
        assert [(r.frame, r.shed) for r in reports] == [(frames[0], c.SHED_TLS), (frames[2], 0)]
        assert all(report.flags & c.FLAG_RELEASED for report in reports)


def test_a_late_release_does_not_fall_on_a_plain_connection(broker, tmp_path):
    broker.install(with_rules(tmp_path, RULE, **WORKER))
    talk = Talk()
    broker.run([*encrypting(talk), *handshake(talk)])
    broker.run([from_host(c.OP_RELEASE, talk.up(0), argument=c.SHED_TLS)], port=256)
    reports = broker.run([talk.up(0, b"evil"), talk.up(4, b"evil")]).reports
    assert [report.flags & c.FLAG_RELEASED for report in reports] == [0, 0]


def test_a_plugin_holds_its_packet_and_only_the_host_can_hand_it_back(broker):
    policy = Policy(plugins={"judge": {"use": "capture", "id": 9}}, **WORKER)
    policy.set_init(Match(), ToPlugin("judge"))
    broker.install(policy)
    seen = broker.run([udp(b"held")], port=2)
    (report,) = seen.reports
    assert (list(seen.frames), report.plugin, report.ingress_port) == ([256], 9, 2)
    back = from_host(c.OP_HAND_BACK, report.frame, port=2)
    assert broker.run([back], port=256).frames == {1: [udp(b"held")]}
    assert broker.run([back], port=1).frames == {2: [back]}
    assert broker.run([from_host(c.OP_PACKET, udp()), udp()], port=256).frames == {}
    assert broker.controller.counters.totals().refused == 2


def test_on_a_tap_a_core_gets_the_packet_itself_in_its_own_queue(broker):
    broker.install(Policy(ports={"pairs": []}, services={"w": {"cores": ["257:5"]}}))
    ((port, queue, frame),) = broker.chip.run([(128, udp())])
    assert (port, queue, frame[c.TO_HOST_BYTES :]) == (16, 5, udp())


def test_4000_acl_rules_keep_their_order_in_both_banks(broker):
    for verdicts in ((DROP, SHUNT), (OUT, DROP)):
        policy = Policy()
        for n in range(4000):
            policy.set_init(
                Match(source="0.0.0.0/0", destination_port=n % 3000 + 1), verdicts[n % 7 == 0]
            )
        broker.install(policy)
    ports = [1, 2047, 2048, 2049, 3000, 3001, *random.Random(1).sample(range(2, 2000), 20)]
    seen = broker.run([udp(destination=(SERVER[0], port)) for port in ports])
    hit = [rule for rule, count in enumerate(broker.controller.rule_hits()) if count.packets]
    assert hit == sorted(port % 3001 for port in ports)
    assert len(seen.frames[2]) == sum(port > 3000 or port % 7 != 1 for port in ports)


def test_a_running_broker_refuses_a_policy_that_needs_the_searcher(broker):
    with pytest.raises(MobiusError, match="does not follow `policies`; --loop-ports starts"):
        broker.install(dropping(["evil"]))


@pytest.mark.parametrize("fail", [None, "closed"])
def test_fail_says_what_becomes_of_a_packet_that_comes_back_unjudged(broker, fail):
    broker.install(Policy(fail=fail, **WORKER))
    back = from_host(c.OP_HAND_BACK, udp(), flags=c.NOT_JUDGED)
    assert broker.run([back], port=256).frames == ({} if fail else {2: [udp()]})
    assert broker.controller.counters.totals().unjudged == 1

"""The searcher's flow table and steering, in the interpreter."""

import itertools
import random
from collections import Counter

import pytest

from mobius import DROP, OUT, SHUNT, Patterns, Policy
from mobius.pipeline import constants as c
from mobius.policy.settings import Core
from mobius.runtime.frames import from_host, progress
from support.host_traffic import ACK, CLIENT, FIN, RST, SECOND, SERVER, SYN, Talk
from support.policies import dropping, udp, with_rules
from support.steering import mice

SIGNATURE = b"signature"
MIRROR = {"services": {"all": {"cores": [256]}}}


@pytest.fixture
def flagging(bench, tmp_path):
    rules = (
        'alert tcp any any -> any any (content:"signature"; sid:1;)',
        'alert tcp any any -> any any (content:"much longer than the history"; sid:2;)',
    )
    bench.install(with_rules(tmp_path, *rules, **MIRROR))
    return bench


def segments(send, *parts, offset=0):
    starts = itertools.accumulate(map(len, parts), initial=offset)
    return [send(start, part) for start, part in zip(starts, parts, strict=False)]


def after_handshake(bench, talk, frames):
    bench.run(talk.handshake())
    return bench.run(frames)


@pytest.mark.parametrize("ends", [(CLIENT, SERVER), (("2001:db8::9", 7), ("2001:db8::1", 7))])
def test_the_history_is_right_for_segments_of_any_size_across_the_wrap(flagging, ends):
    noise, talk = random.Random(1), Talk(*ends, isn=(2**32 - 150, 1))
    stream = b"".join(noise.randbytes(noise.randrange(12)) + SIGNATURE for _ in range(20))
    cuts = [0, *sorted(noise.sample(range(1, len(stream)), 60)), len(stream)]
    parts = [stream[start:end] for start, end in itertools.pairwise(cuts)]
    seen = after_handshake(flagging, talk, segments(talk.up, *parts))

    assert set(seen.reasons) == {None}
    histories = [report.history[: report.history_length][::-1] for report in seen.reports]
    assert histories == [stream[max(0, start - 8) : start] for start in cuts[:-1]]
    spans = enumerate(itertools.pairwise(cuts))
    assert seen.flagged == [n for n, (a, b) in spans if SIGNATURE in stream[max(0, a - 8) : b]]


def test_a_long_pattern_that_may_begin_before_the_segment_is_uncertain(flagging):
    talk = Talk()
    parts = b"much lon", b"ger than the history", b"...much longer than the history"
    seen = after_handshake(flagging, talk, segments(talk.down, *parts))
    assert (seen.reasons, seen.flagged) == ([None, "history", None], [2])


def test_the_directions_are_separate_streams(flagging):
    talk = Talk()
    frames = [talk.up(0, b"sign"), talk.down(0, b"ature"), talk.up(4, b"ature")]
    seen = after_handshake(flagging, talk, frames)
    assert seen.flagged == [2]
    assert [bool(report.flags & c.FLAG_TO_SERVER) for report in seen.reports] == [True, False, True]
    assert {report.handshake for report in seen.reports} == {c.HANDSHAKE_DONE}


def test_disorder_is_uncertain_and_does_not_move_the_stream_back(flagging):
    talk, filler = Talk(), b"." * 16 + b"sign"
    frames = [talk.up(0, filler), talk.up(40, filler), talk.up(20, b"x" * 20)]
    frames += [talk.up(50, b"y" * 20), talk.up(60, b"ature")]
    seen = after_handshake(flagging, talk, frames)
    assert seen.reasons == [None, "out_of_order", "retransmission", "out_of_order", None]
    assert seen.flagged == [4]


def test_a_flow_without_its_start_is_uncertain_until_eight_bytes_are_known(flagging):
    seen = flagging.run(segments(Talk().up, b"....", b"...", b".", b".", offset=500))
    assert seen.reasons == ["history", "history", "history", None]


def test_a_forged_reset_and_syn_do_not_wipe_the_history_unnoticed(flagging):
    talk = Talk()
    after_handshake(flagging, talk, [talk.up(0, b"sign"), talk.up(4, flags=RST)])
    flagging.chip.time_ns += 2 * SECOND
    assert flagging.run([talk.up(3, flags=SYN), talk.up(4, b"ature")]).reasons == [None, "history"]


@pytest.mark.parametrize("flags", [0, RST | ACK])
def test_text_that_no_receiver_accepts_neither_continues_nor_drops_a_flow(bench, flags):
    bench.install(dropping([SIGNATURE]))
    talk = Talk()
    frames = [talk.up(0, b"sign"), talk.up(4, b"ature", flags), talk.up(4, SIGNATURE, flags)]
    assert after_handshake(bench, talk, frames).frames[2] == frames[:2]
    bench.run([talk.up(4, b"ature")])
    assert bench.dropped == {"policy": 2}


def test_a_dropped_flow_stays_dropped_even_for_packets_already_in_the_loop(bench):
    bench.install(dropping([SIGNATURE]))
    talk = Talk()
    first, second, third = segments(talk.up, b"sign", b"ature", b"more")
    seen = after_handshake(bench, talk, [first, second, third, second, talk.up(13, flags=RST)])
    assert seen.frames[2] == [first]
    bench.chip.time_ns += 100 * SECOND
    assert bench.run([talk.up(-1, flags=SYN), second]).frames == {}
    assert bench.dropped == {"policy": 1, "flow": 5}


def test_disorder_can_be_dropped_so_that_the_sender_repeats_it_in_order(bench):
    bench.install(dropping([SIGNATURE], uncertain="drop"))
    talk = Talk()
    first, second = segments(talk.up, b"sign", b"ature")
    assert after_handshake(bench, talk, [second, first, second]).frames[2] == [first]
    assert bench.dropped == {"uncertain": 1, "policy": 1}


@pytest.mark.parametrize(
    ("ending", "seconds"), [([], 601), ([RST], 2), ([FIN | ACK, FIN | ACK], 2)]
)
def test_a_colliding_flow_inherits_nothing_until_the_entry_is_free(bench, ending, seconds):
    bench.install(dropping([SIGNATURE], **MIRROR))
    owner, other = Talk(vlans=(5,)), Talk(vlans=(6,))  # tags are in the key but not in the hash
    after_handshake(bench, owner, [owner.up(0, b"sign")])
    bench.chip.time_ns += 599 * SECOND
    assert bench.run([other.up(4, b"ature")]).reasons == ["collision"]
    bench.run(send(4, flags=f) for send, f in zip((owner.up, owner.down), ending, strict=False))
    bench.chip.time_ns += seconds * SECOND
    seen = after_handshake(bench, other, segments(other.up, b"sign", b"ature"))
    assert (seen.reasons, bench.dropped) == ([None], {"policy": 1})


def test_a_policy_or_the_host_can_shunt_a_flow(bench):
    policy = dropping(["evil"], **MIRROR)
    policy.set_memory(2, Patterns(["evil"]), DROP, OUT)
    policy.set_memory(1, Patterns(["trusted"]), SHUNT, 2)
    bench.install(policy)
    evil = udp(b"evil")
    bench.run([udp(b"trusted")])
    assert bench.run([evil]).frames == {2: [evil]}
    for op, frames in ((c.OP_UNSHUNT, {}), (c.OP_SHUNT, {2: [evil]}), (c.OP_DROP_FLOW, {})):
        order = from_host(op, udp(b"", SERVER, CLIENT), flags=c.WANT_ANSWER, number=7)
        (answer,) = bench.run([order], port=256).reports
        assert (answer.op, answer.number, answer.uncertain) == (op, 7, 0)
        assert bench.run([evil]).frames == frames


def cores(bench, frames):
    return [bench.run([frame]).reports[0].core for frame in frames]


def test_both_directions_reach_one_core_and_a_new_map_moves_only_new_flows(bench):
    bench.install(Policy(services={"s": {"cores": [256, "257:5"]}}))
    pairs = [((f"10.0.{n}.1", 5000 + n), ("10.0.20.0", 53)) for n in range(40)]
    there = cores(bench, [udp(b"", client, server) for client, server in pairs])
    assert min(Counter(there)[core] for core in (256 << 3, 257 << 3 | 5)) > 10
    bench.install(Policy(services={"s": {"cores": [256, "257:5", 258]}}))
    assert cores(bench, [udp(b"", server, client) for client, server in pairs]) == there
    assert 258 << 3 in cores(bench, mice(20))
    frame = udp(b"", *pairs[there.index(257 << 3 | 5)])
    assert (16, 5) in [(port, queue) for port, queue, _ in bench.chip.run([(128, frame)])]
    bench.balancer.drain(Core.parse("257:5"))
    assert cores(bench, [frame]) != [257 << 3 | 5]


def test_sensors_get_plain_frames(bench):
    bench.install(Policy(services={"s": {"cores": [10, 11]}}))
    seen = bench.run(mice(10)).frames
    assert sorted(seen[10] + seen[11]) == sorted(seen[2]) == sorted(mice(10))


@pytest.mark.parametrize("settings", [{"stateful": False, "safe": False}, {"stateful": False}, {}])
def test_an_elephant_leaves_an_overloaded_core_only_if_it_may_be_reordered(bench, settings):
    bench.install(Policy(services={"s": {"cores": [256, 257], "threshold": 20, **settings}}))
    elephant, *others = mice(9)
    (home,) = set(cores(bench, [elephant] * 30))
    mouse = others[cores(bench, others).index(home)]
    bench.run([progress(home, 2)], port=home >> 3)
    moves = len(settings) == 2
    assert [core != home for core in cores(bench, [elephant, mouse])] == [moves, False]
    assert sum(status.moved for status in bench.balancer.cores()) == moves

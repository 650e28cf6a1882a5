"""The flow table, and matching across TCP segments."""

import time

import pytest

from mobius import DROP, OUT, SHUNT, Patterns
from mobius.pipeline import constants as c
from rig import PROFILE
from support.collisions import neighbours
from support.host_traffic import ACK, FIN, RST, SYN
from support.policies import chain, dropping, with_rules

SIGNATURE = b"0123456789-a-signature-of-32-b!!"[: PROFILE.history_bytes + 1]
CUT = len(SIGNATURE) * 5 // 8
RULE = f'alert tcp any any -> any any (content:"{SIGNATURE.decode()}"; sid:1;)'
MIRROR = {"services": {"all": {"cores": [256]}}}


@pytest.fixture
def flagging(rig, tmp_path):
    rig.install(with_rules(tmp_path, RULE, **MIRROR))
    return rig


def after_handshake(rig, connection, frames):
    rig.talk(connection, connection.handshake())
    return rig.talk(connection, frames)


def flagged(seen):
    return [i for i, report in enumerate(seen.reports) if report.flags & c.FLAG_FLAGGED]


def segments(send, *parts, offset=0):
    frames = []
    for part in parts:
        frames.append(send(offset, part))
        offset += len(part)
    return frames


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_signature_cut_anywhere_is_found_in_its_last_segment(flagging, talk, ipv6):
    connection = talk(ipv6)
    parts = [
        part
        for cut in range(1, len(SIGNATURE))
        for part in (b"." * cut + SIGNATURE[:cut], SIGNATURE[cut:] + b".")
    ]
    seen = after_handshake(flagging, connection, segments(connection.up, *parts))
    assert (flagged(seen), seen.uncertain) == (list(range(1, len(parts), 2)), {})


def test_one_byte_segments_are_matched_and_a_near_miss_is_not(flagging, talk):
    connection = talk()
    stream = SIGNATURE[:CUT] + b"?" + SIGNATURE[CUT + 1 :] + SIGNATURE
    frames = segments(connection.down, *(bytes([byte]) for byte in stream))
    seen = after_handshake(flagging, connection, frames)
    assert (flagged(seen), seen.uncertain) == ([len(stream) - 1], {})


def test_the_directions_are_separate_streams(flagging, talk):
    connection = talk()
    head, tail = SIGNATURE[:CUT], SIGNATURE[CUT:]
    frames = [connection.up(0, head), connection.down(0, tail), connection.up(CUT, tail)]
    seen = after_handshake(flagging, connection, frames)
    assert flagged(seen) == [2]
    assert [bool(report.flags & c.FLAG_TO_SERVER) for report in seen.reports] == [True, False, True]
    assert {report.handshake for report in seen.reports} == {c.HANDSHAKE_DONE}


def test_sequence_numbers_wrap(flagging, talk):
    connection = talk(isn=(2**32 - 5, 1))
    frames = segments(connection.up, SIGNATURE[:2], SIGNATURE[2:CUT], SIGNATURE[CUT:])
    seen = after_handshake(flagging, connection, frames)
    assert (flagged(seen), seen.uncertain) == ([2], {})


def test_data_on_a_syn_starts_the_stream(flagging, talk):
    connection = talk()
    frames = [connection.up(-1, SIGNATURE[:5], SYN), connection.up(5, SIGNATURE[5:])]
    assert flagged(flagging.run(frames)) == [1]


def test_every_policy_of_a_chain_sees_across_segments(rig, talk):
    rig.install(chain(Patterns(["first"]), Patterns(["second"], nocase=True)))
    connection = talk()
    seen = after_handshake(rig, connection, segments(connection.up, b"SEC", b"ond"))
    assert (seen.frames[2], seen.dropped) == ([connection.up(0, b"SEC")], {"policy": 1})


def test_a_reload_keeps_the_bytes_seen_so_far(rig, talk):
    rig.install(dropping(["other"]))
    connection = talk()
    after_handshake(rig, connection, [connection.up(0, b"sig")])
    rig.install(dropping(["signature"]))
    assert rig.run([connection.up(3, b"nature")]).dropped == {"policy": 1}


def test_a_dropped_signature_stays_dropped_however_it_is_sent_again(rig, talk):
    rig.install(dropping([SIGNATURE]))
    connection = talk()
    first, second = segments(connection.up, SIGNATURE[:CUT], SIGNATURE[CUT:])
    again = segments(connection.up, SIGNATURE[CUT:-1], SIGNATURE[-1:], offset=CUT)
    frames = [first, second, second, *again, connection.up(len(SIGNATURE), flags=RST), second]
    seen = after_handshake(rig, connection, frames)
    assert (seen.frames, seen.dropped) == ({2: [first]}, {"policy": 1, "flow": 5})


def test_disorder_is_uncertain_by_reason_until_the_hole_is_filled(flagging, talk):
    connection = talk()
    up, filler = connection.up, b"." * 40
    frames = [up(0, filler), up(80, filler), up(40, filler), up(40, filler), up(110, filler)]
    frames += segments(up, SIGNATURE[:3], SIGNATURE[3:], offset=150)
    seen = after_handshake(flagging, connection, frames)
    reasons = ["out_of_order", "hole_fill", "retransmission", "overlap"]
    assert seen.reasons() == [None, *reasons, None, None]
    assert (seen.uncertain, flagged(seen)) == (dict.fromkeys(reasons, 1), [6])


def test_a_flow_without_its_start_is_uncertain_until_enough_of_it_is_known(flagging, talk):
    connection = talk()
    seen = flagging.run(segments(connection.up, *[b"." * CUT] * 3, offset=500))
    assert seen.reasons() == ["history", "history", None]


def test_disorder_can_be_dropped_so_that_the_sender_repeats_it_in_order(rig, talk):
    rig.install(dropping([SIGNATURE], uncertain="drop"))
    connection = talk()
    first, second = segments(connection.up, SIGNATURE[:CUT], SIGNATURE[CUT:])
    seen = after_handshake(rig, connection, [second, first, second])
    assert (seen.frames[2], seen.dropped) == ([first], {"uncertain": 1, "policy": 1})


@pytest.mark.parametrize("ending", ["fin", "rst", "timeout"])
def test_a_colliding_flow_inherits_nothing_and_gets_the_entry_once_it_is_free(rig, talk, ending):
    rig.install(dropping([SIGNATURE], **MIRROR))
    other = talk()
    for owner in neighbours(other):
        after_handshake(rig, owner, [owner.up(0, SIGNATURE[:CUT])])
    seen = rig.run([other.up(CUT, SIGNATURE[CUT:])])
    assert (seen.reasons(), seen.dropped) == (["collision"], {})

    if ending == "timeout":
        rig.install(dropping([SIGNATURE], timeouts={"open": 0.001}, **MIRROR))
        rig.run([owner.up(CUT)])
        rig.install(dropping([SIGNATURE], **MIRROR))
        time.sleep(0.002)
    elif ending == "rst":
        rig.run([owner.up(CUT, flags=RST)])
    else:
        rig.talk(owner, [owner.up(CUT, flags=FIN | ACK), owner.down(0, flags=FIN | ACK)])
    seen = after_handshake(rig, other, segments(other.up, SIGNATURE[:CUT], SIGNATURE[CUT:]))
    assert (seen.uncertain, seen.dropped) == ({}, {"policy": 1})


def test_a_shunted_flow_is_forwarded_and_no_longer_searched(rig, talk):
    policy = dropping(["evil"], **MIRROR)
    policy.set_memory(2, Patterns(["evil"]), DROP, OUT)
    policy.set_memory(1, Patterns(["trusted"]), SHUNT, 2)
    rig.install(policy)
    connection = talk()
    frames = segments(connection.up, b"trusted", b"evil")
    seen = after_handshake(rig, connection, frames)
    assert (seen.frames, seen.counted.passes) == ({2: frames}, 1)


def test_in_flagged_mode_the_host_gets_a_flow_from_its_hit_on(rig, talk, tmp_path):
    rig.install(with_rules(tmp_path, RULE, services={"s": {"cores": [256], "mode": "flagged"}}))
    connection = talk()
    frames = segments(connection.up, b"quiet", SIGNATURE[:CUT], SIGNATURE[CUT:], b"after")
    seen = after_handshake(rig, connection, frames)
    assert (seen.frames[2], [report.frame for report in seen.reports]) == (frames, frames[2:])
    hit, before = seen.reports[0], b"quiet" + SIGNATURE[:CUT]
    assert hit.history[: hit.history_length][::-1] == before[-PROFILE.history_bytes :]

"""TCP as taps deliver it."""

import pytest

from support.host_streams import reassemble
from support.host_traffic import (
    ACK,
    CLIENT,
    FIN,
    RST,
    SECOND,
    SERVER,
    SYN,
    Talk,
    tcp,
    with_checksum,
)
from support.rules import Session, rule, scan

HIT = rule('flow:established,to_server; content:"attack";')
DROP = rule('content:"attack";', "drop tcp any any -> any any")
PAIR = [
    rule('flow:established,to_server; content:"ask"; flowbits:set,asked; noalert;'),
    rule('flow:established,to_client; content:"answer"; flowbits:isset,asked;', sid=2),
]
HOUR = 3600 * SECOND


def in_order(frames, order):
    return [frames[index] for index in order]


@pytest.mark.parametrize(
    "order",
    [[1, 0, 2, 3, 4, 5], [0, 2, 3, 4, 1, 5], [0, 2, 3, 4, 5], [1, 2, 3, 4, 5], [0, 1, 3, 4, 5]],
    ids=["SYN-ACK first", "SYN-ACK late", "no SYN-ACK", "no SYN", "no ACK"],
)
def test_a_handshake_may_be_reordered_or_lack_a_packet(order):
    outcome = scan(HIT, in_order(Session().up(b"att", b"ack").down(b"ok").frames, order))
    assert (outcome.sids, outcome.lost) == ([1], {})


@pytest.mark.parametrize("order", [[0, 2, 3], [2, 3]], ids=["one end alone", "no handshake"])
def test_a_connection_that_is_not_established_is_counted(order):
    outcome = scan(HIT, in_order(Session().up(b"attack").frames, order))
    assert (outcome.sids, outcome.lost) == ([], {"no_handshake": {"packets": 1, "bytes": 6}})


def test_a_reply_that_is_recorded_first_waits_for_its_request():
    frames = Session().up(b"ask").down(b"answer").frames
    outcome = scan(PAIR, in_order(frames, [0, 1, 2, 4, 3]))
    assert (outcome.sids, outcome.packets, outcome.lost) == ([2], [4], {})


@pytest.mark.parametrize("later", [0, 9], ids=["at the end", "after a while"])
def test_a_reply_waits_until_a_lost_segment_is_given_up(later):
    frames = Session().up(b"lost", b"ask").down(b"answer").frames
    others = [((1 + later) * SECOND, f) for f in Session(("10.0.0.9", 9)).up(b"attack").frames]
    outcome = scan([*PAIR, HIT.replace("sid:1", "sid:3")], frames[:3] + frames[4:] + others)
    assert outcome.sids == ([2, 3] if later else [3, 2])
    assert outcome.lost == {"gap": {"packets": 1, "bytes": 4}}


def test_bytes_that_come_after_their_gap_was_given_up_are_still_inspected():
    session = Session().up(b"attack", b"more").down(b"ok")
    late = [(9 * SECOND, session.send(1)), (9 * SECOND, session.frames.pop(3))]
    assert scan(HIT, session.frames + late).sids == [1]


@pytest.mark.parametrize("flags", [0, FIN, RST, RST | ACK])
@pytest.mark.parametrize("inline", [False, True])
def test_a_segment_that_no_receiver_accepts_is_no_part_of_the_stream(flags, inline):
    talk = Talk()
    opening = [*talk.handshake(), talk.up(0, b"att")]
    hiding = scan(DROP, [*opening, talk.up(3, b"xxx", flags), talk.up(3, b"ack")], inline=inline)
    framing = scan(DROP, [*opening, talk.up(3, b"ack", flags), talk.up(3, b"ic")], inline=inline)
    assert (hiding.sids, framing.sids, framing.forwarded) == ([1], [], [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    "segments",
    [
        [(0, b"an atXack"), (0, b"an attack")],
        [(0, b"an atX"), (0, b"an att"), (6, b"ack")],
        [(0, b"an atX"), (6, b"ack"), (0, b"an att")],
        [(0, b"an att"), (6, b"aXk"), (6, b"ack")],
        [(0, b"attack X"), (0, b"attack !")],
    ],
    ids=["whole", "the rest follows", "the rest came first", "its end", "the damage is beside it"],
)
def test_a_damaged_segment_that_is_sent_again_alerts_once(segments):
    talk = Talk()
    frames = [with_checksum(talk.up(at, data.replace(b"X", b"t"))) for at, data in segments]
    frames = [frame[:54] + data for frame, (_, data) in zip(frames, segments, strict=True)]
    assert scan(HIT, talk.handshake() + frames).sids == [1]


@pytest.mark.parametrize(("inline", "sids"), [(False, []), (True, [1])])
def test_a_copy_that_came_intact_prevails_unless_inline(inline, sids):
    talk = Talk()
    frames = [with_checksum(talk.up(0, data)) for data in (b"attic!", b"attack")]
    assert scan(HIT, talk.handshake() + frames, inline=inline).sids == sids


@pytest.mark.parametrize("isn", [(1000, 5000), (1003, 5002), (2**31, 7)])
@pytest.mark.parametrize("ending", ["fin", "reset", "none"])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]], ids=["in order", "SYN-ACK first"])
def test_a_new_connection_on_the_same_ports_has_a_stream_of_its_own(isn, ending, order):
    first = Session().up(b"hello hello att")
    old = {"fin": first.closed, "reset": lambda: [*first.frames, first.send(0, flags=RST)]}
    old = old.get(ending, lambda: first.frames)()
    new = Session(isn=isn).up(b"ack", b" attack").down(b"ok").frames
    # With nothing to tell it from the first, it is read as other bytes for the same places.
    outcome = scan(HIT, old + in_order(new, order) + new[2:])
    assert outcome.packets == [len(old) + 5]


def test_a_stray_syn_ends_no_connection(tmp_path):
    session = Session().up(b"att")
    frames = [*session.frames, tcp(CLIENT, SERVER, 77, flags=SYN), session.send(0, b"ack")]
    assert scan(HIT, frames).sids == [1]
    assert reassemble(tmp_path, frames).streams == [(b"attack", b"")]


def test_of_rival_syns_the_one_that_is_answered_counts():
    frames = [tcp(CLIENT, SERVER, 77, b"junk", SYN), *Session().up(b"att", b"ack").frames]
    frames.insert(2, tcp(CLIENT, SERVER, 99, flags=SYN))
    assert scan(HIT, frames).sids == [1]


@pytest.mark.parametrize(("ports", "to_server"), [((8080, 50000), False), ((1025, 3306), True)])
def test_without_a_handshake_rules_and_blocks_take_the_same_end_for_the_client(
    tmp_path, ports, to_server
):
    frames = [tcp(("10.0.0.1", ports[0]), ("10.0.0.2", ports[1]), 1, b"attack")]
    assert scan(HIT, frames, midstream=True).sids == [1] * to_server
    assert reassemble(tmp_path, frames).blocks[0].parts[0].to_server == to_server


def test_a_drop_stays_with_its_connection():
    costly = rule('content:"attack"; pcre:"/k$/";', "drop tcp any any -> any any")
    dropped = Session().up(b"attack").frames
    forged = [tcp(CLIENT, SERVER, 77, flags=SYN), dropped[-1]]
    others = [Talk(vlans=[7]).up(0, b"fine"), *Session(isn=(9000, 9)).up(b"fine").frames]
    outcome = scan(costly, dropped + forged + others, inline=True)
    assert outcome.forwarded == [1, 2, 3, 5, 7, 8, 9, 10, 11]


def test_a_connection_survives_hours_of_silence():
    session = Session().up(b"ask", b"att")
    late = [(9 * HOUR, frame) for frame in (session.send(0, b"ack"), session.send(1, b"answer"))]
    outcome = scan([*PAIR, HIT.replace("sid:1", "sid:3")], session.frames + late)
    assert (outcome.sids, outcome.lost) == ([3, 2], {})


@pytest.mark.parametrize("stray", [SECOND, 1024 * HOUR], ids=["behind", "ahead"])
def test_a_stray_timestamp_changes_nothing_for_other_flows(stray):
    old = rule('content:"new"; flow.age:>60;', "drop tcp any any -> any any", 3)
    first, second = Session().up(b"ask").down(b"answer"), Session(("10.0.0.9", 9)).up(b"new")
    frames = [(24 * HOUR, f) for f in first.frames[:4] + second.frames[:3]]
    frames.append((stray, Talk(("10.0.0.8", 8)).up(0)))
    frames += [(24 * HOUR, f) for f in first.frames[4:] + second.frames[3:]]
    outcome = scan([*PAIR, old], frames, inline=True)
    assert (outcome.sids, len(outcome.forwarded)) == ([2], len(frames))

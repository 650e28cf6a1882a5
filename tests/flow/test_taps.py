"""Seeded connections, disturbed as taps disturb them. `TAP_SEEDS=N` tries more."""

import itertools
import os
import random
from typing import NamedTuple

import pytest

from support.host_traffic import ACK, FIN, RST, SECOND, SERVER
from support.rules import Session, cut, deploy, rule, run

SEEDS = range(int(os.environ.get("TAP_SEEDS", "4")))
PLANTED = {1: b"PURPLE-OTTER", 2: b"GREEN-HERON-42"}  # by sid; the first is the client's
RULES = [
    rule('flow:established,to_server; content:"PURPLE-OTTER";', "drop tcp any any -> any any"),
    rule(
        r'flow:to_client; content:"GREEN-HERON"; pcre:"/^-\d\d/R";',
        "drop tcp any any -> any any",
        2,
    ),
]
START, DAY = 1_700_000_000 * SECOND, 86_400 * SECOND


class Sent(NamedTuple):
    side: int
    frame: bytes
    is_spare: bool = False  # its loss hides no signature


def connection(rng, client, sid):
    """A few exchanges, in one of which the signature lies. Without a sid, it nearly does."""
    session = Session(client, SERVER, (rng.randrange(2**32), rng.randrange(2**32)))
    sent = [Sent(side, frame) for side, frame in zip((0, 1, 0), session.frames, strict=True)]
    marked = rng.randrange(3), sid - 1 if sid else rng.randrange(2)
    for turn, side in itertools.product(range(3), (0, 1)):
        message, is_marked = rng.randbytes(rng.randrange(1, 200)), (turn, side) == marked
        if is_marked:
            message += (PLANTED[side + 1] if sid else PLANTED[side + 1][:-1] + b"?") + b"."
        for piece in cut(rng, message, rng.choice([4, 40, 400])):
            sent.append(Sent(side, session.send(side, piece), not is_marked))
        sent.append(Sent(1 - side, session.send(1 - side), True))
    endings = [[(0, FIN | ACK), (1, FIN | ACK), (0, ACK)], [(0, RST)], []]
    return sent + [Sent(s, session.send(s, flags=f), True) for s, f in rng.choice(endings)]


def disturbed(rng, sent, in_order):
    """Each direction keeps its order, and one may be late, but for the first `in_order` frames."""
    loss, copies, late_side, lag = (
        rng.choice([0, 0.1]),
        rng.choice([0, 0.2]),
        rng.randrange(2),
        rng.choice([0, 1.5, 6]),
    )
    timed = []
    for at, each in enumerate(sent):
        if not (each.is_spare and rng.random() < loss):
            timed += [(at + lag * (each.side == late_side and at >= in_order), each.frame)] * (
                1 + (rng.random() < copies)
            )
    return [frame for _, frame in sorted(timed, key=lambda pair: pair[0])]


def capture(seed, in_order=0):
    """Frames with their times, and for each its connection's client port and sid."""
    rng, ports = random.Random(seed), []
    for port in range(10_000, 10_150):
        frames = []
        # A port is used again, but for one signature only, so that an alert names its connection.
        for sid in rng.sample([0, 0, rng.choice([0, 1, 2])], rng.randint(1, 3)):
            frames += [
                (f, port, sid)
                for f in disturbed(rng, connection(rng, ("10.0.0.1", port), sid), in_order)
            ]
        ports.append(frames)
    turns = [port for port in map(iter, ports) for _ in range(port.__length_hint__())]
    rng.shuffle(turns)
    now, timed, owners = START, [], []
    for number, (frame, *owner) in enumerate(map(next, turns)):
        now += rng.randrange(200_000)
        if rng.random() < 0.0003:
            now += rng.choice([-3600, -5]) * SECOND  # the clock is set back
        stray = rng.choice([-DAY, 9 * DAY]) if number % 500 == 250 else 0
        timed.append((now + stray, frame))
        owners.append(tuple(owner))
    return timed, owners


def found(outcome):
    return {
        (max(e["src_port"], e["dest_port"]), e["alert"]["signature_id"]) for e in outcome.events
    }


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("midstream", [False, True])
def test_every_planted_signature_is_found(seed, midstream):
    frames, owners = capture(seed)
    outcome = run(deploy(RULES, midstream=midstream), frames, workers=2)
    assert found(outcome) == {owner for owner in owners if owner[1]} != set()


@pytest.mark.parametrize("seed", SEEDS)
def test_inline_no_innocent_packet_is_dropped(seed):
    # No end can answer a packet of the handshake before an inline sensor has let it through.
    frames, owners = capture(seed, in_order=3)
    outcome = run(deploy(RULES, inline=True), frames)
    assert found(outcome) == {owner for owner in owners if owner[1]}
    dropped = set(range(1, len(frames) + 1)) - set(outcome.forwarded)
    assert dropped and [(n, owners[n - 1]) for n in sorted(dropped) if not owners[n - 1][1]] == []

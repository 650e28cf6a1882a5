"""The search against Python's `in`, over segments cut at random."""

import itertools
import random

import pytest

from mobius import OUT, Match, Patterns, Policy
from support.host_traffic import Talk
from support.host_wrappings import offloaded
from support.policies import chain, dropping, udp, with_rules


@pytest.mark.parametrize("seed", range(12))
def test_a_segment_matches_exactly_when_a_pattern_ends_in_it(switch, seed):
    rng = random.Random(seed)
    nocase = bool(seed % 2)

    def text(length):
        return bytes(rng.choices(b"aAb\0", k=length))

    patterns = [text(length) for length in (4, 5, 6, 8, 9, 17, 31, 32)]
    policy = Policy(capacity=rng.choice([None, 3]))
    policy.set_init(Match(), 1)
    policy.set_memory(1, Patterns(patterns, nocase=nocase), 2, OUT)
    policy.set_memory(2, Match(), OUT, OUT)
    switch.install(policy)

    pieces = [*patterns, *(p[1:] for p in patterns), *(p[:-1] for p in patterns), b"." * 50]
    stream = b".".join(rng.choices(pieces, k=150))
    cuts = [0, *sorted(rng.sample(range(1, len(stream)), len(stream) // (2 + seed))), len(stream)]
    spans = list(itertools.pairwise(cuts))
    talk = Talk(isn=(2**32 - 900, 0))
    switch.send(talk.handshake())
    outcomes = switch.send(talk.up(start, stream[start:end]) for start, end in spans)

    fold = bytes.lower if nocase else bytes
    expected = [
        any(fold(p) in fold(stream[max(0, start - len(p) + 1) : end]) for p in patterns)
        for start, end in spans
    ]
    assert [outcome.policy == 2 for outcome in outcomes] == expected
    assert not any(outcome.uncertain for outcome in outcomes)
    assert len(set(expected)) == 2


def test_one_search_finds_long_and_short_signatures_anywhere(switch, tmp_path):
    rules = [
        'alert udp any any -> any any (content:"yz"; sid:1;)',
        'alert tcp any any -> any any (content:"wxyz"; sid:2;)',
        'alert udp any any -> any any (content:"a long one"; sid:3;)',
        'alert udp any any -> any any (content:"q"; depth:200; sid:4;)',
    ]
    switch.install(with_rules(tmp_path, *rules))
    ends = {b"yz": True, b"wxyz": True, b"a long one": True, b"q": False, b"zy": False}
    payloads = {end.rjust(900): flags for end, flags in ends.items()} | {b"q".rjust(200): True}
    outcomes = switch.send(map(udp, payloads))
    assert [(o.flagged, o.passes) for o in outcomes] == [(flags, 1) for flags in payloads.values()]


def offloaded_segment(talk, offset, data):
    """With an IP length of 0, as Linux leaves it past 64 KB."""
    return offloaded(talk.up(offset)) + data


@pytest.mark.parametrize("size", [30_000, 200_000])
def test_an_offloaded_segment_is_searched_as_one_packet(switch, size):
    switch.install(dropping(["evil"]))
    talk = Talk()
    switch.send(talk.handshake())
    frames = [
        offloaded_segment(talk, 0, b"ev".rjust(size)),
        offloaded_segment(talk, size, b"il".ljust(size)),
        udp(b"evil".rjust(30_000)),
    ]
    outcomes = [(o.dropped, o.uncertain, o.to_host) for o in switch.send(frames)]
    assert outcomes == [(None, None, False), ("policy", None, False), ("policy", None, False)]
    assert switch.counters().received.packets == 6


def test_a_search_that_would_take_too_long_is_left_to_the_host(switch):
    switch.install(chain(*(Patterns([f"evil {n}"]) for n in range(16))))
    talk = Talk()
    *_, outcome = switch.send([*talk.handshake(), offloaded_segment(talk, 0, bytes(400_000))])
    assert (outcome.uncertain, outcome.to_host, outcome.out_port) == ("oversize", True, 2)


def test_every_cut_of_a_frame_is_counted(switch):
    switch.install(dropping(["evil"]))
    frames = [Talk(vlans=(1, 2)).up(0, b"data"), udp(b"data", ("::1", 1), ("::2", 2))]
    cut = [frame[:end] for frame in frames for end in range(len(frame))]
    outcomes = switch.send(cut)
    assert {outcome.uncertain for outcome in outcomes} == {"malformed", "truncated"}
    assert switch.counters().forwarded.packets == len(cut)

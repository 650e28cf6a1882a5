"""Work, as the evaluator counts it, grows no faster than the input."""

import pytest

from support.host_traffic import Talk
from support.rules import Session, rule, scan

ANCHORED = rule('content:"zzz"; pcre:"/^z+y/";')


@pytest.mark.parametrize("inline", [False, True])
def test_an_anchored_rule_on_tiny_segments(inline):
    def work(segments):
        outcome = scan(
            ANCHORED, Session().up(*[b"zzz"] * segments, b"y").closed(), inline=inline, profile=True
        )
        assert outcome.sids[-1:] == [1] and outcome.lost.keys() == {"limit"}
        return outcome.stats["rules"]["1:1"]["work"]

    assert work(40_000) < 12 * work(4_000)


def test_endless_conflicts_are_cut_off_and_counted():
    def run(count):
        talk = Talk()
        conflicts = [talk.up(10, b"zz%d" % (n % 10)) for n in range(count)]
        return scan(
            ANCHORED, [*talk.handshake(), talk.up(0, b"z" * 8000), *conflicts], profile=True
        )

    few, many = run(1_000), run(10_000)
    assert many.stats["rules"]["1:1"]["work"] < 2 * few.stats["rules"]["1:1"]["work"]
    assert many.lost["limit"]["packets"] > 9_000

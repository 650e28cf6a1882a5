"""xbits, hostbits and flowint."""

import pytest

from support.host_traffic import SECOND
from support.policies import udp
from support.rules import load, rule, scan

UDP = "alert udp any any -> any any"


def sent(*steps):
    """Each step is its second, its text, and the last numbers of its two addresses."""
    return [
        (second * SECOND, udp(text, (f"10.0.0.{source}", 1000 + port), (f"10.0.0.{to}", 9)))
        for port, (second, text, source, to) in enumerate(steps)
    ]


def rules(*options, header=UDP):
    return [rule(each, header, sid) for sid, each in enumerate(options, 1)]


@pytest.mark.parametrize("workers", [1, 3])
def test_xbits_join_flows_whichever_workers_have_them(workers):
    loaded = rules(
        'content:"mark"; xbits:set,seen,track ip_src,expire 10; noalert;',
        'content:"test"; xbits:isset,seen,track ip_dst;',
        'content:"test"; hostbits:isnotset,seen,dst;',
        'content:"clear"; xbits:unset,seen,track ip_src; noalert;',
    )
    frames = sent(
        *[(1, b"test", 5, 1), (2, b"mark", 1, 2), (3, b"test", 6, 1), (4, b"test", 7, 2)],
        *[(14, b"test", 8, 1), (15, b"mark", 1, 3), (16, b"clear", 1, 4), (17, b"test", 9, 1)],
    )
    outcome = scan(loaded, frames, workers=workers)
    assert list(zip(outcome.packets, outcome.sids, strict=True)) == [
        (1, 3),
        (3, 2),
        (4, 3),
        (5, 3),
        (8, 3),
    ]


def test_a_pair_s_bit_decides_a_drop():
    loaded = [
        rule('content:"knock"; xbits:toggle,open,track ip_pair;', UDP),
        rule(
            'content:"enter"; xbits:isnotset,open,track ip_pair;', "drop udp any any -> any any", 2
        ),
    ]
    frames = sent(
        (1, b"enter", 1, 2),
        (2, b"knock", 2, 1),
        (3, b"enter", 1, 2),
        (4, b"enter", 3, 2),
        (5, b"knock", 1, 2),
        (6, b"enter", 1, 2),
    )
    assert scan(loaded, frames, inline=True, workers=3).forwarded == [2, 3, 5]


def test_flowints_count_in_their_own_flow():
    loaded = rules(
        'content:"up"; flowint:tries,+,1; noalert;',
        'content:"up"; flowint:tries,>,2;',
        'content:"ask"; flowint:tries,notset;',
        'content:"copy"; flowint:saved,=,tries; flowint:tries,-,3; noalert;',
        'content:"ask"; flowint:saved,==,3; flowint:tries,<,saved;',
    )
    frames = [udp(text) for text in (b"ask", b"up", b"up", b"up", b"ask", b"copy", b"ask")]
    outcome = scan(loaded, [*frames, udp(b"up", ("10.9.9.9", 1))])
    assert (outcome.sids, outcome.packets) == ([3, 2, 5], [1, 4, 7])


def test_what_waits_for_a_skipped_rule_s_xbit_is_skipped_too():
    loaded = load(*rules("sip.uri; xbits:set,a,track ip_src;", "hostbits:isset,a;"))
    assert loaded.skipped[1].reason == "xbit 'a' is set by a rule that is not evaluated"

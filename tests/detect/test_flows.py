"""Rules that work together, and what a flow's history does to them."""

import pytest

from support.commands import save
from support.host_traffic import CLIENT, SERVER, Talk
from support.policies import udp
from support.rules import Session, load, rule, scan

HIT = 'content:"attack";'
OTHER = ("10.0.0.7", 40001)


def test_a_flowbit_holds_for_its_flow_until_it_is_unset():
    rules = [
        rule('content:"LOGIN"; flowbits:set,in; flowbits:noalert;'),
        rule('content:"LOGOUT"; flowbits:unset,in; noalert;', sid=2),
        rule('content:"secret"; flowbits:isset,in;', sid=3),
        rule('content:"secret"; flowbits:isnotset,in;', sid=4),
    ]
    session = Session()
    for request in (b"hello", b"LOGIN", b"LOGOUT"):
        session.up(request).down(b"secret")
    frames = session.frames[:6] + Session(OTHER).down(b"secret").frames + session.frames[6:]
    assert scan(rules, frames).sids == [4, 4, 3, 4]


def test_a_pass_rule_comes_first_wherever_it_stands():
    rules = [rule(HIT), rule('content:"friend";', "pass tcp any any -> any any", 2)]
    frames = Session().up(b"friend attack").closed() + Session(OTHER).up(b"attack").closed()
    assert [event["src_port"] for event in scan(rules, frames).events] == [OTHER[1]]


def test_an_address_list_alerts_once_for_each_direction_of_a_flow():
    listed = rule('msg:"listed";', f"alert ip [192.0.2.0/24,{CLIENT[0]}] any -> any any")
    assert scan(listed, Session().up(b"a", b"b").closed() + Session(OTHER).closed()).packets == [1]


@pytest.mark.parametrize("action", ["drop", "reject"])
def test_inline_an_alert_is_blocked_and_the_rest_of_its_flow_is_silent(action):
    rules = [rule(HIT, f"{action} tcp any any -> any any"), rule('content:"later";', sid=2)]
    frames = Session().up(b"att", b"ack", b"later").closed()
    actions = [
        [event["alert"]["action"] for event in scan(rules, frames, inline=inline).events]
        for inline in (False, True)
    ]
    assert actions == [["allowed", "allowed"], ["blocked"]]


def test_a_stream_that_comes_backwards_is_replayed_within_a_bound():
    def backwards(data):
        frames = [Talk().up(at, data[at : at + 1]) for at in reversed(range(len(data)))]
        return scan(rule(HIT), frames, midstream=True)

    short, long = backwards(b"attack" + b"." * 40), backwards(b"." * 2994 + b"attack")
    assert (short.sids, "limit" in short.lost) == ([1], False)
    # The nth step back replays n segments, and 45 steps use up the 1,024.
    assert (long.sids, long.lost["limit"]["bytes"]) == ([1], 3000 - 46)


def test_a_split_signature_needs_a_handshake_or_midstream():
    talk = Talk()
    frames = [talk.up(0, b"att"), talk.up(3, b"ack")]
    assert [scan(rule(HIT), frames, midstream=m).sids for m in (False, True)] == [[], [1]]


def test_a_match_may_begin_as_far_back_as_the_look_back():
    spread = rule('content:"ab"; content:"the rare end"; distance:0;')
    found = [
        scan(spread, Session().up(b"ab", *[b"." * 1000] * kb, b"the rare end").closed()).sids
        for kb in (8, 9)
    ]
    assert found == [[1], []]


def test_both_readings_of_a_conflicting_overlap_are_evaluated():
    talk = Talk()
    frames = [*talk.handshake(), talk.up(3, b"ain"), talk.up(0, b"attack")]
    outcome = scan([rule(HIT), rule('content:"attain";', sid=2)], frames)
    assert (sorted(outcome.sids), outcome.stats["stream_conflicts"]) == ([1, 2], 1)


def test_a_pcre_that_backtracks_is_cut_off_and_counted():
    costly = rule('content:"aa!"; pcre:"/(a|aa)+[0-9]$/";', "alert udp any any -> any any")
    outcome = scan(costly, [udp(b"a" * 60 + b"! 1"), udp(b"aa! a1")])
    assert (outcome.packets, outcome.stats["pcre_limit_hits"]) == ([2], 1)


def test_flows_past_the_memory_cap_are_forgotten_and_counted():
    talks = [Talk(("10.0.0.1", port)) for port in range(2000, 4000)]
    frames = [f for talk in talks for f in (*talk.handshake(), talk.up(0, b"attack".ljust(999)))]
    outcome = scan(rule(HIT), frames, memory_cap=1 << 18)
    assert len(outcome.events) == len(talks) and outcome.stats["flows_evicted"] > 1000


def test_threshold_config_limits_and_suppresses(tmp_path):
    config = save(
        tmp_path / "threshold.config",
        f"suppress gen_id 1, sig_id 1, track by_src, ip [{OTHER[0]}, 192.0.2.0/24]\n"
        "suppress gen_id 1, sig_id 2  # noisy\n"
        "event_filter gen_id 1, sig_id 3, type limit, track by_dst, count 1, seconds 60\n",
    )
    rules = load(
        *(rule(HIT, "alert udp any any -> any any", n) for n in (1, 2, 3)), thresholds=config
    )
    outcome = scan(rules, [udp(b"attack", source, SERVER) for source in (OTHER, CLIENT)])
    assert list(zip(outcome.packets, outcome.sids, strict=True)) == [(1, 3), (2, 1)]
    assert outcome.stats["alerts_suppressed"] == 4

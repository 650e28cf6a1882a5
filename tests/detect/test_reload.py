"""A change of rules keeps each flow's bits, look-back and pending matches."""

import pytest

from mobius.compiler.plugins import PluginSpec
from mobius.pipeline import constants as c
from support.host_traffic import reports
from support.hosts import LiveHost, answers
from support.rules import Session, load, rule

HELD = c.FLAG_TO_CORE | c.FLAG_HELD
DROP = "drop tcp any any -> any any"
UNRELATED = rule('content:"other"; flowbits:set,first; priority:1;', DROP)


def spec(*rules, inline=True):
    return PluginSpec("rules", 1, "rules", {"rules": load(*rules), "inline": inline})


def across_reload(tmp_path, before, after, segments, last_flags=c.FLAG_FLAGGED, **options):
    """The sids, and the answers to the last segment."""
    events, frames = [], Session().up(*segments).frames
    host = LiveHost(tmp_path, [spec(*before, **options)], events)
    host.feed(reports(frames[:-1], flags=HELD | c.FLAG_FLAGGED))
    host.load(spec(*after, **options))
    last = answers(host.feed(reports(frames[-1:], flags=HELD | last_flags)))
    host.finish()
    return [event["alert"]["signature_id"] for event in events if "alert" in event], last


@pytest.mark.parametrize(
    ("options", "segments", "last_flags"),
    [
        (
            ['content:"login"; flowbits:set,in; noalert;', 'content:"go"; flowbits:isset,in;'],
            [b"login", b"go"],
            0,
        ),
        (
            ['content:"ab"; content:"the rare end"; distance:0;'],
            [b"ab" + bytes(900), b"the rare end"],
            c.FLAG_FLAGGED,
        ),
        (['content:"the rare start"; content:"z"; distance:0;'], [b"the rare start", b"z"], 0),
    ],
    ids=["bits", "look-back", "a pending match"],
)
def test_an_unrelated_rule_loses_nothing(tmp_path, options, segments, last_flags):
    rules = [rule(each, sid=5) for each in options[:-1]] + [rule(options[-1], DROP, 9)]
    found = across_reload(tmp_path, rules, [UNRELATED, *rules], segments, last_flags)
    assert found == ([9], [(c.OP_DROP_FLOW, 1)])


def test_a_pending_match_follows_its_rule_from_alert_to_drop(tmp_path):
    options = 'content:"the rare start"; content:"z"; distance:0;'
    found = across_reload(
        tmp_path, [rule(options)], [rule(options, DROP)], [b"the rare start", b"z"], 0
    )
    assert found == ([1], [(c.OP_DROP_FLOW, 1)])


def test_a_rule_that_goes_is_decided_on_the_bytes_that_it_had(tmp_path):
    waiting = rule('content:"the rare start"; content:!"z"; distance:0;', sid=9)
    found = across_reload(tmp_path, [waiting], [UNRELATED], [b"the rare start", b"z"], inline=False)
    assert found == ([9], [(c.OP_HAND_BACK, 1)])


def test_thresholds_go_on_counting(tmp_path):
    second = rule('content:"x"; detection_filter:track by_src,count 1,seconds 60;', sid=9)
    assert across_reload(tmp_path, [second], [UNRELATED, second], [b"x", b"x"])[0] == [9]

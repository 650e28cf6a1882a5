"""`rate_filter`, as Suricata 7 applies it."""

import pytest

from support.commands import save
from support.host_traffic import SECOND
from support.policies import udp
from support.rules import load, rule, scan

FILTER = (
    "rate_filter gen_id 1, sig_id 1, track by_src, count 2, seconds 10, new_action {}, timeout 5"
)
SECONDS = [1, 2, 3, 4, 20, 21]


def filtered(tmp_path, action, new_action, **options):
    config = save(tmp_path / "threshold.config", FILTER.format(new_action))
    rules = load(rule('content:"hit";', f"{action} udp any any -> any any"), thresholds=config)
    frames = [(second * SECOND, udp(b"hit")) for second in SECONDS]
    frames.insert(4, (4 * SECOND, udp(b"hit", ("10.0.0.9", 9))))
    return scan(rules, frames, workers=2, **options)


@pytest.mark.parametrize(
    ("action", "new_action", "forwarded"),
    [
        ("alert", "drop", [1, 2, 5, 6, 7]),
        ("alert", "reject", [1, 2, 5, 6, 7]),
        ("drop", "alert", [3, 4]),
    ],
)
def test_the_action_changes_for_one_source_until_the_timeout(
    tmp_path, action, new_action, forwarded
):
    outcome = filtered(tmp_path, action, new_action, inline=True)
    allowed = [e["pcap_cnt"] for e in outcome.events if e["alert"]["action"] == "allowed"]
    assert (outcome.forwarded, allowed, len(outcome.events)) == (forwarded, forwarded, 7)


def test_pass_silences_the_rule(tmp_path):
    assert filtered(tmp_path, "alert", "pass").packets == [1, 2, 5, 6, 7]


def test_a_passive_sensor_never_says_blocked(tmp_path):
    assert {e["alert"]["action"] for e in filtered(tmp_path, "alert", "drop").events} == {"allowed"}


def test_the_switch_leaves_a_drop_to_the_host_if_a_filter_may_pass_the_packet(tmp_path):
    config = save(tmp_path / "threshold.config", FILTER.format("pass"))
    alerts = rule('content:"hit";', "alert udp any any -> any any")
    drops = rule('content:"hit";', "drop udp any any -> any any", 2)
    outcome = scan(load(alerts, drops, thresholds=config), [udp(b"hit")], inline=True)
    assert not any(report.dropped for report in outcome.reports) and not outcome.forwarded

"""The embedded switch and BMv2 agree on every output byte and counter of our program."""

import json
import os
from collections import Counter

from switch.differential import ANSWERS, FIREWALLS, PACKETS, RELEASING, outcomes


def assert_same(ours, theirs):
    for turn, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        pairs = zip(mine["frames"].split(), other["frames"].split(), strict=True)
        assert [n for n, (a, b) in enumerate(pairs, 1) if a != b] == [], f"policy {turn}"
        assert mine == other


def test_it_agrees_with_bmv2s_recorded_answers():
    assert_same(outcomes("embedded"), json.loads(ANSWERS.read_text()))


def test_it_agrees_with_bmv2_itself_on_another_seed(bmv2):
    seed = int(os.environ.get("SEED", "77"))
    assert_same(outcomes("embedded", seed), outcomes("bmv2", seed))


def test_the_recorded_traffic_reaches_most_outcomes():
    answers = json.loads(ANSWERS.read_text())
    assert {len(turn["frames"].split()) for turn in answers[: -RELEASING - FIREWALLS]} == {PACKETS}
    totals = answers[-1]["counters"]
    reached = Counter(
        kind for kind in ("dropped", "uncertain") for n in totals[kind].values() if n["packets"]
    )
    assert reached["dropped"] >= 4 and reached["uncertain"] >= 8
    assert all(totals[kind]["packets"] for kind in ("forwarded", "consumed", "copied", "flagged"))
    assert totals["logged"]
    assert all(totals["shed"][why]["packets"] for why in ("tls", "ssh", "quic"))
    assert totals["uncertain"]["collision"]["packets"]

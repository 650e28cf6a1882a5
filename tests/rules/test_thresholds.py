"""The lines of a threshold.config and a classification.config, as Suricata 7 reads them."""

import pytest

from mobius.rules import Action
from mobius.rules.model import RateFilter
from support.commands import save
from support.rules import load, rule

RATE = (
    "rate_filter gen_id 1, sig_id 1, track by_src, count 2, seconds 9, new_action drop, timeout 5"
)
LIMIT = "threshold gen_id 1, sig_id 1, type limit, track by_dst, count 1, seconds 60"


@pytest.fixture
def limited(tmp_path):
    def use(*lines, rules=(rule(""),)):  # noqa: B008
        return load(*rules, thresholds=save(tmp_path / "threshold.config", "\n".join(lines)))

    return use


@pytest.mark.parametrize(
    "rest",
    [
        "track by_src, ip 0.0.0.1,0.0.0.3",
        "track by_src, ip 0.0.0.1, 0.0.0.3 # scanners",
        "track by_src, ip [0.0.0.1,0.0.0.3]",
        "ip 0.0.0.1,[0.0.0.3], track by_src",
    ],
)
def test_suppressed_addresses_need_no_brackets(limited, rest):
    (suppression,) = limited(f"suppress gen_id 1, sig_id 1, {rest}").rules[0].suppressions
    assert (suppression.track, suppression.addresses.v4) == ("by_src", ((1, 1), (3, 3)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("supress gen_id 1, sig_id 1", "'supress' is not threshold"),
        ("suppress gen_id 1, sig_id 1, track by_src, ip 10.0.0.300", "not an address"),
        ("suppress gen_id 1, sig_id 1, track by_src, ip $UNSET", "is not set"),
        ("suppress gen_id 0, sig_id 1", "needs sig_id 0"),
        (LIMIT.replace(", seconds 60", ""), "seconds must be given"),
        (RATE.replace("count 2", "count 0"), "not a number from 1"),
        (RATE.replace("by_src", "by_flow"), "'by_flow' is not one of"),
        (RATE.replace("drop", "sdrop"), "'sdrop' is not one of"),
    ],
)
def test_a_bad_line_is_named_and_the_others_apply(limited, line, cause):
    loaded = limited(line, LIMIT)
    (error,), (only,) = loaded.errors, loaded.rules
    assert (error.location.line, cause in error.message) == (1, True)
    assert (len(only.thresholds), only.suppressions, only.rate_filters) == (1, (), ())


def test_a_rate_filter_is_read_and_keeps_its_rule_from_the_switch(limited):
    rules = [rule('content:"abcd";', "drop udp any any -> any any", sid) for sid in (1, 2)]
    filtered, plain = limited(RATE.replace("drop", "alert"), rules=rules).rules
    assert filtered.rate_filters == (RateFilter("by_src", 2, 9, Action.ALERT, 5),)
    assert [each.triggers[0].whole_rule for each in (filtered, plain)] == [False, True]


@pytest.mark.parametrize(
    ("lines", "counts", "warnings"),
    [
        ([LIMIT, RATE], [1], 1),
        ([RATE, LIMIT], [1], 1),
        ([RATE, RATE.replace("count 2", "count 3")], [2], 1),
        ([RATE, LIMIT.replace("sig_id 1", "sig_id 0")], [2], 0),
        ([RATE.replace("_id 1", "_id 0")], [2], 0),
    ],
)
def test_a_rule_has_one_threshold_or_rate_filter(limited, lines, counts, warnings):
    loaded = limited(*lines)
    (only,) = loaded.rules
    assert [each.count for each in (*only.thresholds, *only.rate_filters)] == counts
    assert len(loaded.warnings) == warnings


def test_the_first_of_equal_class_types_wins_and_a_bad_one_is_left_out(tmp_path):
    lines = ["Unknown,First,1 # ours", "bad,Bad,high", "unknown,Second,2"]
    classes = save(tmp_path / "c", "".join(f"config classification: {line}\n" for line in lines))
    loaded = load(rule("classtype:unknown;"), classification=classes)
    assert [(each.category, each.priority) for each in loaded.rules] == [("First", 1)]
    assert [error.location.line for error in loaded.errors] == [2]

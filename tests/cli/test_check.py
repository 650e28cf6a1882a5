import json
import shutil

import pytest

from support.commands import save
from support.policies import EXAMPLES, udp

RULES = """\
drop udp any any -> any any (msg:"exact"; content:"exact"; sid:1;)
alert udp any any -> any 80 (content:"a|00 3B|"; content:"z"; distance:0; sid:2;)
alert udp any any -> any any (ttl:1; sid:3;)
alert sip any any -> any any (sip.uri; content:"/x"; flowbits:isset,seen; sid:4;)
alert tcp any any -> any any (content:"hello"; flowbits:set,seen; sid:5;)
"""


def test_each_sid_is_placed(mobius, tmp_path):
    result = mobius("check", "-S", save(tmp_path / "a.rules", RULES), "--inline", "--json")
    report = json.loads(result.out)
    assert [(rule["sid"], rule["line"], rule["where"]) for rule in report["rules"]] == [
        (1, 1, "switch"),
        (2, 2, "switch, then host"),
        (3, 3, "host only"),
        (4, 4, "not evaluated"),
        (5, 5, "switch, then host"),
    ]
    assert (result.status, sum(report["totals"].values())) == (0, 5)
    assert report["patterns"][0] == {"pattern": "a|00 3B|", "sids": [2]}
    text = mobius("check", "-S", "a.rules").out
    assert (
        "sid 4  not evaluated" in text
        and "sid 4" not in mobius("check", "-S", ".", "--summary").out
    )


def test_a_bad_rule_fails_the_check_and_hides_no_other(mobius, tmp_path):
    save(tmp_path / "a.rules", RULES + 'alert udp any any -> any any (content:"open; sid:6;)\n')
    result = mobius("check", "-S", "a.rules")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert result.err.startswith("a.rules:6: error: ") and "5 rules" in result.out


def test_remaining_rules_come_with_those_that_set_their_flowbits(mobius, tmp_path):
    mobius("check", "-S", save(tmp_path / "a.rules", RULES), "--remaining", "rest.rules")
    assert (tmp_path / "rest.rules").read_text().splitlines() == RULES.splitlines()[3:]


def test_an_input_is_not_overwritten(mobius, tmp_path):
    result = mobius("check", "-S", save(tmp_path / "a.rules", RULES), "--remaining", "a.rules")
    assert (result.status, (tmp_path / "a.rules").read_text()) == (1, RULES)


def test_hits_and_confirmations_are_measured(mobius, tmp_path):
    capture = save(tmp_path / "c.pcap", [udp(b"a\0;"), udp(b"a\0;z"), udp(b"other")])
    result = mobius("check", "-S", save(tmp_path / "a.rules", RULES), "-r", capture, "--json")
    first = json.loads(result.out)["patterns"][0]
    assert (first["sids"], first["hits"], first["confirmed"]) == ([2], 2, 1)


def test_shadowed_rules_and_unused_policies_are_warned_of(mobius, tmp_path):
    acl = "version: 1\nacl:\n- {name: all}\n- {protocol: tcp}\n"
    result = mobius(
        "check", "-c", save(tmp_path / "p.yaml", acl + "policies: {p: {nth_packet: 1}}")
    )
    assert [line.partition("p.yaml:")[2] for line in result.err.splitlines()] == [
        "4: warning: ACL rule 2 never matches: all shadows it",
        "5: warning: nothing leads to the policy 'p'",
    ]
    assert result.status == 0 and "2 ACL rules in" in result.out


def test_the_graph_has_every_branch(mobius, tmp_path):
    mobius("check", "-c", EXAMPLES / "protocol-tree.yaml", "--graph", "tree.dot")
    source = (tmp_path / "tree.dot").read_text()
    assert (source.count("label=match"), source.count("label=mismatch")) == (7, 7)


@pytest.mark.skipif(not shutil.which("dot"), reason="NOT RUN: needs Graphviz")
def test_a_name_stays_text_in_the_picture(mobius, tmp_path):
    save(tmp_path / "p.yaml", "version: 1\npolicies: {'<b>\\N\"]': {nth_packet: 1}}")
    assert mobius("check", "-c", "p.yaml", "--graph", "p.svg").status == 0
    assert "&lt;b&gt;\\N&quot;]" in (tmp_path / "p.svg").read_text()


@pytest.mark.skipif(not shutil.which("dot"), reason="NOT RUN: needs Graphviz")
def test_a_long_name_is_shortened_in_the_picture(mobius, tmp_path):
    name = "x" * 20_000
    text = f"version: 1\nacl: [name: {name}]\npolicies:\n  ? {name}\n  : {{nth_packet: 1}}"
    assert mobius("check", "-c", save(tmp_path / "p.yaml", text), "--graph", "p.svg").status == 0
    assert (tmp_path / "p.svg").read_text().count("x...x") == 2


def test_a_failure_of_dot_is_one_line(mobius, tmp_path, monkeypatch):
    save(tmp_path / "dot", "#!/bin/sh\necho 'Error: no room' >&2; exit 1").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = mobius("check", "-c", save(tmp_path / "p.yaml", "version: 1"), "--graph", "p.svg")
    assert (result.status, result.err) == (1, "mobius: Graphviz's dot failed: Error: no room\n")


def test_nothing_to_check_is_wrong_usage(mobius):
    assert mobius("check").status == 2

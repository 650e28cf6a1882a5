"""Rule files as people have them, and what is said of bad ones."""

import gzip
from dataclasses import fields

import pytest

from mobius.errors import MobiusError
from mobius.rules import load_rules, ruleset, source
from support.commands import save
from support.rules import load, rule

CLEAN = (
    b"alert tcp $HOME_NET any -> [10.0.0.0/8,!10.1.0.0/16] 80:90 "
    b'(msg:"one"; content:"a b"; sid:1;)\n'
    b'drop udp any any <> any !53 (msg:"two"; content:"|00 ff|"; nocase; sid:2;)\n'
)


def meaning(*paths):
    loaded = load_rules(paths)
    assert (loaded.errors, loaded.skipped, loaded.warnings) == ((), (), ())
    names = [f.name for f in fields(loaded.rules[0]) if f.name not in ("location", "text")]
    return [[getattr(each, name) for name in names] for each in loaded.rules]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\ndrop", b"\n\xef\xbb\xbfdrop"),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"; ", b"; \\\n    "),
        CLEAN.replace(b"; ", b"; \\ \r\n\t"),
        b"  " + CLEAN.replace(b"\n", b"  \n\n\t"),
        CLEAN.rstrip(),
        b"# caf\xe9\n#" + CLEAN.replace(b"\n", b"\n  # ") + b"\n" + CLEAN,
        CLEAN.replace(b";)", b";) # why"),
        CLEAN.replace(b";)", b")").replace(b":", b": ").replace(b"80: 90", b"80:90"),
        CLEAN.replace(b",!", b", !").replace(b" any ", b"\tany  "),
        CLEAN.replace(b"alert tcp", b"Alert TCP").replace(b"content", b"Content"),
        b"portvar WEB [80:90]\n" + CLEAN.replace(b"80:90", b"$WEB"),
    ],
)
def test_a_file_as_it_was_saved_equals_the_clean_one(tmp_path, saved):
    (tmp_path / "clean").write_bytes(CLEAN)
    (tmp_path / "saved").write_bytes(saved)
    assert meaning(tmp_path / "saved") == meaning(tmp_path / "clean")


def test_a_folder_is_its_rule_files_each_once(tmp_path):
    (tmp_path / "clean").write_bytes(CLEAN)
    for name, line in zip(("a.rules", "b.RULES"), CLEAN.splitlines(), strict=True):
        (tmp_path / name).write_bytes(line)
    (tmp_path / "._a.rules").write_bytes(b"\0")
    assert meaning(tmp_path, tmp_path / "a.rules") == meaning(tmp_path / "clean")


def test_latin_1_is_matched_as_written_and_spelled_out_in_a_msg(tmp_path):
    (tmp_path / "r").write_bytes(rule('msg:"café"; content:"é";').encode("latin-1"))
    (only,) = load_rules([tmp_path / "r"]).rules
    assert (only.msg, only.tests[0].pattern) == ("caf\\xe9", b"\xe9")


@pytest.mark.parametrize("content", [gzip.compress(CLEAN), CLEAN.decode().encode("utf-16")])
def test_what_is_not_text_is_refused(tmp_path, content):
    (tmp_path / "r").write_bytes(content)
    with pytest.raises(MobiusError, match="r:1: this is not plain text"):
        load_rules([tmp_path / "r"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rule('contnet:"a";'), "did you mean content?"),
        (rule("content:“a”;"), "straight double quotes"),
        (rule('content:"a" nocase;'), "end with ';'"),
        (rule('msg:"a" content:"b";'), "a ';' is missing before 'content'"),
        (rule('msg:"a"content:!"b";'), "a ';' is missing before 'content'"),
        (rule('msg:"a", nocase contnet: "b";'), "a ';' is missing before 'contnet'"),
        (rule('reference:url,a.example content:"b";'), "a ';' is missing before 'content'"),
        (rule("metadata:a b dsize:5;"), "a ';' is missing before 'dsize'"),
        (rule('content:"|0|";'), "pairs of hex digits"),
        (rule('content:"abc"; depth:2;'), "less than the content's 3 bytes"),
        (rule("nocase;"), "needs a content before it"),
        (rule('pcre:"/(/";'), "missing closing parenthesis"),
        (rule("byte_test:1,=,n,0;"), "sets 'n'"),
        (rule("flow:to_server,to_client;"), "contradicts"),
        (rule("", "alert tcp $NOWHERE any -> any any"), "'$NOWHERE' is not set"),
        (rule("", "alert tcp 10.0.0.300 any -> any any"), "not an address"),
        (rule("", "alert tcp any 90:80 -> any any"), "not a port"),
        (rule("", "alert tcp !any any -> any any"), "excludes everything"),
        (rule("", "alert tcp any any <- any any"), "not a direction"),
        (rule("", "alert tcp " + "[" * 99 + "any" + "]" * 99 + " any -> any any"), "at most 64"),
        (rule('content:"a";' * 1000), "at most 1000 options"),
        ('alert tcp any any -> any any (content:"a";)', "no sid"),
        ('alert tcp any any -> any any (content:"a"; sid:1;', "does not end with ')'"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_rule_is_named_and_the_others_load(text, cause):
    loaded = load(rule("", sid=8), text, rule("", sid=9))
    (error,) = loaded.errors
    assert (error.location.line, [each.sid for each in loaded.rules]) == (2, [8, 9])
    assert cause in error.message


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (rule('content:"a";', "alert sip any any -> any any"), "application-layer protocol sip"),
        (rule('content:"a"; sip.uri; content:"b";'), "application-layer keyword sip.uri"),
        (rule('http.uri; content:"b"; filestore;'), "application-layer keyword filestore"),
        (
            rule("app-layer-event:http.too_many_warnings;"),
            "app-layer-event that Mobius does not raise",
        ),
        (rule('tcp.hdr; to_md5; content:"b";'), "transform of tcp.hdr"),
        (
            rule("requires: version >= 8; newer:1;"),
            "it requires another version or feature of Suricata",
        ),
        (rule("asn1:double_overflow;"), "unsupported keyword asn1"),
        ('alert (msg:"decoder"; sid:1; gid:116;)', "Snort preprocessor rule"),
    ],
)
def test_a_rule_is_never_half_evaluated(text, reason):
    loaded = load(text)
    assert (loaded.rules, [(each.sid, each.reason) for each in loaded.skipped]) == (
        (),
        [(1, reason)],
    )


@pytest.mark.parametrize("msg", ['a "b" c: "d"', 'no "Host:" header', 'a\\" content:\\"b'])
def test_a_msg_may_have_quotes(msg):
    assert load(rule(f'msg:"{msg}";')).rules[0].msg == msg.replace("\\", "")


def test_a_rule_whose_requirements_are_met_loads():
    assert load(
        rule("requires: feature ja4, version >= 7.0.3 < 8 | >= 8.0.1, keyword bsize;")
    ).rules


def test_snort_2_rules_load():
    loaded = load(
        "ipvar LAN [192.0.2.0/24]",
        rule(
            'content:"abcd"; fast_pattern:only; tag:session,5,packets;',
            "sdrop ip $LAN any -> any any",
        ),
        rule('content:"abcd"; fast_pattern:1,2; flowbits:set,a,group; reference:cve,1;', sid=2),
    )
    assert [(each.action, each.silent) for each in loaded.rules] == [
        ("drop", True),
        ("alert", False),
    ]


def test_what_waits_for_a_skipped_rule_s_flowbit_is_skipped_too():
    lines = [
        rule("sip.uri; flowbits:set,a;"),
        rule("flowbits:isset,a; flowbits:set,b;", sid=2),
        rule("flowbits:isset,b;", sid=3),
        rule("flowbits:isset,never;", sid=4),
    ]
    loaded = load(*lines)
    assert loaded.remaining().decode().splitlines() == lines[:3]
    assert [w.message for w in loaded.warnings] == [
        "sid 4 tests flowbit 'never', which nothing sets"
    ]


def test_of_duplicate_sids_the_highest_rev_is_used():
    loaded = load(*(rule(f"rev:{rev};") for rev in (1, 3, 2)))
    assert [each.rev for each in loaded.rules] == [3]
    assert sorted(w.location.line for w in loaded.warnings if "duplicate" in w.message) == [1, 3]


def test_variables_come_from_the_command_line_then_suricata_yaml_then_the_file(tmp_path):
    config = save(
        tmp_path / "suricata.yaml",
        "%YAML 1.1\n---\nvars:\n  port-groups:\n    A: 2\n    B: 1:30\n    D: !$A\n",
    )
    lines = [f"portvar {name} 1" for name in "ABC"]
    lines += [rule("", f"alert tcp any any -> any ${name}", ord(name)) for name in "ABCD"]
    loaded = load(*lines, variables={"A": "3"}, suricata_config=config)
    ports = [each.scopes[0].destination_ports for each in loaded.rules]
    assert ports == [((3, 3),), ((1, 30),), ((1, 1),), ((0, 2), (4, 65535))]


def test_a_classification_config_beside_the_rules_is_read(tmp_path):
    save(tmp_path / "classification.config", "config classification: mine,Mine, all mine,2\r\n")
    text = rule("classtype:mine;") + "\n" + rule("classtype:mine; priority:9;", sid=2)
    rules = load_rules([save(tmp_path / "a.rules", text)]).rules
    assert [(r.category, r.priority) for r in rules] == [("Mine, all mine", n) for n in (2, 9)]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"A": "[$B,1]", "B": "!$A"}, "refer to each other: A -> B -> A"),
        ({f"V{n}": f"$V{n + 1}" for n in range(5000)}, "nests more than 64 deep"),
        ({"HOME_NET": "10.0.0.0/33"}, "variable 'HOME_NET'"),
    ],
)
def test_bad_variables_are_refused(variables, message):
    with pytest.raises(MobiusError, match=message):
        load(rule(""), variables=variables)


def test_variables_that_double_at_each_level_are_evaluated_once():
    variables = {f"V{n}": f"[$V{n + 1},[$V{n + 1}]]" for n in range(20)} | {"V20": "80"}
    (only,) = load(rule("", "alert tcp any any -> any $V0"), variables=variables).rules
    assert only.scopes[0].destination_ports == ((80, 80),)


def test_too_many_rules_and_too_long_a_line_are_refused():
    with pytest.raises(MobiusError, match="500001: at most 500,000 rules"):
        load(*["x"] * (ruleset.MAX_RULES + 1))
    with pytest.raises(MobiusError, match=":2: a line may have at most 1,000,000"):
        load("", *["x" * 1000 + "\\"] * (source.MAX_LINE // 1000 + 1))

"""`mobius trace --sid`: each cause."""

import json

import pytest

from support.app_examples import OVER_TCP
from support.commands import save
from support.dialogues import DOWN, UP, Lost, over_tcp
from support.rules import Session, rule

HTTP = "alert http $HOME_NET any -> any any"
REQUEST = b"GET /a%2Fshell.php?x=1 HTTP/1.1\r\nHost: example.com\r\n\r\n"
TALK = Session().up(REQUEST).down(b"HTTP/1.1 204 OK\r\n\r\n").closed()
OTHER = Session(("10.0.0.9", 999)).up(b"GET /other HTTP/1.1\r\n\r\n").closed()
TESTS = (
    'flow:established,to_server; http.method; content:"GET"; http.uri; content:"/SHELL"; nocase;'
)
SHELL = rule(TESTS, HTTP)


@pytest.fixture
def traced(mobius, tmp_path):
    def trace(*lines, frames=TALK + OTHER, policy=None, words=()):
        words = [
            "-r",
            save(tmp_path / "c", frames),
            "-S",
            save(tmp_path / "r", "\n".join(lines)),
            *words,
        ]
        if policy:
            words += ["-c", save(tmp_path / "p.yaml", f"version: 1\n{policy}\n")]
        found = json.loads(mobius("trace", *words, "--sid", 1, "--json").out)
        mobius("scan", *words)
        log = tmp_path / "fast.log"
        assert (found["cause"] == "fired") == (log.exists() and "[1:1:" in log.read_text())
        assert found["why"] in mobius("trace", *words, "--sid", 1).out
        return found

    return trace


def buffers(found):
    return {
        each["name"]: (each["bytes"], each["match_end"]) for each in found["flows"][0]["buffers"]
    }


def test_fired(traced):
    found = traced(SHELL)
    assert (found["cause"], found["alerts"], found["flows"][0]["packet"]) == ("fired", 1, 4)
    assert buffers(found) == {"http.method": ("GET", 3), "http.uri": ("/a/shell.php?x=1", 8)}


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (rule("asn1:double_overflow;"), "asn1"),
        (rule("content:x;"), "r:1: content"),
        ("#" + SHELL, "commented"),
    ],
)
def test_not_loaded(traced, line, why):
    found = traced(line)
    assert (found["cause"], why in found["why"]) == ("not_loaded", True)


@pytest.mark.parametrize("home", ["10.0.0.9", "192.0.2.0/24"])
def test_header(traced, home):
    found = traced(SHELL, words=["--var", f"HOME_NET={home}"])
    assert (found["cause"], found["variables"], found["flows"][0]["packet"]) == (
        "header",
        {"HOME_NET": home},
        4,
    )


def test_acl(traced):
    found = traced(SHELL, policy="acl: [{name: quiet, source: 10.0.0.1, action: deny}]")
    assert (found["cause"], "quiet" in found["why"]) == ("acl", True)


@pytest.mark.parametrize("verdict", ["drop", "shunt"])
def test_policy(traced, verdict):
    test = f"{{headers: {{source: 10.0.0.1}}, match: {verdict}}}"
    policy = f"start: p\npolicies: {{p: {test}}}"
    assert traced(SHELL, policy=policy)["cause"] == "policy"


def test_handshake(traced):
    assert traced(SHELL, frames=TALK[3:] + OTHER)["cause"] == "handshake"


def test_suppressed(traced, tmp_path):
    words = [
        "--thresholds",
        save(tmp_path / "t", "suppress gen_id 1, sig_id 1, track by_src, ip 10.0.0.1"),
    ]
    assert traced(SHELL, words=words)["cause"] == "suppressed"
    assert traced(rule(TESTS + " noalert;", HTTP))["cause"] == "suppressed"
    assert traced(SHELL.replace("SHELL", "other than this"), words=words)["cause"] == "test"


def test_threshold(traced):
    found = traced(rule(TESTS + " detection_filter:track by_src, count 5, seconds 60;", HTTP))
    assert (found["cause"], "1 time" in found["why"]) == ("threshold", True)


@pytest.mark.parametrize("options", ["", 'http.host; content:"example";'])
def test_pass(traced, options):
    found = traced(SHELL, rule(options, "pass tcp any any -> any any", 2))
    assert (found["cause"], "sid 2" in found["why"]) == ("pass", True)


def test_flowbit(traced):
    setter = rule('content:"never"; flowbits:set,login;', sid=7)
    found = traced(rule(TESTS + " flowbits:isset,login;", HTTP), setter)
    assert (found["cause"], found["set_by"]) == ("flowbit", {"login": [7]})
    assert (
        traced(rule(TESTS + ' content:"zz"; flowbits:isset,login;', HTTP), setter)["cause"]
        == "test"
    )


def test_shed(traced):
    port, dialogue = OVER_TCP["tls"][0]
    record = b"\x17\x03\x03\x00\x40"
    late = [
        (UP, record + bytes(64)),
        (DOWN, record + bytes(64)),
        (DOWN, record + b"needle".ljust(64)),
    ]
    found = traced(rule('content:"needle";'), frames=over_tcp([*dialogue, *late], port) + OTHER)
    assert found["cause"] == "shed"


@pytest.mark.parametrize("body", [[bytes(9), Lost(9), bytes(9)], [bytes(110_000) + b"needle"]])
def test_lost(traced, body):
    dialogue = [(UP, REQUEST), *((DOWN, each) for each in (b"HTTP/1.1 200 OK\r\n\r\n", *body))]
    assert (
        traced(rule('file.data; content:"needle";'), frames=over_tcp(dialogue, 80))["cause"]
        == "lost"
    )


def test_protocol(traced):
    found = traced(rule('tls.sni; content:"example";'))
    assert (found["cause"], found["flows"][0]["app_proto"]) == ("protocol", "http")


def test_test(traced):
    found = traced(rule(TESTS + ' content:".asp"; distance:0; http.host; content:"e";', HTTP))
    assert (found["cause"], found["test"]) == ("test", 'content:".asp"; distance:0;')
    assert (len(found["flows"]), buffers(found)) == (1, {"http.uri": ("/a/shell.php?x=1", 8)})


def test_the_test_of_a_raw_rule(traced):
    found = traced(rule('content:"Host: "; content:"evil"; within:4;'))
    assert found["test"] == 'content:"evil"; within:4;'
    assert buffers(found)["stream"][1] == REQUEST.index(b"example")


def test_check_names_the_rules_that_cost_the_most(mobius, tmp_path):
    costly = rule('content:"aaaa"; pcre:"/(a+)+b/";', sid=2)
    frames = Session().up(b"a" * 900, b"a" * 900).closed()
    rules = save(
        tmp_path / "r", "\n".join([rule('content:"aaaa";'), costly, rule('content:"none";', sid=3)])
    )
    words = ["check", "-S", rules, "-r", save(tmp_path / "c", frames)]
    listed = json.loads(mobius(*words, "--json").out)["costly_rules"]
    assert {row["sid"] for row in listed} == {1, 2}
    assert listed[0]["seconds"] >= listed[1]["seconds"] > 0
    assert "Rules that cost the most time" in mobius(*words).out

"""Rules on parsed buffers: their keywords, when they fire, and what they drop."""

import base64
import hashlib
import random
import shutil

import pytest

from mobius.compiler.deployment import prepare
from mobius.errors import MobiusError
from mobius.policy.file import load_policy
from support.dialogues import DOWN, UP, assert_matches, over_tcp
from support.host_traffic import SECOND
from support.policies import udp
from support.rules import Session, cut, deploy, load, rule, run, scan

HTTP = "alert http any any -> any any"
BODY = b"k='" + base64.b64encode(b"\0\1secret")[:-1] + b"'&x=%41+B  \t c"
REQUEST = (
    b"POST /Dir/a.php?id=7 HTTP/1.1\r\nHost: www.example.com\r\nUser-Agent: Tool\r\nX-A: 1\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
)
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nanswer"
TOOL_MD5 = hashlib.md5(b"Tool").digest().hex(" ")

FIRE = [
    'http.host; dotprefix; content:".example.com"; endswith;',
    'http.host; dotprefix; content:".www."; startswith;',
    'http.uri; to_lowercase; content:"/dir/";',
    'http.uri; to_uppercase; content:"A.PHP";',
    f'http.user_agent; to_md5; content:"|{TOOL_MD5}|";',
    "http.user_agent; to_sha1; bsize:20;",
    "http.user_agent; to_sha256; bsize:32;",
    'http.user_agent; xor:"2000"; content:"toOl";',
    'http.request_body; url_decode; content:"x=A B";',
    'http.request_body; strip_whitespace; content:"+Bc"; endswith;',
    'http.request_body; compress_whitespace; content:"B c";',
    'http.header; header_lowercase; content:"user-agent: Tool";',
    'http.header; strip_pseudo_headers; content:"Host";',
    r'http.uri; pcrexform:"id=(\d+)"; content:"7"; bsize:1;',
    'http.uri; content:"/Dir"; to_lowercase; content:"/dir";',
    'http.request_body; content:"k=\'"; base64_decode:relative; base64_data; content:"|00 01|s";',
    'http.request_body; base64_decode:bytes 4, offset 3; base64_data; content:"s"; endswith;',
    "urilen:15; urilen:14<>16,raw;",
    'http.uri; bsize:>14; content:!"zzz";',
    'uricontent:"/Dir"; content:"a.php"; distance:1; http_uri; isdataat:5,relative;',
    'content:"tool"; http_user_agent; nocase; pcre:"/^X-A: 1/Hm"; pcre:"/id=7$/U";',
    'content:"POST"; depth:4; http.host; content:"example";',
    'http.uri; content:"/Dir"; http.method; content:"POST"; http.uri; content:"/a"; within:2;',
    'http.request_header; content:"X-A"; http.request_header; content:"Tool";',
    'http.uri; byte_extract:1,14,digit,string,dec; http.request_body; content:"k";',
    'app-layer-protocol:http; content:"a.php";',
    "flow:to_server; app-layer-protocol:!tls;",
]
STAY_SILENT = [
    'http.host; content:".www.";',
    'http.uri; content:"/dir/";',
    "urilen:15<>17;",
    'http.request_body; content:"k="; content:!"c"; distance:0;',
    'http.request_body; content:"k"; bsize:<9;',
    'http.request_body; content:"k=\'"; base64_decode:relative; base64_data; content:"x";',
    'http.request_header; content:"X-A"; content:"Tool";',
    'content:"GET"; http.host; content:"example";',
    'app-layer-protocol:tls; content:"a.php";',
]


@pytest.mark.parametrize("mean", [1, 3, 20, 2000])
def test_keywords_however_the_stream_is_cut(mean):
    rng = random.Random(mean)
    frames = over_tcp([(UP, REQUEST), (DOWN, RESPONSE)], 80, cut=lambda data: cut(rng, data, mean))
    expected = {f"tcp {each}": [UP] for each in FIRE} | {f"tcp {each}": [] for each in STAY_SILENT}
    assert_matches(frames, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ('http.uri; content:"a"; http.stat_code; content:"2";', "no message"),
        ('flow:to_client; http.uri; content:"a";', "no message"),
        ('http.uri; content:"a"; dns.query; content:"a";', "no message"),
        ('http.host; content:"Example";', "lower case"),
        ('content:"a"; http.uri;', "nothing tests"),
        ('http.uri; content:"a"; http_header;', "pkt_data"),
        ('content:"a"; dotprefix;', "sticky buffer"),
        ("bsize:3;", "sticky buffer"),
        ('base64_data; content:"a";', "base64_decode"),
        ('http.uri; xor:"f"; content:"a";', "hex digits"),
        ("xbits:set,a;", "track"),
        ("flowint:a,*,2;", "not one of"),
        ("tls_cert_notbefore:>2020-13-01;", "not a date"),
    ],
)
def test_a_rule_that_cannot_mean_anything_is_bad(options, cause):
    (error,) = load(rule(options)).errors
    assert cause in error.message


@pytest.mark.parametrize("mean", [1, 2000])
def test_flowbits_follow_the_rules_order_and_not_the_order_of_the_bytes(mean):
    rng = random.Random(1)
    frames = over_tcp([(UP, REQUEST), (DOWN, RESPONSE)], 80, cut=lambda data: cut(rng, data, mean))
    expected = {
        'http http.uri; content:"Dir"; flowbits:isset,late;': [UP],
        'http http.uri; content:"Dir"; flowbits:isnotset,late;': [],
        'http http.request_body; content:" c"; flowbits:set,late; noalert;': [],
        'http file.data; content:"answer"; flowbits:isset,late;': [DOWN],
        'tcp content:"answer"; flowbits:isset,late;': [DOWN],
    }
    assert_matches(frames, expected)


def test_a_rule_fires_once_for_each_transaction_as_its_bytes_come():
    head = b"HTTP/1.1 200 OK\r\nContent-Length: 90000\r\n\r\n"
    talk = Session().up(REQUEST * 2).down(head, bytes(900), b"evil", bytes(900), b"evil")
    rules = [rule('http.uri; content:"Dir";', HTTP), rule('file.data; content:"evil";', HTTP, 2)]
    outcome = scan(rules, talk.frames)
    assert [(e["tx_id"], e["pcap_cnt"]) for e in outcome.events] == [(0, 4), (1, 4), (0, 7)]
    assert outcome.events[2]["http"]["status"] == 200 and outcome.events[2]["app_proto"] == "http"


def test_a_request_that_stalls_is_inspected_within_seconds():
    frames = [*Session().up(b"GET /evil HTTP/1.1\r\n").frames, (9 * SECOND, udp(b"later"))]
    rules = [
        rule('http.uri; content:"evil";', HTTP),
        rule('content:"later";', "alert udp any any -> any any", 2),
    ]
    assert scan(rules, frames).sids == [1, 2]


def test_the_work_on_a_body_follows_its_size_and_not_its_segments():
    def work(size):
        pieces = [b"HTTP/1.1 200 OK\r\n\r\nstart", *[b"ab"] * (size // 2), b"zz9"]
        outcome = scan(
            rule('file.data; content:"start"; pcre:"/z+9/";'),
            Session().up(REQUEST).down(*pieces).closed(),
        )
        assert outcome.sids == [1]
        return outcome.stats["work"]

    assert work(20_000) < 15 * work(2_000)


needs_bmv2 = pytest.mark.skipif(
    not shutil.which("simple_switch_grpc"), reason="NOT RUN: needs BMv2"
)


@pytest.mark.parametrize("target", ["embedded", pytest.param("bmv2", marks=needs_bmv2)])
def test_inline_the_packet_that_completes_a_match_is_stopped(target):
    rules = [
        rule('http.uri; content:"/evil";', "drop http any any -> any any"),
        rule('file.data; content:"virus";', "drop http any any -> any any", 2),
        rule('dns.query; content:"evil.example";', "drop dns any any -> any any", 3),
    ]
    first = Session(("10.0.0.1", 1001)).up(b"GET /%65v", b"il HTTP/1.1\r\n", b"\r\n")
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    second = (
        Session(("10.0.0.1", 1002))
        .up(REQUEST)
        .down(head, b"2\r\nvi\r\n", b"3\r\nrus\r\n", b"0\r\n\r\n")
    )
    queries = [
        udp(
            b"\0\1\1\0\0\1" + bytes(6) + b"\4%s\7example\0\0\1\0\1" % name,
            ("10.0.0.1", port),
            ("10.0.0.2", 53),
        )
        for port, name in ((1003, b"evil"), (1004, b"good"))
    ]
    outcome = run(deploy(rules, inline=True), first.frames + second.frames + queries, target=target)
    assert (outcome.sids, outcome.packets) == ([1, 2, 3], [5, 13, 15])
    assert {event["alert"]["action"] for event in outcome.events} == {"blocked"}
    assert sorted(outcome.forwarded) == [1, 2, 3, 4, 7, 8, 9, 10, 11, 12, 16]


def test_pass_ends_the_alerts_and_bypass_the_records_too():
    frames = Session().up(REQUEST).down(RESPONSE).up(REQUEST).down(RESPONSE).closed()
    later = rule('file.data; content:"answer";', HTTP, 2)
    passed = scan([rule('http.uri; content:"Dir";', "pass http any any -> any any"), later], frames)
    bypassed = scan([rule('http.uri; content:"Dir"; bypass;', HTTP), later], frames)
    assert (passed.sids, len(passed.records("http"))) == ([], 2)
    assert (bypassed.sids, [each.get("status") for each in bypassed.records("http")]) == (
        [1],
        [None],
    )
    assert bypassed.records("flow")[0]["state"] == "bypassed"


def test_a_flagged_service_cannot_feed_a_parser(tmp_path):
    (tmp_path / "r").write_text(rule('http.uri; content:"a";', HTTP, 7))
    (policy := tmp_path / "p.yaml").write_text(
        "version: 1\nrules: {files: [r]}\nservices: {lean: {mode: flagged}}\n"
    )
    with pytest.raises(MobiusError, match=r"service 'lean' is in `flagged` mode.*sid 7"):
        prepare(load_policy(policy)._definition)

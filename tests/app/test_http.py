"""HTTP/1. What the buffers hold was checked against Suricata 7.0.10."""

import gzip
import hashlib
import random
import zlib

import pytest

from support.dialogues import DOWN, UP, Lost, Seen, assert_matches, each_over, exactly, over_tcp
from support.rules import cut, load, rule, scan

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
# One uncompressed block of Brotli.
BROTLI = b"\x0b\x05\x80some marker\x03"


def get(target=b"/", fields=b""):
    return b"GET %s HTTP/1.1\r\nHost: h\r\n%s\r\n" % (target, fields)


def with_body(first, body, fields=b""):
    return b"%s\r\n%sContent-Length: %d\r\n\r\n%s" % (first, fields, len(body), body)


def answer(body, fields=b""):
    return with_body(b"HTTP/1.1 200 OK", body, fields)


def chunked(body, size=7):
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(b"%x;x\r\n%s\r\n" % (len(each), each) for each in pieces) + b"0\r\n\r\n"


def exchange(request, response=OK):
    return over_tcp([(UP, request), (DOWN, response)], 8123)


def pairs(seen):
    return [(record.get("url"), record.get("status")) for record in seen.records("http")]


def test_the_buffers():
    fields = b"Host: WWW.Example.com:81\r\nA:b\r\nCookie: c=1\r\na: c \r\nFold: x\r\n y\r\n"
    fields += b"User-Agent: ua\r\nReferer: r\r\nAccept: t\r\nContent-Length: 4\r\n"
    normal = "Host: WWW.Example.com:81\r\nA: b, c\r\n%sFold: x y\r\nUser-Agent: ua\r\n"
    normal += "Referer: r\r\nAccept: t\r\nContent-Length: 4\r\n"
    names = "\r\nHost\r\nA\r\nCookie\r\nFold\r\nUser-Agent\r\nReferer\r\nAccept\r\nContent-Length"
    of_request = {
        "http.method": "POST",
        "http.uri": "/a b?c=d",
        "http.uri.raw": "/a%20b?c=%64",
        "http.request_line": "POST /a%20b?c=%64 HTTP/1.0",
        "http.protocol": "HTTP/1.0",
        "http.host": "www.example.com",
        "http.host.raw": "WWW.Example.com:81",
        "http.header": normal % "",
        "http.header.raw": fields + b"\r\n",
        "http.header_names": names + "\r\n\r\n",
        "http.start": "POST /a%20b?c=%64 HTTP/1.0\r\n" + normal % "Cookie: c=1\r\n" + "\r\n",
        "http.request_header": "A: b, c",
        "http.cookie": "c=1",
        "http.user_agent": "ua",
        "http.referer": "r",
        "http.accept": "t",
        "http.content_len": "4",
        "http.request_body": "sent",
        "file.data": "sent",
        "file.name": "/a b",
    }
    reply = b'Server: s\r\nSet-Cookie: d\r\nContent-Disposition: attachment; filename="f.exe"\r\n'
    of_response = {
        "http.stat_code": "404",
        "http.stat_msg": "Not  Here",
        "http.response_line": "HTTP/1.1 404 Not  Here",
        "http.server": "s",
        "http.cookie": "d",
        "http.response_header": "Server: s",
        "http.response_body": "got",
        "file.data": "got",
        "file.name": "f.exe",
    }
    frames = exchange(
        b"POST /a%20b?c=%64 HTTP/1.0\r\n" + fields + b"\r\nsent",
        with_body(b"HTTP/1.1 404 Not  Here", b"got", reply),
    )
    expected = {f"http {exactly(*each)}": [UP] for each in of_request.items()}
    expected |= {f"http {exactly(*each)}": [DOWN] for each in of_response.items()}
    # A field that is absent matches nothing, not even a negation.
    expected['http http.accept_lang; content:!"x";'] = []
    assert not assert_matches(frames, expected).lost


TARGETS = {
    rb"/a/./b/../c": "/a/c",
    rb"/d//e\f": "/d/e/f",
    b"/g%2fh%5ci%2F%2e%2e/j": "/g/h/j",
    b"/k%zz%2": "/k%zz%2",
    b"/l%u0041%u002f%uff0ex": "/lA/.x",
    b"/m?x=%41+b%u0041#f%41": "/m?x=A+b%u0041#fA",
    b"/n/o/../": "/n",
    b"/../../p": "/p",
    b"/q%00x": "/q\0x",
    b"/r%c3%a9%c0%af%ffx": b"/r\xe9/?x",
    b"http://user:pw@example.com:81/s?q": "/s?q",
    b"/t%252f": "/t%2f",
}


def test_targets_are_normalised():
    frames = each_over(over_tcp, 80, [[(UP, get(target))] for target in TARGETS])
    assert_matches(frames, {f"http {exactly('http.uri', each)}": [UP] for each in TARGETS.values()})


def raw_deflate(data):
    return zlib.compress(data)[2:-4]


@pytest.mark.parametrize(
    ("codings", "encode"),
    [
        (b"gzip", gzip.compress),
        (b"gzip", lambda data: gzip.compress(data[:7]) + gzip.compress(data[7:])),
        (b"deflate", zlib.compress),
        (b"deflate", raw_deflate),
        (b"gzip", raw_deflate),
        (b"br", lambda data: BROTLI),
        (b"br, GZIP", lambda data: gzip.compress(BROTLI)),
        (b"gzip", bytes),
        (b"br", bytes),
        (b"identity", bytes),
    ],
)
def test_bodies_are_decoded_however_they_come(codings, encode):
    body, field = encode(b"some marker"), b"Content-Encoding: %s\r\n" % codings
    in_chunks = b"HTTP/1.1 200 OK\r\n%sTransfer-Encoding: chunked\r\n\r\n" % field + chunked(body)
    dialogues = [
        [(UP, with_body(b"PUT / HTTP/1.1", body, field))],
        [(UP, get()), (DOWN, in_chunks)],
        [(UP, get()), (DOWN, b"HTTP/1.0 200 OK\r\n%s\r\n%s" % (field, body))],
    ]
    rng, frames = random.Random(1), each_over(over_tcp, 80, dialogues)
    frames += over_tcp(dialogues[1], 80, 50000, lambda data: cut(rng, data, 1))
    wanted = {f"http {exactly('file.data', 'some marker')}": [UP, DOWN, DOWN, DOWN]}
    assert not assert_matches(frames, wanted).lost


def test_uploaded_files():
    parts = [(b'name="a"', b"field"), (b'name="f"; filename="a b.txt"', b"one\r\n--x two")]
    form = b"".join(b"--xy\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % p for p in parts)
    kind = b'Content-Type: multipart/form-data; boundary="xy"\r\n'
    request, rng = with_body(b"POST / HTTP/1.1", form + b"--xy--\r\n", kind), random.Random(1)
    frames = exchange(request) + over_tcp([(UP, request)], 80, cut=lambda data: cut(rng, data, 2))
    expected = {
        "http " + exactly("file.data", "one\r\n--x two"): [UP, UP],
        'http file.data; content:"field";': [],
        'http http.request_body; content:"field";': [UP, UP],
        'http filename:"A B";': [UP, UP],
        'http fileext:"TXT"; filesize:12;': [UP, UP],
        'http fileext:"xt";': [],
    }
    assert_matches(frames, expected)


def test_a_file_s_hash_covers_more_than_the_limit_on_bodies(tmp_path):
    body = random.Random(1).randbytes(150_000)
    (listed := tmp_path / "hashes").write_text(f"{hashlib.md5(body).hexdigest()}  a name\r\n")
    dialogues = [
        [(UP, get()), (DOWN, each)] for each in (answer(body), answer(body)[:-1], answer(b"x"))
    ]
    frames = each_over(over_tcp, 80, dialogues)
    assert_matches(frames, {f"http filemd5:{listed};": [DOWN], f"http filemd5:!{listed};": [DOWN]})


def test_responses_find_their_requests():
    head, length = b"HEAD /head HTTP/1.1\r\n\r\n", b"HTTP/1.1 201 OK\r\nContent-Length: 9\r\n\r\n"
    expecting = b"PUT /put HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 500\r\n\r\n"
    interim = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n"
    dialogue = [
        (UP, head + get(b"/get")),
        (DOWN, length + interim + answer(b"body") + b"\r\n"),
        (UP, expecting),
        (DOWN, OK.replace(b"200", b"417")),
        (UP, b"POST /unframed HTTP/1.1\r\n\r\na=1"),
        (DOWN, b"HTTP/1.1 304 Same\r\nContent-Length: 70\r\n\r\n"),
        (UP, get(b"/last")),
        (DOWN, OK),
    ]
    expected = {
        'http http.stat_code; content:"10";': [],
        f"http {exactly('file.data', 'a=1')}": [UP],
    }
    seen = assert_matches(over_tcp(dialogue, 80), expected)
    statuses = {"/head": 201, "/get": 200, "/put": 417, "/unframed": 304, "/last": 200}
    assert (pairs(seen), seen.lost) == (list(statuses.items()), {})
    assert [event["tx_id"] for event in seen.of_type("http")] == [0, 1, 2, 3, 4]


def test_it_goes_on_after_gaps():
    long = answer(b"start" + bytes(100) + b"end")
    dialogue = [
        *[(UP, get(b"/1")), (DOWN, long[:-90]), (DOWN, Lost(50)), (DOWN, long[-40:])],
        *[(UP, get(b"/2")), (DOWN, Lost(60)), (DOWN, b"the rest of a body")],
        *[(UP, get(b"/3")), (DOWN, OK)],
        *[(UP, Lost(9)), (UP, b"TP/1.1\r\n\r\n"), (DOWN, OK.replace(b"200", b"404"))],
        *[(UP, get(b"/5")), (DOWN, OK)],
    ]
    expected = {'http file.data; content:"end"; offset:105; depth:3;': [DOWN]}
    seen = assert_matches(over_tcp(dialogue, 80), expected)
    assert pairs(seen) == [("/1", 200), ("/2", None), ("/3", 200), (None, 404), ("/5", 200)]


def test_a_tunnel_is_another_protocol_and_a_websocket_is_none():
    connect = b"CONNECT a.example:22 HTTP/1.1\r\n\r\n"
    tunnel = [(UP, connect), (DOWN, OK.replace(b"200", b"407")), (UP, connect)]
    tunnel += [(DOWN, b"HTTP/1.1 200 Yes\r\n\r\nSSH-2.0-inner\r\n"), (UP, b"SSH-2.0-me\r\n")]
    socket = [(UP, get()), (DOWN, b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n\x81\x30" + OK)]
    expected = {
        'ssh ssh.software; content:"inner";': [DOWN],
        f"http {exactly('http.host', 'a.example')}": [UP, UP],
        'http http.stat_msg; content:"OK"; http.stat_code; content:"200";': [],
        'http content:"|81 30|";': [DOWN],
    }
    seen = assert_matches(each_over(over_tcp, 80, [tunnel, socket]), expected)
    assert (seen.protocols, seen.lost) == (["ssh", "http"], {})


def test_trailers_are_fields_too_and_a_rule_fires_once():
    request = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    frames = over_tcp([(UP, request), (UP, chunked(b"x")[:-2] + b"Late: 1\r\n\r\n")], 80)
    names = ("Late", "chunked")
    assert_matches(frames, {f'http http.header; content:"{name}";': [UP] for name in names})


def test_the_record():
    request = get(
        b"/a%20", b"User-Agent: \xff\xc3\xa9\r\nReferer: \xc3\xa9\r\nX-Forwarded-For: x\r\n"
    )
    fields = b"Content-Type: text/html; x\r\nLocation: /l\r\nContent-Range: bytes 1-4/9\r\n"
    seen = Seen(exchange(request.replace(b": h", b": H:81"), answer(b"body", fields)))
    assert seen.records("http") == [
        {
            **{"hostname": "h", "http_port": 81, "url": "/a%20", "xff": "x", "http_refer": "é"},
            **{"http_user_agent": "\\xff\\xc3\\xa9", "http_content_type": "text/html"},
            "content_range": {"raw": "bytes 1-4/9", "start": 1, "end": 4, "size": 9},
            **{"http_method": "GET", "protocol": "HTTP/1.1", "status": 200, "redirect": "/l"},
            "length": 4,
        }
    ]


def nested_gzip(size, layers):
    data = bytes(size)
    for _ in range(layers):
        data = gzip.compress(data)
    return answer(data, b"Content-Encoding: gzip\r\n" * layers)


HOSTILE = {
    "a bomb": ([(UP, get()), (DOWN, nested_gzip(20 << 20, 2))], "body_limit"),
    "a long body": ([(UP, get()), (DOWN, answer(bytes(300_000)))], "body_limit"),
    "many codings": ([(UP, get()), (DOWN, nested_gzip(9, 4))], "parser_limit"),
    "an endless line": (
        [(UP, get(fields=b"A: " + bytes(300_000) + b"\r\n")), (DOWN, OK)],
        "parser_limit",
    ),
    "endless fields": ([(UP, get(fields=b"A: b\r\n" * 50_000)), (DOWN, OK)], "parser_limit"),
    "a flood": ([(UP, get() * 3000), (DOWN, OK * 3000)], "parser_limit"),
    "damage": (
        [(UP, get()), (DOWN, answer(b"\x1f\x8b" + bytes(40), b"Content-Encoding: gzip\r\n"))],
        "unparsed",
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_traffic_is_cut_off_and_counted_and_hides_nothing_after_it(name):
    dialogue, reason = HOSTILE[name]
    frames = over_tcp([*dialogue, (UP, get(b"/after")), (DOWN, answer(b"marker"))], 80)
    header = "alert http any any -> any any"
    rules = [
        rule('http.uri; content:"/after";', header),
        rule('file.data; content:"marker";', header, 2),
    ]
    outcome = scan(rules, frames)
    assert (outcome.sids, list(outcome.lost)) == ([1, 2], [reason])
    assert (outcome.records("http")[-1]["url"], outcome.records("http")[-1]["status"]) == (
        "/after",
        200,
    )
    assert outcome.stats["peak_memory"] < 600_000


def test_a_bomb_is_not_unpacked_for_its_hash(tmp_path):
    (listed := tmp_path / "hashes").write_text("0" * 32)
    rules = load(rule(f"filemd5:!{listed};"), rule("app-layer-event:http.compression_bomb;", sid=2))
    outcome = scan(rules, exchange(get(), nested_gzip(20 << 20, 2)))
    assert (outcome.sids, "parser_limit" in outcome.lost) == ([2], True)

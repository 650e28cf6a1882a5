"""dataset, datarep and iprep."""

import base64
import hashlib
import ipaddress
import random

import pytest

from mobius.rules import load_rules
from support.commands import events, save
from support.policies import udp
from support.rules import Session, rule


def line(text):
    return base64.b64encode(text.encode()).decode()


def visits(*hosts):
    talks = (Session(("10.0.0.1", 2000 + n)) for n in range(len(hosts)))
    requests = (b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host.encode() for host in hosts)
    return [
        frame
        for talk, each in zip(talks, requests, strict=True)
        for frame in talk.up(each).closed()
    ]


@pytest.fixture
def fired(mobius, tmp_path):
    def scan(frames, *options, extra=()):
        lines = [
            rule(each, "alert ip any any -> any any", sid) for sid, each in enumerate(options, 1)
        ]
        (tmp_path / "out/eve.json").unlink(missing_ok=True)
        result = mobius(
            "scan",
            "-r",
            save(tmp_path / "c", frames),
            "-S",
            save(tmp_path / "r", "\n".join(lines)),
            "-l",
            "out",
            *extra,
        )
        assert (result.status, result.err) == (0, "")
        alerts = events(tmp_path / "out", "alert")
        return [
            (e["alert"]["signature_id"], e.get("http", {}).get("hostname", e["src_ip"]))
            for e in alerts
        ]

    return scan


def test_names_and_hashes_are_looked_up(fired, tmp_path):
    save(
        tmp_path / "names", f"\ufeff{line('a.example')}\r\n\r\n# a comment\r\n {line('b.example')} "
    )
    save(tmp_path / "hashes", hashlib.sha256(b"c.example").hexdigest().upper())
    save(tmp_path / "scores", f"{line('a.example')},10\n{line('b.example')},200\n")
    assert fired(
        visits("a.example", "B.example", "c.example"),
        "http.host; dataset:isset,names,type string,load names;",
        "http.host; dataset:isnotset,names;",
        "http.host; to_sha256; dataset:isset,hashes,type sha256,load hashes,memcap 1mb;",
        "http.host; datarep:scores,>,100,load scores,type string;",
    ) == [(1, "a.example"), (1, "b.example"), (4, "b.example"), (2, "c.example"), (3, "c.example")]


def test_addresses_are_looked_up(fired, tmp_path):
    save(tmp_path / "bad", "10.0.0.7\n2001:db8::7\n")
    ends = [("10.0.0.7", "10.0.0.2"), ("10.0.0.8", "10.0.0.2"), ("2001:db8::7", "2001:db8::2")]
    frames = [udp(b"x", (source, 1), (to, 2)) for source, to in ends]
    found = fired(frames, "ip.src; dataset:isset,bad,type ip,load bad;")
    assert [str(ipaddress.ip_address(each)) for _, each in found] == ["10.0.0.7", "2001:db8::7"]


def test_state_outlasts_a_run(fired, tmp_path):
    options = "http.host; dataset:set,seen,type string,state lists/seen;"
    assert fired(visits("a", "b", "a"), options) == [(1, "a"), (1, "b")]
    assert fired(visits("b", "c"), options) == [(1, "c")]
    assert (tmp_path / "out/lists/seen").read_text().split() == [line(name) for name in "abc"]


@pytest.mark.parametrize(
    "name", ["/tmp/x", "../x", "a/../../x", "eve.json", "state/state.json", "."]
)
def test_a_rule_cannot_name_a_file_outside_the_log_folder_or_one_of_ours(tmp_path, name):
    text = rule(f"http.host; dataset:set,seen,type string,save {name};")
    assert len(load_rules([save(tmp_path / "r", text)]).errors) == 1


@pytest.mark.parametrize("name", ["r", "link/x"])
def test_nor_one_that_is_something_else(mobius, tmp_path, tmp_path_factory, name):
    (tmp_path / "link").symlink_to(elsewhere := tmp_path_factory.mktemp("elsewhere"))
    text = rule(f"http.host; dataset:set,seen,type string,save {name};")
    result = mobius(
        "scan", "-r", save(tmp_path / "c", visits("a")), "-S", save(tmp_path / "r", text)
    )
    assert (result.status, (tmp_path / "r").read_text(), list(elsewhere.iterdir())) == (1, text, [])


def test_a_bad_line_is_named(tmp_path):
    save(tmp_path / "names", f"{line('a')}\nplain.example\n")
    text = rule("dns.query; dataset:isset,names,type string,load names;")
    (error,) = load_rules([save(tmp_path / "r", text)]).errors
    assert "names:2: 'plain.example' is not Base64" in error.message


def reputation(folder, rows):
    save(folder / "categories.txt", "1,Bad,Known bad hosts\r\n2,Other,\r\n")
    save(
        folder / "scores.list",
        "".join(f"{network},{category},{score}\n" for network, category, score in rows),
    )
    return save(
        folder / "s.yaml",
        "reputation-categories-file: categories.txt\nreputation-files: [scores.list]\n",
    )


def test_iprep(fired, tmp_path):
    config = reputation(tmp_path, [("10.1.0.0/16", 1, 90), ("10.1.2.3", 1, 5), ("10.2.0.1", 2, 90)])
    ends = [("10.1.0.1", "10.9.0.1"), ("10.1.2.3", "10.9.0.1"), ("10.2.0.1", "10.1.0.1")]
    frames = [udp(b"x", (source, 1), (to, 2)) for source, to in ends]
    options = [f"iprep:{side},Bad,>,30;" for side in ("src", "dst", "any", "both")]
    found = fired(frames, *options, extra=["--suricata-config", config])
    assert found == [(1, "10.1.0.1"), (3, "10.1.0.1"), (2, "10.2.0.1"), (3, "10.2.0.1")]


def test_the_most_specific_network_gives_the_score(tmp_path):
    rng = random.Random(1)
    networks = (
        ipaddress.ip_network((rng.randrange(256), rng.randint(24, 32)), False) for _ in range(60)
    )
    scores = {network: rng.randrange(128) for network in networks}
    config = reputation(tmp_path, [(network, 1, score) for network, score in scores.items()])
    (loaded,) = load_rules(
        [save(tmp_path / "r", rule("iprep:src,Bad,>,63;"))], suricata_config=config
    ).rules
    found = {n for low, high in loaded.scopes[0].sources.v4 for n in range(low, high + 1)}
    by_length = sorted(scores, key=lambda network: -network.prefixlen)
    own = {
        n: next((scores[w] for w in by_length if ipaddress.ip_address(n) in w), 0)
        for n in range(256)
    }
    assert found == {n for n, score in own.items() if score > 63}

"""The values of an ACL rule's fields, and lists in files."""

import pytest

from mobius import OUT, Match, MobiusError, Policy, load_policy
from mobius.compiler.profile import TOFINO
from mobius.compiler.program import compile_policy
from mobius.policy.addresses import spell_span
from support.commands import save


def condition(**fields):
    return Match(**fields)._condition


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"source": "10.0.0.1 - 10.0.0.4"}, {"source": "10.0.0.1, 10.0.0.2/31, 10.0.0.4"}),
        ({"source": "10.0.0.0/255.0.0.0"}, {"source": "10.0.0.0/8"}),
        ({"source": ["10.0.0.0/8", "! 10.128.0.0/9"]}, {"source": "10.0.0.0/9"}),
        ({"source": "!128.0.0.0/1"}, {"source": "0.0.0.0/1, ::/0"}),
        ({"destination_port": "HTTPS, ftp-data"}, {"destination_port": [443, 20]}),
        ({"destination_port": "any, !ssh"}, {"destination_port": "0-21, 23-65535"}),
        ({"protocol": "!tcp", "source_port": 9}, {"protocol": "udp, sctp", "source_port": 9}),
        ({"icmp_type": "ping", "protocol": "icmpv6"}, {"icmp_type": 128, "protocol": 58}),
        ({"icmp_type": "fragmentation-needed"}, {"icmp_type": "3/4", "protocol": "icmp"}),
        ({"vlan": "!none"}, {"vlan": "1-4095"}),
        ({"state": "established"}, {"state": ["related", "established"]}),
        ({"state": "!new"}, {"state": "established, invalid, untracked"}),
    ],
)
def test_two_ways_to_say_the_same(written, meant):
    assert condition(**written) == condition(**meant) != condition()


def load(tmp_path, rule):
    return load_policy(save(tmp_path / "p.yaml", f"version: 1\nacl:\n  - {{{rule}}}\n"))._definition


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("source: 10.0.0.9-10.0.0.1", "is reversed"),
        ("source: '10.0.0.1-::1'", "one end"),
        ("source: ['10.0.0.1', '!10.0.0.0/8']", "leave nothing to match"),
        ("source: !10.0.0.1 ", "put the value in quotes"),
        ("source: {path: x}", "`{file: NAME}`"),
        ("source: {file: absent.txt}", "absent.txt: No such file"),
        ("destination_port: htps", "a service such as https"),
        ("icmp_type: pingg", "not an ICMP type"),
        ("icmp_type: 8, protocol: tcp", "ICMP types are given"),
        ("icmp_type: 8, destination_port: 1", "protocol 1 has none"),
        ("tcp_flags: 'syn |'", "an empty list"),
        ("vlan: 4096", "over 4095"),
        ("ingress_port: 256", "over 255"),
        ("state: open", "not a state"),
        ("log: maybe", "log: should be a valid boolean"),
    ],
)
def test_a_bad_value_is_named_with_its_line(tmp_path, rule, message):
    with pytest.raises(MobiusError, match=r"p\.yaml:3: ") as refusal:
        load(tmp_path, rule)
    assert message in str(refusal.value)


FEED = """\ufeff; Last-Modified: today\r
# a comment in Latin-1: \udce9\r
\r
192.0.2.0/24 ; SBL1\r
  198.51.100.7\t# one\r
198.51.100.8 - 198.51.100.10\r
192.0.2.9\r
2001:DB8::/32\r
2001:db9::1-2001:db9::3"""


def test_a_feed_is_read_as_it_is_published(tmp_path):
    (tmp_path / "bad.txt").write_bytes(FEED.encode(errors="surrogateescape"))
    (addresses,) = load(tmp_path, "source: {file: bad.txt}").lists.values()
    assert [spell_span(*span) for span in addresses.spans()] == [
        *("192.0.2.0/24", "198.51.100.7-198.51.100.10"),
        *("2001:db8::/32", "2001:db9::1-2001:db9::3"),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"10.0.0.1\n<html>\n", "bad.txt:2: '<html>' is not an address"),
        (b"10.0.0.1 10.0.0.2\n", "bad.txt:1: '10.0.0.1 10.0.0.2' is not"),
        (b"\n010.0.0.1\n", "bad.txt:2: '010.0.0.1' is not"),
        (b"10.0.0.1/33\n", "bad.txt:1: '10.0.0.1/33' is not"),
        (b"10.0.0.1/8\n", "its network is 10.0.0.0/8"),
        ("10.0.0.1\n".encode("utf-16"), "bad.txt:1: not UTF-8"),
    ],
)
def test_a_bad_feed_is_named_with_its_line(tmp_path, data, message):
    (tmp_path / "bad.txt").write_bytes(data)
    with pytest.raises(MobiusError, match=message):
        load(tmp_path, "destination: {file: bad.txt}")


@pytest.mark.parametrize(
    "rule",
    ["state: new", "tcp_flags: syn", "icmp_type: 8", "vlan: 1", "ingress_port: 1", "log: true"],
)
def test_tofino_refuses_by_name_what_it_lacks(tmp_path, rule):
    with pytest.raises(MobiusError, match=f"p.yaml:3: Tofino's ACL .* `{rule.split(':')[0]}`"):
        compile_policy(load(tmp_path, rule), profile=TOFINO)


def test_a_policys_header_test_refuses_what_only_the_acl_sees():
    with pytest.raises(MobiusError, match="`state` can be tested in an ACL rule"):
        Policy().set_memory(1, Match(state="new"), OUT, OUT)

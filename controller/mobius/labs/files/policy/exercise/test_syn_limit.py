"""These fail until the gap in v1model/syn_limit.p4 is rightly filled."""

import itertools

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from mobius import DROP, OUT, Custom, Match, Policy

LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
_ports, _ids = itertools.count(1024), itertools.count(1)


def limit(rig, most):
    """Each call is a change of policy, as its ID is new."""
    policy, number = Policy(), next(_ids)
    policy.set_init(Match(), number)
    policy.set_memory(number, Custom("syn_limit", most=most), DROP, OUT)
    rig.install(policy)


def segment(source, flags="S"):
    ip = IPv6(src=source, dst="2001:db8::2") if ":" in source else IP(src=source, dst="192.0.2.1")
    return bytes(LINK / ip / TCP(sport=next(_ports), flags=flags))


def passed(rig, frames):
    """For each frame, whether it left by port 2."""
    left = rig.run(frames).frames.get(2, [])
    return [frame in left for frame in frames]


def test_a_source_may_send_only_so_many(rig):
    limit(rig, 3)
    assert passed(rig, [segment("10.0.0.1") for _ in range(5)]) == [True] * 3 + [False] * 2


def test_each_source_has_a_count_of_its_own(rig):
    limit(rig, 1)
    sources = ["10.0.1.1", "10.0.1.2", "2001:db8:1::1", "2001:db8:1::2"]
    assert passed(rig, [*map(segment, sources * 2)]) == [True] * 4 + [False] * 4


def test_other_packets_neither_count_nor_match(rig):
    limit(rig, 1)

    def others():
        datagram = bytes(LINK / IP(src="10.0.2.1", dst="192.0.2.1") / UDP(sport=next(_ports)))
        return [segment("10.0.2.1", "SA"), segment("10.0.2.1", "A"), datagram]

    frames = [*others(), segment("10.0.2.1"), segment("10.0.2.1", "SEC"), *others()]
    assert passed(rig, frames) == [True] * 4 + [False] + [True] * 3


def test_a_change_of_policy_starts_the_counts_afresh(rig):
    for _ in range(2):
        limit(rig, 2)
        assert passed(rig, [segment("10.0.3.1") for _ in range(3)]) == [True, True, False]

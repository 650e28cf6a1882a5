from dataclasses import replace

import pytest

from firewalls.samples import ASA, IOS
from support.acl_packets import ICMP, ICMPV6, Packet, datagram, echo, segment
from support.host_traffic import ACK, RST

A, B = "10.1.0.2", "10.2.0.1"
A6, B6 = "fd00:1::1", "fd00:2::1"


def test_an_extended_list_with_wildcards_groups_and_sequence_numbers(imported):
    made = imported(IOS, "--chain", "EDGE")
    made.judges(
        [
            *(segment(A, B, 9, flags) for flags in (ACK, RST)),
            *(segment(A, server, 25) for server in (B, "10.2.1.200", "10.2.2.9")),
            *(segment(A, B, 110), echo(A, B)[0], segment(A, B, 23), datagram(A, B, 162)),
            Packet(A, "10.9.9.9", ICMP, icmp=(3, 4)),
        ],
        [
            *(segment("10.1.7.1", B, port, ACK) for port in (23, 2323)),
            *(segment(A, "10.2.2.10", 25), segment(A, B, 26), segment(A, B, 22, source_port=1023)),
            *(datagram(A, B, 161), Packet(A, "10.9.9.9", ICMP, icmp=(3, 3))),
        ],
    )
    assert (made.rules[0].name, made.rules[0].log, made.rules[1].log) == ("fw:24", True, False)
    assert "binds EDGE to GigabitEthernet0/0, but here it judges every packet" in made.result.err


def test_lists_follow_their_interfaces(imported):
    made = imported(IOS, "--interface=GigabitEthernet0/0=1", "--interface=GigabitEthernet0/1=2")
    solicitation = Packet(A6, B6, ICMPV6, icmp=(135, 0))
    made.judges(
        [segment(A, B, 25), segment("9.9.9.9", A, 9, port=2), segment(A6, B6, 80), solicitation],
        [
            *(segment(A, B, 9), segment("10.1.0.99", B, 25), segment("9.9.9.9", B, 25)),
            *(segment(A6, B6, 81), segment("fd00:1::6", B6, 80)),
            replace(solicitation, icmp=(134, 0)),
        ],
    )
    assert "--chain with one of 10, EDGE, EDGE6" in imported(IOS).result.err
    partly = imported(IOS, "--interface=GigabitEthernet0/0=1").result.err
    assert "fw:18: leaving it out lets more through: no port is given" in partly


def test_an_asa_is_stateful_and_has_netmasks_and_levels(imported):
    made = imported(ASA, "--interface=outside=1", "--interface=inside=2")
    query, (ping, pong) = datagram(B, A, 53, port=2), echo(B, A, port=2)
    made.judges(
        [
            *(segment(A, B, 80), segment(A, "10.2.1.9", 444), segment(A6, B6, 443)),
            *(segment(A, B, 8080), datagram(A, "10.2.0.7", 515), echo(A, B)[0]),
            *(query, query.reply()),
        ],
        [segment("10.1.9.1", B, 80), segment(A, B, 8080, source_port=80), query.reply()],
    )
    assert made.passes(ping, pong) == [True, False]
    inspecting = imported(ASA + "  inspect icmp\n", "--interface=outside=1", "--interface=inside=2")
    assert inspecting.passes(ping, pong) == [True, True]


def test_an_asa_without_a_list_keeps_lower_levels_out(imported):
    text = ASA.replace("access-group OUT in interface outside", "")
    ports = "--interface=outside=1", "--interface=inside=2"
    imported(text, *ports).judges([segment(B, A, 1, port=2)], [segment(A, B, 80)])
    made = imported(text + "access-group OUT global\n", *ports)
    made.judges([segment(A, B, 80)], [segment(B, A, 1, port=2)])


@pytest.mark.parametrize(
    "text",
    [
        """
        Extended IP access list 101
            10 deny tcp any host 10.2.0.9 (12 matches)
            20 permit tcp 10.1.0.0 0.0.255.255 any eq www (3 matches)
        """,
        """
        access-list 101 permit ip any any
        no access-list 101
        access-list 101 deny tcp any host 10.2.0.9
        access-list 101 permit tcp 10.1.7.7 0.0.255.255 any eq 80 ! the web
        """,
        """
        ip access-list extended X
        10 permit ip any any
        no 10
        deny tcp any 10.2.0.9 0.0.0.0
        permit 6 10.1.0.0/16 any eq www match-all +syn -ack
        exit
        """,
        """
        access-list cached ACL log flows: total 0, denied 0 (deny-flow-max 4096)
        access-list X; 2 elements; name hash: 0x6892a938
        access-list X line 1 extended deny tcp any object-group G (hitcnt=0) 0x1
          access-list X line 1 extended deny tcp any host 10.2.0.9 (hitcnt=0) 0x2
        access-list X line 2 extended permit tcp 10.1.0.0 255.255.0.0 any eq www (hitcnt=4) 0x3
        """,
    ],
    ids=["shown", "numbered", "pasted", "shown by an ASA"],
)
def test_the_forms_of_one_list(imported, text):
    denied = [segment(A, "10.2.0.9", 80), segment("10.3.0.1", B, 80), segment(A, B, 81)]
    imported(text).judges([segment(A, B, 80)], denied)


def test_a_standard_list_as_it_is_shown(imported):
    text = """
        Standard IP access list 5
            20 permit 10.1.0.0, wildcard bits 0.0.0.255
            10 deny 10.1.0.9
    """
    imported(text).judges([segment(A, B, 1)], [segment("10.1.0.9", B, 1), segment(B, A, 1)])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("deny ip any any fragments", "more through: the switch lacks `fragments`"),
        ("permit tcp any any time-range DAY", "less through: the switch lacks `time-range`"),
        ("permit tcp any any reflect R", "less through: the switch lacks `reflect`"),
        ("evaluate R", "less through: the switch lacks `evaluate`"),
        ("permit ip any object-group G", "the object G is not in this file"),
        ("permit ip 10.0.0.0 255.255.255.0 any", "more than 4,096 prefixes"),
        ("permit tcp any any eq webb", "the port `webb` is not known"),
        ("permit tcp any any eq 70000", "'70000' is not a port"),
        ("permit ip any any eq 80", "ports are given, but the protocol has none"),
        ("permit tcp any", "the line ends too soon"),
    ],
)
def test_an_entry_that_cannot_be_said_is_named(imported, entry, message):
    made = imported(f"ip access-list extended X\n {entry}\n")
    assert (made.result.status, made.path.exists()) == (1, False)
    assert "fw:2: " in made.result.err and message in made.result.err

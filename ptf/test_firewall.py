"""State, the further fields, lists, blocks and events, on the wire."""

import time

import pytest

from mobius import DROP, OUT, Match, Policy
from mobius.policy.addresses import parse_span, spell_address
from mobius.policy.lists import AddressList
from rig import PATIENCE
from support.acl_packets import connection, datagram, echo, segment
from support.host_traffic import ACK, RST, SYN

ENDS = [("10.71.0.1", "10.72.0.1"), ("fd00:71::1", "fd00:72::1")]
A, B = ENDS[0]


def permitting(*matches, **settings):
    policy = Policy(**settings)
    for match in matches:
        policy.set_init(match, OUT)
    policy.set_init(Match(), DROP)
    return policy


def passes(rig, *packets):
    """One at a time, since BMv2 reads its ports in no fixed order."""
    seen = [rig.run([bytes(packet)], packet.port).frames for packet in packets]
    pairs = list(zip(packets, seen, strict=True))
    assert all(frames in ({}, {3 - packet.port: [bytes(packet)]}) for packet, frames in pairs)
    return list(map(bool, seen))


@pytest.mark.parametrize(("inside", "outside"), ENDS, ids=["ipv4", "ipv6"])
def test_replies_come_in_and_strangers_do_not(rig, inside, outside):
    rig.install(permitting(Match(state="established"), Match(ingress_port=1)))
    talk, query = connection(segment(inside, outside, 80)), datagram(inside, outside, 53)
    request, reply = echo(inside, outside)
    answers = [talk[1], query.reply(), query.error(), reply]
    assert not any(passes(rig, *answers))
    assert all(passes(rig, talk[0], query, request, *answers, *talk[2:]))
    knock = segment(outside, inside, 22, port=2)
    assert passes(rig, knock, knock.reply(flags=SYN | ACK), knock) == [False, True, False]


def test_each_further_field(rig):
    policy = permitting(
        Match(tcp_flags="ack | rst", destination_port="!https"),
        Match(icmp_type="echo-request, 3/3"),
        Match(vlan="10-19", egress_port=1),
        Match(source=["10.71.0.5-10.71.0.9", "!10.71.0.7"], protocol="!tcp"),
    )
    rig.install(policy)
    permitted = [
        *(segment(A, B, 80, flags) for flags in (ACK, RST)),
        *(echo(*ends)[0] for ends in ENDS),
        datagram(A, B, 9).error(),
        datagram(B, A, 9, vlan=19, port=2),
        *(datagram(f"10.71.0.{host}", B, 9) for host in (5, 9)),
    ]
    denied = [
        *(segment(A, B, 80), segment(A, B, 443, ACK), segment("10.71.0.5", B, 80)),
        echo(A, B)[1],
        *(datagram(B, A, 9, vlan=20, port=2), datagram(A, B, 9, vlan=19)),
        *(datagram(f"10.71.0.{host}", B, 9) for host in (4, 7, 10)),
    ]
    assert passes(rig, *permitted, *denied) == [True] * len(permitted) + [False] * len(denied)


def test_a_feed_of_addresses(rig, tmp_path):
    hosts = [spell_address((100 << 24) + 977 * n) for n in range(5000)]
    feed = tmp_path / "feed.txt"
    feed.write_text("\n".join([*hosts, "fd00:71::/64 ; a network"]))
    policy = Policy()
    policy.set_init(Match(source={"file": feed}), DROP)
    rig.install(policy)
    listed = [datagram(host, B, 9) for host in hosts[::250]] + [datagram(*ENDS[1], 9)]
    others = [datagram("100.0.0.1", B, 9), datagram(B, hosts[0], 9), datagram(*ENDS[1][::-1], 9)]
    seen = rig.run(map(bytes, listed + others))
    assert sorted(seen.frames[2]) == sorted(map(bytes, others))
    assert seen.dropped == {"acl": len(listed)}


def test_a_block_stops_both_directions_until_it_is_lifted(rig):
    rig.install(Policy())
    packets = [p for ends in ENDS for p in echo(*ends)] + [datagram("10.71.1.1", B, 9)]
    try:
        rig.controller.block(AddressList.of(map(parse_span, ["10.71.0.0/24", "fd00:72::1"])))
        assert passes(rig, *packets) == [False] * 4 + [True]
    finally:
        rig.controller.block(AddressList.of())
    assert all(passes(rig, *packets))


def test_a_logging_rule_tells_the_controller(rig):
    policy = Policy()
    policy.set_init(Match(destination_port="telnet"), DROP, name="telnet", log=True)
    rig.install(policy)
    assert rig.run([bytes(segment(A, B, port)) for port in (23, 24)]).counted.logged == 1
    deadline = time.monotonic() + PATIENCE
    while not (hits := rig.controller.acl_events.take()) and time.monotonic() < deadline:
        time.sleep(0.01)
    (event,) = rig.controller.acl_events.describe(hits, time.time_ns())
    assert (event["src_ip"], event["dest_port"], event["acl"]["rule"]) == (A, 23, "telnet")

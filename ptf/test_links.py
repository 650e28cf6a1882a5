"""What the ACL and the search make of tags, labels, tunnels and fragments."""

import itertools

import pytest

from mobius import DROP, OUT, Match, Policy
from mobius.pipeline import constants as c
from support.host_traffic import SERVER, ethernet, ip
from support.policies import udp, with_rules
from switch.packets import LINK_CONTROL, PARSED, PSEUDOWIRES, UNPARSED, fragments

ENDS = [("10.0.0.1", "10.0.0.2"), ("2001:db8::1", "2001:db8::2")]
DROP_RULE = 'drop udp any any -> any any (content:"evil"; sid:1;)'


def only_port(port):
    policy = Policy()
    policy.set_init(Match(protocol="udp", destination_port=port), OUT)
    policy.set_init(Match(), DROP)
    return policy


def to_port(port):
    return [udp(b"data", (source, 9), (destination, port)) for source, destination in ENDS]


def test_the_acl_sees_ip_under_tags_labels_and_pppoe(rig):
    rig.install(only_port(53))
    wrappings = [*PARSED.values(), *PSEUDOWIRES.values()]
    permitted, denied = ([w(f) for w in wrappings for f in to_port(port)] for port in (53, 54))
    seen = rig.run(permitted + denied)
    assert (sorted(seen.frames[2]), seen.dropped) == (sorted(permitted), {"acl": len(denied)})


def test_no_link_lets_denied_ip_through(rig):
    rig.install(only_port(53))
    wrappings = [*PARSED.values(), *PSEUDOWIRES.values(), *UNPARSED.values()]
    frames = [wrap(frame) for wrap in wrappings for frame in to_port(54)]
    before = rig.controller.rule_hits()[2].packets
    seen = rig.run(frames + LINK_CONTROL)
    assert (seen.frames, seen.dropped) == ({2: LINK_CONTROL}, {"acl": len(frames)})
    assert rig.controller.rule_hits()[2].packets == before + len(frames)


def test_a_frame_that_looks_like_the_hosts_is_denied_too(rig):
    rig.install(only_port(53))
    assert rig.run([ethernet(c.HOST_ETHER_TYPE, bytes(18) + to_port(53)[0])]).dropped == {"acl": 1}


def test_ip_with_unreadable_headers_is_not_permitted_by_its_address(rig):
    policy = Policy()
    policy.set_init(Match(destination_port=22), DROP)
    policy.set_init(Match(source="2001:db8::/32"), OUT)
    policy.set_init(Match(), DROP)
    rig.install(policy)
    extensions = (b"\x3c" + bytes(7)) * 9 + b"\x11" + bytes(7)
    hidden = ethernet(0x86DD, ip(*ENDS[1], 60, extensions + to_port(22)[1][54:]))
    assert rig.run([hidden, b"%s\x55%s" % (udp()[:14], udp()[15:])]).dropped == {"acl": 2}


@pytest.mark.parametrize("ends", ENDS, ids=["ipv4", "ipv6"])
def test_a_permitted_datagram_arrives_in_any_order_and_a_denied_one_does_not(rig, ends):
    rig.install(only_port(53))
    frames = [*itertools.chain(*itertools.permutations(fragments(*ends, 53)))]
    assert rig.run(frames).frames == {2: frames}
    first, *later = fragments(*ends, 54)
    seen = rig.run([*later, first])
    assert (seen.frames, seen.dropped) == ({2: later}, {"acl": 1})


def test_links_that_may_hide_ip_are_held_for_the_host(rig, tmp_path):
    rig.install(with_rules(tmp_path, DROP_RULE, inline=True))
    frames = [wrap(udp(b"evil")) for wrap in UNPARSED.values()]
    seen = rig.run(frames + LINK_CONTROL)
    held = [report.frame for report in seen.reports if report.flags & c.FLAG_HELD]
    assert (held, seen.frames[2]) == (frames, LINK_CONTROL)
    assert rig.profile.broker or seen.uncertain == {"tunnel": len(frames)}


def test_no_signature_drops_a_tunnel_for_its_outer_payload(rig, tmp_path, own_udp):
    rig.install(with_rules(tmp_path, DROP_RULE, inline=True))
    ports = 2152, 3544, 4789, 6081, 37008
    seen = rig.run([own_udp(b"evil", destination=(SERVER[0], port)) for port in (*ports, 4790)])
    assert (seen.uncertain, seen.dropped) == ({"tunnel": len(ports)}, {"signature": 1})
    assert [bool(r.flags & c.FLAG_HELD) for r in seen.reports] == [True] * len(ports) + [False]

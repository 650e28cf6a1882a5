"""A flow in a mirror tunnel is treated as if it were bare."""

import pytest

from mobius import DROP, OUT, Match, Policy
from mobius.pipeline import constants as c
from support.host_streams import fragment
from support.host_traffic import Talk, ethernet
from support.host_wrappings import udp as in_udp
from support.host_wrappings import vxlan
from support.policies import dropping, with_rules
from switch.packets import MIRRORS, handshake

RULE = 'alert tcp any any -> any 80 (flow:established,to_server; content:"evil"; sid:1;)'
MIRROR = {"services": {"all": {"cores": [256]}}}


@pytest.mark.parametrize("tunnel", MIRRORS)
def test_a_signature_is_found_across_segments_in_a_mirror(rig, talk, tmp_path, tunnel):
    rig.install(with_rules(tmp_path, RULE, **MIRROR))
    for inner in (talk(), talk(ipv6=True)):
        bare = [*handshake(inner), inner.up(0, b"ev"), inner.down(0, b"il"), inner.up(2, b"il")]
        frames = [*map(MIRRORS[tunnel], bare)]
        seen = rig.run(frames)
        assert (seen.frames[2], seen.uncertain) == (frames, {})
        assert [report.flags & c.FLAG_FLAGGED for report in seen.reports] == [0] * 5 + [1]


def test_in_a_mirror_a_drop_is_for_one_inner_flow(rig, talk):
    rig.install(dropping(["evil"]))
    bad, good = talk(), talk()
    rig.run(map(vxlan, [*handshake(bad), *handshake(good)]))
    frames = [*map(vxlan, [bad.up(0, b"evil"), bad.up(4, b"more"), good.up(0, b"fine")])]
    seen = rig.run(frames)
    assert (seen.frames, seen.dropped) == ({2: frames[2:]}, {"policy": 1, "flow": 1})


def test_in_a_mirror_the_acl_and_header_rules_see_the_outer_headers(rig, talk, tmp_path):
    policy = with_rules(tmp_path, "alert udp any any -> any 4789 (sid:1;)", **MIRROR)
    policy.set_init(Match(protocol="udp"), OUT)
    policy.set_init(Match(), DROP)
    rig.install(policy)
    syn = handshake(talk())[0]
    seen = rig.run([vxlan(syn), MIRRORS["Geneve"](syn), MIRRORS["GRE"](syn)])
    assert [report.flags & c.FLAG_FLAGGED for report in seen.reports] == [1, 0]
    assert seen.dropped == {"acl": 1}


def test_what_only_looks_like_a_mirror_is_searched_from_the_outside(rig):
    rig.install(dropping(["evil"]))
    frames = [in_udp(4789, b"evil, and no frame"), vxlan(ethernet(0x0800, b"evil"))]
    seen = rig.run(frames)
    assert (seen.dropped, seen.uncertain) == ({"policy": 2}, {"tunnel": 2})


@pytest.mark.parametrize("key", ["flow", "addresses"])
def test_a_flow_in_a_mirror_goes_to_the_same_sensor_as_a_bare_one(rig, key):
    rig.install(Policy(services={"s": {"cores": [10, 11, 12, 13], "key": key}}))
    syns = [handshake(Talk((f"10.77.{len(key)}.{n}", 9)))[0] for n in range(24)]
    bare, wrapped = (rig.run(frames).frames for frames in (syns, map(vxlan, syns)))
    assert len(bare) == 5
    assert {port: set(map(vxlan, frames)) for port, frames in bare.items()} == {
        port: set(frames) for port, frames in wrapped.items()
    }


def test_the_fragments_of_a_mirrors_packet_follow_its_inner_addresses(rig):
    rig.install(Policy(services={"s": {"cores": [10, 11, 12, 13], "key": "addresses"}}))
    for n in range(6):
        whole = vxlan(Talk((f"10.78.0.{n}", 9)).up(0, bytes(90)))
        frames = [whole, fragment(whole, 0, 96, n), fragment(whole, 96, None, n)]
        assert list(rig.run(frames).frames.values()) == [frames, frames]

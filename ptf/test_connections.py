"""A verdict stays with its connection, and only what a receiver accepts is stream data."""

import pytest

from mobius.pipeline import constants as c
from mobius.runtime.frames import from_host
from support.host_traffic import ACK, FIN, RST, SYN, Talk
from support.policies import dropping, with_rules
from switch.packets import handshake

MIRROR = {"services": {"all": {"cores": [256]}}}


def on_vlans(connection, *vlans):
    return Talk(connection.client, connection.server, vlans=vlans)


def order(rig, op, connection, flags=0):
    rig.run([from_host(op, connection.up(0), flags=flags)], port=256)


def test_a_drop_does_not_reach_the_same_ports_on_another_vlan(rig, talk):
    rig.install(dropping(["evil"], **MIRROR))
    first = talk(vlans=(10,))
    second = on_vlans(first, 20)
    rig.talk(first, handshake(first))
    order(rig, c.OP_DROP_FLOW, first)
    assert rig.talk(second, [*handshake(second), second.up(0, b"fine")]).dropped == {}
    assert rig.run([first.up(0, b"fine")]).dropped == {"flow": 1}


def test_a_later_connection_on_a_dropped_flows_ports_passes(rig, talk):
    rig.install(dropping(["evil"], **MIRROR))
    old = talk()
    new = Talk(old.client, old.server, isn=(70000, 90000))
    assert rig.talk(old, [*handshake(old), old.up(0, b"evil")]).dropped == {"policy": 1}
    frames = [*handshake(new), new.up(0, b"fine")]
    seen = rig.talk(new, frames)
    assert (seen.dropped, seen.uncertain) == ({}, {})
    assert [report.frame for report in seen.reports] == frames
    assert [report.handshake for report in seen.reports] == [1, 2, 3, 3]


def test_a_forged_syn_fin_or_reset_does_not_end_a_drop(rig, talk):
    rig.install(dropping(["evil"]))
    connection = talk()
    up = connection.up
    rig.talk(connection, [*handshake(connection), up(0, b"evil")])
    for flags in (RST, FIN | ACK, SYN, SYN | ACK):
        seen = rig.run([up(-1, flags=flags), up(0, b"more")])
        assert seen.dropped == {"flow": 1 if flags == SYN else 2}


@pytest.mark.parametrize("flags", [0, FIN, RST, RST | ACK])
def test_text_that_no_receiver_accepts_is_no_part_of_the_stream(rig, talk, flags):
    rig.install(dropping(["evil"], **MIRROR))
    connection = talk()
    up = connection.up
    rig.talk(connection, [*handshake(connection), up(0, b"ev")])
    seen = rig.run([up(2, b"il", flags), up(2, b"xx", flags)])
    assert (seen.dropped, seen.uncertain) == ({}, {})
    seen = rig.run([up(2, b"il")])
    assert (seen.dropped, seen.uncertain) == ({"policy": 1}, {})


@pytest.mark.parametrize("flags", [0, RST])
def test_a_whole_signature_in_such_text_is_left_to_the_host(rig, talk, tmp_path, flags):
    rule = 'drop tcp any any -> any any (content:"evil"; sid:1;)'
    rig.install(with_rules(tmp_path, rule, inline=True))
    connection = talk()
    rig.talk(connection, handshake(connection))
    seen = rig.run([connection.up(0, b"evil", flags)])
    assert (seen.dropped, seen.reports[0].flags & c.FLAG_HELD) == ({}, c.FLAG_HELD)
    assert rig.run([connection.up(0, b"fine")]).dropped == {}


@pytest.mark.parametrize("kept", [(1, 0, 2), (0, 2, 1), (1, 2, 0), (1, 2), (0, 2)])
def test_a_disturbed_handshake_establishes_the_flow(rig, talk, kept):
    rig.install(dropping(["evil"], **MIRROR))
    connection = talk()
    rig.talk(connection, [handshake(connection)[index] for index in kept])
    reports = rig.talk(connection, [connection.up(0, b"a"), connection.down(0, b"b")]).reports
    states = [(report.handshake, report.flags & c.FLAG_TO_SERVER) for report in reports]
    assert states == [(c.HANDSHAKE_DONE, c.FLAG_TO_SERVER), (c.HANDSHAKE_DONE, 0)]


def test_an_operators_shunt_holds_on_every_vlan_and_ends_with_its_connection(rig, talk):
    rig.install(dropping(["evil"], **MIRROR))
    plain = talk()
    first, second, third = on_vlans(plain, 10), on_vlans(plain, 20, 30), on_vlans(plain, 40)
    for connection in (first, second, third):
        rig.talk(connection, handshake(connection))
    order(rig, c.OP_SHUNT, plain, c.ON_EVERY_VLAN)
    frames = [connection.up(0, b"evil") for connection in (first, second, third)]
    assert rig.run(frames).frames == {2: frames}

    assert rig.talk(first, [*handshake(first), first.up(0, b"evil")]).dropped == {"policy": 1}
    assert rig.run([second.up(4, b"evil")]).dropped == {}
    order(rig, c.OP_UNSHUNT, plain, c.ON_EVERY_VLAN)
    assert rig.run([third.up(4, b"evil")]).dropped == {"policy": 1}

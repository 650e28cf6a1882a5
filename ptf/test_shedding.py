"""What a switch keeps from its cores with no policy and no search."""

import pytest

from mobius import Match, Policy, ToPlugin
from mobius.pipeline import constants as c
from mobius.runtime.frames import from_host
from support.host_traffic import ACK, FIN
from switch.packets import CLIENT_HELLO, SERVER_HELLO, handshake, record

WORKER = {"services": {"w": {"cores": [258]}}}
NEW_KEYS = bytes([0, 0, 0, 12, 10, 21]) + bytes(10)


@pytest.mark.parametrize("options", [{}, {"ipv6": True}, {"vlans": (9,)}], ids=str)
@pytest.mark.parametrize(
    ("reason", "hellos", "last"),
    [("tls", (CLIENT_HELLO, SERVER_HELLO), record(23)), ("ssh", (b"SSH-2.0-a\r\n",) * 2, NEW_KEYS)],
    ids=["tls", "ssh"],
)
def test_a_sensor_gets_a_handshake_and_an_end_but_no_body(rig, talk, options, reason, hellos, last):
    rig.install(Policy(services={"s": {"cores": [10]}}, shed={reason: True}))
    connection = talk(**options)
    up, down = connection.up, connection.down
    start = [*handshake(connection), up(0, hellos[0]), down(0, hellos[1])]
    start += [up(200, last), down(200, last)]
    body, end = [up(300, b"\xff" * 99), down(300, b"\xff" * 99)], [up(399, flags=FIN | ACK)]
    seen = rig.talk(connection, [*start, *body, *end])
    assert (seen.frames[10], seen.counted.shed[reason].packets) == ([*start, *end], 2)
    assert sorted(seen.frames[1] + seen.frames[2]) == sorted([*start, *body, *end])


def test_a_worker_can_shunt_a_flow_and_drop_it(rig, own_udp):
    rig.install(Policy(**WORKER))
    for op, ports in ((c.OP_SHUNT, {2}), (c.OP_UNSHUNT, {2, 258}), (c.OP_DROP_FLOW, set())):
        rig.run([from_host(op, own_udp())], port=258)
        assert set(rig.run([own_udp(b"data")]).frames) == ports


@pytest.mark.parametrize(("fail", "passes"), [(None, False), ("open", True)])
def test_a_plugins_packet_is_held_only_while_its_core_has_a_lease(rig, own_udp, fail, passes):
    policy = Policy(plugins={"judge": {"use": "capture"}}, fail=fail, **WORKER)
    policy.set_init(Match(), ToPlugin("judge"))
    rig.install(policy)
    frame = own_udp(b"held")
    rig.run([from_host(c.OP_LEASE, argument=0)], port=258)
    unjudged = rig.run([frame])
    rig.run([from_host(c.OP_LEASE, argument=2**32 - 1)], port=258)
    assert (unjudged.frames, unjudged.counted.unjudged) == ({2: [frame]} if passes else {}, 1)
    assert list(rig.run([frame]).frames) == [258]
    assert rig.run([from_host(c.OP_HAND_BACK, frame)], port=258).frames == {2: [frame]}

"""Which packets are one connection, and what its verdict covers."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mobius import DROP, OUT, SHUNT, MobiusError, Patterns, Policy
from mobius.compiler.deployment import prepare
from mobius.compiler.program import compile_policy
from mobius.compiler.signatures import Where
from mobius.daemon.shunts import set_shunted
from mobius.daemon.state import Flow
from mobius.rules import load_rules
from mobius.rules.traffic import TrafficSettings
from mobius.rules.trigger import Scope, Trigger
from support.collisions import neighbours
from support.host_traffic import ACK, CLIENT, FIN, RST, SERVER, SYN, Talk, ethernet, ip
from support.policies import dropping, udp, with_rules
from switch.packets import handshake, syn_ack_from_client

ESTABLISHED = 'alert tcp any any -> any any (flow:established,to_server; content:"evil"; sid:1;)'


def drops(switch, frames):
    return [outcome.dropped for outcome in switch.send(frames)]


def trusting():
    policy = dropping(["evil"])
    policy.set_memory(2, Patterns(["evil"]), DROP, OUT)
    policy.set_memory(1, Patterns(["trusted"]), SHUNT, 2)
    return policy


def install_with(switch, policy, **traffic):
    rules = replace(load_rules([]), traffic=TrafficSettings(**traffic))
    switch._controller.install(prepare(policy._definition, switch._profile, rules).program)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ((), (5,), False),
        ((5,), (0, 5), False),
        ((1, 2), (2, 1), False),
        ((1, 2, 3), (1, 2, 4), False),
        ((1, 2, 3, 4), (1, 2, 3, 5), True),
        ((), (0,), True),
        ((5,), (0xE005,), True),
    ],
)
def test_the_first_three_vlan_ids_tell_flows_apart(switch, first, second, same):
    switch.install(trusting())
    one, other = Talk(vlans=first), Talk(vlans=second)
    switch.send([*handshake(one), *handshake(other), one.up(0, b"evil")])
    (outcome,) = switch.send([other.down(0, b"fine")])
    assert (outcome.dropped, outcome.uncertain) == ("flow" if same else None, None)
    datagrams = [udp(b"trusted", vlans=first), udp(b"evil", vlans=second)]
    assert drops(switch, datagrams) == [None, None if same else "policy"]


def test_without_vlan_tracking_a_flow_that_is_tagged_one_way_is_one_flow(switch):
    install_with(switch, dropping(["evil"]), by_vlan=False)
    plain, tagged = Talk(), Talk(vlans=(7,))
    frames = [handshake(tagged)[0], handshake(plain)[1], tagged.up(0, b"evil"), plain.down(0, b"a")]
    assert drops(switch, frames) == [None, None, "policy", "flow"]


def test_tunnel_ports_are_the_rule_sets(switch):
    install_with(
        switch, dropping(["evil"]), vxlan_ports=(8472, 1), geneve_ports=(), teredo_ports=(2,)
    )

    def is_tunnel(source, destination):
        (outcome,) = switch.send([udp(b"a", (CLIENT[0], source), (SERVER[0], destination))])
        return outcome.uncertain == "tunnel"

    ports = 1, 2, 2152, 3544, 4789, 6081, 8472, 37008
    assert [port for port in ports if is_tunnel(9, port)] == [1, 2, 2152, 8472, 37008]
    assert [port for port in ports if is_tunnel(port, 9)] == [2, 2152, 37008]


def test_more_tunnel_ports_than_the_switch_holds_are_refused(switch):
    with pytest.raises(MobiusError, match="the switch holds 1,024"):
        install_with(switch, Policy(), vxlan_ports=tuple(range(1, 1025)))


def shunt(switch, protocol, source, destination, shunted=True):
    flow = Flow(
        protocol=protocol,
        source=source[0],
        source_port=source[1],
        destination=destination[0],
        destination_port=destination[1],
    )
    return set_shunted(switch._controller.connection, flow, shunted)


def test_the_daemons_shunt_reaches_a_tagged_flow(switch):
    switch.install(dropping(["evil"]))
    frames = [udp(b"evil", vlans=vlans) for vlans in ((), (5,), (5, 6, 7))]
    for shunted, expected in ((True, None), (False, "policy"), (True, None)):
        assert shunt(switch, "udp", SERVER, CLIENT, shunted)
        assert drops(switch, frames) == [expected] * 3


def test_the_daemons_shunt_needs_no_entry_and_reaches_no_colliding_flow(switch):
    switch.install(dropping(["evil"]))
    other = Talk()
    owners = neighbours(other)
    switch.send(frame for owner in owners for frame in handshake(owner))
    assert shunt(switch, "tcp", other.client, other.server)
    assert not shunt(switch, "tcp", owners[0].client, owners[0].server)
    outcomes = switch.send([other.up(0, b"evil"), owners[0].up(0, b"evil")])
    assert [outcome.dropped for outcome in outcomes] == [None, "policy"]


@pytest.mark.parametrize("new", [Talk(), Talk(isn=(7, 2**32 - 1)), Talk(SERVER, CLIENT)])
@pytest.mark.parametrize("first", [b"evil", b"trusted", b"plain"])
@pytest.mark.parametrize("reset", [False, True])
def test_a_later_connection_starts_clean(switch, new, first, reset):
    policy = trusting()
    policy._definition.settings = dropping([b"a"], uncertain="drop")._definition.settings
    switch.install(policy)
    old = Talk()
    switch.send([*handshake(old), old.up(0, first + b"ev"), *[old.up(9, flags=RST)] * reset])
    frames = [*handshake(new), new.up(0, b"il"), new.down(0, b"fine"), new.up(2, b"evil")]
    assert drops(switch, frames) == [None] * 5 + ["policy"]


def test_only_an_answer_to_a_bare_syn_ends_a_drop(switch):
    switch.install(dropping(["evil"]))
    talk = Talk()
    syn, answer, _ = handshake(talk)
    switch.send([*handshake(talk), talk.up(0, b"evil")])
    for attempt in (
        [answer],
        [talk.up(-1, b"data", SYN), talk.down(-1, flags=SYN | ACK, acknowledged=4)],
        [talk.up(-1, flags=SYN | FIN), answer],
        [talk.up(-1, flags=SYN | RST), answer],
    ):
        assert set(drops(switch, [*attempt, talk.up(4, b"more")])) == {"flow"}
    for reply in (
        syn_ack_from_client(talk),
        talk.down(-1, flags=SYN | ACK, acknowledged=5),
        talk.down(0, acknowledged=0),
    ):
        assert drops(switch, [syn, reply, talk.up(4, b"more")]) == [None, "flow", "flow"]
    assert drops(switch, [answer, talk.up(0, b"more")]) == [None, None]


def test_a_flagged_syn_does_not_end_a_drop(switch, tmp_path):
    rules = (
        'drop tcp any any -> any any (content:"evil"; sid:1;)',
        "alert tcp any any -> any any (flags:S; sid:2;)",
    )
    switch.install(with_rules(tmp_path, *rules, inline=True))
    talk = Talk()
    switch.send([*handshake(talk), talk.up(0, b"evil")])
    syn, data = switch.send([handshake(talk)[0], talk.up(0, b"more")])
    assert (syn.flagged, syn.dropped, data.dropped) == (True, None, "flow")


def test_a_core_that_holds_only_flagged_flows_is_told_of_the_new_connection(switch, tmp_path):
    rule = 'drop tcp any any -> any any (content:"evil"; sid:1;)'
    switch.install(with_rules(tmp_path, rule, inline=True, services={"s": {"mode": "flagged"}}))
    talk = Talk()
    outcomes = switch.send([*handshake(talk), talk.up(0, b"evil"), *handshake(talk)])
    assert [outcome.to_host for outcome in outcomes] == [False] * 3 + [True] * 4


@pytest.mark.parametrize("early", [False, True])
def test_a_forged_syn_does_not_wipe_the_history_unnoticed(switch, early):
    switch.install(dropping(["evil"]))
    talk = Talk()
    forged = talk.up(1, flags=SYN)
    if early:  # the server's answer to the data on the first SYN fits the forged one too
        switch.send([talk.up(-1, b"ev", SYN), forged, talk.down(-1, b"", SYN | ACK, 2)])
    else:
        switch.send([*handshake(talk), talk.up(0, b"ev"), forged, handshake(talk)[1]])
    assert switch.send([talk.up(2, b"il")])[0].uncertain == "history"


@pytest.mark.parametrize("kept", [(1, 0, 2), (0, 2, 1), (1, 2, 0), (1, 2), (0, 2), (2,), ()])
def test_no_handshake_hides_a_signature(switch, tmp_path, kept):
    switch.install(with_rules(tmp_path, ESTABLISHED))
    talk = Talk()
    switch.send(handshake(talk)[index] for index in kept)
    request, reply = switch.send([talk.up(0, b"evil"), talk.down(0, b"evil")])
    assert (request.flagged, reply.flagged) == (True, len(kept) < 3)


def test_a_client_cannot_pass_for_the_server(switch, tmp_path):
    switch.install(with_rules(tmp_path, ESTABLISHED))
    talk = Talk()
    switch.send([*handshake(talk), talk.up(0, flags=RST), syn_ack_from_client(talk), talk.down(0)])
    assert switch.send([talk.up(0, b"evil")])[0].flagged


def test_a_header_rule_still_drops_a_segment_without_flags(switch, tmp_path):
    switch.install(
        with_rules(tmp_path, "drop tcp any any -> any any (flags:0; sid:1;)", inline=True)
    )
    assert drops(switch, [Talk().up(0, b"text", 0), Talk().up(0, b"text")]) == ["signature", None]


def test_a_pattern_in_a_reset_drops_that_packet_and_not_its_flow(switch):
    switch.install(dropping(["evil"]))
    talk = Talk()
    switch.send(handshake(talk))
    assert drops(switch, [talk.up(0, b"evil", RST), talk.up(0, b"fine")]) == ["policy", None]


@pytest.mark.parametrize("protocol", [2, 50, 51, 89, 112, 132, 253])
def test_the_payload_of_any_protocol_is_searched(switch, protocol):
    trigger = Trigger(Scope(protocols=((protocol, protocol),)), b"evil", whole_rule=True)
    rule = SimpleNamespace(actions=("drop",), triggers=(trigger,), bypasses=False, parsed=())
    program = compile_policy(Policy(inline=True)._definition, [rule], switch._profile)
    assert program.placements[0].where is Where.SWITCH_THEN_HOST
    switch._controller.install(program)
    header = bytes(12 if protocol == 132 else 0)
    packets = (ip(CLIENT[0], SERVER[0], protocol, header + text) for text in (b"evil", b"fine"))
    outcomes = switch.send(ethernet(0x0800, packet) for packet in packets)
    assert [outcome.flagged for outcome in outcomes] == [True, False]

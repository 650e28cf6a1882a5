"""Tables and flows, as the API reads them from a switch."""

import pytest

import mobius
from mobius import DROP, OUT, Match, MobiusError, Patterns, Policy
from mobius._shared.batch import Record, pack
from mobius.pipeline import constants as c
from mobius.runtime.flow_state import FlowState
from mobius.runtime.frames import from_host
from support.host_traffic import ACK, CLIENT, FIN, SERVER, Talk
from support.host_wrappings import vxlan
from support.policies import dropping, udp, with_rules
from switch.packets import handshake


@pytest.fixture
def switch():
    with mobius.start() as started:
        yield started


@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_a_flows_registers_and_a_tables_entries_are_decoded(request, target):
    if target == "bmv2":
        request.getfixturevalue("bmv2")
    policy = Policy(services={"all": {"cores": ["257:3"]}})
    policy.set_init(Match(source="10.0.0.0/8", protocol="tcp", destination_port="80-89"), 7)
    policy.set_memory(7, Patterns([b"evil\0"]), DROP, OUT)
    talk = Talk()
    with mobius.start(target) as switch:
        switch.install(dropping(["of the other bank"]))
        switch.install(policy)
        assert switch.flow(CLIENT, SERVER) == []
        switch.send([*handshake(talk), talk.up(0, b"GET "), talk.up(4, b"/a"), talk.down(9, b"x")])
        (flow,) = switch.flow(SERVER, CLIENT)
        assert (flow.protocol, flow.handshake, flow.core, flow.sensor) == (
            "tcp",
            "done",
            "257:3",
            None,
        )
        up, down = flow.to_server, flow.to_client
        assert (up.source, up.next_sequence, up.history, up.hole) == (CLIENT, 1007, b"GET /a", None)
        assert (down.next_sequence, down.history, down.hole) == (5011, b"x", (5001, 5010))
        assert 500 < flow.expires_in <= 600 and FlowState.from_json(flow.as_json()) == flow
        switch.send([talk.up(6, b"evil\0")])
        assert [flow.verdict, switch.flow(CLIENT, SERVER)[0].verdict] == ["watched", "dropped"]

        counts = switch.tables()
        assert (counts["lane0.patterns"], counts["active"], counts["header_tests"]) == (1, 1, 0)
        assert switch.table("lane31.patterns")[0].match == {"group": "7", "bytes": r"'evil\x00'"}
        (stored,) = switch.table("policy_memory")
        assert (stored.action, stored.arguments["on_match"]) == ("search_patterns", "drop")
        matches = [e.match for name in counts if name.startswith("way") for e in switch.table(name)]
        assert {"ipv6": "0", "address": "10.0.0.0/8"} in matches
        assert any(match.get("destination_port") == "80-89" for match in matches)


def test_every_table_of_a_policy_with_rules_can_be_listed(switch, tmp_path):
    rule = 'alert tcp [10.0.0.0/8,2001:db8::/32] any -> any 80 (content:"evil"; sid:1;)'
    switch.install(with_rules(tmp_path, rule, ports={"static": {"02:00:00:00:00:0a": 3}}))
    assert {name: len(switch.table(name)) for name in switch.tables()} == switch.tables()
    assert switch.table("static_routes")[0].match == {"mac": "02:00:00:00:00:0a"}
    sources = {each.match.get("value") for each in switch.table("source_classes")}
    assert {"10.0.0.0/8", "2001:db8::/32"} <= sources
    with pytest.raises(MobiusError, match="no table is named 'setings'; did you mean 'settings'"):
        switch.table("setings")


def test_flows_are_told_apart_by_protocol_tunnel_and_vlan(switch):
    switch.install(dropping(["evil"]))
    ends = ("2001:db8::1", 9), ("2001:db8::2", 80)
    talk = Talk(*ends)
    switch.send([udp(b"a", *ends), vxlan(talk.up(0, flags=FIN | ACK)), udp(b"a", *ends, (5, 6))])
    inner, bare = switch.flow(*ends)
    assert (inner.protocol, inner.tunnels, inner.to_server.finished) == ("tcp", 1, True)
    assert (bare.protocol, bare.tunnels, bare.to_server.next_sequence) == ("udp", 0, None)
    assert [len(switch.flow(*ends, vlans=vlans)) for vlans in ((5,), (5, 6))] == [0, 1]


def test_asking_makes_no_entry_and_takes_no_counts(switch, tmp_path):
    switch.install(with_rules(tmp_path, 'alert tcp any any -> any any (content:"evil"; sid:1;)'))
    talk = Talk()
    assert switch.flow(CLIENT, SERVER) == switch.flow(CLIENT, SERVER) == []
    switch.send(handshake(talk))
    release = from_host(c.OP_RELEASE, talk.up(0), argument=c.SHED_SSH)
    switch._controller.connection.exchange(pack([Record(c.CPU_PORT, release)]))
    switch.send([talk.down(0, bytes(46))] * 2)
    for (flow,) in (switch.flow(CLIENT, SERVER), switch.flow(CLIENT, SERVER)):
        assert (flow.released, flow.to_client.spared_bytes) == ("ssh", 200)


@pytest.mark.parametrize(
    ("one", "vlans", "message"),
    [
        (("10.0.0", 1), (), "does not appear to be an IPv4 or IPv6 address"),
        (("10.0.0.1", 65536), (), "a port is a number"),
        (("::1", 1), (), "one end is IPv4"),
        (CLIENT, (4096,), "VLAN IDs"),
    ],
)
def test_a_flow_that_cannot_be_is_refused(switch, one, vlans, message):
    switch.install(Policy())
    with pytest.raises(MobiusError, match=message):
        switch.flow(one, SERVER, vlans=vlans)

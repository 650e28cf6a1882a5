"""IP under other headers, and packets that lack what the ACL tests."""

import random

import pytest

from mobius import DROP, OUT, SHUNT, Match, Policy
from support.host_traffic import CLIENT, SERVER, Talk, ethernet, ip
from support.policies import dropping, udp, with_rules
from switch.packets import LINK_CONTROL, PARSED, PSEUDOWIRES, UNPARSED, fragments, handshake

IPV6 = "2001:db8::1", "2001:db8::2"


def acl(*rules, start=OUT):
    policy = Policy()
    for match, action in rules:
        policy.set_init(match, action)
    policy._definition.start = start
    return policy


def passed(switch, frames):
    return [outcome.dropped is None for outcome in switch.send(frames)]


@pytest.mark.parametrize("link", PARSED)
def test_a_stream_is_followed_under_a_link_that_is_parsed(switch, link):
    switch.install(dropping(["evil"]))
    talk = Talk()
    outcomes = switch.send(
        map(PARSED[link], [*handshake(talk), talk.up(0, b"ev"), talk.up(2, b"il")])
    )
    assert [(o.dropped, o.uncertain) for o in outcomes] == [(None, None)] * 4 + [("policy", None)]


@pytest.mark.parametrize("link", PSEUDOWIRES)
def test_a_pseudowire_is_left_to_the_host(switch, tmp_path, link):
    rule = 'drop udp any any -> any any (content:"evil"; sid:1;)'
    switch.install(with_rules(tmp_path, rule, inline=True))
    (outcome,) = switch.send([PSEUDOWIRES[link](udp(b"evil"))])
    assert (outcome.uncertain, outcome.dropped, outcome.out_port) == ("tunnel", None, None)


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (acl((Match(protocol="udp"), OUT), (Match(), DROP)), 2),
        (acl((Match(source="0.0.0.0/0"), DROP), (Match(source="::/0"), DROP)), 1),
        (acl((Match(protocol="udp"), OUT), start=DROP), 0),
        (acl((Match(protocol="udp"), DROP)), None),
        (acl((Match(destination="10.0.0.0/8"), DROP)), None),
        (acl(), None),
    ],
)
def test_an_unparsed_frame_is_denied_only_if_the_acl_denies_the_rest(switch, policy, rule):
    switch.install(policy)
    outcomes = switch.send(wrap(udp()) for wrap in UNPARSED.values())
    expected = (None, 0) if rule is None else ("acl", rule)
    assert {(outcome.dropped, outcome.rule) for outcome in outcomes} == {expected}
    assert all(passed(switch, LINK_CONTROL))


def test_no_cut_of_a_denied_frame_passes(switch):
    switch.install(acl((Match(destination_port=80), DROP), (Match(), OUT), start=DROP))
    frames = [wrap(udp()) for wrap in (*PARSED.values(), *PSEUDOWIRES.values())]
    assert not any(passed(switch, [frame[:end] for frame in frames for end in range(len(frame))]))


def test_ports_are_not_read_from_padding(switch):
    switch.install(acl((Match(destination_port=53), OUT), (Match(), DROP)))
    empty = ethernet(0x86DD, ip(*IPV6, 44, b"\x11\0\0\1" + bytes(4)))
    assert passed(switch, [empty + b"\0\x09\0\x35" + bytes(4)]) == [False]


@pytest.mark.parametrize("permit", [Match(destination_port=53), Match(protocol="udp")])
def test_a_later_fragment_may_name_an_extension_header(switch, permit):
    switch.install(acl((permit, OUT), (Match(), DROP)))
    assert all(passed(switch, fragments(*IPV6, 53, options=True)))


def test_a_rule_with_ports_does_not_shunt_a_later_fragment(switch):
    policy = dropping(["evil"])
    policy._definition.acl.clear()
    policy.set_init(Match(destination_port=53), SHUNT)
    policy.set_init(Match(destination_port=54), 1)
    policy.set_init(Match(), DROP)
    switch.install(policy)
    outcomes = switch.send(fragments(CLIENT[0], SERVER[0], 54))
    assert {(outcome.dropped, outcome.uncertain) for outcome in outcomes} == {(None, "fragment")}


@pytest.mark.parametrize("seed", range(10))
def test_a_datagram_arrives_in_fragments_exactly_when_it_would_whole(switch, seed):
    rng = random.Random(seed)
    networks = ["any", "10.0.0.0/8", "10.1.0.0/16", "10.1.0.1", "10.2.0.1"]
    rules = [
        Match(
            source=rng.choice(networks),
            destination=rng.choice(networks),
            protocol=rng.choice(["any", "tcp", "udp"]),
            destination_port=rng.choice(["any", "1", "2", "2-3", "4"]),
        )
        for _ in range(15)
    ]
    switch.install(acl(*((rule, rng.choice([OUT, DROP])) for rule in rules), start=DROP))
    hosts = ["10.1.0.1", "10.1.0.2", "10.2.0.1", "192.0.2.1"]
    cases = [(a, b, port) for a in hosts for b in hosts for port in range(1, 6)]
    whole = passed(switch, (udp(b"", (a, 9), (b, port)) for a, b, port in cases))
    assert [all(passed(switch, fragments(*case)[::-1])) for case in cases] == whole


def test_a_later_fragment_is_denied_if_no_datagram_of_its_kind_could_pass(switch):
    switch.install(
        acl(
            (Match(source="10.0.0.9"), DROP),
            (Match(protocol="tcp", destination="10.0.0.3", destination_port=53), OUT),
            (Match(protocol="udp", destination="10.0.0.2", destination_port=53), OUT),
            (Match(), DROP),
        )
    )
    ends = [(1, 2), (9, 2), (1, 3), (1, 4)]
    outcomes = switch.send(fragments(f"10.0.0.{a}", f"10.0.0.{b}", 53)[1] for a, b in ends)
    assert [outcome.rule for outcome in outcomes] == [3, 1, 4, 4]

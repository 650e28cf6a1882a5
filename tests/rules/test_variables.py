"""Negated addresses, the default EXTERNAL_NET, and variables that nothing uses."""

from ipaddress import ip_address

import pytest

from mobius.rules.trigger import ANY_ADDRESS
from support.commands import save
from support.rules import load, rule

PROBES = "10.1.1.1", "10.2.2.2", "8.8.8.8", "2001:db8::1", "2002::1"


def from_(sources, protocol="udp"):
    return rule("", f"alert {protocol} {sources} any -> any any")


# An X for each of PROBES on which Suricata 7 alerts.
@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("!10.0.0.0/8", "..X.."),
        ("!2001:db8::/32", "....X"),
        ("![10.0.0.0/8,2001:db8::/32]", "..X.X"),
        ("[!10.0.0.0/8,!2001:db8::/32]", "..X.X"),
        ("[any,!10.0.0.0/8]", "..XXX"),
        ("[2001:db8::/32,!10.0.0.0/8]", "..XX."),
        ("[10.0.0.0/8,!2001:db8::/32]", "XX..X"),
        ("[10.0.0.0/8,!10.1.0.0/16]", ".X..."),
        ("![10.0.0.0/8,!10.1.0.0/16]", "X.X.."),
        ("![2001:db8::/32,!10.0.0.0/8]", "XX..X"),
        ("!$HOME_NET", "..X.."),
        ("!$EXTERNAL_NET", "XX..."),
        ("[$EXTERNAL_NET,2001:db8::1]", "..XX."),
    ],
)
def test_a_negation_stays_in_its_family(sources, expected):
    found = load(from_(sources)).rules[0].scopes[0].sources
    for probe, mark in zip(map(ip_address, PROBES), expected, strict=True):
        family = found.v4 if probe.version == 4 else found.v6
        assert any(low <= int(probe) <= high for low, high in family) == (mark == "X"), probe


@pytest.mark.parametrize("home", ["any", "[any]", "0.0.0.0/0", "[0.0.0.0/0,::/0]"])
def test_when_all_is_home_the_default_external_net_is_any(tmp_path, home):
    stock = save(tmp_path / "suricata.yaml", 'vars.address-groups.EXTERNAL_NET: "!$HOME_NET"')
    for config in (None, stock):
        loaded = load(from_("$AIM_SERVERS"), variables={"HOME_NET": home}, suricata_config=config)
        assert (loaded.rules[0].scopes[0].sources, loaded.warnings) == (ANY_ADDRESS, ())


def test_an_external_net_that_is_given_stays():
    loaded = load(from_("$EXTERNAL_NET"), variables={"HOME_NET": "any", "EXTERNAL_NET": "0.0.0.1"})
    assert loaded.rules[0].scopes[0].sources.v4 == ((1, 1),)


def test_a_variable_that_nothing_uses_is_warned_of(tmp_path):
    limits = save(tmp_path / "t", "suppress gen_id 1, sig_id 9, track by_src, ip $SCANNER")
    variables = dict.fromkeys(("HOME_NET", "SCANNER", "HOMENET", "IDLE"), "10.0.0.1")
    loaded = load(from_("$EXTERNAL_NET", "http"), variables=variables, thresholds=limits)
    assert [warning.message for warning in loaded.warnings] == [
        "nothing uses the variable 'HOMENET'; did you mean HOME_NET?",
        "nothing uses the variable 'IDLE'",
    ]


@pytest.mark.parametrize("given", ["\x1b[2J", "\x1b[2J=1", "A=\x1b[2J", "A=$\x1b", "\x1b=x"])
def test_an_escape_character_in_a_variable_is_spelled_out(mobius, tmp_path, given):
    result = mobius("check", "-S", save(tmp_path / "a.rules", from_("$A")), "--var", given)
    assert "\\x1b" in result.err and "\x1b" not in result.err + result.out


def test_a_port_that_is_negated_twice_is_named():
    loaded = load(rule("", "alert tcp any any -> any [!$SHELLCODE_PORTS,443]"))
    assert loaded.rules[0].scopes[0].destination_ports == ((80, 80), (443, 443))

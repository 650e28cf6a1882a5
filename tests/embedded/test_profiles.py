"""Action profiles and selectors. test_agreement.py has the choice among a group's members."""

from collections import Counter

import pytest
from finsy.proto import p4r

from support.embedded_cases import action_set, asking, group, indirect, member
from support.embedded_programs import DELETE, INSERT, MODIFY, answers, codes, program, read, request

BALANCER = program("balancer")
MEMBERS = [member("pools", 1, 10), member("pools", 2, 20)]
GROUP, ENTRY = group(1, {1: 1, 2: 1}, max_size=4), indirect("services", [1], group_id=1)
EVERYTHING = [
    p4r.Entity(**{kind: {}})
    for kind in ("action_profile_member", "action_profile_group", "table_entry")
]


def servers(switch, service):
    return Counter(answers(switch, asking(0, service, flow << 8))[0][0] for flow in range(256))


@pytest.fixture
def switch():
    switch = BALANCER.switch()
    switch.write(request([*MEMBERS, GROUP, ENTRY]))
    return switch


@pytest.mark.parametrize(
    ("code", "kind", "entity"),
    [
        ("ALREADY_EXISTS", INSERT, MEMBERS[0]),
        ("ALREADY_EXISTS", INSERT, GROUP),
        ("NOT_FOUND", MODIFY, member("gateways", 1)),
        ("NOT_FOUND", INSERT, group(2, {3: 1})),
        ("NOT_FOUND", INSERT, indirect("inward", [(0, 1)], member_id=1)),
        ("NOT_FOUND", MODIFY, indirect("services", [1], group_id=2)),
        ("FAILED_PRECONDITION", DELETE, MEMBERS[0]),
        ("FAILED_PRECONDITION", DELETE, GROUP),
        ("RESOURCE_EXHAUSTED", MODIFY, group(1, {1: 5}, max_size=4)),
        ("RESOURCE_EXHAUSTED", INSERT, group(2, {1: 2**31 - 1})),
        ("INVALID_ARGUMENT", INSERT, member("pools", 0)),
        ("INVALID_ARGUMENT", MODIFY, group(1, {1: 1}, max_size=5)),
        ("INVALID_ARGUMENT", INSERT, group(2, {1: 0})),
        ("INVALID_ARGUMENT", INSERT, action_set((1, 1, b""))),
        ("INVALID_ARGUMENT", INSERT, indirect("inward", [(0, 1)], group_id=1)),
        ("INVALID_ARGUMENT", INSERT, BALANCER.entry("services", [2], "refuse")),
        ("PERMISSION_DENIED", MODIFY, BALANCER.entry("services", is_default_action=True)),
    ],
)
def test_a_bad_update_gets_its_code_and_changes_nothing(switch, code, kind, entity):
    assert codes(switch, [entity], kind) == [code]
    assert read(switch, *EVERYTHING) == [*MEMBERS, GROUP, ENTRY]


def test_entries_follow_their_group_and_free_it_when_they_go(switch):
    assert servers(switch, 1) == {10: 128, 20: 128}
    switch.write(request([group(1, {1: 1, 2: 3}, max_size=4), member("pools", 1, 11)], MODIFY))
    assert servers(switch, 1) == {11: 64, 20: 192}
    switch.write(request([group(1, {}, max_size=4)], MODIFY))
    assert servers(switch, 1) == {0: 256}
    switch.write(request([ENTRY, GROUP, *MEMBERS], DELETE))
    assert read(switch, *EVERYTHING) == []


def test_a_full_profile_takes_no_member(switch):
    members = [member("gateways", number) for number in (1, 2, 3)]
    assert codes(switch, members) == ["OK", "OK", "RESOURCE_EXHAUSTED"]


def test_an_action_set_passes_over_members_whose_ports_are_down():
    switch, entry = BALANCER.switch(), action_set((1, 2, b"\0"), (2, 1, b"\5"), (3, 1, b""))
    switch.write(request([entry]))
    assert (read(switch, *EVERYTHING), servers(switch, 2)) == ([entry], {1: 128, 2: 64, 3: 64})
    switch.set_down_ports([0, 6])
    assert servers(switch, 2) == {2: 128, 3: 128}
    assert codes(switch, MEMBERS[:1]) == ["INVALID_ARGUMENT"]
    switch.write(request([entry], DELETE))
    switch.write(request(MEMBERS))

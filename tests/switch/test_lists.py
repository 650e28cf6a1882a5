"""Lists of addresses in the switch: those that rules name, and blocks."""

import random

import pytest

from mobius import DROP, OUT, Match, Policy
from mobius._shared import ranges
from mobius.policy.addresses import IPV6, spell_address, spell_span
from mobius.policy.lists import AddressList
from mobius.runtime.controller import Controller
from support.commands import save
from support.policies import udp


def some_spans(rng, count):
    """Scattered and clustered, narrow and wide, and at both ends of each family."""
    spans = [(0, 0), (2**32 - 1, 2**32 - 1), (IPV6, IPV6 + 1), (2 * IPV6 - 1, 2 * IPV6 - 1)]
    for _ in range(count):
        base, bits = rng.choice(
            [(0, 31), (10 << 24, 13), (IPV6, 127), (IPV6 + (0x2001 << 112), 14)]
        )
        low = base + rng.getrandbits(bits)
        spans.append((low, low + rng.choice([0, 0, 0, 1, 6, 1 << bits - 10])))
    return rng.sample(spans, len(spans) - 2)


def edges(rng, spans, count=500):
    near = {each for low, high in spans for each in (low - 1, low, high, high + 1)}
    return rng.sample(sorted(near - {-1, 2**32, IPV6 - 1, 2 * IPV6}), count)


def from_and_to(address):
    end, other = (spell_address(address), 1), ("198.18.0.1" if address < IPV6 else "fd00::1", 1)
    return udp(b"", end, other), udp(b"", other, end)


def test_lists_that_overlap_match_by_the_order_of_their_rules(switch, tmp_path):
    rng = random.Random(1)
    lists = [some_spans(rng, 1500) for _ in range(3)]
    files = [
        save(tmp_path / f"{n}.txt", "".join(f"{spell_span(*span)}\n" for span in spans))
        for n, spans in enumerate(lists)
    ]
    policy = Policy()
    policy.set_init(Match(source={"file": files[1]}), OUT)
    policy.set_init(Match(source={"file": files[0]}), OUT)
    policy.set_init(Match(destination={"file": files[0]}), OUT)
    policy.set_init(Match(source={"file": files[2], "negate": True}), OUT)
    switch.install(policy)
    addresses = edges(rng, [span for spans in lists for span in spans], 1000)
    has = [[ranges.contains(spans, address) for spans in lists] for address in addresses]
    sent, received = zip(*map(from_and_to, addresses), strict=True)
    expected = [1 if second else 2 if first else 0 if third else 4 for first, second, third in has]
    assert [outcome.rule for outcome in switch.send(sent)] == expected
    assert [outcome.rule for outcome in switch.send(received)] == [3 if h[0] else 4 for h in has]
    assert set(expected) == {0, 1, 2, 4}


@pytest.fixture
def updates(switch, monkeypatch):
    """Each request's count of updates."""
    connection, counts = switch._controller.connection, []
    write = connection.write
    monkeypatch.setattr(connection, "write", lambda r: counts.append(len(r.updates)) or write(r))
    return counts


def blocked(switch, addresses):
    outcomes = switch.send(frame for address in addresses for frame in from_and_to(address))
    dropped = [outcome.dropped == "acl" for outcome in outcomes]
    assert dropped[::2] == dropped[1::2]
    return dropped[::2]


def test_blocks_follow_each_change_with_few_writes(switch, updates):
    rng = random.Random(2)
    switch.install(Policy())
    spans = ranges.union(some_spans(rng, 2000))
    switch._controller.block(addresses := AddressList.of(spans))
    changes = some_spans(rng, 150)
    for index, span in enumerate(changes):
        spans = ranges.union([*spans, span]) if index % 2 else ranges.subtract(spans, (span,))
        addresses = addresses.replaced(*span, [span] * (index % 2))
        updates.clear()
        switch._controller.block(addresses)
        assert sum(updates) <= 48 or span[1] - span[0] > 6
    assert tuple(addresses.spans()) == spans
    probes = edges(rng, spans) + edges(rng, changes, 300)
    assert blocked(switch, probes) == [ranges.contains(spans, each) for each in probes]

    # A new controller finds just the entries that it would have written.
    updates.clear()
    Controller(switch._controller.connection).block(AddressList.of(spans))
    assert updates == []


def test_an_address_stays_blocked_while_its_entry_is_split_and_joined(switch, monkeypatch):
    switch.install(Policy())
    few, many = ([(n * 4096, n * 4096) for n in range(count)] for count in (16, 40))
    switch._controller.block(AddressList.of(few))
    write, checked = switch._controller.connection.write, []

    def checking(request):
        write(request)
        checked.append(all(blocked(switch, [low for low, _ in few])))

    monkeypatch.setattr(switch._controller.connection, "write", checking)
    for spans in (many, few):
        switch._controller.block(AddressList.of(spans))
    assert len(checked) >= 8 and all(checked)


def test_blocks_come_before_every_rule_and_outlast_the_policy(switch):
    switch._controller.block(AddressList.of([(7, 7)]))
    for action in (OUT, DROP, OUT):
        policy = Policy()
        policy.set_init(Match(), action, name="all")
        switch.install(policy)
    assert blocked(switch, [7, 8]) == [True, False]
    assert (switch.counters().blocked.packets, switch.rule_hits()["all"].packets) == (2, 2)

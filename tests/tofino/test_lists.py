"""The broker's lists of addresses."""

import pytest

from mobius import load_policy
from mobius.errors import MobiusError
from mobius.policy.addresses import parse_span
from mobius.policy.lists import AddressList
from mobius.runtime.controller import Controller
from support.commands import save
from support.policies import udp

POLICY = """version: 1
acl:
  - {source: {file: bad.txt}, destination: {file: ours.txt}, action: deny}
  - {source: {file: ours.txt}, destination_port: 25, action: deny}
"""


def passing(broker, *pairs):
    frames = [udp(b"", (source, 9), (destination, 25)) for source, destination in pairs]
    left = broker.run(frames).frames.get(2, ())
    return [frame in left for frame in frames]


def addresses(*texts):
    return AddressList.of(map(parse_span, texts))


def test_rules_test_overlapping_lists_at_both_ends(broker, tmp_path):
    save(tmp_path / "bad.txt", "9.0.0.1\n9.1.0.0/16\n10.0.0.7-10.0.0.9\n2001:db8::/32\n")
    save(tmp_path / "ours.txt", "10.0.0.0/24\n::1\n")
    broker.install(load_policy(save(tmp_path / "p.yaml", POLICY)))
    denied = [(s, "10.0.0.1") for s in ("9.0.0.1", "9.1.255.255", "10.0.0.8")]
    denied += [("2001:db8::5", "::1"), ("10.0.0.1", "8.8.8.8")]
    others = [("9.0.0.2", "10.0.0.1"), ("9.0.0.1", "10.0.1.0"), ("2001:db9::", "::1")]
    assert passing(broker, *denied, *others) == [False] * 5 + [True] * 3
    assert [count.packets for count in broker.controller.rule_hits()] == [3, 4, 1]


def test_a_new_controller_changes_the_blocks_and_too_many_change_nothing(broker, tmp_path):
    broker.install(load_policy(save(tmp_path / "p.yaml", "version: 1")))
    broker.controller.block(addresses("9.0.0.1", "9.1.0.0/16", "2001:db8::1"))
    controller = Controller(broker, broker.controller.pipeline)
    controller.block(addresses("9.0.0.1", "2001:db8::/64"))
    with pytest.raises(MobiusError, match="need 513 entries in blocked_sources_ipv6"):
        controller.block(addresses(*(f"::{2 * n:x}" for n in range(513))))
    pairs = ("8.8.8.8", "9.0.0.1"), ("2001:db8::7", "::2"), ("9.1.0.1", "8.8.8.8")
    assert passing(broker, *pairs) == [False, False, True]
    assert controller.counters.totals().blocked.packets == 2


def test_the_searcher_refuses_lists_and_blocks(bench, tmp_path):
    for name in ("bad.txt", "ours.txt"):
        save(tmp_path / name, "9.0.0.1")
    with pytest.raises(MobiusError, match="only Tofino's broker has lists"):
        bench.install(load_policy(save(tmp_path / "p.yaml", POLICY)))
    with pytest.raises(MobiusError, match="searcher has no tables for blocked"):
        bench.controller.block(addresses("9.0.0.1"))

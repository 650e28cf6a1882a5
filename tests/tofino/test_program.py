"""The searcher's logic, run in the interpreter with the controller's own entries."""

import pytest

from mobius import DROP, OUT, SHUNT, Match, NthPacket, Patterns, Policy, ToPlugin
from mobius.compiler.program import budget_entry, compile_policy
from mobius.compiler.tna import programs, trips
from mobius.errors import MobiusError
from mobius.pipeline import constants as c
from mobius.pipeline import tna_constants as tna
from mobius.policy.model import Definition
from mobius.rules.traffic import TrafficSettings
from mobius.runtime import tofino
from mobius.runtime.frames import from_host
from support.host_traffic import SERVER, Talk, ethernet, ip
from support.policies import chain, dropping, example, udp, with_rules
from tofino.bench import PROFILE, Bench

MIRROR = {"services": {"all": {"cores": [256]}}}


def pattern(length):
    return bytes([0x80 + length]) * length


def test_every_length_is_found_at_every_offset_and_a_near_miss_is_not(bench):
    lengths = (1, 2, 8, 9, 10, 17, 27, 28)
    bench.install(dropping(map(pattern, lengths)))
    cases = [(length, offset) for length in lengths for offset in range(tna.WINDOW_BYTES + 1)]
    hits = [udp(b"." * offset + pattern(n) + b"." * (offset % 3)) for n, offset in cases]
    misses = [udp(b"." * offset + pattern(n)[1:] + b".") for n, offset in cases]
    assert bench.run(hits + misses).frames == {2: misses}
    assert bench.dropped == {"policy": len(hits)}


def test_the_longest_payload_is_searched_to_its_end_and_a_longer_one_is_uncertain(bench):
    bench.install(dropping([b"the very end"]))
    longest = udp(b"the very end".rjust(tna.MAX_SEARCHED_PAYLOAD, b"."))
    longer = udp(b"the very end".rjust(tna.MAX_SEARCHED_PAYLOAD + 1, b"."))
    seen = bench.run([longest, longer])
    assert (seen.frames[2], seen.reasons) == ([longer], ["oversize"])


def test_padding_and_headers_are_not_payload(bench):
    header = udp(b"0123456789")[:42]
    bench.install(dropping([b"evil", header[-3:] + b"0123456789", header[-3:] + b"01"]))
    frames = [udp(b"") + b"evil", udp(b"ev") + b"il", udp(b"0123456789")]
    assert bench.run(frames).frames == {2: frames}


def test_nocase_folds_letters_and_nothing_else(bench):
    bench.install(dropping([b"az@[\xe1", b"a longer @ pattern"], nocase=True))
    misses = [udp(t) for t in (b"az`[\xe1", b"az@{\xe1", b"az@[\xc1", b"a longer ` pattern")]
    hits = [udp(b"AZ@[\xe1"), udp(b"A LONGER @ pAttern")]
    assert bench.run(hits + misses).frames == {2: misses}


def test_a_short_pattern_is_found_behind_a_long_one_that_fails(bench):
    bench.install(dropping([b"a long pattern's tail", b"tail"]))
    assert bench.run([udp(b"no pattern's tail")]).frames == {}


def test_what_cannot_be_searched_leaves_as_it_came_and_is_uncertain(bench):
    bench.install(dropping(["evil"]))
    plain, two_headers = udp(b"some payload"), bytes([60, 0]) + bytes(6) + bytes([17]) + bytes(7)
    cases = {
        plain[:20] + b"\x20" + plain[21:]: "fragment",
        plain[:38]: "malformed",
        plain[:14] + b"\x44" + plain[15:]: "malformed",
        plain[:39] + b"\x09" + plain[40:]: "malformed",
        ethernet(0x86DD, ip("::1", "::2", 0, two_headers + plain[34:])): "malformed",
        plain[:-3]: "truncated",
        udp(b"inner", destination=(SERVER[0], 4789)): "tunnel",
        udp(b"evil", vlans=(1, 2, 3)): "tunnel",
    }
    for frame, reason in cases.items():
        seen = bench.run([frame])
        assert (seen.frames[2], seen.reasons, seen.reports[0].frame) == ([frame], [reason], frame)


def test_a_short_chain_does_not_overtake_a_long_one(bench):
    bench.install(chain(Patterns(["one"]), Match(protocol="gre"), Patterns(["three"]), match=OUT))
    frames = [udp((b"one %d" if n % 2 else b"." * 100 + b"%d") % n) for n in range(12)]
    assert bench.run(frames).frames == {2: frames}


def test_the_loop_recovers_from_a_packet_that_vanished_in_it(bench):
    bench.install(chain(Match(protocol="gre")))
    bench.chip.loses = lambda frame: frame.endswith(b"lost") and bench.chip.trips > 2
    frames = [udp(b"lost"), udp(b"next"), udp(b"last")]
    assert bench.run(frames).frames == {2: frames[1:]}
    assert bench.controller.counters.totals().lost == 1


def test_a_spent_budget_or_a_full_loop_forwards_the_packet_and_tells_the_host(bench):
    bench.install(chain(Patterns(["one"]), Patterns(["two"])))
    bench.chip.queue_cells = 1024
    seen = bench.run([udp(b"one")])
    assert (seen.frames[2], seen.reasons) == ([udp(b"one")], ["budget"])
    bench.chip.queue_cells = 1023
    bench.controller.amend([budget_entry(0, 1)])
    seen = bench.run([udp(b"one"), udp(b"two")])
    assert (seen.frames[2], seen.reasons, seen.reports[0].passes) == ([udp(b"two")], ["budget"], 1)
    assert bench.balancer.cut() == [2, 0, 0, 0]


def test_what_the_acl_decides_is_not_recirculated(bench):
    policy = dropping(["evil"])
    policy._definition.acl.clear()
    policy.set_init(Match(destination_port="1000-1999"), DROP)
    policy.set_init(Match(source="2001:db8::/32"), SHUNT)
    policy.set_init(Match(), 1)
    bench.install(policy)
    shunted = udp(b"evil", ("2001:db8::1", 1), ("::2", 2000))
    denied = [udp(b"", destination=(SERVER[0], port)) for port in (1000, 1999)]
    assert (bench.run([*denied, shunted]).frames, bench.chip.trips) == ({2: [shunted]}, 0)
    assert [count.packets for count in bench.controller.rule_hits()] == [0, 2, 1, 0]


@pytest.mark.parametrize("ports", [{"vxlan_ports": (4789, 8472)}, {"teredo_ports": (8472,)}])
def test_a_tunnel_port_that_the_parser_does_not_know_is_refused(ports):
    with pytest.raises(MobiusError, match="and not on 8472"):
        compile_policy(Definition(), profile=PROFILE, traffic=TrafficSettings(**ports))


def test_each_policy_counts_its_own_packets_and_branches(bench):
    policy = Policy()
    for number in (7, 4095):
        policy.set_init(Match(destination_port=number), number)
        policy.set_memory(number, NthPacket(3), DROP, OUT)
    bench.install(Policy())
    bench.install(policy)
    first, second = (udp(b"", destination=(SERVER[0], port)) for port in (7, 4095))
    seen = bench.run([first, first, second, first, second, first, second])
    assert seen.frames == {2: [first, first, second, second]}
    assert bench.controller.branches() == {7: (2, 2), 4095: (1, 2)}


def test_a_plugin_holds_its_packet_and_only_the_host_can_hand_it_back(bench):
    policy = Policy(plugins={"judge": {"use": "capture", "id": 9}}, **MIRROR)
    policy.set_init(Match(), ToPlugin("judge"))
    bench.install(policy)
    seen = bench.run([udp(b"held")], port=2)
    (report,) = seen.reports
    assert (list(seen.frames), report.plugin, report.ingress_port) == ([256], 9, 2)
    assert report.flags & c.FLAG_HELD
    back = from_host(c.OP_HAND_BACK, report.frame, port=2)
    assert bench.run([back], port=256).frames == {1: [udp(b"held")]}
    assert bench.run([back], port=1).frames == {2: [back]}
    assert bench.run([from_host(c.OP_PACKET, udp()), udp()], port=256).frames == {}
    assert bench.controller.counters.totals().refused == 2


def test_the_longest_patterns_of_the_example_are_dropped(bench):
    bench.install(example("chain-400"))
    texts = (b"id=1 UNION ALL SELECT database()", b"q=%0apython -c", b"union all select nothing")
    assert bench.run(map(udp, texts)).frames == {2: [udp(texts[2])]}


@pytest.mark.parametrize("size", [64, 200, 400])
@pytest.mark.parametrize("kind", ["acl", "patterns", "rules"])
def test_check_foretells_the_trips_of_a_packet(bench, tmp_path, kind, size):
    rules = (
        'alert tcp any any -> any any (content:"deep in"; sid:1;)',
        'alert tcp any any -> any any (content:"ab"; dsize:>1; depth:20; sid:2;)',
    )
    policy = {
        "acl": Policy,
        "patterns": lambda: chain(Patterns(["one"]), Match(protocol="gre"), Patterns(["two"])),
        "rules": lambda: with_rules(tmp_path, *rules),
    }[kind]()
    program = bench.install(policy).program
    bench.run([Talk().up(0, b"." * (size - 58))])
    assert bench.chip.trips == trips.cost(program, size).trips


@pytest.mark.parametrize("text", [b"z", b"Evil", b"a much longer pattern"])
def test_a_skim_passes_over_no_pattern(bench, text):
    bench.install(dropping([text.lower()], nocase=True))
    ends = [*range(len(text), 80), *range(128, 138)]
    hits = [udp(text.rjust(end, b".").ljust(200, b".")) for end in ends]
    misses = [udp(text[1:].rjust(end, b".").ljust(200, b".")) for end in ends[::7]]
    assert bench.run(hits + misses).frames == {2: misses}


def test_a_frame_that_ends_within_a_skim_is_uncertain(bench):
    bench.install(dropping(["evil"]))
    assert bench.run([udp(b"." * 200)[:-150]]).reasons == ["truncated"]


def test_the_modelled_rate_is_that_of_the_bytes_that_go_round(tmp_path):
    bench = Bench(tofino.profile("1=128,2=136,cpu=192", programs.searcher(16)))
    rule = 'alert tcp any any -> any any (content:"evil"; sid:1;)'
    cost = trips.cost(bench.install(with_rules(tmp_path, rule)).program, 1500)
    frames = [Talk((f"10.0.0.{n}", 5000)).up(0, b"." * 1442) for n in range(64)]
    assert sorted(bench.run(frames).frames[2]) == sorted(frames)

    around = 4 + 20  # the frame check sequence, preamble and gap
    on_wire = sum(len(frame) + around for frame in frames)
    looped = bench.chip.looped_bytes.total() + around * bench.chip.trips
    assert cost.gbps == pytest.approx(16 * 100 * on_wire / looped)
    assert (cost.gbps >= 40, len(bench.chip.looped_bytes)) == (True, 16)

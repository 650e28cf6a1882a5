"""Recirculation: promises 4 to 6, the budget, and a policy's own state."""

import random
import threading
from dataclasses import replace

from finsy.proto import p4r

from mobius import DROP, OUT, Match, NthPacket, Patterns, Policy, ToPlugin
from mobius.compiler.program import budget_entry
from mobius.pipeline import constants as c
from mobius.runtime.frames import from_host
from rig import PATIENCE
from support.host_traffic import SERVER, ethernet
from support.policies import chain, dropping, udp

FOUR = [Patterns(["one"]), Match(protocol="gre"), Patterns(["three"]), Patterns(["four"])]


def numbered(count, flows):
    return [udp(b"%06d" % n, (f"10.1.0.{n % flows}", 9), SERVER) for n in range(count)]


def by_flow(frames):
    return sorted(frames, key=lambda frame: frame[26:30])  # stable: each flow keeps its order


def test_a_burst_of_900_through_four_policies_is_neither_lost_nor_reordered(rig):
    rig.install(chain(*FOUR))
    for flows in (1, 50):
        frames = numbered(900, flows)
        seen = rig.run(frames)
        assert by_flow(seen.frames[2]) == by_flow(frames)
        assert (seen.counted.passes, seen.counted.lost) == (3600, 0)


def test_a_short_chain_does_not_overtake_a_long_one(rig):
    rig.install(chain(*FOUR, match=OUT))
    frames = [udp((b"one %d" if n % 2 else b"." * 200 + b"%d") % n) for n in range(200)]
    assert rig.run(frames).frames == {2: frames}


def test_any_frame_leaves_byte_for_byte_in_both_directions(rig, own_udp):
    rig.install(chain(*FOUR))
    noise = random.Random(1)
    frames = [udp(noise.randbytes(noise.randrange(1400))) + bytes(n) for n in range(10)]
    frames += [ethernet(kind, noise.randbytes(50)) for kind in (0x0806, 0x0800, 0x86DD, 0x8847)]
    frames += [own_udp(b"cut short")[:end] for end in (20, 34, 38, 45)]
    for port, partner in ((1, 2), (2, 1)):
        seen = rig.run(frames, port)
        assert sorted(seen.frames[partner]) == sorted(frames)
        assert seen.counted.forwarded.packets == seen.counted.received.packets
        assert seen.counted.forwarded.bytes == sum(map(len, frames)) or rig.profile.tna
        assert seen.uncertain.keys() == {"malformed", "tunnel", "truncated"}


def test_the_counters_add_up_by_reason(rig):
    plugins = {"plugins": {"judge": {"use": "capture"}}, "services": {"s": {"mode": "flagged"}}}
    policy = Policy(**plugins)
    policy.set_init(Match(destination_port=1), DROP)
    policy.set_init(Match(destination_port=2), ToPlugin("judge"))
    policy.set_init(Match(), 1)
    policy.set_memory(1, Patterns(["evil"]), DROP, OUT)
    rig.install(policy)
    denied, judged = (udp(b"", destination=(SERVER[0], port)) for port in (1, 2))
    seen = rig.run([denied] * 2 + [judged] * 3 + [udp(b"evil")] * 4 + [udp()] * 5 + [(3, udp())])
    assert seen.dropped == {"acl": 2, "policy": 4, "no_route": 1}
    assert (seen.counted.consumed.packets, seen.counted.forwarded.packets) == (3, 5)
    assert [count.packets for count in rig.controller.rule_hits()] == [0, 2, 3, 10]


def test_a_spent_budget_forwards_the_packet_and_tells_the_host(rig, own_udp):
    rig.install(chain(*FOUR))
    rig.controller.amend([budget_entry(0, 3)])
    seen = rig.run([udp(b"three"), own_udp(b"four")])
    assert (seen.dropped, seen.frames[2]) == ({"policy": 1}, [own_udp(b"four")])
    assert (seen.reasons(), seen.reports[0].passes) == (["budget"], 3)


def test_an_operator_can_have_such_packets_dropped(rig, own_udp):
    rig.install(chain(*FOUR, uncertain="drop"))
    rig.controller.amend([budget_entry(0, 3)])
    assert rig.run([own_udp(b"clean")]).dropped == {"uncertain": 1}


def test_two_ids_do_not_share_their_state(rig):
    policy = Policy()
    ids = 7, rig.profile.capacities["policy_memory"]
    for number in ids:
        policy.set_init(Match(destination_port=number), number)
        policy.set_memory(number, NthPacket(3), DROP, OUT)
    rig.install(policy)
    first, second = (udp(b"", destination=(SERVER[0], port)) for port in ids)
    seen = rig.run([first, first, second, first, second, first, second])
    assert seen.frames == {2: [first, first, second, second]}


def test_a_packet_sees_the_old_policy_or_the_new_one(rig):
    """Each forwards the traffic in four passes. Any mixture of them drops it."""

    def version(ids):
        policy = Policy()
        policy.set_init(Match(), ids[0])
        for number, following in zip(ids, [*ids[1:], OUT], strict=True):
            if ids[0] == 1:
                policy.set_memory(number, Patterns(["0"]), following, DROP)
            else:
                policy.set_memory(number, Patterns(["absent"]), DROP, following)
        return policy

    versions = [version([1, 2, 3, 4]), version([4, 3, 2, 1])]
    rig.install(versions[1])
    before, frames, changed = rig.controller.counters.totals(), numbered(900, 8), threading.Event()

    def traffic():
        for start in range(0, len(frames), 30):
            for frame in frames[start : start + 30]:
                rig.dataplane.send(0, 1, frame)
            changed.wait(0.01)

    sender = threading.Thread(target=traffic)
    sender.start()
    changes = 0
    while sender.is_alive() or changes < 4:
        rig.install(versions[changes % 2])
        changes += 1
    # The changes' barriers must not be taken for frames that have come in.
    before = replace(before, control=rig.controller.counters.totals().control)
    seen = rig.collect(before, len(frames))
    assert by_flow(seen.frames[2]) == by_flow(frames)
    assert seen.counted.passes == 4 * len(frames)


def test_a_handed_back_packet_is_forwarded_once_and_not_inspected(rig):
    rig.install(dropping(["evil"]))
    seen = rig.run([from_host(c.OP_HAND_BACK, udp(b"evil"), port=2)], port=256)
    assert (seen.frames, seen.counted.passes) == ({1: [udp(b"evil")]}, 0)


def test_only_the_host_can_speak_as_the_host(rig):
    rig.install(dropping(["evil"]))
    posing = from_host(c.OP_HAND_BACK, udp(b"evil"), port=2)
    seen = rig.run([posing])
    assert (seen.frames[2], seen.counted.handed_back.packets) == ([posing], 0)
    seen = rig.run([from_host(c.OP_PACKET, udp()), udp()], port=256)
    assert (seen.frames, seen.counted.refused) == ({}, 2)


def test_the_loop_recovers_from_a_packet_that_vanished_in_it(rig):
    policy = dropping(["evil"], services={"s": {"cores": [256]}})
    rig.install(policy, replace(rig.profile, max_waits=50))
    request = p4r.WriteRequest()
    update = request.updates.add(type=p4r.Update.DELETE)
    session = update.entity.packet_replication_engine_entry.clone_session_entry
    session.session_id = 3
    rig.controller.connection.write(request)

    # Without its session the copy for port 2 is never made, as if a full queue had dropped it.
    rig.dataplane.send(0, 1, udp(b"lost"))
    assert rig.dataplane.poll(port_number=256, timeout=PATIENCE).packet.endswith(b"lost")
    update.type = p4r.Update.INSERT
    session.replicas.add(egress_port=2)
    rig.controller.connection.write(request)

    seen = rig.run([udp(b"next")])
    assert (seen.frames[2], seen.counted.lost) == ([udp(b"next")], 1)

"""Steering on the wire. The tester plays the workers, and reports their progress."""

import itertools

import pytest

from mobius import OUT, Match, Policy
from mobius.compiler.deployment import prepare
from mobius.policy.settings import Core
from mobius.runtime.balancer import Balancer
from mobius.runtime.frames import progress
from mobius.topologies.tester import SENSORS, WORKERS
from support.policies import udp
from support.steering import mice, moved

THRESHOLD = 8
_service_numbers = itertools.count(1)


class Workers:
    """Registers outlive a test, so each has a service number of its own and leaves no backlog."""

    def __init__(self, rig):
        self.rig, self.balancer = rig, Balancer(rig.controller)
        self.unused = {f"unused{n}": {"cores": []} for n in range(next(_service_numbers))}
        self.queued = []

    def install(self, cores, **settings):
        service = {"cores": cores, "threshold": THRESHOLD, **settings}
        policy = Policy(services=self.unused | {"tested": service})
        policy.set_init(Match(), OUT, service="tested")
        self.balancer.install(prepare(policy._definition, self.rig.profile))

    def send(self, frames, port=1):
        """Each frame's core. Equal frames must all have gone to one."""
        seen = self.rig.run(frames, port)
        assert sorted(seen.frames[3 - port]) == sorted(frames)
        self.queued += seen.reports
        cores = {(report.frame, str(Core.from_id(report.core))) for report in seen.reports}
        assert len(cores) == len(set(frames))
        return [dict(cores)[frame] for frame in frames]

    def finish(self, reports=None):
        """Those packets and the ones before them, or all."""
        last = {report.core: report.core_sequence for report in reports or self.queued}
        self.rig.run([(core >> 3, progress(core, sequence)) for core, sequence in last.items()])

    def homes(self, frames, port=1):
        cores = self.send(frames, port)
        self.finish()
        return cores


@pytest.fixture
def workers(rig):
    made = Workers(rig)
    yield made
    made.finish()


def pairs(net):
    clients = [(f"10.{net}.0.{n}", 5000 + n) for n in range(30)]
    clients += [(f"2001:db8:{net}::{n}", 5000 + n) for n in range(30)]
    return [(c, ("2001:db8::1" if ":" in c[0] else "192.0.2.1", 53)) for c in clients]


def test_both_directions_reach_one_core_though_only_one_is_tagged(workers):
    workers.install(WORKERS, stateful=False)
    there = workers.homes([udp(b"", client, server) for client, server in pairs(61)])
    back = workers.homes([udp(b"", server, client, (5,)) for client, server in pairs(61)], port=2)
    assert there == back
    assert set(there) == set(map(str, WORKERS))


def test_sensors_get_plain_frames_of_both_directions(workers, rig):
    workers.install(SENSORS)
    there = {udp(b"", client, server): udp(b"", server, client) for client, server in pairs(62)}
    first, second = rig.run(there).frames, rig.run(there.values(), port=2).frames
    for port in SENSORS:
        assert sorted(there[frame] for frame in first[port]) == sorted(second[port])


def test_two_queues_of_one_port_are_two_cores(workers, rig):
    workers.install(["256:0", "256:5"])
    seen = rig.run(mice(40, net=63))
    workers.queued += seen.reports
    assert set(seen.frames) == {2, 256}
    for core in (256 << 3, 256 << 3 | 5):
        sequences = [report.core_sequence for report in seen.reports if report.core == core]
        assert len(sequences) > 10
        assert sequences == list(range(sequences[0], sequences[0] + len(sequences)))


def test_a_split_moves_only_its_bucket(workers):
    flows = mice(80, net=64)
    workers.install(WORKERS[:3], stateful=False)
    before = workers.homes(flows)
    workers.install(WORKERS, stateful=False)
    assert set(moved(before, workers.homes(flows))) == {("256", "259")}


def test_a_split_moves_no_live_flow_of_a_stateful_service(workers):
    flows = mice(60, net=65)
    workers.install(WORKERS[:2])
    before = workers.homes(flows)
    workers.install(WORKERS)
    assert workers.homes(flows) == before
    assert set(workers.homes(mice(60, net=66))) == set(map(str, WORKERS))


def test_a_drained_core_loses_its_flows_and_no_other_flow_moves(workers):
    flows = mice(60, net=67)
    workers.install(WORKERS)
    before = workers.homes(flows)
    workers.balancer.drain(Core(port=257))
    changes = moved(before, workers.homes(flows))
    assert [old for old, _ in changes] == ["257"] * before.count("257") != []


def elephant_among_mice(workers, net):
    """The elephant, its core, and enough mice of that core to overload it."""
    elephant, *flows = mice(81, net=net)
    home, *homes = workers.homes([elephant, *flows])
    neighbours = [flow for flow, core in zip(flows, homes, strict=True) if core == home]
    assert len(neighbours) > THRESHOLD
    return elephant, home, neighbours


def test_an_elephant_is_detected_and_moved_while_mice_stay(workers):
    workers.install(WORKERS, stateful=False)
    elephant, home, neighbours = elephant_among_mice(workers, 68)
    assert set(workers.homes([elephant] * 400)) == {home}
    assert set(workers.send(neighbours)) == {home}
    (refuge,) = workers.send([elephant])
    assert refuge != home
    assert set(workers.homes(neighbours)) == {home}
    assert workers.homes([elephant]) == [refuge]
    listed = {flow.addresses[0]: flow for flow in workers.balancer.top_flows()}
    assert listed["10.68.0.0"][1:5] == ((2000, 1000), 17, "tested", refuge)


@pytest.mark.parametrize("safe", [True, False])
def test_only_safe_mode_keeps_an_elephant_behind_its_queued_packets(workers, safe):
    workers.install(WORKERS, stateful=False, safe=safe, threshold=10**6)
    elephant, home, neighbours = elephant_among_mice(workers, 69 + safe)
    workers.send([elephant] * 400)
    workers.install(WORKERS, stateful=False, safe=safe)
    assert (workers.send([elephant]) == [home]) == safe
    its_packets = list(workers.queued)
    workers.send(neighbours)
    workers.finish(its_packets)
    assert workers.send([elephant]) != [home]

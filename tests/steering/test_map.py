"""Where flows go when no core is overloaded."""

import struct
from collections import Counter

import pytest

from mobius import MobiusError, Policy
from mobius.compiler.deployment import prepare
from mobius.policy.settings import Core
from support.collisions import neighbours
from support.host_traffic import SECOND, SYN, Talk, ethernet, ip
from support.policies import udp
from support.steering import WORKERS, Cluster, by_port, mice, moved

FLOWS = mice(600)
TALKS = [Talk((f"10.2.0.{n}", 3000 + n)) for n in range(100)]


def stateless(cores, **more):
    return {"cores": cores, "stateful": False, **more}


@pytest.mark.parametrize("client", ["10.0.0.1", "203.0.113.9", "2001:db8::1", "2001:db8::ff"])
@pytest.mark.parametrize("cores", [2, 3, 4, 16, 32])
def test_one_clients_ports_are_spread_evenly_and_symmetrically(client, cores):
    cluster = Cluster(a=stateless(list(range(256, 256 + cores)), threshold=10**6))
    server = ("2001:db8::80" if ":" in client else "192.0.2.1", 80)
    ends = [(client, 40000 + n) for n in range(64 * cores)]
    there = cluster.send([udp(b"", end, server) for end in ends])
    cluster.finish()
    assert cluster.send([udp(b"", server, end, vlans=(7,)) for end in ends]) == there
    shares = Counter(there)
    assert len(shares) == cores
    assert 32 < min(shares.values()) <= max(shares.values()) < 96


def fragments(source):
    def piece(flags_and_offset, payload):
        packet = bytearray(ip(source[0], "192.0.2.1", 17, payload))
        packet[6:8] = flags_and_offset.to_bytes(2)
        return ethernet(0x0800, bytes(packet))

    return [piece(0x2000, struct.pack("!HHHH", source[1], 53, 16, 0)), piece(1, bytes(8))]


def test_fragments_stay_together_and_with_their_flow_if_the_key_is_the_addresses():
    by_flow = Cluster(a={"cores": WORKERS})
    by_addresses = Cluster(a={"cores": WORKERS, "key": "addresses"})
    used = set()
    for n in range(40):
        source = f"10.0.0.{n}"
        whole = [udp(b"", (source, port), ("192.0.2.1", 53)) for port in (5, 6, 7)]
        assert len(set(by_flow.homes(fragments((source, 5))))) == 1
        (port,) = set(by_addresses.homes(whole + fragments((source, 5))))
        used.add(port)
    assert used == set(WORKERS)


def test_each_split_moves_half_of_one_bucket_and_each_merge_moves_it_back():
    cluster = Cluster(a=stateless([256, 257, 258]))
    history = [cluster.homes(FLOWS)]
    for new, split in zip(range(259, 264), [256, 257, 258, 256, 257], strict=True):
        cluster.install(a=stateless(list(range(256, new + 1))))
        history.append(cluster.homes(FLOWS))
        changes = moved(*history[-2:])
        assert set(changes) == {(split, new)}
        assert 0.3 < len(changes) / history[-2].count(split) < 0.7
    for gone in range(263, 258, -1):
        cluster.install(a=stateless(list(range(256, gone))))
        history.pop()
        assert cluster.homes(FLOWS) == history[-1]


def test_cores_that_go_lose_their_flows_to_all_the_others_and_no_other_flow_moves():
    cluster = Cluster(a=stateless(WORKERS))
    first = cluster.homes(FLOWS)
    cluster.balancer.set_alive(Core(port=257), False)
    second = cluster.homes(FLOWS)
    assert set(moved(first, second)) == {(257, 256), (257, 258), (257, 259)}
    cluster.balancer.drain(Core(port=256))
    third = cluster.homes(FLOWS)
    assert set(moved(second, third)) == {(256, 258), (256, 259)}
    assert set(third) == {258, 259}
    assert [s.state for s in cluster.balancer.cores()] == ["drained", "dead", "active", "active"]

    assert not cluster.install(a=stateless(WORKERS))
    assert cluster.homes(FLOWS) == third
    cluster.balancer.undrain(Core(port=256))
    cluster.balancer.set_alive(Core(port=257), True)
    assert cluster.homes(FLOWS) == first


def test_a_core_that_a_policy_takes_from_the_middle_moves_no_other_flow():
    cluster = Cluster(a=stateless(WORKERS))
    first = cluster.homes(FLOWS)
    cluster.install(a=stateless([259, 258, 256]))
    assert {old for old, _ in moved(first, cluster.homes(FLOWS))} == {257}
    cluster.install(a=stateless([256, 258, 259, 300]))
    assert set(moved(first, cluster.homes(FLOWS))) == {(257, 300)}


@pytest.mark.parametrize("stateful", [True, False])
def test_a_drained_core_keeps_a_flow_while_it_is_queued_and_a_dead_one_does_not(stateful):
    cluster = Cluster(a={"cores": WORKERS, "stateful": stateful})
    (home,) = cluster.send(FLOWS[:1])
    cluster.balancer.drain(Core(port=home))
    assert cluster.send(FLOWS[:1]) == [home]
    cluster.finish()
    (second,) = cluster.send(FLOWS[:1])
    cluster.balancer.set_alive(Core(port=second), False)
    assert len({home, second, *cluster.send(FLOWS[:1])}) == 3


def test_the_last_core_cannot_be_drained_and_its_death_is_counted():
    cluster = Cluster(a={"cores": [256, 257]})
    cluster.balancer.drain(Core(port=256))
    with pytest.raises(MobiusError, match="core 257 is the last that 'a' has"):
        cluster.balancer.drain(Core(port=257))
    with pytest.raises(MobiusError, match="no service has the core 257:1"):
        cluster.balancer.drain(Core(port=257, queue=1))
    cluster.balancer.set_alive(Core(port=257), False)
    assert [record.port for record in cluster.process(FLOWS[:3])] == [2, 2, 2]
    assert cluster.balancer.unserved() == 3
    cluster.install(a={"cores": [256]})
    assert (cluster.homes(FLOWS[:1]), cluster.balancer.drained) == ([256], frozenset())


@pytest.mark.parametrize("before", [[256], [256, 257]])
@pytest.mark.parametrize("balanced", [True, False])
def test_a_reload_moves_no_live_flow_of_a_stateful_service(before, balanced):
    cluster = Cluster(a={"cores": before})

    def install(**services):
        deployment = prepare(by_port(**services)._definition)
        if balanced:
            cluster.balancer.install(deployment)
        else:
            cluster.controller.install(deployment.program)

    install(a={"cores": before})
    first = cluster.homes(talk.up(-1, flags=SYN) for talk in TALKS)
    install(a={"cores": WORKERS[::-1]}, b={})
    assert cluster.homes(talk.down(0, b"data") for talk in TALKS) == first
    assert cluster.homes(talk.up(-1, flags=SYN) for talk in TALKS) == first
    assert set(cluster.homes(FLOWS)) == set(WORKERS)
    cluster.now += 601 * SECOND
    assert set(cluster.homes(talk.up(0) for talk in TALKS)) == set(WORKERS)


def test_a_live_flow_with_no_entry_keeps_its_core_too():
    other = Talk()
    holder, *more = neighbours(other)
    cluster = Cluster(a={"cores": [256, 257]})
    cluster.homes(frame for each in (holder, *more) for frame in each.handshake())
    (home,) = set(cluster.homes(other.handshake()))
    cluster.install(a={"cores": [300, home]})
    cluster.install(a={"cores": [home, *range(300, 331)]})
    assert cluster.homes([other.up(0, b"with no entry")]) == [home]
    cluster.homes(holder.exchange(b"", b"")[3:])
    assert cluster.homes([other.up(13, b"with the freed entry"), other.down(0)]) == [home, home]


@pytest.mark.parametrize(
    ("service", "message"),
    [
        ({"cores": [256, "256:0"]}, "the core 256 is listed twice"),
        ({"cores": list(range(256, 289))}, "at most 32 cores"),
        ({"cores": ["256:8"]}, "'256:8' is not a core"),
        ({"cores": ["509"]}, "'509' is not a core"),
        ({"cores": [256], "rate": 5}, "`rate` is for sensors"),
        ({"cores": [10, 11], "stateful": False}, "needs `rate`"),
        ({"stateful": False, "shunt_elephants": True}, "is for a stateful service"),
    ],
)
def test_a_service_that_makes_no_sense_is_refused(service, message):
    with pytest.raises(MobiusError, match=message):
        Policy(services={"a": service})

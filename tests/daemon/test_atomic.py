"""A packet sees the whole of the old policy or the whole of the new one."""

import signal

import pytest

from bench._live import accounted, datagram, until
from mobius.errors import MobiusError
from support.live import await_more, ctl, new_client, traffic, waiting

# The two differ in every stage, and each drops at the IDs that the other one uses. The wire port
# is chosen as a packet arrives and the sensor as it leaves, so they must come from one policy.
CHAINS = """
ports: {{pairs: [[1, {wire}]]}}
services: {{sensor: {{cores: {sensor}}}}}
start: drop
acl: [{{protocol: udp, policy: a}}]
policies:
  a: {{id: {0}, headers: {{destination_port: 9}}, match: b, mismatch: drop}}
  b: {{id: {1}, patterns: needle, match: c, mismatch: drop}}
  c: {{id: {2}, patterns: thread{wire}, match: out, mismatch: drop}}
  x: {{id: {3}, nth_packet: 1, match: drop}}
  y: {{id: {4}, nth_packet: 1, match: drop}}
  z: {{id: {5}, nth_packet: 1, match: drop}}
"""
OLD = CHAINS.format(1, 2, 3, 4, 5, 6, wire=2, sensor=10)
NEW = CHAINS.format(4, 5, 6, 1, 2, 3, wire=3, sensor=11)

# Plugins run in the daemon, so one can get between it and the switch.
SABOTEUR = """
import os, signal, time
from mobius.daemon.session import Session
from mobius.plugin import Plugin
from mobius.runtime.remote import Remote

class Saboteur(Plugin):
    def __init__(self, context):
        orders, write = context.log_dir / "sabotage", Remote.write

        def spoil(remote, request):
            how, left = orders.read_text().split() if orders.exists() else ("", 0)
            if how:
                orders.write_text(f"{how} {int(left) - 1}")
            if (how, left) == ("kill", "0"):
                os.kill(os.getpid(), signal.SIGKILL)
            last = request.updates[-1].entity.table_entry
            if (how, left) == ("refuse", "0") or (how == "flip" and last.is_default_action):
                last.table_id = 1
            write(remote, request)

        def restore_late(session, plan, restore=Session.restore):
            if orders.read_text() == "refuse -1" and not waited:
                waited.append(time.sleep(1.2))  # the session would retry the refused plan by now
            restore(session, plan)

        Remote.write, Session.restore, waited = spoil, restore_late, []

    def on_packet(self, packet):
        pass
"""
SABOTAGED = "plugins: {saboteur: {use: 'saboteur.py:Saboteur'}}\n"


def frames():
    client = new_client()
    return lambda number: datagram(b"needle thread2 thread3" + number, client=client)


def assert_unmixed(taps, seen):
    def has_all_copies():
        for sensor in (10, 11):
            seen[sensor] += [int.from_bytes(frame[-4:]) for frame in waiting(taps[sensor])]
        return len(seen[10]) + len(seen[11]) >= len(seen[2]) + len(seen[3])

    until(has_all_copies)
    assert (seen[10], seen[11]) == (seen[2], seen[3])


def test_100_reloads_lose_no_packet_and_mix_no_policies(own_switch, write_policy, serve):
    switch, taps = own_switch
    write_policy(OLD)
    daemon = serve(switch).wait()
    with traffic(taps, frames(), outs=(2, 3)) as seen:
        for policy, wire in [(NEW, 3), (OLD, 2)] * 50:
            write_policy(policy)
            daemon.ask("reload")
            await_more(seen[wire])
    assert_unmixed(taps, seen)
    sent, counters = len(seen[2]) + len(seen[3]), daemon.counters()
    assert counters["received"]["packets"] == counters["forwarded"]["packets"] == sent
    assert accounted(counters) == sent
    assert [rule["packets"] for rule in ctl(daemon, "acl list --json")] == [sent]


@pytest.fixture
def sabotaged(folder, write_policy, serve, switch):
    (folder / "saboteur.py").write_text(SABOTEUR)
    write_policy(OLD + SABOTAGED)
    daemon = serve(switch).wait()
    write_policy(NEW + SABOTAGED)
    return daemon


def test_whichever_write_is_refused_the_old_policy_stays(sabotaged, taps):
    with traffic(taps, frames(), outs=[2]) as seen:
        for order in [*(f"refuse {writes}" for writes in (0, 1, 2, 3, 5, 8, 13)), "flip 0"]:
            (sabotaged.folder / "sabotage").write_text(order)
            with pytest.raises(MobiusError, match="the switch refused a write"):
                sabotaged.ask("reload")
        await_more(seen[2])
    assert_unmixed(taps, seen)
    assert sabotaged.ask("stats")["refused_changes"] == 8

    (sabotaged.folder / "sabotage").unlink()
    sabotaged.ask("reload")
    with traffic(taps, frames(), outs=[3]) as seen:
        until(lambda: seen[3])


def test_a_controller_killed_half_way_leaves_the_old_policy(sabotaged, write_policy, taps):
    write_policy(NEW.replace("needle", "need") + SABOTAGED)  # no bank holds this yet
    (sabotaged.folder / "sabotage").write_text("kill 20")
    with traffic(taps, frames(), outs=[2]) as seen:
        with pytest.raises(MobiusError, match="closed the connection"):
            sabotaged.ask("reload")
        assert sabotaged.process.wait() == -signal.SIGKILL
        await_more(seen[2], 50)
    assert_unmixed(taps, seen)

    with traffic(taps, frames(), outs=(2, 3)) as seen:
        sabotaged.start()
        until(lambda: seen[3])
    assert_unmixed(taps, seen)


def test_a_policy_too_large_for_a_table_leaves_the_old_one(write_policy, serve, switch, taps):
    write_policy(OLD)
    daemon = serve(switch).wait()
    routes = ", ".join(f"'{n.to_bytes(6).hex(':')}': 3" for n in range(5000))
    write_policy(NEW.replace("ports: {", "ports: {static: {" + routes + "}, "))
    with traffic(taps, frames(), outs=[2]) as seen:
        with pytest.raises(MobiusError, match="5,000 entries in static_routes, which holds 4,096"):
            daemon.ask("reload")
        await_more(seen[2])
    assert_unmixed(taps, seen)

"""Plugins on live traffic, in the controller and in workers."""

import json
import os
import signal
import subprocess
import time

import pytest

from bench._live import MOBIUS, accounted, datagram, far_end, until
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.runtime.frames import from_host
from support.live import await_more, ctl, events, forwarded, new_client, traffic

JUDGE = """
import os
from mobius.plugin import Plugin, Verdict

class Judge(Plugin):
    def __init__(self, context, banned="banned"):
        super().__init__(context)
        self.banned = banned.encode()

    def on_packet(self, packet):
        if packet.payload == b"raise":
            raise ValueError("as asked")
        if packet.payload == self.banned:
            self.alert(packet, str(os.getpid()))
            return Verdict.DROP
"""
POLICY = """
services: {{judges: {{cores: {cores}}}}}
plugins: {{judge: {{use: 'judge.py:Judge'}}}}
acl: [{{protocol: udp, destination_port: 9, policy: all}}, {{action: shunt}}]
policies: {{all: {{nth_packet: 1, match: {{plugin: judge}}}}}}
"""
WORKER = ("--worker", f"256@{far_end(256)}")


@pytest.fixture
def judged_on(folder, write_policy):
    (folder / "judge.py").write_text(JUDGE)
    return lambda cores: write_policy(POLICY.format(cores=cores))


def judged(taps, *payloads):
    """The payloads that come out, up to one that is sent last."""
    client = new_client()
    for payload in (*payloads, b"last"):
        taps[1].send(datagram(payload, client=client))
    return list(iter(lambda: taps[2].recv(2048)[42:], b"last"))


def worker(daemon):
    return daemon.ask("stats")["workers"][0]


@pytest.mark.parametrize("place", ["controller", "worker"])
def test_one_plugin_runs_in_either_place(place, folder, judged_on, serve, switch, taps):
    judged_on("cpu" if place == "controller" else 256)
    daemon = serve(switch, *(WORKER if place == "worker" else ())).wait()
    before = daemon.counters()
    assert judged(taps, b"one", b"banned", b"raise", b"two") == [b"one", b"raise", b"two"]
    pid = daemon.process.pid if place == "controller" else worker(daemon)["pid"]
    assert until(lambda: events(daemon))[0]["alert"]["signature"] == str(pid)
    assert "ValueError: as asked" in ctl(daemon, "plugin list")
    grown = {k: daemon.counters()[k]["packets"] - before[k]["packets"] for k in list(before)[:6]}
    assert (grown["received"], grown["consumed"], grown["handed_back"]) == (5, 5, 4)

    with traffic(taps, lambda number: datagram(number), outs=[2]) as seen:
        for line in (
            "plugin load capture option keep=2",
            f"plugin load judge use {folder}/judge.py:Judge option banned=two next capture",
        ):
            ctl(daemon, line)
            await_more(seen[2], 20)
        with pytest.raises(MobiusError, match="the plugin 'capture' is in use"):
            ctl(daemon, "plugin unload capture")
        with pytest.raises(MobiusError, match="unexpected keyword argument 'bad'"):
            ctl(daemon, f"plugin load judge use {folder}/judge.py:Judge option bad=1")
        await_more(seen[2], 20)
    assert judged(taps, b"banned", b"two") == [b"banned"]
    with traffic(taps, lambda number: datagram(number), outs=[2]) as seen:
        for line in (f"plugin load judge use {folder}/judge.py:Judge", "plugin unload capture"):
            ctl(daemon, line)
            await_more(seen[2], 20)
    assert [plugin["name"] for plugin in ctl(daemon, "plugin list --json")] == ["judge"]
    assert b"banned" in (daemon.folder / "capture/capture-00000001.pcap").read_bytes()

    # A host header means nothing on a data port: the frame is ordinary traffic.
    posing = from_host(constants.OP_HAND_BACK, datagram(b"banned"))
    taps[1].send(posing)
    assert taps[2].recv(2048).endswith(posing)


def states(daemon):
    return {core["core"]: core["state"] for core in ctl(daemon, "cores --json")}


def test_workers_are_drained_and_replaced_when_they_die(judged_on, serve, switch, taps):
    judged_on([256, 257])
    daemon = serve(switch, *WORKER, "--worker", f"257@{far_end(257)}").wait()

    def shares():
        before = [each["host"]["packets"] for each in daemon.ask("stats")["workers"]]
        assert all(judged(taps, b"banned") == [] for _ in range(20))
        after = [each["host"]["packets"] for each in daemon.ask("stats")["workers"]]
        return [new - old for old, new in zip(before, after, strict=True)]

    assert 0 not in shares()
    ctl(daemon, "drain 256")
    for line, message in {
        "drain 257": "the last that 'judges' has",
        "drain 3": "no service",
    }.items():
        with pytest.raises(MobiusError, match=message):
            ctl(daemon, line)
    ctl(daemon, "reload")
    assert (shares(), states(daemon)["256"]) == ([0, 40], "drained")
    assert json.loads((daemon.folder / "state/state.json").read_text())["drained"] == ["256"]
    ctl(daemon, "undrain 256")

    first = worker(daemon)["pid"]
    os.kill(first, signal.SIGKILL)
    second = until(lambda: worker(daemon).get("pid", first) != first and worker(daemon))
    assert second["restarts"] == 1
    assert 0 not in shares()

    with traffic(taps, lambda number: datagram(number, client=999), outs=[2]) as seen:
        await_more(seen[2], 500)
    assert " udp 10.0.3.231:4000 192.0.2.1:9" in ctl(daemon, "flows").splitlines()[1]
    assert {core["overloaded"] for core in ctl(daemon, "cores --json")} == {0}
    counters = daemon.counters()
    assert counters["received"]["packets"] == accounted(counters)
    assert daemon.stop() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(second["pid"], 0)


def test_a_worker_of_its_own_outlives_the_controller(judged_on, serve, switch, taps):
    judged_on(256)
    daemon = serve(switch)
    command = [*MOBIUS, "worker", "-i", WORKER[1], "-l", daemon.folder, "--socket", daemon.socket]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: daemon.wait().ask("stats")["workers"])
            daemon.stop(signal.SIGKILL)
            assert judged(taps, b"one", b"banned") == [b"one"]
            daemon.start()
            until(lambda: daemon.wait().ask("stats")["workers"])
            assert worker(daemon)["host"]["plugins"]["judge"]["packets"] == 3
        finally:
            process.terminate()
    until(lambda: states(daemon) == {"256": "dead"})
    assert process.returncode == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGSTOP])
def test_nothing_stays_held_for_an_absent_controller(
    ending, folder, write_policy, serve, switch, taps
):
    rule = 'drop udp any any -> any any (content:"suspect"; pcre:"/guilty/"; sid:1;)'
    (folder / "test.rules").write_text(rule)
    write_policy("inline: true\nrules: {files: test.rules}")
    daemon = serve(switch).wait()
    assert judged(taps, b"suspect", b"guilty suspect") == [b"suspect"]
    assert until(lambda: events(daemon))[0]["alert"]["action"] == "blocked"

    def gets_through():
        time.sleep(0.1)
        return forwarded(taps, [datagram(b"suspect", client=new_client())])

    if ending == signal.SIGTERM:
        assert daemon.stop() == 0
        assert gets_through()
    else:
        daemon.process.send_signal(ending)
        until(gets_through, "the lease to run out")
        daemon.process.send_signal(signal.SIGCONT)
        assert daemon.ask("stats")["switches"][0]["unserved"]
        until(lambda: judged(taps, b"guilty suspect").count(b"guilty suspect") == 0)

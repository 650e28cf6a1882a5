"""Each packet that was sent is handled by the switch alone, received by a host, or in `lost`."""

import os
import signal
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from bench._live import Serve, datagram, private_links, switch_on, tap, until, whereabouts
from support.live import ctl, events, faults
from support.rules import rule

ATTACK = rule('content:"attack";', "alert udp any any -> any any")
SHUNT_11 = "{protocol: udp, destination_port: 11, action: shunt}"


class Wire:
    def __init__(self, end):
        self._end, self.sent = end, 0

    def send(self, count, payload=b"attack", port=9):
        frames = [datagram(payload, port, client) for client in range(1, min(count, 100) + 1)]
        for number in range(count):
            self._end.send(frames[number % len(frames)])
        self.sent += count

    def settled(self, daemon):
        """Where they all went, once that adds up."""
        places = {}

        def adds_up():
            places.update(whereabouts(daemon.ask("stats")))
            return sum(places.values()) == self.sent

        try:
            until(adds_up)
        finally:
            print(self.sent, places)
        return {place: count for place, count in places.items() if count}


@contextmanager
def wire():
    with tap(1) as end:
        yield Wire(end)


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    threads = Path(f"/proc/{pid}/task")
    until(lambda: all(") T " in each.read_text() for each in threads.glob("*/stat")))


def test_run_is_overloaded_and_then_killed(run, folder):
    (folder / "p.yaml").write_text(f"version: 1\nacl: [{SHUNT_11}]")
    sensor = run([ATTACK], "-i", "s1", "--workers", "8", "-c", folder / "p.yaml")
    with wire() as link:
        link.send(5)
        freeze(sensor.process.pid)
        with tap(1) as end:
            for _ in range(20_000):
                end.send(datagram(b"quiet", 11))
        link.sent += 20_000
        sensor.process.send_signal(signal.SIGCONT)
        before = link.settled(sensor)
        lost = before["ring"]
        assert before == {"switch": 20_000 - lost, "hosts": 5, "ring": lost}
        assert sensor.ask("stats")["capture"] == {"kernel_packets": 20_005, "kernel_drops": lost}
        assert f"lost: {lost:,} packets that found a ring full" in ctl(sensor, "stats")
        assert faults(sensor) == [f"recent loss: {lost:,} packets lost at a full ring, in all"]

        freeze(sensor.process.pid)
        link.send(30)
        sensor.stop(signal.SIGKILL)
        link.send(12)
        sensor.start()
        assert link.settled(sensor.wait()) == before | {"restart": 42}
        assert faults(sensor) == [
            "recent loss: 42 packets lost to a process that had ended, in all"
        ]
        assert sensor.ask("stats")["detect"] == {"alert": 5}

        done = threading.Event()

        def keep_sending():
            while not done.wait(0.002):
                link.send(3, b"quiet", 11)

        sender = threading.Thread(target=keep_sending)
        sender.start()
        try:
            until(lambda: whereabouts(sensor.ask("stats"))["switch"] > before["switch"] + 100)
            sensor.stop(signal.SIGKILL)
            sensor.start()
            sensor.wait()
        finally:
            done.set()
            sender.join()
        assert link.settled(sensor)["restart"] > 42
    assert sensor.stop() == 0 and not any((sensor.folder / "state").iterdir())


@pytest.fixture
def serve(mininet, folder, request):
    @contextmanager
    def start(target, policy, rules, *workers, options=()):
        if target == "bmv2":
            request.getfixturevalue("bmv2")
        (folder / "rules").write_text(rules)
        (folder / "p.yaml").write_text(f"version: 1\n{policy}")
        words = ["-c", folder / "p.yaml", "-S", folder / "rules", *options]
        words += [f"--worker={port}@far{port}" for port in workers]
        with (
            private_links([1, 2, *workers]),
            switch_on([1, 2, *workers], target) as switch,
            closing(Serve(folder, [*words, "--switch", switch.address])) as daemon,
            wire() as link,
        ):
            try:
                yield switch, daemon.wait(), link
            finally:
                print(daemon.said)

    return start


def worker_of(daemon):
    return daemon.ask("stats")["workers"][0]


@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_each_process_of_serve_is_killed(serve, target):
    policy = "services: {worker: {cores: 256}, controller: {cores: cpu}}\n"
    policy += f"acl: [{{protocol: udp, destination_port: 10, service: controller}}, {SHUNT_11}]"
    with serve(target, policy, ATTACK, 256) as (switch, daemon, link):

        def send_through(count, *details):
            """Returns when the switch has forwarded them, and so has given them to a core."""
            with tap(2) as far:
                link.send(count, *details)
                for _ in range(count):
                    far.recv(2048)

        def restart_the_worker(number):
            os.kill(pid, number)
            return until(lambda: (now := worker_of(daemon).get("pid", pid)) != pid and now)

        send_through(4), send_through(3, b"attack", 10), send_through(2, b"quiet", 11)
        assert link.settled(daemon) == {"switch": 2, "hosts": 7}

        pid = worker_of(daemon)["pid"]
        freeze(pid)
        send_through(10)
        pid = restart_the_worker(signal.SIGKILL)
        assert link.settled(daemon) == {"switch": 2, "hosts": 7, "restart": 10}

        send_through(5)
        until(lambda: len(events(daemon)) == 12)
        pid = restart_the_worker(signal.SIGTERM)  # which loses nothing
        assert link.settled(daemon) == {"switch": 2, "hosts": 12, "restart": 10}

        freeze(daemon.process.pid)
        send_through(6, b"attack", 10)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        assert link.settled(daemon.wait()) == {"switch": 2, "hosts": 12, "restart": 16}

        if target == "embedded":  # BMv2 does not tell of its links
            freeze(daemon.process.pid)
            send_through(8)
            until(lambda: len(events(daemon)) == 20)
            switch.stop()
            link.send(20)
            daemon.process.send_signal(signal.SIGCONT)
            switch.start()
            until(lambda: daemon.ask("stats")["switches"][0]["connections"] > 1)
            assert link.settled(daemon.wait()) == {"switch": 2, "hosts": 20, "restart": 36}
        assert [each["alerts"] for each in ctl(daemon, "rules --json")] == [len(events(daemon))]
        assert daemon.stop() == 0
    last = events(daemon, "stats")[-1]["stats"]
    assert last["detect"]["alert"] == len(events(daemon)) == last["handled"]["hosts"]


def test_an_overloaded_way_to_the_controller_sheds_plain_copies(serve):
    policy = "services: {all: {cores: cpu, mode: mirror}}"
    with serve("embedded", policy, ATTACK) as (_, daemon, link), tap(2) as far:
        freeze(daemon.process.pid)
        for _ in range(60):
            link.send(490, bytes(1400)), link.send(10)
            for _ in range(500):
                far.recv(1)
        daemon.process.send_signal(signal.SIGCONT)
        places = link.settled(daemon)
        assert places.keys() == {"hosts", "queue"} and len(events(daemon)) == 600


def test_thresholds_count_over_the_worker_processes(serve):
    counted = 'content:"attack"; detection_filter: track by_dst, count 52, seconds 600;'
    rules = rule(counted, "alert udp any any -> any any")
    policy = "services: {all: {cores: [256, 257, cpu]}}"
    with serve("embedded", policy, rules, 256, 257, options=["--alert-pcap"]) as (_, daemon, link):
        link.send(60)
        assert link.settled(daemon) == {"hosts": 60}
        stats = daemon.ask("stats")
        assert all(each["host"]["packets"] for each in stats["workers"] + stats["switches"])
        files = {Path(alert["capture_file"]) for alert in events(daemon)}
        assert len(files) == len(events(daemon)) == 8
        assert files == set(daemon.folder.glob("alerts*/*"))

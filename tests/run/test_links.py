"""Links as they are, under `mobius run`, `mobius switch` and `mobius worker`."""

from contextlib import ExitStack, closing

import pytest

from bench._live import Serve, datagram, private_links, switch_on, tap, until
from support.live import ctl, events, faults, ip, tun_device, waiting
from support.rules import rule

ATTACK = rule('content:"attack";', "alert udp any any -> any any")
AUXILIARY_DATA = 263, 8


def make_again(port):
    ip("link", "add", f"s{port}", "mtu", "1700", "up", "type", "veth", "peer", f"far{port}")
    ip("link", "set", f"far{port}", "mtu", "1700", "up")


@pytest.fixture
def serve(mininet, folder, request):
    with ExitStack() as stack:

        def start(ports, policy, *words, target="embedded", prepare=lambda _: None):
            if target == "bmv2":
                request.getfixturevalue("bmv2")
            (folder / "rules").write_text(ATTACK)
            (folder / "p.yaml").write_text(f"version: 1\n{policy}")
            stack.enter_context(private_links(ports))
            prepare(stack)
            switch = stack.enter_context(switch_on(ports, target))
            words = ["-c", folder / "p.yaml", "--switch", switch.address, *words]
            daemon = stack.enter_context(closing(Serve(folder, words)))
            stack.callback(lambda: print(daemon.said))
            return daemon.wait()

        yield start


def test_the_links_of_a_switch_and_a_worker_are_picked_up_again(serve, folder):
    tunnels = []

    def make_tun(stack):
        ip("link", "delete", "s3"), ip("link", "delete", "s4")
        tunnels.extend(stack.enter_context(tun_device(name)) for name in ("s3", "s4"))

    policy = "ports: {pairs: [[1, 2], [3, 4]]}\nservices: {all: {cores: 256}}"
    words = "-S", folder / "rules", "--worker=256@far256"
    daemon = serve([1, 2, 3, 4, 256], policy, *words, prepare=make_tun)

    def link_faults():
        return [line for line in faults(daemon) if line.startswith("link")]

    def works_again():
        count = len(events(daemon))
        until(lambda: link_faults() == [])
        with tap(1) as near, tap(2) as far:
            until(lambda: near.send(datagram(b"attack")) and len(events(daemon)) > count)
            until(lambda: near.send(datagram(b"quiet")) and waiting(far))

    packet = datagram(b"attack")[14:]
    tunnels[0].write(packet)
    assert until(lambda: events(daemon))[0]["src_ip"] == "10.0.0.1"
    assert tunnels[1].read(2048) == packet

    ip("link", "set", "s1", "down")
    until(lambda: link_faults() == ["link s1: down"])
    ip("link", "set", "s1", "up")
    works_again()
    ip("link", "delete", "s2"), ip("link", "delete", "s256")
    missing = [f"link {name}: missing" for name in ("s2", "s256", "far256")]
    until(lambda: link_faults() == missing and ctl(daemon, "cores --json")[0]["state"] == "dead")
    make_again(2), make_again(256)
    works_again()
    assert "mobius: far256: missing\n" in daemon.said and ": link s2: up\n" in daemon.said
    assert daemon.ask("stats")["workers"][0]["restarts"] == 0


@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_a_sensor_with_no_carrier_gives_its_flows_to_the_others(serve, target):
    words = ["--link=3@s3", "--link=4@s4"] if target == "bmv2" else []
    daemon = serve([1, 2, 3, 4], "services: {all: {cores: [3, 4]}}", *words, target=target)

    def states():
        return [core["state"] == "dead" for core in ctl(daemon, "cores --json")]

    def shares(*ports):
        with ExitStack() as stack:
            near, *sensors = (stack.enter_context(tap(port)) for port in (1, *ports))
            counts = [0] * len(sensors)

            def have_all():
                counts[:] = [n + len(waiting(s)) for n, s in zip(counts, sensors, strict=True)]
                return sum(counts) == 20

            for client in range(20):
                near.send(datagram(b"quiet", client=client))
            until(have_all)
            return counts

    assert 0 not in shares(3, 4)
    ip("link", "set", "far3", "down")
    until(lambda: states() == [True, False])
    assert (shares(4), faults(daemon)) == ([20], ["link s3: no carrier"])
    ip("link", "set", "far3", "up")
    until(lambda: states() == [False, False] and faults(daemon) == [])


@pytest.mark.parametrize("line", ["worker -i 256@far1", "serve -S rules --worker 256@far1"])
def test_a_worker_s_link_with_a_small_mtu_is_refused(links, mobius, line, monkeypatch):
    monkeypatch.setattr("mobius.daemon.signals.Signals.__init__", lambda _: None)
    ip("link", "set", "far1", "mtu", "1579")
    result = mobius(*line.split())
    assert result.status == 1 and "far1 has an MTU of 1579" in result.err and "1580" in result.err


def test_full_size_tagged_frames_cross_and_what_cannot_be_sent_is_counted(run):
    ip("link", "set", "s2", "mtu", "1500")
    sensor = run([ATTACK], "--inline", "-i", "s1", "-i", "s2")
    full, too_long = datagram(bytes(1472)), datagram(bytes(1473))
    tags = [bytes.fromhex(each) for each in ("88a80005", "88a8000581000006", "8100000581000006")]
    with tap(1) as near, tap(2) as far:
        far.setsockopt(*AUXILIARY_DATA, 1)

        def receive():
            frame, [(_, _, about)], _, _ = far.recvmsg(2048, 64)
            tag = about[19:15:-1]  # its type and its ID, from the host's byte order
            return frame[:12] + tag + frame[12:] if any(tag) else frame

        frames = [full, *(full[:12] + tag + full[12:] for tag in tags)] * 100
        for _ in range(4):  # more than the transmit ring holds
            for frame in [too_long[:12] + tags[0] + too_long[12:], too_long, *frames]:
                near.send(frame)
            assert [receive() for _ in frames] == frames
        assert sensor.ask("stats")["lost"]["send"]["packets"] == 8

        ip("link", "set", "far2", "down")
        until(lambda: "link s2: no carrier" in faults(sensor))
        near.send(full)
        until(lambda: sensor.ask("stats")["lost"]["send"]["packets"] == 9)

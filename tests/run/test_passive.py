"""`mobius run` as a sensor that only listens."""

import fcntl
import os
import shutil
import signal
import subprocess
import time

import pytest
from scapy.layers.inet import IP, UDP, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.utils import rdpcap

from bench._live import MOBIUS, datagram, listen, tap, until
from support.live import events, faults, ip, tun_device, waiting
from support.rules import Session, rule

ATTACK = rule('content:"attack";', "alert udp any any -> any any")
EXCHANGE = [
    rule('flow:established,to_server; content:"ask"; flowbits:set,asked; noalert;'),
    rule('flow:established,to_client; content:"answer"; flowbits:isset,asked;', sid=2),
]


def await_alerts(sensor, count):
    until(lambda: len(events(sensor)) >= count, f"{count} alerts")
    return events(sensor)


def test_it_alerts_amid_open_connections_and_never_transmits(run):
    sensor = run([rule('flow:established; content:"attack";')], "-i", "s1", "-i", "s2")
    with tap(1) as one, tap(2) as two:
        before = time.time()
        for frame in Session().up(b"an att", b"ack").frames[3:]:
            two.send(frame)
        (alert,) = await_alerts(sensor, 1)
        assert sensor.stop() == 0 and waiting(one) == []
    assert alert["in_iface"] == "s2" and "pcap_cnt" not in alert
    assert alert["timestamp"][:19] >= time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(before))
    assert sensor.said.startswith("mobius: 1 rule loaded, 0 not evaluated, 0 bad\nmobius: ready on")
    stats = events(sensor, "stats")[-1]["stats"]
    assert stats["capture"] == {"kernel_packets": 2, "kernel_drops": 0}
    assert (stats["decoder"], stats["detect"]) == ({"pkts": 2, "bytes": 117}, {"alert": 1})


def with_link(frame, link):
    return frame[:12] + link + frame[14:]


@pytest.mark.parametrize(
    ("up", "down"),
    [
        ("0800", "0800"),
        ("88a8 0005 8100 0006 0800", "88a8 0005 8100 0006 0800"),
        ("8847 00010040 00020140", "0800"),
        ("8864 1100 0001 0100 0021", "0800"),
    ],
    ids=["plain", "tags", "labels one way", "PPPoE one way"],
)
def test_a_flow_meets_one_worker_from_either_interface(run, folder, up, down):
    (folder / "who.py").write_text(WHO)
    (folder / "p.yaml").write_text(
        "version: 1\nplugins: {rules: {use: rules, next: who}, who: {use: 'who.py:Who'}}"
    )
    sensor = run(EXCHANGE, "-i", "s1", "-i", "s2", "--workers", "3", "-c", folder / "p.yaml")
    with tap(1) as one, tap(2) as two:
        for client in range(60):
            talk = Session((f"10.0.{client}.1", 4000)).up(b"ask").down(b"answer")
            for side, frame in zip((0, 1, 0, 0, 1), talk.frames, strict=True):
                (one, two)[side].send(with_link(frame, bytes.fromhex((up, down)[side])))
        assert len(await_alerts(sensor, 60)) == 60
    assert sensor.stop() == 0
    shares = [event["packets"] for event in events(sensor, "share")]
    assert sum(shares) == 300 and len(shares) == 3 and all(n and not n % 5 for n in shares)


def test_two_directions_that_wait_in_two_rings_keep_their_order(run):
    answered = rule('flow:established,to_server; content:"thanks"; flowbits:isset,told;', sid=3)
    told = rule('flow:established,to_client; content:"answer"; flowbits:set,told; noalert;')
    sensor = run([told, answered], "-i", "s1", "-i", "s2", "--no-midstream")
    sensor.process.send_signal(signal.SIGSTOP)
    with tap(1) as one, tap(2) as two:
        for client in range(100):
            talk = Session((f"10.0.{client}.1", 4000)).down(b"answer").up(b"thanks")
            for side, frame in zip((0, 1, 0, 1, 0), talk.frames, strict=True):
                (one, two)[side].send(frame)
    sensor.process.send_signal(signal.SIGCONT)
    until(lambda: sensor.ask("stats")["decoder"]["pkts"] == 500)
    assert sensor.stop() == 0 and len(events(sensor)) == 100


WHO = """
from mobius.plugin import Plugin

class Who(Plugin):
    packets = 0

    def on_packet(self, packet):
        self.packets += 1

    def close(self):
        self.context.emit({"event_type": "share", "packets": self.packets})
"""


ALERTERS = """
from mobius.plugin import Plugin

class OnPacket(Plugin):
    def on_packet(self, packet):
        if packet.payload:
            self.alert(packet, "packet")

class OnBlock(Plugin):
    def on_block(self, block):
        self.alert(block, "block")
"""


def test_a_plugin_s_alert_names_its_interface(run, folder):
    (folder / "a.py").write_text(ALERTERS)
    plugins = "rules: {use: rules, next: [a, b]}, "
    plugins += "a: {use: 'a.py:OnPacket'}, b: {use: 'a.py:OnBlock'}"
    (folder / "p.yaml").write_text(f"version: 1\nplugins: {{{plugins}}}")
    sensor = run([ATTACK], "-i", "s1", "-i", "s2", "-c", folder / "p.yaml")
    with tap(2) as wire:
        for frame in Session().up(b"hello").closed():
            wire.send(frame)
    assert await_alerts(sensor, 1) and sensor.stop() == 0
    alerts = {each["alert"]["signature"]: each["in_iface"] for each in events(sensor)}
    assert alerts == {"packet": "s2", "block": "s2"}


def test_fragments_ipv6_and_thresholds_count_over_all_workers(run):
    counted = 'content:"attack"; detection_filter: track by_dst, count 10, seconds 60;'
    sensor = run([rule(counted, "alert udp any any -> any any")], "-i", "s1", "--workers", "4")
    link = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    with tap(1) as wire:
        for n in range(18):
            wire.send(bytes(link / IPv6(src=f"fd00::{n + 1}", dst="fd01::1") / UDP() / b"attack"))
            whole = IP(src=f"10.0.{n}.1", dst="192.0.2.1") / UDP() / b"......attack"
            for part in fragment(whole, 16):
                wire.send(bytes(link / Dot1AD(vlan=5) / Dot1Q(vlan=6) / part))
    until(lambda: sensor.ask("stats")["decoder"]["pkts"] == 54)
    assert sensor.stop() == 0
    assert (
        sorted(str(alert.get("vlan")) for alert in events(sensor)) == ["None"] * 8 + ["[5, 6]"] * 8
    )


def test_what_this_machine_sends_is_seen(run):
    sensor = run([ATTACK], "-i", "s1")
    with listen("s1") as own:
        own.send(datagram(b"attack"))
    await_alerts(sensor, 1)


def test_a_tun_device_is_read_as_raw_ip(run, links):
    with tun_device("tun0") as device:
        sensor = run([ATTACK], "-i", "tun0")
        device.write(datagram(b"attack")[14:])
        assert await_alerts(sensor, 1)[0]["src_ip"] == "10.0.0.1"


def test_a_link_that_goes_down_or_is_made_again_is_picked_up(run):
    sensor = run([ATTACK], "-i", "s1")

    def alerts_again():
        count = len(events(sensor))
        until(lambda: faults(sensor) == [])
        with tap(1) as wire:
            until(lambda: wire.send(datagram(b"attack")) and len(events(sensor)) > count)

    ip("link", "set", "s1", "down")
    until(lambda: faults(sensor) == ["link s1: down"])
    ip("link", "set", "s1", "up")
    alerts_again()
    ip("link", "delete", "s1")
    until(lambda: faults(sensor) == ["link s1: missing"])
    ip("link", "add", "s1", "up", "type", "veth", "peer", "far1")
    until(lambda: faults(sensor) == ["link s1: no carrier"])
    ip("link", "set", "far1", "up")
    alerts_again()
    assert "mobius: s1: missing\n" in sensor.said and sensor.said.endswith("mobius: s1: up\n")


def test_a_reader_s_lock_on_the_logs_stalls_nothing(run):
    sensor = run([ATTACK], "-i", "s1")
    with (
        (sensor.folder / "eve.json").open() as eve,
        (sensor.folder / "fast.log").open() as fast,
        tap(1) as wire,
    ):
        for log in (eve, fast):
            fcntl.flock(log, fcntl.LOCK_EX)
        for count in (1, 2):
            wire.send(datagram(b"attack"))
            await_alerts(sensor, count)


def test_an_alert_is_logged_though_its_packets_cannot_be_saved(run):
    sensor = run([ATTACK], "-i", "s1", "--alert-pcap")
    frames, folder = [datagram(b"hello"), datagram(b"attack")], sensor.folder / "alerts"
    with tap(1) as wire:
        for frame in frames:
            wire.send(frame)
        saved = rdpcap(await_alerts(sensor, 1)[0]["capture_file"])
        assert [packet.original for packet in saved] == frames
        shutil.rmtree(folder), folder.touch()
        wire.send(frames[1]), wire.send(frames[1])
        assert "capture_file" not in await_alerts(sensor, 3)[2]
    assert sensor.ask("stats")["lost"]["log"]["packets"] == 2
    assert sensor.said.count("alerts: Not a directory; alerts' packets are being lost") == 1


def test_workers_that_capture_leave_each_other_s_open_files(run, folder):
    plugin = "{use: capture, options: {size: 2000, keep: 1}}"
    (folder / "p.yaml").write_text(
        f"version: 1\nplugins: {{rules: {{use: rules, next: all}}, all: {plugin}}}"
    )
    sensor = run([ATTACK], "-i", "s1", "--workers", "3", "-c", folder / "p.yaml")
    with tap(1) as wire:
        for client in range(200):
            wire.send(datagram(bytes(500), client=client))
    until(lambda: sensor.ask("stats")["handled"]["hosts"] == 200)
    opened = [os.path.realpath(each) for each in os.scandir(f"/proc/{sensor.process.pid}/fd")]
    captures = [path for path in opened if ".pcap" in path]
    assert len(captures) == 3 and all(map(os.path.exists, captures))


def test_it_needs_no_root_and_no_login_session(folder, links, monkeypatch):
    (folder / "rules").write_text(ATTACK)
    words = [*MOBIUS, "run", "-i", "s1", "-S", "rules", "--metrics-port", "0"]
    refused = subprocess.run(
        ["setpriv", "--bounding-set=-all", *words, "--socket=ctl"], cwd=folder, capture_output=True
    )
    assert (refused.returncode, b"CAP_NET_RAW" in refused.stderr) == (1, True)

    monkeypatch.delenv("XDG_RUNTIME_DIR", raising=False)
    user = 2**30 + os.getpid()
    os.chown(folder, user, user)
    rights = "+net_raw,+net_admin,+dac_read_search"  # the last is for a checkout in root's home
    as_user = ["setpriv", f"--reuid={user}", f"--inh-caps={rights}", f"--ambient-caps={rights}"]
    command = [*as_user, *words]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as sensor, tap(1) as wire:
        try:
            assert any(b"ready on s1" in line for line in sensor.stderr)
            wire.send(datagram(b"attack"))
            until((folder / "fast.log").read_text)
            assert subprocess.check_output([*as_user, *MOBIUS, "ctl", "health"]) == b"healthy\n"
        finally:
            sensor.terminate()
            sensor.wait()
            shutil.rmtree(f"/tmp/mobius-{user}")

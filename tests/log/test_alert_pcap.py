"""`--alert-pcap`: the packets behind each alert."""

import stat
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP, fragment
from scapy.layers.l2 import GRE, Ether
from scapy.utils import RawPcapReader

from bench._live import datagram
from support.commands import events, save
from support.rules import Session, rule

LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
ON_UDP = rule('content:"attack";', "alert udp any any -> any any")


def frames_of(alert):
    with RawPcapReader(alert["capture_file"]) as reader:
        return [frame for frame, _ in reader]


@pytest.fixture
def scan(mobius, tmp_path):
    def run(rules, frames, *words, log="log"):
        files = "-r", save(tmp_path / "in.pcap", frames), "-S", save(tmp_path / "rules", rules)
        result = mobius("scan", *files, "-l", log, "--alert-pcap", *words)
        assert result.status == 0, result.err
        return events(tmp_path / log, "alert")

    return run


@pytest.mark.parametrize("plugins", ["{}", "{rules: {use: rules, next: all}, all: {use: capture}}"])
def test_a_file_has_its_flow_up_to_the_dropped_packet_and_raises_the_alert_again(
    scan, tmp_path, plugins
):
    rules = rule('flow:established; content:"attack";', "drop tcp any any -> any any")
    rules += "\n" + rule('content:"ack";', sid=2)
    guilty = Session().up(b"an att", b"ack", b"more").frames
    other = Session(("10.9.9.9", 4000)).up(b"a", b"b", b"c").frames
    mixed = [frame for pair in zip(guilty, other, strict=True) for frame in pair]
    policy = save(tmp_path / "p.yaml", f"version: 1\nplugins: {plugins}")
    first, second = scan(rules, mixed, "--inline", "-c", policy)
    assert first["alert"]["action"] == "blocked" and frames_of(first) == guilty[:5]
    assert [Path(second["capture_file"])] == list((tmp_path / "log/alerts").iterdir())
    assert not Path(first["capture_file"]).stat().st_mode & stat.S_IRWXO
    assert len(scan(rules, frames_of(first), log="again")) == 2


def test_a_long_flow_gives_its_latest_packets(scan):
    frames = [*(datagram(b"%d" % n) for n in range(200)), datagram(b"attack")]
    assert frames_of(*scan(ON_UDP, frames)) == frames[-64:]


def test_fragments_and_tunnels_are_saved_as_they_came(scan):
    def inner(client, text=b"......attack"):
        return IP(src=f"10.0.0.{client}", dst="192.0.2.1") / UDP(sport=9, dport=9) / text

    def tunnelled(packet, end):
        return IP(src=f"172.16.0.{end}", dst="172.16.1.1") / GRE() / packet

    cases = [
        fragment(inner(1), 16),
        [tunnelled(inner(2, b"hello"), 1), tunnelled(inner(2), 1)],
        fragment(tunnelled(inner(3), 2), 16),
    ]
    wanted = [[bytes(LINK / packet) for packet in case] for case in cases]
    bystander = bytes(LINK / tunnelled(inner(4, b"hello"), 1))
    alerts = scan(ON_UDP, [bystander, *(frame for case in wanted for frame in case)])
    assert [*map(frames_of, alerts)] == wanted


def test_an_alert_that_a_threshold_suppresses_has_no_file(scan, tmp_path):
    limited = 'content:"attack"; threshold: type limit, track by_rule, count 2, seconds 600;'
    frames = [datagram(b"attack", client=n) for n in range(50)]
    alerts = scan(rule(limited, "alert udp any any -> any any"), frames, "--workers", "3")
    assert [*map(frames_of, alerts)] == [frames[:1], frames[1:2]]
    assert len(list((tmp_path / "log/alerts").iterdir())) == 2


def test_the_oldest_files_make_way_also_for_a_later_run(scan, tmp_path):
    folder, frames = tmp_path / "log/alerts", [datagram(b"attack", client=n) for n in range(200)]
    folder.mkdir(parents=True)
    kept = save(folder / "alert-1-evidence.pcap", frames)
    for _ in range(2):
        alerts = scan(ON_UDP, frames, "--alert-pcap-size", "1")
    assert set(folder.iterdir()) == {kept, *(Path(a["capture_file"]) for a in alerts[-256:])}


def test_a_scan_s_input_never_makes_way(scan, mobius):
    (alert,) = scan(ON_UDP, [datagram(b"attack")])
    result = mobius("scan", "-r", alert["capture_file"], "-S", "rules", "-l", "log", "--alert-pcap")
    assert result.status == 1 and "give another log folder" in result.err

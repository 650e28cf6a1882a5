"""Rules see through links and tunnels, and what cannot be read is counted."""

import struct

import pytest

from mobius.explain import losses
from support.commands import events, save
from support.host_streams import fragment
from support.host_traffic import ethernet, ip, pcap
from support.host_wrappings import WRAPPINGS, gre, outer, vxlan
from support.host_wrappings import udp as in_udp
from support.policies import udp
from support.rules import Session, rule, scan

HIT = rule('flow:established; content:"attack";')
IN_UDP = rule('content:"attack";', "alert udp any any -> any any", 2)
FRAMES = Session().up(b"att", b"ack").frames
SNAP = b"\xaa\xaa\3\0\0\0"


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_signature_is_found_in_any_wrapping(wrapping):
    outcome = scan(HIT, map(WRAPPINGS[wrapping], FRAMES))
    assert (outcome.sids, outcome.lost) == ([1], {})


def wifi(frame, flags=0x01, qos=b"\0\0"):
    addresses = bytes(22 + 6 * (flags & 3 == 3))
    return bytes([0x88 if qos else 0x08, flags]) + addresses + qos + SNAP + frame[12:]


@pytest.mark.parametrize(
    ("link", "header"),
    [(105, b""), (127, b"\0\0\x09\0\2\0\0\0\0"), (192, struct.pack("<HHI", 0, 8, 105))],
    ids=["bare", "radiotap", "PPI"],
)
def test_an_open_wireless_network_is_read_and_a_closed_one_counted(mobius, tmp_path, link, header):
    forms = [{}, {"qos": b""}, {"flags": 3}, {"qos": bytes(4)}, {}]
    frames = [wifi(frame, **form) for frame, form in zip(FRAMES, forms, strict=True)]
    frames += [b"\x80" + bytes(60), wifi(FRAMES[0], flags=0x41)]  # a beacon; encrypted
    (tmp_path / "c").write_bytes(pcap([header + frame for frame in frames], link=link))
    result = mobius("scan", "-r", "c", "-S", save(tmp_path / "r", HIT))
    assert "1 alert" in result.out and "1 frame (48 bytes) with a link header that" in result.out


def test_in_a_tunnel_payload_rules_read_the_inner_packet_only():
    frames = [*map(vxlan, Session().up(b"attack").frames), vxlan(udp(b"attack"))]
    outcome = scan([HIT, IN_UDP], frames)
    assert list(zip(outcome.packets, outcome.sids, strict=True)) == [(4, 1), (5, 2)]


def test_a_payload_that_only_looks_like_a_tunnel_is_inspected():
    assert scan(
        IN_UDP, [in_udp(4789, b"\x08" + bytes(7) + b"an attack, and not a frame")]
    ).sids == [2]


def test_suricatas_ports_and_vlan_setting_are_obeyed(mobius, tmp_path):
    config = "vlan: {use-for-tracking: false}\ndecoder: {vxlan: {enabled: true, ports: 8472}}"
    one_way = [f[:12] + b"\x81\0\0\7" + f[12:] if n == 1 else f for n, f in enumerate(FRAMES)]
    moved = [in_udp(8472, b"\x08" + bytes(7) + frame) for frame in FRAMES]
    inputs = ["-r", save(tmp_path / "c", one_way + moved), "-S", save(tmp_path / "r", HIT)]
    mobius("scan", *inputs, "-l", "default")
    mobius("scan", *inputs, "--suricata-config", save(tmp_path / "s.yaml", config))
    assert (len(events(tmp_path / "default", "alert")), len(events(tmp_path, "alert"))) == (0, 2)


@pytest.mark.parametrize(("protocol", "header"), [(50, bytes(8)), (112, b""), (253, b"")])
def test_a_content_reads_the_payload_of_any_protocol(protocol, header):
    first = rule('content:"attack"; depth:6;', "alert ip any any -> any any")
    frames = [outer(protocol, header + text) for text in (b"an attack", b"attack")]
    assert scan(first, frames).packets == [2]


def nested(frame, times):
    return nested(outer(4, frame[14:]), times - 1) if times else frame


@pytest.mark.parametrize(
    ("reason", "frame", "size"),
    [
        ("unknown_link", ethernet(0x1234, bytes(50)), 50),
        ("unknown_tunnel", gre(0, b"\x12\x34", bytes(50)), 50),
        ("too_deep", nested(udp(bytes(50)), 16), 50),
        ("malformed", ethernet(0x0800, ip("10.0.0.1", "10.0.0.2", 6, bytes(9))), 9),
        ("fragments", fragment(udp(bytes(50)), 0, 16), 16),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_counted(reason, frame, size):
    assert scan(HIT, [frame]).lost == {reason: {"packets": 1, "bytes": size}}


def test_frames_that_carry_no_ip_are_no_loss():
    spanning_tree = ethernet(38, b"\x42\x42\3" + bytes(35))
    others = [ethernet(kind, bytes(46)) for kind in (0x0806, 0x88CC, 0x8809, 0x888E)]
    assert scan(HIT, [spanning_tree, *others, vxlan(others[0])]).lost == {}


def test_the_summary_and_the_stats_event_show_each_loss(mobius, tmp_path):
    (tmp_path / "c").write_bytes(pcap(Session().up(bytes(100)).frames, snap=64))
    result = mobius("scan", "-r", "c", "-S", save(tmp_path / "r", HIT))
    lost = events(tmp_path, "stats")[0]["stats"]["lost"]
    assert lost.keys() == losses._REASONS.keys()
    assert {why: n for why, n in lost.items() if n["packets"]} == {
        "snap_length": {"packets": 1, "bytes": 90}
    }
    assert "not inspected in full: 1 packet (90 bytes) cut by the snap length\n" in result.out

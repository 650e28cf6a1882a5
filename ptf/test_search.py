"""The payload search, and promise 3: no drop on a guess."""

import struct

import pytest

from mobius.pipeline import constants as c
from support.host_traffic import CLIENT, SERVER, ethernet, ip
from support.policies import dropping, udp, with_rules

JUMBO = {"ports": {"pairs": [(3, 4)]}}


def pattern(length):
    """None of these is part of another."""
    return bytes([0x80 + length]) * length


def test_every_length_is_found_at_every_offset_of_a_window(rig):
    lengths = range(1, rig.profile.key_bytes + 1)
    rig.install(dropping(map(pattern, lengths)))
    offsets = range(rig.profile.lanes + 1)
    for length in lengths:
        hits = [udp(b"." * offset + pattern(length) + b"." * (offset % 3)) for offset in offsets]
        misses = [udp(b"." * offset + pattern(length)[1:] + b".") for offset in offsets[::4]]
        seen = rig.run(hits + misses)
        assert (seen.frames, seen.dropped) == ({2: misses}, {"policy": len(hits)}), length


def test_the_last_bytes_are_searched_at_any_payload_length(rig):
    rig.install(dropping([b"end!"], **JUMBO))
    sizes = [*range(4, 70), 1471, 1472, *([] if rig.profile.tna else [9000 - 42])]
    hits = [udp(b"end!".rjust(size, b".")) for size in sizes]
    misses = [udp(b"end".rjust(size, b".")) for size in sizes]
    seen = rig.run(hits + misses, port=3)
    assert (seen.frames, seen.dropped) == ({4: misses}, {"policy": len(hits)})


def test_a_longer_frame_is_searched_too_and_leaves_whole(rig):
    rig.install(dropping([b"end!"], **JUMBO))
    hit, miss = (udp(text.rjust(9500, b".")) for text in (b"end!", b"end"))
    seen = rig.run([hit, miss], port=3)
    assert (seen.frames, seen.dropped, seen.uncertain) == ({4: [miss]}, {"policy": 1}, {})


def test_padding_and_headers_are_not_payload(rig):
    rig.install(dropping([b"evil", b"ok\0\0", b"\0\0ok"]))
    frames = [udp(b"") + b"evil", udp(b"ev") + b"il", udp(b"ok") + bytes(16)]
    assert rig.run(frames).frames == {2: frames}
    assert rig.run([udp(b"evil") + bytes(14)]).dropped == {"policy": 1}


def test_a_long_pattern_that_does_not_fit_hides_no_short_one(rig):
    rig.install(dropping([b"\0\0\0tail", b"ail"]))
    assert rig.run([udp(b"tail")]).dropped == {"policy": 1}


def test_nocase_folds_letters_and_nothing_else(rig):
    rig.install(dropping([b"az@[\xe1"], nocase=True))
    misses = [udp(text) for text in (b"az`[\xe1", b"az@{\xe1", b"az@[\xc1")]
    seen = rig.run([udp(b"AZ@[\xe1"), udp(b"aZ@[\xe1"), *misses])
    assert (seen.frames, seen.dropped) == ({2: misses}, {"policy": 2})
    rig.install(dropping([b"az"]))
    assert rig.run([udp(b"aZ")]).dropped == {}


def with_ip_options(payload):
    frame = bytearray(udp(payload))
    frame[34:34] = b"\1" * 12
    frame[14], frame[16:18] = 0x48, (len(frame) - 14).to_bytes(2)
    return bytes(frame)


def with_extensions(payload):
    headers = bytes([60, 0]) + bytes(6) + bytes([17, 1]) + bytes(14)
    return ethernet(0x86DD, ip("2001:db8::1", "2001:db8::2", 0, headers + udp(payload)[34:]))


def with_tcp_options(payload):
    header = struct.pack("!HHIIBBHI", len(payload), 7, 1, 0, 0x80, 2, 1, 0) + b"\1" * 12
    return ethernet(0x0800, ip(CLIENT[0], SERVER[0], 6, header + payload))


def in_two_vlans(payload):
    return udp(payload, vlans=(5, 6))


def in_icmp(payload):
    return ethernet(0x0800, ip(CLIENT[0], SERVER[0], 1, b"\x08" + bytes(7) + payload))


@pytest.mark.parametrize(
    "wrap", [with_ip_options, with_extensions, with_tcp_options, in_two_vlans, in_icmp]
)
def test_the_payload_is_found_and_the_frame_leaves_as_it_came(rig, wrap):
    rig.install(dropping([b"evil", b"\1\1vil"]))
    seen = rig.run([wrap(b"evil"), wrap(b"vil")])
    assert (seen.frames, seen.dropped) == ({2: [wrap(b"vil")]}, {"policy": 1})


def test_a_drop_rule_longer_than_the_key_is_held_for_the_host_and_not_dropped(
    rig, tmp_path, own_udp
):
    long = "0123456789abcdefghijklmnopqrstuvwxyz-ABCDEFG"
    rules = [
        f'drop udp any any -> any any (content:"{text}"; sid:{sid};)'
        for sid, text in enumerate([long, "exact"], 1)
    ]
    rig.install(with_rules(tmp_path, *rules, inline=True))
    seen = rig.run([own_udp(long.encode())])
    assert (seen.dropped, list(seen.frames)) == ({}, [c.CPU_PORT])
    assert seen.reports[0].flags & c.FLAG_HELD
    assert rig.run([own_udp(b"an exact match")]).dropped == {"signature": 1}

import random
import struct
from functools import partial

import pytest

from mobius.errors import MobiusError
from mobius.streams import Settings, blocks
from support import host_streams
from support.host_streams import fragment
from support.host_traffic import ACK, FIN, RST, SECOND, SYN, Talk, pcap

T = Talk()
OPEN = T.handshake()
WHOLE = T.exchange(b"request", b"reply")
KIB = 1024


@pytest.fixture
def reassemble(tmp_path):
    return partial(host_streams.reassemble, tmp_path)


def overstated(frame, extra):
    return frame[:16] + struct.pack("!H", len(frame) - 14 + extra) + frame[18:]


REAL_TRAFFIC = {
    "a keep-alive with a garbage byte": (
        [*OPEN, T.up(0, b"abc"), T.up(2, b"?"), T.down(-1, b"?"), T.up(3, b"d")],
        (b"abcd", b""),
        {"keep_alives": 2},
    ),
    "a keep-alive behind a gap": (
        [*OPEN, T.up(1, b"bc"), T.up(2, b"?"), T.up(0, b"a")],
        (b"abc", b""),
        {"keep_alives": 1},
    ),
    "a keep-alive after a FIN that overtook data": (
        [*OPEN, T.up(2, flags=FIN | ACK), T.up(2, b"?"), T.up(0, b"ab")],
        (b"ab", b""),
        {"keep_alives": 1},
    ),
    "a retransmission after the close": (
        [*WHOLE, T.down(0, b"reply", FIN | ACK), WHOLE[1]],
        (b"request", b"reply"),
        {"connections": 1, "repeated_bytes": 5},
    ),
    "an empty keep-alive first": ([T.up(4), T.up(5, b"abc")], (b"abc", b""), {}),
    "a keep-alive after the close": (
        [*WHOLE, T.up(7, b"?")],
        (b"request", b"reply"),
        {"connections": 1},
    ),
    "data on a SYN": (
        [T.up(-1, b"ab", SYN), T.down(-1, b"xy", SYN | ACK), T.up(2, b"c"), T.down(2, b"z")],
        (b"abc", b"xyz"),
        {},
    ),
    "data on a SYN that is sent again": (
        [T.up(-1, b"ab", SYN), *OPEN, T.up(0, b"abc")],
        (b"abc", b""),
        {"repeated_bytes": 2},
    ),
    "retransmissions cut differently": (
        [*OPEN, T.up(0, b"ab"), T.up(4, b"ef"), T.up(7, b"h"), T.up(1, b"bcdefghi")],
        (b"abcdefghi", b""),
        {"out_of_order": 2},
    ),
    "an ACK ahead of its data": (
        [*OPEN, T.down(0, acknowledged=3), T.up(3), T.up(0, b"abc")],
        (b"abc", b""),
        {},
    ),
    "an ACK ahead of its data, midstream": (
        [T.down(0, acknowledged=3), T.up(3), T.up(0, b"abc")],
        (b"abc", b""),
        {},
    ),
    "every packet twice": (
        [frame for frame in WHOLE for _ in "12"],
        (b"request", b"reply"),
        {"connections": 1, "repeated_bytes": 12},
    ),
    "the client alone": ([WHOLE[0], WHOLE[3], WHOLE[5]], (b"request", b""), {}),
    "the server alone": ([WHOLE[1], WHOLE[4], WHOLE[6]], (b"", b"reply"), {}),
    "padding that is not zero": (
        [frame + b"\xa7" * 6 for frame in WHOLE],
        (b"request", b"reply"),
        {},
    ),
    "a FIN that overtook data": (
        [*OPEN, T.down(0, flags=FIN | ACK), T.up(2, b"c", FIN | ACK), T.up(0, b"ab")],
        (b"abc", b""),
        {"connections": 1},
    ),
    "a FIN after data that never came": (
        [*OPEN, T.up(0, b"a"), T.up(3, flags=FIN | ACK)],
        (b"a__", b""),
        {"gaps": 1, "gap_bytes": 2},
    ),
    "data after a reset": (
        [*OPEN, T.up(0, b"ab"), T.up(2, b"why", RST), T.up(2, b"c")],
        (b"abc", b""),
        {},
    ),
    "a handshake out of order": (
        [WHOLE[1], WHOLE[3], WHOLE[0], *WHOLE[4:]],
        (b"request", b"reply"),
        {"connections": 1},
    ),
    "disorder at a midstream start": ([T.up(2, b"cd"), T.up(0, b"ab")], (b"abcd", b""), {}),
    "a frame shorter than its IP length": (
        [*OPEN, overstated(T.up(0, b"ab"), 2), T.up(4, b"e")],
        (b"ab__e", b""),
        {"truncated": 1, "gaps": 1},
    ),
    "a short frame, then the whole one": (
        [*OPEN, overstated(T.up(0, b"ab", FIN | ACK), 2), T.up(0, b"abcd", FIN | ACK)],
        (b"abcd", b""),
        {"truncated": 1},
    ),
}


@pytest.mark.parametrize("case", REAL_TRAFFIC)
def test_real_traffic(reassemble, case):
    frames, streams, counts = REAL_TRAFFIC[case]
    result = reassemble(frames)
    assert result.streams == [streams]
    assert result.stats.items() >= ({"conflicts": 0, "gaps": 0, "late_bytes": 0} | counts).items()


def test_what_the_snap_length_took_is_a_gap(reassemble):
    result = reassemble([*OPEN, T.up(0, b"abcde"), T.up(5, b"fg"), T.up(7, b"hijk")], snap=57)
    assert result.streams == [(b"abc__fghij_", b"")]
    assert (result.stats["gaps"], result.stats["gap_bytes"]) == (2, 3)


@pytest.mark.parametrize("start", [0, 1], ids=["in the block", "behind a gap"])
def test_the_first_bytes_win_and_a_conflict_is_an_event(reassemble, start):
    result = reassemble([*OPEN, T.up(start, b"good"), T.up(start + 2, b"ODDS")])
    assert result.streams == [(b"_" * start + b"goodDS", b"")]
    assert result.conflicts == [(True, start + 2, 2)]


def test_sub_blocks_alternate_and_blocks_are_cut_at_their_size(reassemble):
    talk = [T.down(0, b"+OK"), T.up(0, b"US"), T.up(2, b"ER"), T.down(3, b"+OK go on")]
    ending = [T.up(4, flags=FIN | ACK), T.down(12, flags=FIN | ACK)]
    found = reassemble([*OPEN, *talk, *ending], block_size=10).blocks
    assert [(b.reason, b.last, [part[:3] for part in b.parts]) for b in found] == [
        ("full", False, [(False, 0, b"+OK"), (True, 0, b"USER"), (False, 3, b"+OK")]),
        ("fin", False, [(False, 6, b" go on")]),
        ("fin", True, []),
    ]
    assert (found[0].flow, found[0].handshake) == ((6, *T.client, *T.server, ()), True)


def test_a_reset_and_a_timeout_hand_over(reassemble):
    frames = [T.up(0, b"a"), T.down(0, flags=RST), T.up(1, b"b"), (99 * SECOND, T.up(2, b"c"))]
    result = reassemble(frames, timeout=60)
    assert [block.reason for block in result.blocks] == ["reset", "timeout", "end"]
    assert (result.streams, result.stats["timed_out"]) == ([(b"ab", b""), (b"c", b"")], 1)


@pytest.mark.parametrize("first", [WHOLE, WHOLE[:5]], ids=["closed", "left open"])
@pytest.mark.parametrize("isn", [(1003, 5002), (900, 4000), (2**31, 7)])
def test_a_reused_port_pair_is_a_new_connection(reassemble, first, isn):
    result = reassemble([*first, *Talk(isn=isn).exchange(b"again", b"more")])
    assert result.streams == [(b"request", b"reply"), (b"again", b"more")]


@pytest.mark.parametrize(
    ("limit", "behind", "start", "late"), [(8, 8, b"ab", 0), (8, 9, b"__", 2), (None, 99, b"ab", 0)]
)
def test_a_full_block_gives_up_a_gap_far_back(reassemble, limit, behind, start, late):
    frames = [*OPEN, *(T.up(2 + 2 * n, b"xx") for n in range(behind)), T.up(0, b"ab")]
    result = reassemble(frames, block_size=4, gap_segments=limit)
    assert (result.streams, result.stats["late_bytes"]) == ([(start + b"xx" * behind, b"")], late)


def test_a_stream_that_comes_backwards_is_whole(reassemble):
    data = random.Random(1).randbytes(10_000)
    result = reassemble([T.up(at, data[at : at + 1]) for at in reversed(range(len(data)))])
    assert (result.streams, result.stats["late_bytes"]) == ([(data, b"")], 0)


def test_bytes_behind_gaps_do_not_keep_the_start_from_moving_back(reassemble):
    data = random.Random(1).randbytes(2000 * KIB)
    frames = [T.up(at, data[at : at + KIB]) for at in range(0, len(data), KIB)]
    result = reassemble(frames[::2][::-1] + frames[1::2])
    assert (result.stats["late_bytes"], result.streams == [(data, b"")]) == (0, True)


def test_depth_applies_to_each_direction(reassemble):
    result = reassemble(WHOLE, depth=4)
    assert (result.streams, result.stats["beyond_depth_bytes"]) == ([(b"requ", b"repl")], 4)


@pytest.mark.parametrize(("by_vlan", "copies"), [(True, 2), (False, 1)])
def test_vlans_may_tell_connections_apart(reassemble, by_vlan, copies):
    frames = [Talk(vlans=[vlan]).up(0, b"ab") for vlan in (5, 6)]
    assert reassemble(frames, by_vlan=by_vlan).streams == [(b"ab", b"")] * copies


def test_the_memory_cap_flushes_the_oldest_and_loses_nothing(reassemble):
    frames = [Talk(("10.0.0.1", port)).up(0, b"%05d" % port * 100) for port in range(1000, 3000)]
    result = reassemble(frames, memory_cap=64 * KIB)
    assert [b.parts[0].data for b in result.blocks] == [frame[54:] for frame in frames]
    assert result.stats["evicted"] == sum(b.reason == "memory" for b in result.blocks) > 1900
    assert result.stats["peak_memory"] <= 64 * KIB


def test_closed_connections_do_not_push_out_an_idle_one(reassemble):
    short = (Talk(("10.0.0.9", port)).exchange(b"a", b"b") for port in range(1000, 3000))
    frames = [*OPEN, T.up(2, b"le"), *(frame for talk in short for frame in talk), T.up(0, b"id")]
    result = reassemble(frames, memory_cap=64 * KIB)
    assert result.streams == [(b"idle", b""), *[(b"a", b"b")] * 2000]
    assert (result.stats["evicted"], result.stats["peak_connections"]) == (0, 2)


def test_a_syn_flood_stays_under_the_cap_and_is_counted(reassemble):
    flood = [Talk(("10.0.0.9", port)).up(-1, flags=SYN) for port in range(1000, 6000)]
    stats = reassemble(flood, memory_cap=64 * KIB).stats
    assert stats["evicted"] + stats["peak_connections"] == 5000
    assert stats["peak_memory"] <= 64 * KIB


def test_new_data_after_the_close_is_a_new_connection(reassemble):
    result = reassemble([*WHOLE, T.up(500, b"again")])
    assert result.streams == [(b"request", b"reply"), (b"again", b"")]


@pytest.mark.parametrize(
    "offsets",
    [range(1, 20_000, 2), range(19_999, 0, -2), range(10_000)],
    ids=["holes", "holes backwards", "one byte each"],
)
def test_tiny_segments_stay_under_the_cap_and_are_accounted_for(reassemble, offsets):
    result = reassemble([*OPEN, *(T.up(offset, b"x") for offset in offsets)], memory_cap=256 * KIB)
    stats = result.stats
    assert stats["peak_memory"] < 64 * KIB
    assert stats["bytes"] + stats["late_bytes"] + stats["repeated_bytes"] == 10_000
    assert stats["gap_bytes"] == result.streams[0][0].count(b"_")


def test_endless_fragments_are_evicted_and_counted(reassemble):
    big, good = T.up(0, bytes(65000)), T.up(0, b"still works")
    flood = [fragment(big, 0, 64000, identity) for identity in range(100, 700)]
    frames = [fragment(good, 0, 24), *flood, fragment(good, 24)]
    result = reassemble([*frames, fragment(good, 0, 24, 8), fragment(good, 24, None, 8)])
    assert result.streams == [(b"still works", b"")]
    assert (result.stats["datagrams"], result.stats["incomplete_datagrams"]) == (1, 602)


def tangle(rng, length):
    """A connection's segments as (direction, offset, bytes): cut, repeated, spoilt and lost."""
    segments = []
    for direction in (0, 1):
        text = bytes(rng.choices(b"abcdefgh", k=length))
        for _ in range(rng.randint(1, 3)):
            start = 0
            while start < length:
                piece = text[start : start + rng.choice([1, 2, 7, 40, 300])]
                if rng.random() < 0.9:
                    spoilt = len(piece) > 1 and rng.random() < 0.05
                    segments.append((direction, start, piece.upper() if spoilt else piece))
                start += len(piece)
    disorder = rng.choice([0, 20, 10_000])
    return sorted(segments, key=lambda segment: segment[1] + rng.uniform(0, disorder))


def oracle(segments, midstream):
    """For each position, the first byte that came."""
    streams = []
    for direction in (0, 1):
        first = {}
        for _, offset, data in (segment for segment in segments if segment[0] == direction):
            for position, byte in enumerate(data, offset):
                first.setdefault(position, byte)
        span = range(min(first, default=0) if midstream else 0, max(first, default=-1) + 1)
        streams.append(bytes(first.get(position, ord("_")) for position in span))
    return tuple(streams)


@pytest.mark.parametrize("seed", range(40))
def test_random_traffic_agrees_with_a_plain_oracle(reassemble, seed):
    rng, midstream = random.Random(seed), seed % 4 == 0
    queues, expected = [], []
    for host in range(12):
        isn = [rng.choice([2**32 - rng.randrange(1, 500), rng.randrange(2**32)]) for _ in "12"]
        ends = ("10.0.1.{}", "10.0.0.2") if host % 2 else ("2001:db8::1:{}", "2001:db8::2")
        talk = Talk((ends[0].format(host), 40000), (ends[1], 80), isn)
        segments = tangle(rng, rng.randrange(400, 900))
        frames = [(talk.up, talk.down)[direction](*rest) for direction, *rest in segments]
        queues.append([*([] if midstream else talk.handshake()), *frames])
        expected.append(oracle(segments, midstream))
    turns = [queue for queue in map(iter, queues) for _ in range(queue.__length_hint__())]
    rng.shuffle(turns)
    block_size = 16 * KIB if midstream else rng.choice([1, 33, 512, 16 * KIB])
    result = reassemble(map(next, turns), block_size=block_size, workers=rng.randint(1, 4))
    assert sorted(result.streams) == sorted(expected)
    assert all(sum(len(part.data) for part in b.parts) <= block_size for b in result.blocks)
    assert sum(block.last for block in result.blocks) == 12


@pytest.mark.parametrize("workers", [1, 3])
def test_a_damaged_capture_gives_its_blocks_and_then_an_error(tmp_path, workers):
    (tmp_path / "in.pcap").write_bytes(pcap([T.up(0, b"kept")]) + b"\xff" * 50)
    found = blocks(tmp_path / "in.pcap", workers=workers)
    assert next(found).parts[0].data == b"kept"
    with pytest.raises(MobiusError, match="past packet 1"):
        next(found)


@pytest.mark.parametrize(
    "bad", [{"block_size": 0}, {"timeout": float("nan")}, {"memory_cap": 9}, {"size": 1}]
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(MobiusError, match=f"^{next(iter(bad))}: "):
        Settings(**bad)


@pytest.mark.parametrize("workers", [0, 10**9])
def test_the_count_of_workers_is_bounded(reassemble, workers):
    with pytest.raises(MobiusError, match="1 to 64"):
        reassemble([], workers=workers)

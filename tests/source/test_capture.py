import bz2
import gzip
import lzma
import os
import random
import struct
import subprocess
import sys

import pytest

from mobius._shared.batch import unpack
from mobius.errors import MobiusError
from mobius.host.capture import Capture
from mobius.pipeline import constants as c
from support.host_traffic import SECOND, Talk, from_host, pcap

V6 = Talk(("2001:db8::1", 40000), ("2001:db8::2", 80))
FRAMES = [Talk().up(0, b"hello"), V6.down(0, b"world")]
TIMED = [(5 * SECOND + 123000, FRAMES[0]), (2**31 * SECOND + 456000, FRAMES[1])]


def read(path, **options):
    capture = Capture(path, **options)
    return [from_host(record) for batch in capture for record in unpack(batch)], capture


def frames_of(path):
    return [packet["frame"] for packet in read(path)[0]]


def pcapng(timed, order, interfaces=((1, 0),)):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        length = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + length + body + length

    blocks = [
        block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1)),
        *(block(1, struct.pack(f"{order}HxxI", *link_and_snap)) for link_and_snap in interfaces),
    ]
    for number, (time_ns, frame) in enumerate(timed):
        fields = number % len(interfaces), *divmod(time_ns // 1000, 2**32), len(frame), len(frame)
        head = struct.pack(f"{order}5I", *fields)
        blocks.append(block(6, head + frame))
    return b"".join(blocks)


def zstd(data):
    """A frame of one block that is stored as it is."""
    return b"\x28\xb5\x2f\xfd\0\x50" + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "traffic.pcap"


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress, bz2.compress, zstd])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["micro", "nano", "pcapng"])
def test_every_format_gives_the_same_packets(path, kind, order, compress):
    data = (
        pcapng(TIMED, order) if kind == "pcapng" else pcap(TIMED, order=order, nano=kind == "nano")
    )
    path.write_bytes(compress(data))
    packets, capture = read(path, ingress_port=7)
    assert packets == [
        {
            "op": c.OP_PACKET,
            "ingress_port": 7,
            "wire_length": len(frame),
            "ether_type": c.HOST_ETHER_TYPE,
            "time_ns": time_ns,
            "number": number,
            "frame": frame,
        }
        for number, (time_ns, frame) in enumerate(TIMED, 1)
    ]
    assert capture.reader.position() == capture.size == path.stat().st_size
    assert capture.warnings == []


def family(frame, v6, order):
    return struct.pack(f"{order}I", 2 if frame[12] == 8 else v6)


@pytest.mark.parametrize(
    ("link", "header"),
    [
        (113, lambda frame: bytes(14) + frame[12:14]),
        (276, lambda frame: frame[12:14] + bytes(18)),
        (0, lambda frame: family(frame, 30, "<")),
        (0, lambda frame: family(frame, 28, ">")),
        (108, lambda frame: family(frame, 24, ">")),
        (104, lambda frame: b"\x0f\0" + frame[12:14]),
        (9, lambda frame: b"\xff\3\0" + (b"\x21" if frame[12] == 8 else b"\x57")),
        (9, lambda frame: b"\x21" if frame[12] == 8 else b"\x57"),
        (239, lambda frame: bytes(4) + b"\5\0\1\0" + bytes(4) + b"\0\0\x09\0"),
        (239, lambda frame: bytes(4) + b"\0\5\0\1" + bytes(4) + b"\0\0\0\x09"),
        *((raw, lambda _: b"") for raw in (12, 14, 101, 228, 229)),
    ],
)
def test_other_links_become_ethernet(path, link, header):
    path.write_bytes(pcap([*(header(frame) + frame[14:] for frame in FRAMES), b""], link=link))
    packets, _ = read(path)
    assert [packet["frame"] for packet in packets] == [*FRAMES, bytes(14)]
    assert [packet["wire_length"] for packet in packets] == [*map(len, FRAMES), 14]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pcap([], link=187), "link type BLUETOOTH_HCI_H4 .* is not supported"),
        (pcap([], link=9999), "link type 9999 is not supported"),
        (pcapng(TIMED, "<", [(187, 0)]), "link type BLUETOOTH_HCI_H4 .* is not supported"),
        (b"", "it is empty"),
        (b"alert tcp any any -> any any (sid:1;)", "not a pcap or pcapng capture"),
        (gzip.compress(b"")[:10] + b"\xff" * 40, "gzip data is damaged"),
        (None, "No such file"),
    ],
)
def test_bad_files_are_refused_by_name(path, content, cause):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(MobiusError, match=f"traffic.pcap: .*{cause}"):
        read(path)


def test_a_name_need_not_be_utf8(tmp_path):
    with pytest.raises(MobiusError, match="caf\udce9"):
        Capture(tmp_path / os.fsdecode(b"caf\xe9"))


@pytest.mark.parametrize("cut", [1, len(FRAMES[1]), len(FRAMES[1]) + 9])
def test_a_cut_capture_gives_what_came_before(path, cut):
    path.write_bytes(pcap(FRAMES)[:-cut])
    packets, capture = read(path)
    assert [packet["frame"] for packet in packets] == FRAMES[:1]
    assert capture.warnings == [f"{path}: the capture is cut short after packet 1"]


def test_a_cut_gzip_file_gives_what_came_before(path):
    path.write_bytes(gzip.compress(pcap(FRAMES * 50), compresslevel=0)[:-200])
    packets, capture = read(path)
    assert 90 < len(packets) < 100
    assert "cut short" in capture.warnings[0]


def test_a_gzip_file_may_have_many_members_and_be_long(path):
    frames = [Talk().up(0, random.Random(n).randbytes(1400)) for n in range(200)]
    data = pcap(frames)
    path.write_bytes(b"".join(map(gzip.compress, [data[:3], b"", data[3:99], data[99:]])))
    packets, capture = read(path)
    assert ([packet["frame"] for packet in packets], capture.warnings) == (frames, [])


def test_a_wrong_gzip_checksum_is_an_error(path):
    path.write_bytes(gzip.compress(pcap(FRAMES))[:-8] + bytes(8))
    with pytest.raises(MobiusError, match="past packet 2: its gzip data is damaged"):
        read(path)


def test_spoilt_files_are_read_or_refused(path):
    rng, outcomes = random.Random(1), set()
    files = [pcapng(TIMED, ">"), *(pcap(FRAMES, link=link) for link in (0, 1, 9, 101, 113, 276))]
    for _ in range(1000):
        data = bytearray(rng.choice([bytes, gzip.compress])(rng.choice(files)))
        for _ in range(rng.randrange(4)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
        path.write_bytes(data)
        try:
            outcomes.add(len(frames_of(path)))
        except MobiusError as error:
            assert str(error).startswith(f"{path}: ")
            outcomes.add("refused")
    assert outcomes >= {0, 1, 2, "refused"}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_pipes_packets_do_not_wait_for_later_ones(compress):
    out, into = os.pipe()
    os.write(into, compress(pcap(FRAMES)))
    batches = iter(Capture(f"/dev/fd/{out}"))
    frames = (from_host(record)["frame"] for batch in batches for record in unpack(batch))
    assert [next(frames), next(frames)] == FRAMES
    os.write(into, compress(pcap(FRAMES[:1])[24:]))
    assert next(frames) == FRAMES[0]
    os.close(into)
    assert list(frames) == []
    os.close(out)


def test_damage_is_an_error_after_the_good_packets(path):
    path.write_bytes(pcap(FRAMES) + b"\xff" * 100)
    batches = iter(Capture(path))
    assert len(list(unpack(next(batches)))) == 2
    with pytest.raises(MobiusError, match="cannot read past packet 2"):
        next(batches)


def test_a_large_capture_comes_in_batches_with_progress(path):
    path.write_bytes(pcap([Talk().up(0, bytes(1400))] * 1000))
    capture = Capture(path)
    seen = [(len(batch), capture.reader.position()) for batch in capture]
    assert len(seen) == 6
    assert all(size < 270_000 for size, _ in seen)
    assert 0 < seen[0][1] < seen[3][1] < capture.size


def test_standard_input():
    code = (
        "from mobius.host.capture import Capture; from mobius._shared.batch import unpack\n"
        "capture = Capture('-'); print(sum(len(list(unpack(b))) for b in capture), capture.size)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=gzip.compress(pcap(FRAMES)), capture_output=True
    )
    assert done.stdout == b"2 None\n"


def test_a_folder_is_merged_by_time(tmp_path):
    for name, seconds in {"a": [7, 8], "b": [1, 3, 5], "c": [2, 4, 6], "none": []}.items():
        (tmp_path / name).write_bytes(pcap([(s * SECOND, FRAMES[0]) for s in seconds]))
    (tmp_path / "notes.txt").write_text("These came from the tap in the basement.")
    (tmp_path / "older").mkdir()
    packets, capture = read(tmp_path)
    assert [(p["time_ns"] // SECOND, p["number"]) for p in packets] == [(n, n) for n in range(1, 9)]
    assert len(capture.warnings) == 2
    assert "older: it is not a file" in capture.warnings[0]
    assert "notes.txt" in capture.warnings[1]


def test_a_folder_of_many_overlapping_files_loses_nothing(tmp_path):
    for index in range(200):
        (tmp_path / str(index)).write_bytes(pcap([(SECOND, FRAMES[0]), (9 * SECOND, FRAMES[1])]))
    assert sorted(frames_of(tmp_path)) == sorted(FRAMES * 200)


def test_a_folder_without_captures_is_refused(tmp_path):
    with pytest.raises(MobiusError, match="holds no pcap"):
        Capture(tmp_path)


def test_a_pcapng_file_may_join_interfaces_that_differ(path):
    cooked = bytes(14) + FRAMES[1][12:]
    timed = [(SECOND, FRAMES[0]), (SECOND, cooked), (SECOND, b"bluetooth")]
    path.write_bytes(pcapng(timed, "<", [(1, 0), (113, 96), (187, 0)]))
    assert frames_of(path) == [*FRAMES, bytes(12) + b"\xff\xffbluetooth"]


@pytest.mark.parametrize("compress", [lzma.compress, zstd])
def test_a_cut_compressed_file_is_not_taken_for_whole(path, compress):
    frames = [Talk().up(0, random.Random(n).randbytes(1000)) for n in range(90)]
    data = pcap(frames)
    path.write_bytes((compress(data) + compress(data[24:]))[:-500])
    packets, capture = read(path)
    assert 50 < len(packets) < 180 and "cut short" in capture.warnings[0]


def test_several_captures_are_merged_by_time(tmp_path):
    (tmp_path / "folder").mkdir()
    for name, seconds in {"a": [2, 4], "folder/b": [1, 3]}.items():
        (tmp_path / name).write_bytes(pcap([(s * SECOND, FRAMES[0]) for s in seconds]))
    capture = Capture(tmp_path / "a", tmp_path / "folder")
    assert [r.time_ns // SECOND for batch in capture for r in unpack(batch)] == [1, 2, 3, 4]
    with pytest.raises(MobiusError, match="given twice"):
        Capture(tmp_path / "folder", tmp_path / "folder/b")


def test_a_filter_keeps_the_packets_numbers(path):
    path.write_bytes(pcap([frame[14:] for frame in FRAMES * 2], link=101))
    assert [packet["number"] for packet in read(path, bpf="ip6 and port 80")[0]] == [2, 4]
    with pytest.raises(MobiusError, match=r"the filter: .*syntax error"):
        read(path, bpf="port and")


@pytest.mark.parametrize(
    ("seconds", "clock"),
    [
        ([100, 101, 90_000, 102], [100, 101, 101, 102]),
        ([1000, 1001, 7, 1002], [1000, 1001, 1001, 1002]),
        ([100, 700, 1300], [100, 700, 1300]),
        ([900, 901, 100, 101, 102], [900, 901, 901, 902, 903]),
        ([100, 101, 900, 901, 102, 103, 904, 905], [100, 101, 900, 901, 901, 902, 904, 905]),
    ],
    ids=["one ahead", "one behind", "sparse", "a step back", "two taps"],
)
def test_the_clock_ignores_a_stray_timestamp(path, seconds, clock):
    path.write_bytes(pcap([(s * SECOND, FRAMES[0]) for s in seconds]))
    assert [packet["time_ns"] // SECOND for packet in read(path)[0]] == clock

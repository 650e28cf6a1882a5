import gzip
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from mobius._shared.batch import unpack
from mobius.host.capture import Capture
from support.host_streams import DOWN, UP, files_in, mobius
from support.host_traffic import Talk, from_host, pcap

T = Talk()
WHOLE = T.exchange(b"request", b"reply")
COMMAND = [sys.executable, "-m", "mobius", "streams", "-r", "-", "-o"]
# A folder of real captures, to compare with tcpflow.
CAPTURES = sorted(Path(os.environ["CAPTURES"]).glob("*.pcap*")) if "CAPTURES" in os.environ else []
needs_tcpflow = pytest.mark.skipif(not shutil.which("tcpflow"), reason="NOT RUN: needs tcpflow")


@pytest.fixture
def streams(tmp_path, monkeypatch):
    def run(capture, *options, status=0):
        (tmp_path / "in").write_bytes(capture)
        arguments = ["streams", "-r", tmp_path / "in", "-o", tmp_path / "out", *options]
        assert mobius(monkeypatch, *arguments) == status
        return files_in(tmp_path / "out")

    return run


def tcpflow(folder, capture):
    (folder / "peer.pcap").write_bytes(capture)
    command = ["tcpflow", "-r", folder / "peer.pcap", "-o", folder / "peer"]
    subprocess.run(command, check=True, capture_output=True)
    return files_in(folder / "peer")


def in_own_process(folder, frames, limit, value):
    return subprocess.run(
        [*COMMAND, folder],
        input=gzip.compress(pcap(frames)),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(limit, (value, value)),
    )


def varied():
    talks = [
        Talk(vlans=[7, 8], client=("10.0.0.1", 1)),
        Talk(("2001:db8::1", 1), ("::ffff:1.2.3.4", 80)),
        T,
        Talk(isn=(10**8, 10**9)),
    ]
    return pcap(f for n, talk in enumerate(talks) for f in talk.exchange(b"up%d" % n, b"down"))


@pytest.mark.parametrize("workers", [1, 3])
def test_names_and_bytes(streams, capsys, workers):
    assert streams(varied(), "--workers", workers) == {
        "010.000.000.001.00001-010.000.000.002.00080--7": b"up0",
        "010.000.000.002.00080-010.000.000.001.00001--7": b"down",
        "2001:db8::1.00001-::ffff:1.2.3.4.00080": b"up1",
        "::ffff:1.2.3.4.00080-2001:db8::1.00001": b"down",
        UP: b"up2",
        DOWN: b"down",
        f"{UP}c1": b"up3",
        f"{DOWN}c1": b"down",
    }
    assert capsys.readouterr() == ("4 connections, 28 bytes in 8 files\n", "")


@needs_tcpflow
def test_tcpflow_gives_the_same_names(streams, tmp_path):
    assert streams(varied()) == tcpflow(tmp_path, varied())


def without_padding(frame):
    is_ipv4 = frame[12:14] == b"\x08\0"
    return frame[: 14 + struct.unpack_from("!H", frame, 16)[0]] if is_ipv4 else frame


@needs_tcpflow
@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.name)
def test_real_captures_equal_tcpflow_but_for_conflicts(streams, tmp_path, capsys, path):
    # tcpflow takes Ethernet padding for payload, and cannot read every link type.
    packets = [from_host(record) for batch in Capture(path) for record in unpack(batch)]
    theirs = tcpflow(tmp_path, pcap((p["time_ns"], without_padding(p["frame"])) for p in packets))
    ours = streams(path.read_bytes())
    conflicts = [line for line in capsys.readouterr().err.splitlines() if "conflicting" in line]
    assert {n: len(data) for n, data in ours.items()} == {n: len(d) for n, d in theirs.items()}
    differing = {name for name in ours if ours[name] != theirs[name]}
    assert differing == {line.split(": ")[2] for line in conflicts}


def test_a_gap_and_a_conflict_are_reported(streams, capsys):
    assert streams(pcap([T.up(0, b"ab"), T.up(0, b"AB"), T.up(5, b"f")])) == {UP: b"ab\0\0\0f"}
    assert f"{UP}: 3 bytes missing in 1 gap and 1 conflicting overlap" in capsys.readouterr().err


def test_a_far_off_sequence_number_makes_no_huge_file(streams, capsys):
    frames = [*T.handshake(), T.up(0, b"near"), T.up(2**30, b"far")]
    assert streams(pcap(frames)) == {UP: b"near", f"{UP}c1": b"far"}
    assert f"{2**30 - 4:,} bytes missing" in capsys.readouterr().err


def test_settings_apply_and_losses_are_told(streams, capsys):
    frames = [Talk(vlans=[vlan]).up(0, b"abcdef") for vlan in (5, 6)]
    assert streams(pcap(frames), "--by-vlan", "--depth", 2) == {
        f"{UP}--5": b"ab",
        f"{UP}--6": b"ab",
    }
    assert "beyond the depth: 8" in capsys.readouterr().err


def test_a_second_run_overwrites_nothing(streams):
    streams(pcap([T.up(0, b"one")]))
    assert streams(pcap([T.up(0, b"two")])) == {UP: b"one", f"{UP}c1": b"two"}


def test_a_cut_capture_warns(streams, capsys):
    assert streams(pcap(WHOLE[:5])[:-1]) == {UP: b"request"}
    assert "cut short after packet 4" in capsys.readouterr().err


def test_bad_input_is_one_line_and_makes_no_folder(tmp_path, monkeypatch):
    (tmp_path / "in").write_bytes(pcap([], link=187))
    message = mobius(monkeypatch, "streams", "-r", tmp_path / "in", "-o", tmp_path / "out")
    assert "link type BLUETOOTH_HCI_H4" in message
    assert not (tmp_path / "out").exists()


def test_more_flows_than_file_handles(tmp_path):
    talks = [Talk(("10.0.0.1", port)) for port in range(1000, 1300)]
    frames = [talk.up(offset, b"ab") for offset in (0, 2) for talk in talks]
    assert in_own_process(tmp_path, frames, resource.RLIMIT_NOFILE, 32).returncode == 0
    assert list(files_in(tmp_path).values()) == [b"abab"] * 300


def test_a_write_that_fails_ends_the_run_with_one_line(tmp_path):
    done = in_own_process(tmp_path, [T.up(0, bytes(9000))], resource.RLIMIT_FSIZE, 4096)
    assert (done.returncode, done.stderr.decode()) == (
        1,
        f"mobius: {tmp_path}/{UP}: File too large\n",
    )


def test_a_full_disk_ends_the_run_with_one_line(tmp_path, root):
    script = 'mount -t tmpfs -o size=16k none "$0" || exit 77; exec "$@" "$0" --workers 2'
    command = ["unshare", "--mount", "sh", "-c", script, tmp_path, *COMMAND]
    done = subprocess.run(command, input=pcap([T.up(0, bytes(60000))]), capture_output=True)
    if done.returncode == 77 or done.stderr.startswith(b"unshare: "):
        pytest.skip("NOT RUN: needs the right to mount")
    message = f"mobius: {tmp_path}/{UP}: No space left on device\n"
    assert (done.returncode, done.stderr.decode()) == (1, message)


@pytest.mark.parametrize(("closed", "status"), [("stdout", 1), ("stderr", 0)])
def test_a_closed_pipe_costs_no_file(tmp_path, closed, status):
    out, into = os.pipe()
    os.close(out)
    first = [*T.handshake(), T.up(0, b"ab"), T.up(0, b"AB"), *Talk(isn=(7, 7)).handshake()]
    later = [Talk(("10.0.0.9", port)).up(0, bytes(60000)) for port in range(1000, 1010)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed: into}
    done = subprocess.run([*COMMAND, tmp_path], input=pcap(first + later), **pipes)
    os.close(into)
    assert (done.returncode, len(files_in(tmp_path))) == (status, 11)
    if closed == "stdout":
        assert done.stderr.decode().splitlines()[1:] == ["mobius: standard output was closed"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_writes_out_what_was_read(tmp_path, number):
    other = Talk(("10.0.0.9", 1))
    flawed = [*other.handshake(), other.up(1, b"x"), *Talk(other.client, isn=(7, 7)).handshake()]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, tmp_path], **pipes) as process:
        process.stdin.write(pcap([T.up(0, b"still open"), *flawed]))
        process.stdin.flush()
        assert b"missing" in process.stderr.readline()  # so it has read everything
        process.send_signal(number)
        process.stdin.close()  # as tcpdump does at the same Ctrl-C
        assert (process.stderr.read(), process.wait()) == (b"mobius: interrupted\n", 1)
    assert files_in(tmp_path)[UP] == b"still open"

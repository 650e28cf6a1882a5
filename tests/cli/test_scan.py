import os
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import replace

import pytest

from mobius._shared.batch import unpack
from mobius.cli import options
from mobius.host.capture import Capture
from mobius.pipeline import constants as c
from support.commands import events, save
from support.host_traffic import SERVER, pcap
from support.policies import EXAMPLES, udp

DEMO = ("scan", "-r", EXAMPLES / "demo.pcap", "-S", EXAMPLES / "demo.rules")
EVIL = 'alert udp any any -> any any (msg:"evil"; content:"evil"; sid:1;)\n'
PROCESS = [sys.executable, "-m", "mobius"]


def sids(folder):
    return [event["alert"]["signature_id"] for event in events(folder, "alert")]


def frames_of(path):
    return [r.frame[c.FROM_HOST_BYTES :] for batch in Capture(path) for r in unpack(batch)]


def test_the_demo_raises_its_alerts_and_then_one_stats_event(mobius, tmp_path):
    result = mobius(*DEMO, "-l", "new/folder")
    folder = tmp_path / "new/folder"
    assert (result.status, result.err, sids(folder)) == (0, "", [1000001, 1000002, 1000003])
    assert "3 alerts in" in result.out and "sid 1000002  A shell answers as root" in result.out
    (stats,) = (event["stats"] for event in events(folder, "stats"))
    frames = frames_of(EXAMPLES / "demo.pcap")
    assert stats["decoder"] == {"pkts": len(frames), "bytes": sum(map(len, frames))}
    assert stats["switch"]["forwarded"] == stats["switch"]["received"]
    mobius(*DEMO, "-l", folder)
    assert len(sids(folder)) == 6


def test_bmv2_gives_the_same_alerts(mobius, tmp_path, bmv2):
    for target in ("embedded", "bmv2"):
        assert mobius(*DEMO, "--target", target, "-l", target).status == 0
    assert events(tmp_path / "bmv2", "alert") == events(tmp_path / "embedded", "alert") != []


def test_with_the_lanes_emptied_the_alerts_vanish(mobius, tmp_path, monkeypatch):
    prepare = options.prepare

    def without_patterns(*arguments):
        deployment = prepare(*arguments)
        entries = [entry for entry in deployment.program.entries if entry.table != "lanes"]
        return replace(deployment, program=replace(deployment.program, entries=entries))

    monkeypatch.setattr(options, "prepare", without_patterns)
    assert (mobius(*DEMO).status, sids(tmp_path)) == (0, [])


def test_workers_change_neither_the_alerts_nor_their_order(mobius, tmp_path):
    limited = EVIL.replace(
        "sid:1", "threshold:type threshold,track by_dst,count 7,seconds 9; sid:1"
    )
    frames = [udp(b"evil".ljust(999), (f"10.0.1.{n % 200}", 9), SERVER) for n in range(7000)]
    inputs = ("-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", limited))
    for workers in "13":
        mobius("scan", *inputs, "-l", workers, "--workers", workers, "-w", f"{workers}.pcap")
    assert events(tmp_path / "1", "alert") == events(tmp_path / "3", "alert")
    assert (len(sids(tmp_path / "3")), frames_of(tmp_path / "3.pcap")) == (1000, frames)


def test_rules_drop_only_inline_and_what_is_forwarded_stays_in_order(mobius, tmp_path):
    rules = (
        'drop udp any any -> any any (content:"exact"; sid:1;)\n'
        'drop udp any any -> any any (content:"host"; pcre:"/host[0-9]/"; sid:2;)\n'
    )
    texts = [b"exact", b"host?", b"clean", b"host1"]
    frames = [udp(text, ("10.0.0.9", port)) for port, text in enumerate(texts, 1)]
    inputs = ("-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", rules))
    for flags, kept, action in (([], frames, "allowed"), (["--inline"], frames[1:3], "blocked")):
        mobius("scan", *inputs, *flags, "-w", "out.pcap", "-l", action)
        assert frames_of(tmp_path / "out.pcap") == kept
        assert [e["alert"]["action"] for e in events(tmp_path / action, "alert")] == [action] * 2


def test_variables_and_acl_counters(mobius, tmp_path):
    save(tmp_path / "r", EVIL.replace("-> any", "-> $HOME_NET"))
    save(tmp_path / "p.yaml", "version: 1\nrules: {files: r}\nacl: [{name: udp, protocol: udp}]")
    inputs = ("-r", save(tmp_path / "c", [udp(b"evil")]), "-c", "p.yaml")
    mobius("scan", *inputs, "-l", "default")
    mobius("scan", *inputs, "--var", "HOME_NET=[192.0.2.0/24]")
    assert (sids(tmp_path / "default"), sids(tmp_path)) == ([1], [])
    counted = {"rule": "udp", "packets": 1, "bytes": len(udp(b"evil"))}
    assert events(tmp_path, "stats")[0]["stats"]["acl"] == [counted]
    assert mobius("scan", *inputs, "--var", "HOME_NET").status == 2


def test_bad_and_skipped_rules_do_not_stop_the_others(mobius, tmp_path):
    others = 'alert udp any\nalert sip any any -> any any (sip.uri; content:"x"; sid:2;)\n'
    save(tmp_path / "r", others + EVIL.replace('msg:"evil"', 'msg:"\x1b[2Jevil"'))
    result = mobius("scan", "-r", save(tmp_path / "c", [udp(b"evil")]), "-S", "r")
    assert (result.status, sids(tmp_path)) == (0, [1])
    assert result.err.startswith("mobius: warning: r:1: ")
    assert "1 rule loaded, 1 skipped, 1 bad" in result.out and "\x1b" not in result.out


def test_a_rule_file_with_no_rule_is_warned_of(mobius, tmp_path):
    result = mobius("scan", "-r", save(tmp_path / "c", [udp()]), "-S", save(tmp_path / "r", "# no"))
    assert result.status == 0 and "warning: there is no rule in" in result.err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("-r absent -S r", "absent"),
        ("-r r -S r", "r: "),
        ("-r c -S absent", "absent"),
        ("-r c -S c", "c"),
        ("-r c -c r", "r:1"),
        ("-r c -S r -l c", "c: "),
        ("-r c -S r -w c", "c is also an input"),
        ("-r c -S r -w absent/out", "absent/out"),
    ],
)
def test_bad_input_is_one_line(mobius, tmp_path, words, named):
    save(tmp_path / "r", EVIL)
    capture = save(tmp_path / "c", [udp()])
    result = mobius("scan", *words.split())
    assert (result.status, result.err.count("\n"), frames_of(capture)) == (1, 1, [udp()])
    assert result.err.startswith(f"mobius: {named}")


def test_a_capture_cut_in_a_packet_gives_the_results_so_far(mobius, tmp_path):
    (tmp_path / "c").write_bytes(pcap([udp(b"evil")] * 2)[:-3])
    result = mobius("scan", "-r", "c", "-S", save(tmp_path / "r", EVIL))
    assert (result.status, sids(tmp_path)) == (0, [1]) and "warning" in result.err


@pytest.mark.parametrize("workers", [1, 2])
def test_a_damaged_capture_gives_the_alerts_before_the_damage(mobius, tmp_path, workers):
    (tmp_path / "c").write_bytes(pcap([udp(b"evil")] * 2) + b"\xff" * 99)
    result = mobius("scan", "-r", "c", "-S", save(tmp_path / "r", EVIL), "--workers", workers)
    assert (sids(tmp_path), result.err.count("\n")) == ([1, 1], 1)


def test_a_full_disk_is_a_clear_error(mobius, tmp_path):
    (tmp_path / "eve.json").symlink_to("/dev/full")
    result = mobius(*DEMO)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "eve.json: No space left on device" in result.err


def test_a_closed_pipe_is_a_clear_error_after_the_log_is_complete(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROCESS, *DEMO], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr.count(b"\n"), len(sids(tmp_path))) == (1, 1, 3)
    assert b"standard output" in done.stderr


def test_ctrl_c_leaves_whole_lines(tmp_path):
    command = [*PROCESS, "scan", "-r", "-", "-S", save(tmp_path / "r", EVIL)]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdin.write(pcap([udp(b"evil".ljust(1400))] * 5000))
        process.stdin.flush()
        while not (tmp_path / "eve.json").exists() or not (tmp_path / "eve.json").stat().st_size:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.wait()
        message = process.stderr.read()
    assert process.returncode != 0 and b"interrupted" in message and b"Traceback" not in message
    assert set(sids(tmp_path)) == {1}


def test_a_scan_does_not_load_grpc(tmp_path):
    command = [sys.executable, "-X", "importtime", *PROCESS[1:], *DEMO]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "mobius.host.scan" in imports and "grpc" not in imports


def test_the_version(mobius):
    project = tomllib.loads((EXAMPLES.parent / "pyproject.toml").read_text())["project"]
    assert mobius("--version").out == f"mobius {project['version']}\n"

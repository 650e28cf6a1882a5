"""Nothing of the user's is destroyed, and nothing that Mobius writes is open to others."""

import os
import stat
import subprocess
import sys

import pytest

from support.commands import events, save
from support.rules import Session, rule

FRAMES = Session().up(b"attack").closed()
RULES = rule('content:"attack";')


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "output",
    [
        "in/c",
        "link",
        "rules/a.rules",
        "p.yaml",
        "mine.py",
        "limits",
        "s.yaml",
        "included.yaml",
        "out/fast.log",
    ],
)
def test_no_input_or_log_is_overwritten(mobius, tmp_path, output):
    for folder in ("in", "rules", "out"):
        (tmp_path / folder).mkdir()
    (tmp_path / "link").hardlink_to(save(tmp_path / "in/c", FRAMES))
    files = {
        "rules/a.rules": RULES,
        "p.yaml": "version: 1\nrules: {files: rules, thresholds: limits, suricata_config: s.yaml}\n"
        "plugins: {mine: {use: 'mine.py:Mine'}}",
        "mine.py": "# never loaded",
        "limits": "# none",
        "s.yaml": "include: included.yaml",
        "included.yaml": "vars: {}",
        "out/fast.log": "an earlier alert\n",
        "out/eve.json": "",
    }
    for name, text in files.items():
        save(tmp_path / name, text)
    before = contents(tmp_path)
    result = mobius("scan", "-r", "in", "-c", "p.yaml", "-l", "out", "-w", output)
    assert (result.status, contents(tmp_path)) == (1, before)
    assert f"{output} is also an input" in result.err


def test_the_file_behind_standard_input_is_not_overwritten(tmp_path):
    before = save(tmp_path / "c", FRAMES).read_bytes()
    with (tmp_path / "c").open() as capture:
        command = [sys.executable, "-m", "mobius", "scan", "-r", "-", "-w", "c"]
        done = subprocess.run(command, cwd=tmp_path, stdin=capture, capture_output=True)
    assert (done.returncode, (tmp_path / "c").read_bytes()) == (1, before)


def test_the_capture_plugin_spares_the_files_that_are_being_scanned(mobius, tmp_path):
    (folder := tmp_path / "record").mkdir()
    for number in (1, 2, 3):
        save(folder / f"capture-0000000{number}.pcap", FRAMES)
    before = contents(folder)
    policy = "version: 1\nplugins: {record: {use: capture, options: {keep: 1, size: 100}}}"
    assert mobius("scan", "-r", folder, "-c", save(tmp_path / "p", policy)).status == 0
    assert contents(folder).items() > before.items() and len(contents(folder)) == 4


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/tmp/x"])
@pytest.mark.parametrize("use", ["capture", "streams"])
def test_a_plugins_name_leads_nowhere_outside_the_log_folder(mobius, tmp_path, name, use):
    policy = save(tmp_path / "p", f"version: 1\nplugins: {{'{name}': {{use: {use}}}}}")
    mobius("scan", "-r", save(tmp_path / "c", FRAMES), "-c", policy, "-l", "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "out", "p"]
    assert len(contents(tmp_path / "out")) == 3


def test_what_is_written_is_closed_to_other_users(mobius, tmp_path):
    plugins = "{rules: {use: rules, next: [c, s]}, c: {use: capture}, s: {use: streams}}"
    inputs = ["-r", save(tmp_path / "c", FRAMES), "-S", save(tmp_path / "r", RULES)]
    policy = save(tmp_path / "p", f"version: 1\nplugins: {plugins}")
    umask = os.umask(0)
    try:
        mobius("scan", *inputs, "-c", policy, "-l", "out", "-w", "out/w.pcap")
        mobius("streams", "-r", "c", "-o", "out/streams")
    finally:
        os.umask(umask)
    written = [tmp_path / "out", *(tmp_path / "out").rglob("*")]
    modes = sorted(stat.S_IMODE(path.stat().st_mode) for path in written)
    assert modes == [0o640] * 6 + [0o750] * 4


@pytest.mark.parametrize("words", [["src", "port", "9"], ["--filter", "src port 9"]])
def test_captures_may_repeat_and_be_filtered(mobius, tmp_path, words):
    others = save(tmp_path / "d", Session(("10.0.0.9", 9)).up(b"attack").frames)
    inputs = ["-r", save(tmp_path / "c", FRAMES), "-r", others, "-S", save(tmp_path / "r", RULES)]
    assert "left out by the filter: 8 packets" in mobius("scan", *inputs, *words).out
    assert [event["src_port"] for event in events(tmp_path, "alert")] == [9]


def test_a_second_capture_without_its_flag_is_not_taken_for_a_filter(mobius, tmp_path):
    result = mobius(
        "scan", "-r", *(save(tmp_path / name, FRAMES).name for name in ("a.pcap", "b.pcap"))
    )
    assert result.status == 2 and "repeat -r" in result.err

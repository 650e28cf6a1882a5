"""`--p4 DIR`, the exercise, and the packet tests' plugin outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mobius.labs.exercise import GAP
from support.commands import events, save
from support.rules import Session

ROOT = Path(__file__).parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-q"]
LIMIT = "version: 1\nstart: limit\npolicies: {{limit: {{custom: {{{}}}, match: drop}}}}"


@pytest.fixture
def scan(mobius, tmp_path, monkeypatch):
    save(tmp_path / "in.pcap", [Session(("10.0.0.1", port)).frames[0] for port in range(1, 6)])

    def run(*words, custom="action: syn_limit, most: 2"):
        save(tmp_path / "p.yaml", LIMIT.format(custom))
        return mobius("scan", "-r", "in.pcap", "-c", "p.yaml", *words)

    return run


@pytest.fixture
def copy(mobius, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert "now has a copy" in mobius("lab", "--p4", "copy").out
    return tmp_path / "copy"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_unchanged_copy_needs_no_compiler_and_has_no_new_action(scan, copy, mobius, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert mobius("lab", "--p4", copy).out == f"{copy} compiles.\n"
    assert "policy_memory has no action 'syn_limit'; see --p4" in scan("--p4", copy).err
    edit(copy / "v1model/mobius.p4", "// Mobius", "// My")
    assert "--p4 needs p4c-bm2-ss on PATH" in scan("--p4", copy).err
    assert "none has no v1model/mobius.p4" in scan("--p4", "none").err


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("constants", "CPU_PORT 510", "CPU_PORT 64", "CPU_PORT must stay 510"),
        ("host_headers", "bit<32> argument", "bit<64> argument", "must stay as this release's"),
    ],
)
def test_what_the_workers_are_built_with_may_not_change(scan, copy, name, old, new, message):
    edit(copy / f"shared/{name}.p4", old, new)
    result = scan("--p4", copy)
    assert result.status == 1 and message in result.err


def test_p4c_s_errors_are_shown_in_the_student_s_own_file(mobius, tmp_path, monkeypatch):
    if not shutil.which("p4c-bm2-ss"):
        pytest.skip("NOT RUN: needs p4c-bm2-ss on PATH")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert GAP in mobius("lab", "policy", "--p4", "work").out
    edit(tmp_path / "work" / GAP, "matched = 0;", "matched = 0")
    result = mobius("lab", "--p4", "work")
    assert result.status == 1 and re.search(rf"work/{GAP}\(\d+\).*syntax error", result.err)
    assert not any((tmp_path / "cache/mobius/p4").iterdir())


def test_the_manual_s_packet_test_runs_in_a_folder_of_its_own(mininet, tmp_path):
    (test,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/packet-tests.md").read_text(), re.S)
    save(tmp_path / "test_telnet.py", test)
    said = subprocess.check_output([*PYTEST, "-p", "mobius.testing"], cwd=tmp_path, text=True)
    assert "1 passed" in said


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_the_solution_passes_the_exercise_s_tests(request, mininet, solution, target):
    if target == "bmv2":
        request.getfixturevalue("bmv2")
    command = [*PYTEST, solution.name, "--target", target]
    assert "4 passed" in subprocess.check_output(command, cwd=solution.parent, text=True)


@pytest.mark.timeout(1200)
def test_a_scan_runs_the_solution_from_the_cache(scan, solution, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    assert scan("--p4", solution).status == 0
    assert events(tmp_path, "stats")[0]["stats"]["switch"]["dropped"]["policy"]["packets"] == 3
    wrong = scan("--p4", solution, custom="action: syn_limit, least: 2")
    assert wrong.status == 1 and "'syn_limit' takes most, " in wrong.err

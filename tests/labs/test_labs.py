"""Each lab does what its page shows, and leaves nothing behind."""

import os
import re
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from bench._live import until
from mobius.labs.catalog import LABS

PAGES = Path(__file__).parents[2] / "docs/labs"
PROMPT = "mininet> "
LAB = [sys.executable, "-m", "mobius", "lab"]


def steps(text):
    """Each command, and the lines after it."""
    parts = (part.splitlines() for part in text.split(PROMPT)[1:])
    return [(command, lines) for command, *lines in parts]


def page(name):
    text = (PAGES / f"{name}.md").read_text()
    return steps("".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL)))


def shows(expected, line):
    """`...` is any text, and columns may be wider."""
    pattern = ".*".join(re.escape(part) for part in " ".join(expected.split()).split("..."))
    return re.fullmatch(pattern, " ".join(line.split()))


@pytest.fixture
def marked(mininet, monkeypatch):
    """Lists the processes that the test starts, however far down."""
    mark, interfaces = uuid.uuid4().hex, os.listdir("/sys/class/net")  # noqa: PTH208
    monkeypatch.setenv("LAB_TEST", mark)

    def processes():
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [environment.parent.name] * (mark.encode() in environment.read_bytes())
        return found

    yield processes
    until(lambda: not processes(), "the lab's processes to end")
    assert os.listdir("/sys/class/net") == interfaces  # noqa: PTH208


ON_BMV2 = ("chains", "streams", "sensor")


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, "embedded") for name, lab in LABS.items() if not lab.is_exercise),
        *((name, "bmv2") for name in ON_BMV2),
    ],
)
def test_a_lab_follows_its_page(request, marked, name, target):
    follow_page(request, name, target)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_the_solved_exercise_follows_its_page(request, solution, marked, target):
    follow_page(request, "policy", target, "--p4", solution)


def follow_page(request, name, target, *words):
    if target == "bmv2":
        request.getfixturevalue("bmv2")
    if lacking := [each for each in LABS[name].programs if not shutil.which(each)]:
        pytest.skip(f"NOT RUN: needs {', '.join(lacking)}")
    script = "".join(f"{command}\n" for command, _ in page(name))
    output = subprocess.check_output(
        [*LAB, name, "--target", target, *words], input=script, text=True
    )
    for (command, expected), (_, lines) in zip(page(name), steps(output), strict=True):
        remaining = iter(lines)
        for each in expected:
            assert any(shows(each, line) for line in remaining), (command, each, lines)


@pytest.mark.parametrize("name", LABS)
def test_a_page_has_the_commands_that_its_lab_suggests(name):
    suggested = {command for _, *commands in LABS[name].things_to_try for command in commands}
    assert suggested <= {command for command, _ in page(name)}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_lab_leaves_nothing(marked, ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*LAB, "streams"], text=True, **pipes) as lab:
        assert any(line.startswith("Leave with") for line in lab.stdout)
        assert len(marked()) > 5
        lab.send_signal(ending)
        assert lab.wait() != 0


def test_what_is_missing_is_named(mobius, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    result = mobius("lab", "cluster")
    assert result.status == 1
    assert all(word in result.err for word in ("root", "mininet", "suricata"))

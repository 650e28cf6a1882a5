import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mobius.labs.exercise import GAP, copy_exercise

HERE = Path(__file__).parent
CACHE = {"XDG_CACHE_HOME": str(HERE.parents[1] / "build/cache")}
_SOLUTION = pytest.StashKey()


def pytest_collection_finish(session):
    """The solution takes minutes to compile, so that runs beside the tests that come first."""
    config = session.config
    is_wanted = any("solution" in item.fixturenames for item in session.items)
    if is_wanted and shutil.which("p4c-bm2-ss") and not config.option.collectonly:
        scratch = tempfile.TemporaryDirectory()
        folder = Path(scratch.name, "solution")
        copy_exercise(folder)
        shutil.copyfile(HERE / "solution.p4", folder / GAP)
        command = [sys.executable, "-m", "mobius", "lab", "--p4", folder]
        compiler = subprocess.Popen(
            command, env=os.environ | CACHE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        config.stash[_SOLUTION] = folder, compiler
        config.add_cleanup(scratch.cleanup)
        config.add_cleanup(
            lambda: compiler.poll() is None and os.killpg(compiler.pid, signal.SIGKILL)
        )


@pytest.fixture
def solution(pytestconfig, monkeypatch):
    """The folder of the lab `policy`, solved and compiled."""
    if _SOLUTION not in pytestconfig.stash:
        outcome = pytest.fail if os.environ.get("REQUIRE_BMV2") == "1" else pytest.skip
        outcome("NOT RUN: needs p4c-bm2-ss on PATH")
    folder, compiler = pytestconfig.stash[_SOLUTION]
    assert compiler.wait() == 0
    monkeypatch.setenv(*next(iter(CACHE.items())))
    return folder

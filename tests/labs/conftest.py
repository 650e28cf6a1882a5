import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mobius.labs.exercise import GAP, copy_exercise

HERE = Path(__file__).parent
CACHE = {"XDG_CACHE_HOME": str(HERE.parents[1] / "build/cache")}


@pytest.fixture(scope="module")
def compiled_solution(p4c, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exercise") / "solution"
    copy_exercise(folder)
    shutil.copyfile(HERE / "solution.p4", folder / GAP)
    command = [sys.executable, "-m", "mobius", "lab", "--p4", folder]
    with (HERE / "solution.p4").open() as lock:  # a second test process waits for the cache
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(command, env=os.environ | CACHE, stdout=subprocess.DEVNULL, check=True)
    return folder


@pytest.fixture
def solution(compiled_solution, monkeypatch):
    """The folder of the lab `policy`, solved and compiled."""
    monkeypatch.setenv(*next(iter(CACHE.items())))
    return compiled_solution

"""The PTF suite on each software switch, in Mininet."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(600)
@pytest.mark.parametrize("target", ["embedded", "bmv2"])
def test_the_ptf_suite(request, mininet, target):
    if target == "bmv2":
        request.getfixturevalue("bmv2")
    command = [
        sys.executable,
        "-m",
        "mobius.topologies.network",
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "ptf",
    ]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=os.environ | {"TARGET": target}
    )
    assert done.returncode == 0

import os
import subprocess
import sys

import pytest

from scripts import compile_tofino
from scripts.compile_p4 import PIPELINE, ROOT


@pytest.mark.parametrize("program", compile_tofino.PROGRAMS)
def test_the_committed_p4info_was_compiled_from_these_sources(program):
    stored = (PIPELINE / f"tna_{program}.sha256").read_text()
    assert stored == compile_tofino.source_hash(program), "run `make tofino`"


def test_python_has_the_sizes():
    stored = (PIPELINE / "tna_constants.py").read_text()
    assert stored == compile_tofino.tna_constants(), "run `make tofino`"


def test_without_the_compiler_the_script_says_so_and_fails(tmp_path):
    command = [sys.executable, "-m", "scripts.compile_tofino"]
    environment = os.environ | {"PATH": str(tmp_path)}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (result.returncode, "p4c-barefoot is not on PATH" in result.stderr) == (1, True)

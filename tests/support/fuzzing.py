"""Runs a fuzzer of fuzz/ under ASan and UBSan: on seeds alone, or driven by libFuzzer."""

import os
import subprocess
from pathlib import Path

import pytest

from mobius.embedded.translate import build

ROOT = Path(__file__).parents[2]
SECONDS = os.environ.get("FUZZ_SECONDS")
VECTORS = [flag for flag in build._flags() if flag.startswith("-march")]
_CHECKS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]


def long_run(test):
    """Marks a test that runs only when FUZZ_SECONDS is set."""
    skip = pytest.mark.skipif(not SECONDS, reason="set FUZZ_SECONDS for a long run")
    return skip(pytest.mark.timeout(0)(test))


def replay(folder, sources, seeds, options=()):
    """Run each seed once."""
    run_seeds(build_replayer(folder, sources, options), folder, seeds)


def build_replayer(folder, sources, options=()):
    """`sources` are relative to the repository; `options` go to g++."""
    return _build(folder, "g++", [*sources, "fuzz/replay.cpp"], options)


def run_seeds(fuzzer, folder, seeds):
    names = _write(folder / "seeds", seeds)
    done = subprocess.run([fuzzer, *names], cwd=folder / "seeds", capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1:]) == (0, names[-1:]), done.stderr


def explore(folder, sources, seeds, options=(), longest=4096):
    """Let libFuzzer mutate the seeds for FUZZ_SECONDS. What it finds is left in `folder`."""
    _write(folder / "seeds", seeds)
    compiler = os.environ.get("CLANG", "clang++")
    own = ["-O1", "-g1", "-fsanitize=fuzzer", "-fsanitize-ignorelist=fuzz/ignored.txt"]
    fuzzer = _build(folder, compiler, sources, [*own, *options])
    limits = [f"-max_total_time={SECONDS}", "-timeout=60", f"-max_len={longest}"]
    # The entropic schedule would take most of the time.
    assert subprocess.run([fuzzer, *limits, "-entropic=0", "seeds"], cwd=folder).returncode == 0


def _write(folder, seeds):
    folder.mkdir()
    for number, seed in enumerate(seeds):
        (folder / str(number)).write_bytes(seed)
    return sorted(file.name for file in folder.iterdir())


def _build(folder, compiler, sources, options):
    # As one unit, so that the standard headers are compiled once.
    (folder / "all.cpp").write_text("".join(f'#include "{ROOT / name}"\n' for name in sources))
    command = [compiler, "-std=c++20", "-Inative", "-Ip4src", *_CHECKS, folder / "all.cpp"]
    subprocess.run([*command, *options, "-o", folder / "fuzzer"], cwd=ROOT, check=True)
    return folder / "fuzzer"

"""Translates a program and compiles it."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .checks import ProgramError
from .emit import emit
from .manifest import Manifest
from .reader import read_program
from .rounds import find_rounds
from .sweeps import find_sweeps

LIBRARY = "program.so"
MANIFEST = "manifest.json"
_FLAGS = ("-std=c++20", "-O3", "-w", "-fPIC", "-fvisibility=hidden", "-fno-exceptions")
_X86_64_V3 = {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"}


@cache
def _flags() -> tuple[str, ...]:
    with Path("/proc/cpuinfo").open() as lines:
        features = next((line.split() for line in lines if line.startswith("flags")), [])
    return (*_FLAGS, "-march=x86-64-v3") if _X86_64_V3.issubset(features) else _FLAGS


def translate(source: bytes) -> tuple[str, Manifest]:
    try:
        program = read_program(source)
        find_sweeps(program)
        find_rounds(program)
        return emit(program), program.manifest
    except RecursionError as error:
        raise ProgramError("it is nested too deeply") from error


def fingerprint(source: bytes, include: Path) -> str:
    """Names a build: it changes with the program, the translator, the headers and the processor."""
    digest = hashlib.sha256(source + " ".join(_flags()).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")) + sorted(include.glob("*.hpp")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:32]


def _run(command: list[str], directory: str) -> None:
    try:
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise ProgramError(f"it needs a C++ compiler, and {command[0]} is missing") from error
    if result.returncode:
        errors = (line for line in result.stderr.splitlines() if "error" in line)
        raise ProgramError(f"{command[0]} failed: {next(errors, result.returncode)}")


def build(source: bytes, include: Path, directory: Path) -> None:
    """Make `directory`, whole or not at all, even if others are making it too."""
    cxx, manifest = translate(source)
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
        made = Path(scratch, "made")
        made.mkdir()
        (made / MANIFEST).write_text(json.dumps(manifest))
        # With relative names and a separate link, a compiler cache knows the program anywhere.
        for header in include.glob("*.hpp"):
            shutil.copyfile(header, Path(scratch, header.name))
        Path(scratch, "program.cpp").write_text(cxx)
        _run([*compiler, *_flags(), "-c", "program.cpp"], scratch)
        _run([*compiler, "-shared", "program.o", f"-omade/{LIBRARY}"], scratch)
        try:
            made.rename(directory)
        except OSError:
            if not (directory / LIBRARY).exists():
                raise

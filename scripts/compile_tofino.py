"""`make tofino`: compiles and assembles the TNA programs, and says what each takes of Tofino 1."""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scripts.compile_p4 import PIPELINE, ROOT, SOURCES, constants_module

COMPILER, ASSEMBLER = "p4c-barefoot", "bfas"
PROGRAMS = "broker", "searcher"
OUTPUT = ROOT / "build/tofino"
STAGES = 12
_BLOCKS_OF_A_STAGE = {"SRAM": 80, "map RAM": 48, "TCAM": 24, "stateful ALU": 4, "table": 16}
_CONTAINERS = {"B": (8, 64), "H": (16, 96), "W": (32, 64)}
# p4c 1.2.5.16 does not say which bits of a stateful ALU's output these take. If a word takes that
# output too, bfas assumes all: "action bus slice (0..31) can't fit in a single slot".
_SALU_INTO_HALF = re.compile(r"- set H\d+\((\d+)\.\.(\d+)\), \S+\$salu\.[\w.]+$", re.MULTILINE)


def preprocessed(program: str, loop_ports: int, architecture: str = "") -> str:
    """With `architecture` in place of tna.p4."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "core.p4").touch()
        Path(folder, "tna.p4").write_text(architecture)
        command = ["cpp", "-P", "-undef", "-nostdinc", "-x", "c", "-I", folder]
        command += [f"-DLOOP_PORTS={loop_ports}", f"{program}.p4"]
        return subprocess.check_output(command, cwd=SOURCES / "tna", text=True)


def source_hash(program: str) -> str:
    """Of the tokens that the compiler reads, so that few changes need this compiler."""
    tokens = re.findall(r"\w+|\S", preprocessed(program, loop_ports=2))
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest() + "\n"


def tna_constants() -> str:
    return constants_module("tna/sizes.p4", "make tofino")


def _includes(compiler: Path, name: str) -> str:
    """For a compiler that is installed, or still in its build tree."""
    for parent in compiler.parents:
        for place in ("share/p4c/p4include", "backends/tofino/bf-p4c/p4include", "p4include"):
            if (parent / place / name).exists():
                return f"-I{parent / place}"
    sys.exit(f"{name} is not where {compiler} should have it")


def compile_tna(compiler: Path, program: str, loop_ports: int) -> None:
    folder = OUTPUT / program
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command: list[str | Path] = [compiler, "--target", "tofino", "--arch", "tna", "-g"]
    command += ["-D__TARGET_TOFINO__=1", f"-DLOOP_PORTS={loop_ports}", "-o", folder]
    command += [_includes(compiler, name) for name in ("tna.p4", "core.p4")]
    command += ["--p4runtime-files", folder / "p4info.txtpb", "--p4runtime-force-std-externs"]
    command += ["--bf-rt-schema", folder / "bfrt.json", f"{program}.p4"]
    subprocess.run(command, cwd=SOURCES / "tna", check=True)


def assemble(program: str) -> None:
    assembly = OUTPUT / program / f"pipe/{program}.bfa"
    text = assembly.read_text()
    parser = text.partition("\nparser ingress")[2].partition("\ndeparser")[0]
    if not re.search(r"match: \[ *(byte|half)", parser):
        sys.exit(f"this {COMPILER} leaves every select out of a parser; it needs pull request 5753")
    assembly.write_text(_SALU_INTO_HALF.sub(lambda m: f"{m[0]}(0..{int(m[2]) - int(m[1])})", text))
    command = [
        ASSEMBLER,
        "--no-warn",
        "--target",
        "tofino",
        "-o",
        str(assembly.parent),
        str(assembly),
    ]
    subprocess.run(command, check=True)


def resources(program: str) -> dict[str, tuple[int, int]]:
    """What is used and what there is, by the compiler's own logs."""
    logs = OUTPUT / program / "pipe/logs"
    stages = json.loads((logs / "resources.json").read_text())["resources"]["mau"]["mau_stages"]
    blocks = Counter[str]()
    for stage in stages:
        blocks["SRAM"] += len(stage["rams"]["srams"])
        blocks["map RAM"] += len(stage["map_rams"]["maprams"])
        blocks["TCAM"] += len(stage["tcams"]["tcams"])
        blocks["stateful ALU"] += len(stage["meter_alus"]["meters"])
        blocks["table"] += len(stage["logical_tables"]["ids"])
    used = [stage["stage_number"] for stage in stages if stage["logical_tables"]["ids"]]
    table = {"stages": (max(used) + 1, STAGES)}
    table |= {f"{name}s": (blocks[name], STAGES * n) for name, n in _BLOCKS_OF_A_STAGE.items()}
    allocation = (logs.parent / f"{program}.bfa").read_text().partition("\nparser ")[0]
    for letter, (bits, count) in _CONTAINERS.items():
        names = set(re.findall(rf"\b{letter}\d+\b", allocation))
        table[f"{bits}-bit PHV containers"] = len(names), count
    return table


def finish(program: str, loop_ports: int) -> None:
    """Assembles the compiler's output, and writes what the package keeps of it."""
    from mobius.runtime import tofino

    folder, table = OUTPUT / program, resources(program)
    print(f"The {program}")
    for name, (used, there) in table.items():
        print(f"  {name:<22}{used:>5} of {there:<4} {used / there:>4.0%}")
    if any(used > there for used, there in table.values()):
        sys.exit(f"the {program} does not fit")
    assemble(program)
    (PIPELINE / f"tna_{program}.txtpb").write_text((folder / "p4info.txtpb").read_text())
    (PIPELINE / f"tna_{program}.sha256").write_text(source_hash(program))
    manifest = tofino.manifest(folder, program, loop_ports)
    (folder / tofino.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    print(f"It fits and assembles: {folder.relative_to(ROOT)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loop-ports", type=int, choices=range(1, 17), default=1, metavar="N")
    parser.add_argument("--only", choices=PROGRAMS)
    given = parser.parse_args()
    compiler = shutil.which(COMPILER)
    if not compiler or not shutil.which(ASSEMBLER):
        absent = ASSEMBLER if compiler else COMPILER
        sys.exit(f"{absent} is not on PATH; build p4c with -DENABLE_TOFINO=ON")
    (PIPELINE / "tna_constants.py").write_text(tna_constants())
    try:
        for program in [given.only] if given.only else PROGRAMS:
            loop_ports = given.loop_ports if program == "searcher" else 0
            compile_tna(Path(compiler).resolve(), program, loop_ports)
            finish(program, loop_ports)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main()

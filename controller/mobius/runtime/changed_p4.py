"""A user's changed copy of p4src/, compiled with p4c."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import text_format

from mobius._shared.messages import p4i
from mobius.embedded import StatusError
from mobius.embedded.programs import compile_program
from mobius.errors import MobiusError
from mobius.runtime.pipeline import Pipeline, v1model

SOURCES = Path(__file__).parents[1] / "pipeline" / "p4src"
PARTS = ("shared", "v1model")
_TOP, _CONSTANTS, _HOST_HEADERS = (
    "v1model/mobius.p4",
    "shared/constants.p4",
    "shared/host_headers.p4",
)
_P4C = "p4c-bm2-ss"
_PROGRAM, _P4INFO = "program.json", "p4info.txtpb"


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()


def copy_sources(folder: Path) -> None:
    for part in PARTS:
        shutil.copytree(SOURCES / part, folder / part, copy_function=shutil.copyfile)


def compile_p4(folder: Path, *, for_embedded: bool = False) -> Pipeline:
    """p4c's own messages go to standard error. `for_embedded` also builds its native code."""
    if not (folder / _TOP).is_file():
        raise MobiusError(
            f"{folder} has no {_TOP}; `mobius lab --p4 NEW_DIR` makes a copy to change"
        )
    if (digest := _digest(folder)) == _digest(SOURCES):
        return v1model()
    _check_what_hosts_share(folder)
    cached = cache_home() / "mobius" / "p4" / digest
    if not cached.exists():
        _run_p4c(folder, cached)
    p4info = text_format.Parse((cached / _P4INFO).read_text(), p4i.P4Info())
    _check_what_is_written(folder, p4info)
    pipeline = Pipeline(p4info, (cached / _PROGRAM).read_bytes())
    if for_embedded:  # which would otherwise do it while its controller waits
        try:
            compile_program(pipeline.device_config)
        except StatusError as error:
            raise MobiusError(f"{folder}: {error.message}") from None
    return pipeline


def _digest(folder: Path) -> str:
    """Of the .p4 files, which may include each other from anywhere in the folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("**/[!.]*.p4")):
        name = path.relative_to(folder)
        if len(name.parts) == 1 or not name.parts[0].startswith("tna"):
            digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _check_what_hosts_share(folder: Path) -> None:
    """The workers and the controller were built with Mobius's own constants and headers."""

    def code(path: Path) -> str:
        text = path.read_text("utf-8-sig", errors="replace")
        return re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL)

    own, theirs = (
        dict(re.findall(r"#define\s+(\w+)[ \t]+(\w+)", code(each / _CONSTANTS)))
        for each in (SOURCES, folder)
    )
    for name, value in own.items():
        if theirs.get(name) != value:
            message = f"{name} must stay {value}, as this release's hosts are built with that"
            raise MobiusError(f"{folder / _CONSTANTS}: {message}")
    if "".join(code(folder / _HOST_HEADERS).split()) != "".join(
        code(SOURCES / _HOST_HEADERS).split()
    ):
        raise MobiusError(f"{folder / _HOST_HEADERS} must stay as this release's hosts read it")


def _check_what_is_written(folder: Path, p4info: p4i.P4Info) -> None:
    def outline(info: p4i.P4Info) -> dict[str, object]:
        actions = {each.preamble.id: each for each in info.actions}
        parts: dict[str, object] = {
            f"the counter {c.preamble.alias}": c.size for c in info.counters
        }
        for table in info.tables:
            name = f"the table {table.preamble.alias}"
            parts[name] = sorted((field.name, field.match_type) for field in table.match_fields)
            for action in (actions[ref.id] for ref in table.action_refs if not ref.scope):
                short = action.preamble.name.rpartition(".")[2]
                parts[f"the action {short} of {name}"] = sorted(p.name for p in action.params)
        return parts

    theirs = outline(p4info)
    for part, shape in outline(v1model().p4info).items():
        if theirs.get(part) != shape:
            raise MobiusError(f"{folder}: the controller needs {part} as it is in Mobius's own P4")


def _run_p4c(folder: Path, cached: Path) -> None:
    if not shutil.which(_P4C):
        raise MobiusError(f"--p4 needs {_P4C} on PATH; see https://github.com/p4lang/p4c")
    print(f"mobius: compiling {folder}, which takes a few minutes the first time", file=sys.stderr)
    cached.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
        (made := Path(scratch, "made")).mkdir()
        outputs = ["-o", made / _PROGRAM, "--p4runtime-files", made / _P4INFO]
        command = [_P4C, folder.absolute() / _TOP, *outputs]
        if subprocess.run([*map(str, command)], stdin=subprocess.DEVNULL).returncode:
            raise MobiusError(f"{_P4C} could not compile {folder}")
        if _digest(folder) != cached.name:
            raise MobiusError(f"{folder} was changed while it was being compiled; try again")
        if not cached.exists():  # another run may have been quicker
            made.rename(cached)

"""`mobius lab`"""

import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.output import columns, say
from mobius.cli import options
from mobius.errors import MobiusError
from mobius.labs.catalog import LABS
from mobius.labs.exercise import GAP, copy_exercise
from mobius.runtime.changed_p4 import compile_p4, copy_sources
from mobius.topologies import network

app = typer.Typer()


def _copy(folder: Path, *, as_exercise: bool) -> list[str]:
    if not as_exercise:
        copy_sources(folder)
        return [f"{folder} now has a copy of the P4. Start at v1model/mobius.p4."]
    copy_exercise(folder)
    return [
        f"{folder} now has a copy of the P4, with a gap in {GAP}.",
        "Fill it, check it with `pytest` in that folder, and give this command again.",
    ]


@app.command()
def lab(
    name: Annotated[str | None, typer.Argument(help="Without one, the labs are listed.")] = None,
    target: options.TargetOption = options.Software.EMBEDDED,
    p4: Annotated[
        Path | None,
        typer.Option(
            "--p4",
            metavar="DIR",
            help="A changed copy of p4src/, to compile and run. A new DIR is given a copy.",
        ),
    ] = None,
) -> None:
    """Open a Mininet prompt, with a switch, its controller and hosts running."""
    if name is not None and name not in LABS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(LABS)}", param_hint="NAME")
    if p4 and not (p4.is_file() or (p4.exists() and any(p4.iterdir()))):
        say(_copy(p4, as_exercise=bool(name and LABS[name].is_exercise)))
        return
    if name is None:
        if p4:
            compile_p4(p4, for_embedded=target == "embedded")
        listed = columns([(name, lab.summary) for name, lab in LABS.items()], indent="")
        say([f"{p4} compiles."] if p4 else listed)
        return
    if LABS[name].is_exercise and not p4:
        raise typer.BadParameter(f"the lab {name} needs a folder to work in", param_hint="--p4")
    programs = [*LABS[name].programs, *(["simple_switch_grpc"] if target == "bmv2" else [])]
    if lacking := network.missing() + [each for each in programs if not shutil.which(each)]:
        raise MobiusError(f"the lab {name} needs {', '.join(lacking)}")
    if p4:
        compile_p4(p4, for_embedded=target == "embedded")

    # This process stays outside, to take signals: `unshare` ignores them.
    python = [sys.executable, "-P", "-m"]
    inside = [*python, "mobius.topologies.network", *python, "mobius.labs.session", name, target]
    inside += [str(p4.absolute())] if p4 else []
    child = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *inside])
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: child.kill())
    signal.signal(signal.SIGINT, lambda *_: None if sys.stdin.isatty() else child.kill())
    raise typer.Exit(1 if child.wait() else 0)

"""`mobius lab`"""

import shutil
import signal
import subprocess
import sys
from typing import Annotated

import typer

from mobius._shared.output import columns, say
from mobius.cli import options
from mobius.errors import MobiusError
from mobius.labs.catalog import LABS
from mobius.topologies import network

app = typer.Typer()


@app.command()
def lab(
    name: Annotated[str | None, typer.Argument(help="Without one, the labs are listed.")] = None,
    target: options.TargetOption = options.Software.EMBEDDED,
) -> None:
    """Open a Mininet prompt, with a switch, its controller and hosts running."""
    if name is None:
        say(columns([(name, lab.summary) for name, lab in LABS.items()], indent=""))
        return
    if name not in LABS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(LABS)}", param_hint="NAME")
    programs = [*LABS[name].programs, *(["simple_switch_grpc"] if target == "bmv2" else [])]
    if lacking := network.missing() + [each for each in programs if not shutil.which(each)]:
        raise MobiusError(f"the lab {name} needs {', '.join(lacking)}")

    # This process stays outside, to take signals: `unshare` ignores them.
    python = [sys.executable, "-P", "-m"]
    inside = [*python, "mobius.topologies.network", *python, "mobius.labs.session", name, target]
    child = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *inside])
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: child.kill())
    signal.signal(signal.SIGINT, lambda *_: None if sys.stdin.isatty() else child.kill())
    raise typer.Exit(1 if child.wait() else 0)

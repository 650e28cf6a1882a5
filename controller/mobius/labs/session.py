"""Builds a lab and opens its prompt. `mobius lab` runs this module in namespaces of its own."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mininet.topo import Topo

from mobius._shared.output import say
from mobius.errors import MobiusError, printable
from mobius.labs.catalog import LABS, Lab
from mobius.labs.prompt import Prompt
from mobius.runtime.changed_p4 import cache_home
from mobius.topologies import network

_FOLDER = Path("/run/lab")
_FILES = Path(__file__).parent / "files"
_START_SECONDS = 180
_RUN = ["run", "--inline", "-i", "s1-eth1", "-i", "s1-eth2"]
_WORKER_MTU = 1600  # with room for the host header


def _move_in(name: str) -> None:
    """All that the lab writes goes to a file system that only it sees, and that ends with it."""
    if not network.is_isolated():
        raise MobiusError("run this as `mobius lab NAME`")
    subprocess.run(["mount", "-t", "tmpfs", "lab", _FOLDER.parent], check=True)
    (_FOLDER / "bin").mkdir(parents=True)
    for file in [*_FILES.glob("*.py"), *(_FILES / name).glob("*.*")]:
        shutil.copy(file, _FOLDER)
    for command, words in {"python3": [], "mobius": ["-P", "-m", "mobius"]}.items():
        script = _FOLDER / "bin" / command
        script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *words])} "$@"\n')
        script.chmod(0o755)
    os.chdir(_FOLDER)
    for variable in list(os.environ):
        if variable.lower().endswith("_proxy") or variable == "MOBIUS_SOCKET":
            del os.environ[variable]
    os.environ |= {"PATH": f"{_FOLDER}/bin:{os.environ['PATH']}"}
    os.environ["XDG_CACHE_HOME"] = str(cache_home())  # it has the compiled copy of the P4
    os.environ |= {"HOME": str(_FOLDER), "TMPDIR": str(_FOLDER.parent)}


def _topology(lab: Lab, uses_run: bool) -> Topo:
    topology = Topo()
    switch = (
        topology.addHost("s1", inNamespace=False, ip=None) if uses_run else topology.addSwitch("s1")
    )
    for port in (1, 2):
        topology.addLink(switch, topology.addHost(f"h{port}", ip=f"10.0.0.{port}"), port, 0)
    for port in lab.sensors:
        topology.addLink(switch, topology.addHost(f"sensor{port}", ip=None), port, 0)
    if lab.workers:
        cores = topology.addHost("cores", inNamespace=False, ip=None)
        for port in lab.workers:
            topology.addLink(switch, cores, port, port, mtu=_WORKER_MTU)
    return topology


class _Started:
    """A program in the background. The end of the lab's namespaces ends it."""

    def __init__(self, name: str, words: list[str], ready: Callable[[], bool], node: Any) -> None:
        self._name, self._ready, self._log = name, ready, Path(f"{name}.log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                ["mnexec", "-a", str(node.pid), *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the prompt
            )

    def wait(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise MobiusError(f"{self._name} did not start: {last or 'it says nothing'}")
            time.sleep(0.1)


def _daemon(words: list[str], switch: Any) -> _Started:
    def ready() -> bool:
        asked = subprocess.run(["mobius", "ctl", "stats", "--json"], capture_output=True)
        if asked.returncode:
            return False
        stats = json.loads(asked.stdout)
        states = {each["state"] for each in stats["switches"] + stats["workers"]}
        return states <= {"primary", "running"}

    return _Started(words[0], ["mobius", *words, "-c", "policy.yaml"], ready, switch)


def _serve(lab: Lab, switch: Any, target: str, p4: str | None) -> list[str]:
    words = ["serve", "--switch", switch.process.address, "--target", target]
    words += [f"--worker={port}@cores-eth{port}" for port in lab.workers]
    return words + ([f"--p4={p4}"] if p4 else [])


def _server(host: Any, port: int, command: str) -> _Started:
    def ready() -> bool:
        return bool(host.cmd(f"ss -Hltn sport = :{port}").strip())

    return _Started(f"server{port}", command.split(), ready, host)


def _sensor(host: Any) -> _Started:
    def ready() -> bool:
        return "engine started" in Path(f"{host.name}.log").read_text().lower()

    Path(host.name).mkdir()
    words = ["suricata", "-c", "suricata.yaml", "-S", "lab.rules", "-l", host.name]
    return _Started(host.name, [*words, f"--af-packet={host.defaultIntf()}"], ready, host)


def _introduction(name: str, lab: Lab) -> Iterator[str]:
    yield from (lab.summary, f"Its files are in {_FOLDER}, until you leave. Three things to try:")
    for number, (purpose, *commands) in enumerate(lab.things_to_try, 1):
        yield from ("", f"{number}. {purpose}", *(f"     {command}" for command in commands))
    yield from ("", f"Leave with exit, Ctrl-D or Ctrl-C. More is in docs/labs/{name}.md.")


def _run(name: str, target: str, p4: str | None = None) -> None:
    lab = LABS[name]
    _move_in(name)
    uses_run = lab.uses_run and target == "embedded" and not p4
    with network.running(_topology(lab, uses_run), target) as net:
        programs = [_daemon(_RUN if uses_run else _serve(lab, net["s1"], target, p4), net["s1"])]
        programs += [_server(net["h2"], port, command) for port, command in lab.servers.items()]
        programs += [_sensor(net[f"sensor{port}"]) for port in lab.sensors]
        for program in programs:
            program.wait()
        say(_introduction(name, lab))
        Prompt(net)


if __name__ == "__main__":
    try:
        _run(*sys.argv[1:])
    except MobiusError as error:
        sys.exit(f"mobius: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit("mobius: interrupted")

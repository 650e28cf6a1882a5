"""`mobius switch` and `mobius serve` with no address, as root on one machine."""

import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from bench._live import MOBIUS, Serve, until
from support.live import ctl

SWITCH = [*MOBIUS, "switch", "--priority-queues", "8"]
SOCKET = "/run/mobius-switch/p4runtime.sock"


@pytest.fixture
def inside(links):
    """The start of a command that runs where /run is empty."""
    shell = "mount -t tmpfs tmpfs /run && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", shell], **pipes) as holder:
        holder.stdout.readline()
        yield ["nsenter", "--mount", f"--target={holder.pid}"], Path(f"/proc/{holder.pid}/root")


@contextmanager
def started(command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_only_its_owner_can_reach_the_switch_and_serve_finds_it(inside, folder):
    enter, root = inside
    (folder / "p.yaml").write_text("version: 1")
    serve = [*MOBIUS, "serve", "-c", folder / "p.yaml", "-l", folder, "--metrics-port", "0"]
    with started([*enter, *serve]) as daemon:
        assert "127.0.0.1:9559: no P4Runtime server answers" in daemon.stderr.readline()
        with started([*enter, *SWITCH, "--cpu-port", "510"]) as switch:
            assert switch.stderr.readline() == f"Serving P4Runtime on unix:{SOCKET}\n"
            assert f"unix:{SOCKET}: primary" in daemon.stderr.readline()
            assert stat.S_IMODE((root / SOCKET[1:]).stat().st_mode) == 0o600
            assert Path("/proc/thread-self/net/tcp").read_text().count("\n") == 1  # its heading

            second = subprocess.run([*enter, *SWITCH], capture_output=True, text=True)
            assert second.returncode == 1 and "it is in use" in second.stderr
            daemon.kill(), daemon.wait()
            program = "import mobius; mobius.connect().close()"
            subprocess.run([*enter, sys.executable, "-c", program], check=True)


def test_a_switch_with_no_cpu_port_is_named(links, folder):
    address = f"unix:{folder}/switch"
    (folder / "p.yaml").write_text("version: 1")
    with (
        started([*SWITCH, "--grpc-server-addr", address]),
        closing(Serve(folder, ["-c", folder / "p.yaml", "--switch", address])) as daemon,
    ):
        until(lambda: "the switch's CPU port must be 510" in daemon.said)


def test_a_state_file_that_is_moved_away_undoes_nothing(links, folder):
    address, state = f"unix:{folder}/switch", folder / "state/state.json"
    switch = [*SWITCH, "--cpu-port", "510", "--grpc-server-addr", address]
    (folder / "p.yaml").write_text("version: 1")
    with closing(Serve(folder, ["-c", folder / "p.yaml", "--switch", address])) as daemon:
        with started(switch):
            ctl(daemon.wait(), "acl add name kept action deny")
            stored = state.read_text()
            state.unlink()
        daemon.wait("connecting")
        with started(switch):
            rules = ctl(daemon.wait(), "acl list --json")
    assert [each["rule"]["name"] for each in rules] == ["kept"] and state.read_text() == stored

"""`make ptf TARGET=tofino`, with the checking server and the interpreter in place of a switch."""

import os
import select
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from ptf import afpacket

from bench import _live
from mobius.topologies import tester
from tofino.bench import write_build
from tofino.server import CPU_DEVICE_PORT, Server

DEVICE_PORTS = {port: 128 + 4 * index for index, port in enumerate(tester.PORTS)}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("agent", "loop_ports"), [("bf_switchd", 0), ("stratum", 16)], ids=["broker", "searcher"]
)
def test_the_ptf_suite(mininet, tmp_path, agent, loop_ports):
    cables = (f"{port}={device}@{_live.far_end(port)}" for port, device in DEVICE_PORTS.items())
    settings = {"TARGET": "tofino", "BUILD": str(write_build(tmp_path, loop_ports))}
    settings |= {"AGENT": agent, "LOOP_PORTS": str(loop_ports or "")}
    settings["PORT_MAP"] = ",".join([*cables, f"cpu={CPU_DEVICE_PORT}"])
    with ExitStack() as stack:
        stack.enter_context(_live.private_links(tester.PORTS))
        server = stack.enter_context(closing(Server(agent, loop_ports)))
        ends = {d: stack.enter_context(_live.listen(f"s{p}")) for p, d in DEVICE_PORTS.items()}
        for end in ends.values():
            afpacket.enable_auxdata(end)  # or the kernel keeps the outer VLAN tag
        server.transmit = lambda frames: [ends[device].send(frame) for device, frame in frames]
        suite = subprocess.Popen(
            [sys.executable, "-m", "pytest", "-q", "ptf"],
            cwd=Path(__file__).parents[2],
            env=os.environ | settings | {"ADDRESS": server.address},
        )
        stack.callback(suite.kill)
        while suite.poll() is None:
            ready = select.select(list(ends.values()), [], [], 0.1)[0]
            for device in (device for device, end in ends.items() if end in ready):
                server.transmit(server.take([(device, afpacket.recv(ends[device], 2048))]))
    assert suite.returncode == 0

"""What the daemon's tests send, type and read."""

import fcntl
import itertools
import json
import os
import shlex
import socket
import struct
import subprocess
import threading
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from bench._live import datagram, until
from mobius.cli import _build

WIRE, SENSORS, WORKERS = (1, 2, 3), (10, 11), (256, 257)
PORTS = WIRE + SENSORS + WORKERS
HEADERS = len(datagram(b""))
MARKER_PORT = 7  # every test's policy forwards this one untouched

_clients = itertools.count(1)


def new_client():
    """Flow verdicts outlive a test, so each flow gets an address of its own."""
    return next(_clients)


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@contextmanager
def tun_device(name):
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("NOT RUN: needs /dev/net/tun")
    with open("/dev/net/tun", "r+b", buffering=0) as device:  # noqa: PTH123
        set_interface, tun_without_info = 0x400454CA, 0x1001
        fcntl.ioctl(device, set_interface, struct.pack("16sH22x", name.encode(), tun_without_info))
        ip("link", "set", name, "up")
        yield device


def ctl(daemon, line):
    arguments = ["ctl", "--socket", str(daemon.socket), *shlex.split(line)]
    result = CliRunner().invoke(_build(("ctl",)), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def faults(daemon):
    """The lines of `ctl health`, whose status must say whether there are any."""
    result = CliRunner().invoke(_build(("ctl",)), ["ctl", "--socket", str(daemon.socket), "health"])
    lines = [line for line in result.stdout.splitlines() if line != "healthy"]
    assert result.exit_code == bool(lines), result.output
    return lines


def events(daemon, kind="alert", name="eve.json"):
    path = daemon.folder / name
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event_type"] == kind]


def waiting(tap):
    frames = []
    timeout = tap.gettimeout()
    tap.setblocking(False)
    try:
        while True:
            frames.append(tap.recv(2048))
    except BlockingIOError:
        return frames
    finally:
        tap.settimeout(timeout)


def forwarded(taps, frames):
    """Those that the switch itself forwards. It keeps the order of one pair of addresses."""
    passed = []
    for frame in frames:
        marker = frame[:36] + MARKER_PORT.to_bytes(2) + frame[38:HEADERS]
        marker += bytes(len(frame) - HEADERS)
        taps[1].send(frame)
        taps[1].send(marker)
        passed += iter(lambda: taps[2].recv(2048), marker)
    return passed


@contextmanager
def traffic(taps, make_frame, outs, window=8):
    """Numbered frames into port 1, a few at a time so that no queue overflows.

    Gives the numbers that came out, by port. At the end, every frame has come out of `outs`.
    """
    seen = {port: [] for port in taps}
    stop = threading.Event()
    sent = 0

    def all_came_out():
        for port, tap in taps.items():
            seen[port] += [int.from_bytes(frame[-4:]) for frame in waiting(tap)]
        return sum(len(seen[port]) for port in outs) >= sent

    def run():
        nonlocal sent
        while not stop.is_set():
            for _ in range(window):
                taps[1].send(make_frame(sent.to_bytes(4)))
                sent += 1
            until(lambda: stop.is_set() or all_came_out())

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()
    until(all_came_out, "every frame")
    assert sorted(number for port in outs for number in seen[port]) == list(range(sent))


def await_more(numbers, count=1):
    goal = len(numbers) + count
    until(lambda: len(numbers) >= goal, "more frames")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]

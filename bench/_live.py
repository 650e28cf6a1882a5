"""A switch and a daemon as processes, on links in a network namespace of their own.

The benchmarks and the daemon's tests share this.
"""

import ctypes
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from mobius.daemon import channel
from mobius.errors import MobiusError
from mobius.runtime.launch import SwitchProcess

_T = TypeVar("_T")

PATIENCE = 120  # seconds; only what has failed takes that long
MOBIUS = (sys.executable, "-m", "mobius")
_CLONE_NEWNET = 0x40000000
_ETH_P_ALL, _SO_RCVBUFFORCE = 3, 33
# BMv2 looks for its interfaces in /sys.
_OWN_SYSFS = ("unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "sh")


def until(condition: Callable[[], _T | None], what: str = "") -> _T:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what or condition}")
        time.sleep(0.005)
    return result


def far_end(port: int) -> str:
    return f"far{port}"


@contextmanager
def private_links(ports: Iterable[int]) -> Iterator[None]:
    """Until the end, this thread and all that it starts see only loopback and these links."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as home:
        if libc.unshare(_CLONE_NEWNET):
            raise MobiusError(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            with suppress(FileNotFoundError):
                Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
            lines = ["link set lo up"]
            for port in ports:
                lines.append(f"link add s{port} mtu 1700 type veth peer {far_end(port)} mtu 1700")
                lines += [f"link set {name} up" for name in (f"s{port}", far_end(port))]
            subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)
            yield
        finally:
            libc.setns(home.fileno(), _CLONE_NEWNET)


def switch_on(ports: Iterable[int], target: str = "embedded") -> SwitchProcess:
    return SwitchProcess(target, {port: f"s{port}" for port in ports}, _OWN_SYSFS)


def tap(port: int) -> socket.socket:
    """Sends to a port of the switch, and receives from it."""
    return listen(far_end(port))


def listen(interface: str) -> socket.socket:
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    end.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
    end.bind((interface, _ETH_P_ALL))
    end.settimeout(PATIENCE)
    return end


def datagram(payload: bytes, port: int = 9, client: int = 1) -> bytes:
    """From 10.0.0.0 + `client`, port 4000, to 192.0.2.1."""
    ip = struct.pack("!BxH4xBB2xII", 0x45, 28 + len(payload), 64, 17, 10 << 24 | client, 0xC0000201)
    udp = struct.pack("!HHH2x", 4000, port, 8 + len(payload))
    return bytes.fromhex("020000000002 020000000001 0800") + ip + udp + payload


def accounted(counters: dict[str, Any]) -> int:
    """What `received` must equal, once no packet is inside the switch."""
    counts = [counters["forwarded"], counters["consumed"], *counters["dropped"].values()]
    return sum(count["packets"] for count in counts)


def whereabouts(stats: dict[str, Any]) -> dict[str, int]:
    """These add up to the packets that were sent to a daemon's switches."""
    lost = {reason: stats["lost"][reason]["packets"] for reason in ("ring", "queue", "restart")}
    return {**stats["handled"], **lost}


class Serve:
    """`mobius serve` or `mobius run`, with its log, state and socket in `folder`."""

    def __init__(
        self, folder: Path, arguments: Sequence[str | Path], command: str = "serve"
    ) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.socket = folder, folder / "ctl"
        self._command = [
            *("setpriv", "--pdeathsig", "KILL", *MOBIUS, command, "--metrics-port", "0"),
            *map(str, ("--log-dir", folder, "--socket", self.socket, *arguments)),
        ]
        self.start()

    def start(self) -> None:
        with (self.folder / "stderr").open("ab") as said:
            self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stderr=said)

    @property
    def said(self) -> str:
        return (self.folder / "stderr").read_text()

    def ask(self, command: str, **arguments: Any) -> Any:
        return channel.ask(self.socket, command, **arguments)

    def counters(self) -> dict[str, Any]:
        return dict(self.ask("stats")["switches"][0]["switch"])

    def wait(self, state: str = "primary") -> Self:
        """Until every switch is in that state and every worker runs."""

        def reached() -> bool:
            if self.process.poll() is not None:
                raise ChildProcessError(f"mobius serve has ended: {self.said}")
            time.sleep(0.05)
            with suppress(MobiusError):
                stats = self.ask("stats")
                states = [each["state"] for each in stats["switches"] + stats["workers"]]
                return set(states) - {"running"} == {state}
            return False

        until(reached, f"the daemon to be {state}")
        return self

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def close(self) -> None:
        self.stop(signal.SIGKILL)

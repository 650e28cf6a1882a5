"""`mobius run`'s endpoint: an embedded switch in each worker, on this machine's interfaces."""

import fcntl
import socket
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from mobius._shared import native
from mobius._shared.batch import pack, unpack
from mobius._shared.wording import counted
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import Status, tell
from mobius.daemon.plugin_host import PluginHost
from mobius.daemon.worker import require_interface
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.runtime.connection import InProcess

_SIOCGIFFLAGS, _UP, _RUNNING = 0x8913, 0x01, 0x40
_FLAGS_REQUEST = struct.Struct("16sH22x")


class _Link(NamedTuple):
    number: int  # the kernel's, which a device that is made again does not keep
    state: str

    @property
    def can_be_read(self) -> bool:
        return self.state in ("up", "no carrier")


def _link(name: str) -> _Link:
    with socket.socket(socket.AF_UNIX) as kernel:
        try:
            answer = fcntl.ioctl(kernel, _SIOCGIFFLAGS, _FLAGS_REQUEST.pack(name.encode(), 0))
            number = socket.if_nametoindex(name)
        except OSError:
            return _Link(0, "missing")
    _, flags = _FLAGS_REQUEST.unpack(answer)
    return _Link(number, "down" if not flags & _UP else "up" if flags & _RUNNING else "no carrier")


class _Switches(InProcess):
    """They have no other controller, and cannot be lost."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.primary, self.lost = threading.Event(), threading.Event()
        self.primary.set()

    def check(self) -> None:
        pass

    def exchange(self, batch: bytes) -> bytes:
        """Through every switch, at the time of their packets' clock. The first one answers."""
        now = time.monotonic_ns()
        timed = pack(record._replace(time_ns=now) for record in unpack(batch))
        return [switch.process(timed) for switch in self.switches][0]  # noqa: RUF015


class _Share(NamedTuple):
    """One worker's link. Its answers have gone to its own switch already."""

    endpoint: "Interfaces"
    worker: int

    def serve(self, _: native.Worker, seconds: float) -> bool:
        return self.endpoint.rings.serve(self.worker, seconds)

    def send(self, _: bytes) -> None:
        self.endpoint.rings.flush()


class Interfaces:
    """The interfaces are ports 1, 2 and so on. Unless it `forwards`, it never transmits."""

    header_bytes = constants.FROM_HOST_BYTES

    def __init__(self, names: Sequence[str], workers: int, forwards: bool) -> None:
        for name in names:
            require_interface(name)
        try:
            socket.socket(socket.AF_PACKET, socket.SOCK_RAW).close()
        except PermissionError:
            raise MobiusError("reading an interface needs root, or CAP_NET_RAW") from None
        self.address = ",".join(names)
        self._ready = threading.Event()
        self._names, self._forwards = list(names), forwards
        self._switches = _Switches(workers)
        self._links: list[_Link] = []
        self._needs_rings = True
        self._failure = Status()
        self._lock = threading.Lock()

    def make_host(self, log: LiveLog) -> PluginHost:
        switches = self._switches.switches
        host = PluginHost([_Share(self, n) for n in range(len(switches))], log, time.monotonic_ns)
        host.merger.name_ports(dict(enumerate(self._names, 1)))
        for worker, switch in zip(host.workers, switches, strict=True):
            worker.set_embedded_switch(switch.device)
        self.rings = native.Rings(self._names, host.workers, self._forwards)
        return host

    @contextmanager
    def connected(self) -> Iterator[_Switches]:
        yield self._switches

    def begin(self) -> None:
        self._follow_links()
        self._ready.set()
        workers = counted(len(self._switches.switches), "worker")
        tell(f"ready on {self.address}, with {workers}")

    def tend(self) -> None:
        try:
            if self._ready.is_set():
                self._follow_links()
        except MobiusError as error:
            self._failure.set(f"{error}; trying again")

    def _follow_links(self) -> None:
        with self._lock:
            was_down, now = self.rings.was_down(), [_link(name) for name in self._names]
            before = self._links or [each._replace(state="up") for each in now]
            for name, flapped, old, new in zip(self._names, was_down, before, now, strict=True):
                was_away = flapped or new.number != old.number or not old.can_be_read
                self._needs_rings |= was_away and new.can_be_read
                if new.state != old.state:
                    tell(f"{name}: {new.state}")
                elif was_away and new.can_be_read:
                    tell(f"{name}: was down for a moment")
            self._links = now
            if self._needs_rings:
                self.rings.open([each.can_be_read for each in now])
                self._needs_rings = False
                self._failure.set("")

    def stats(self) -> dict[str, Any]:
        states = [each.state for each in self._links] or ["starting"] * len(self._names)
        each = [
            {"name": name, "state": state, **counts}
            for name, state, counts in zip(self._names, states, self.rings.stats(), strict=True)
        ]
        return {"not_received": 0, "interfaces": each}

    def close(self) -> None:
        pass

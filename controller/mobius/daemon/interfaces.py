"""`mobius run`'s endpoint: an embedded switch in each worker, on this machine's interfaces."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from mobius._shared import native
from mobius._shared.batch import pack, unpack
from mobius._shared.links import Links, require_interface
from mobius._shared.wording import counted
from mobius.daemon.log import LiveLog
from mobius.daemon.notices import tell
from mobius.daemon.plugin_host import PluginHost
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.runtime.connection import InProcess
from mobius.runtime.packet_ins import PacketIns


class _Switches(InProcess):
    """They have no other controller, and cannot be lost."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.primary, self.lost = threading.Event(), threading.Event()
        self.primary.set()

    def check(self) -> None:
        pass

    def exchange(self, batch: bytes) -> bytes:
        """Through every switch, at the time of their packets' clock. Each answers in turn."""
        now = time.monotonic_ns()
        timed = pack(record._replace(time_ns=now) for record in unpack(batch))
        return b"".join(switch.process(timed) for switch in self.switches)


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
    packet_ins: PacketIns | None = None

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

    def make_host(self, log: LiveLog) -> PluginHost:
        switches = self._switches.switches
        shares = [_Share(self, n) for n in range(len(switches))]
        host = PluginHost(shares, log, time.monotonic_ns, dict(enumerate(self._names, 1)))
        for worker, switch in zip(host.workers, switches, strict=True):
            worker.set_embedded_switch(switch.device)
        self.rings = native.Rings(self._names, host.workers, self._forwards)
        self._links = Links(
            self._names, self.rings, attached=False, takes_outgoing=not self._forwards
        )
        return host

    @contextmanager
    def connected(self) -> Iterator[_Switches]:
        yield self._switches

    def begin(self) -> None:
        self._follow_links()
        self._links.begin_counts(afresh=False)
        self._ready.set()
        workers = counted(len(self._switches.switches), "worker")
        tell(f"ready on {self.address}, with {workers}")

    def tend(self) -> None:
        if self._ready.is_set():
            self._follow_links()

    def _follow_links(self) -> None:
        for news in self._links.follow():
            tell(news)

    def interfaces(self) -> list[dict[str, Any]]:
        return [each | {"port": port} for port, each in enumerate(self._links.stats(), 1)]

    def close(self) -> None:
        pass

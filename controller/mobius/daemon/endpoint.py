"""The switch of a session: how it is reached, and how its packets get to the plugins."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Protocol

from mobius._shared import native
from mobius._shared.links import look_up
from mobius._shared.sockets import local_switch
from mobius.daemon.log import LiveLog
from mobius.daemon.plugin_host import PluginHost
from mobius.runtime.connection import Connection
from mobius.runtime.packet_ins import PacketIns
from mobius.runtime.remote import Remote, Tls

_SOCKET_KIB = 128
_PATIENCE_SECONDS, _LOOK_AGAIN_SECONDS = 10, 2


class Attachment(Connection, Protocol):
    """A connection that may be a standby's, and may be lost."""

    primary: threading.Event
    lost: threading.Event

    def check(self) -> None:
        """Raises why it was lost."""


class Endpoint(Protocol):
    address: str
    header_bytes: int  # that the switch counts with each frame
    packet_ins: PacketIns | None  # None if the switch is in this process

    def make_host(self, log: LiveLog) -> PluginHost: ...

    def connected(self) -> AbstractContextManager[Attachment]: ...

    def begin(self) -> None:
        """The switch now runs the policy."""

    def tend(self) -> None:
        """Called several times a second."""

    def interfaces(self) -> list[dict[str, Any]]:
        """As far as they are known: each one's `port`, `name` and `state`, and maybe its counts."""

    def close(self) -> None: ...


class RemoteEndpoint:
    """A P4Runtime server; with no address, this machine's. Packet-in and packet-out are its link.

    A switch that `blocks` stops forwarding when its controller does not read, as BMv2 does. With
    None, that is assumed of any switch but the embedded one. Only that one tells of its links.
    `links` names the interfaces of another on this machine, by port.
    """

    header_bytes = 0

    def __init__(
        self,
        address: str | None,
        device_id: int,
        election_id: int,
        tls: Tls | None,
        blocks: bool | None,
        links: Mapping[int, str],
    ) -> None:
        self.address = address or local_switch()
        self._is_local = address is None
        self._device_id, self._election_id, self._tls = device_id, election_id, tls
        self._blocks, self._links = blocks, links
        self._remote: Remote | None = None
        self._is_embedded = False
        self._packet_ins = PacketIns()
        self.packet_ins: PacketIns | None = self._packet_ins

    def make_host(self, log: LiveLog) -> PluginHost:
        self._host = PluginHost([self], log)
        return self._host

    @contextmanager
    def connected(self) -> Iterator[Remote]:
        if self._is_local:
            self.address = local_switch()
        remote = Remote(
            self.address,
            device_id=self._device_id,
            election_id=self._election_id,
            tls=self._tls,
            timeout=_LOOK_AGAIN_SECONDS if self._is_local else _PATIENCE_SECONDS,
            packet_ins=self._packet_ins,
        )
        with closing(remote):
            self._is_embedded = remote.is_embedded()
            blocks = not self._is_embedded if self._blocks is None else self._blocks
            self._host.room_kib = _SOCKET_KIB if blocks else 0
            self._remote = remote
            try:
                yield remote
            finally:
                self._remote = None

    def begin(self) -> None:
        self._host.renew_lease()

    def tend(self) -> None:
        pass

    def interfaces(self) -> list[dict[str, Any]]:
        if self._is_embedded and (remote := self._remote):
            return remote.interfaces()
        return [
            {"name": name, "port": port, "state": look_up(name).state}
            for port, name in self._links.items()
        ]

    def close(self) -> None:
        if remote := self._remote:
            remote.close()

    def serve(self, worker: native.Worker, seconds: float) -> bool:
        if batch := self._packet_ins.take(seconds):
            if self._host.room_kib:
                self._host.renew_lease()
            self.send(worker.feed(batch))
            return True
        return False

    def send(self, batch: bytes) -> None:
        if (remote := self._remote) and remote.primary.is_set():
            remote.send(batch)

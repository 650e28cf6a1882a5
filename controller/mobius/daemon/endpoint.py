"""The switch of a session: how it is reached, and how its packets get to the plugins."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Protocol

from mobius._shared import native
from mobius._shared.sockets import local_switch
from mobius.daemon.log import LiveLog
from mobius.daemon.plugin_host import PluginHost
from mobius.runtime.connection import Connection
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

    def make_host(self, log: LiveLog) -> PluginHost: ...

    def connected(self) -> AbstractContextManager[Attachment]: ...

    def begin(self) -> None:
        """The switch now runs the policy."""

    def tend(self) -> None:
        """Called several times a second."""

    def stats(self) -> dict[str, Any]: ...

    def close(self) -> None: ...


class RemoteEndpoint:
    """A P4Runtime server; with no address, this machine's. Packet-in and packet-out are its link.

    A switch that `blocks` stops forwarding when its controller does not read, as BMv2 does. With
    None, that is assumed of any switch but the embedded one.
    """

    header_bytes = 0

    def __init__(
        self,
        address: str | None,
        device_id: int,
        election_id: int,
        tls: Tls | None,
        blocks: bool | None,
    ) -> None:
        self.address = address or local_switch()
        self._is_local = address is None
        self._device_id, self._election_id, self._tls = device_id, election_id, tls
        self._blocks = blocks
        self._remote: Remote | None = None
        self._overflowed = 0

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
        )
        with closing(remote):
            blocks = not remote.is_embedded() if self._blocks is None else self._blocks
            self._host.room_kib = _SOCKET_KIB if blocks else 0
            self._remote = remote
            try:
                yield remote
            finally:
                self._remote = None
                self._overflowed += remote.overflowed

    def begin(self) -> None:
        self._host.renew_lease()

    def tend(self) -> None:
        pass

    def stats(self) -> dict[str, Any]:
        remote = self._remote
        return {"not_received": self._overflowed + (remote.overflowed if remote else 0)}

    def close(self) -> None:
        if remote := self._remote:
            remote.close()

    def serve(self, worker: native.Worker, seconds: float) -> bool:
        if not (remote := self._remote):
            time.sleep(seconds)
        elif batch := remote.receive(seconds):
            if self._host.room_kib:
                self._host.renew_lease()
            self.send(worker.feed(batch))
            return True
        return False

    def send(self, batch: bytes) -> None:
        if (remote := self._remote) and remote.primary.is_set():
            remote.send(batch)

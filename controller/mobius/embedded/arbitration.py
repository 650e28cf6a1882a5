"""Which of the connected controllers is the primary, and what each has yet to be sent."""

import queue
import threading
from dataclasses import dataclass, field

from finsy.proto import U128, p4r, rpc_code

from mobius.embedded.status import StatusError, require

MOST_CLIENTS = 16
_MOST_UNREAD_BYTES = 32 << 20
_BEHIND_BYTES = 1 << 20
_MESSAGE_OVERHEAD = 64


@dataclass(eq=False)
class Client:
    """One StreamChannel. A client that stops reading loses messages, and holds up nobody."""

    joined: bool = False
    election_id: int = 0
    _unread: queue.SimpleQueue[bytes | StatusError | None] = field(
        default_factory=queue.SimpleQueue
    )
    _unread_bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_behind(self) -> bool:
        return self._unread_bytes > _BEHIND_BYTES

    def send(self, message: p4r.StreamMessageResponse) -> bool:
        wire = message.SerializeToString()
        with self._lock:
            if self._unread_bytes > _MOST_UNREAD_BYTES:
                return False
            self._unread_bytes += len(wire) + _MESSAGE_OVERHEAD
        self._unread.put(wire)
        return True

    def close(self, error: StatusError | None = None) -> None:
        self._unread.put(error)

    def next_message(self) -> bytes | None:
        """Wait for a serialized message. None, or an error, ends the stream."""
        item = self._unread.get()
        if isinstance(item, StatusError):
            raise item
        with self._lock:
            self._unread_bytes -= len(item or b"") + _MESSAGE_OVERHEAD
        return item


class Arbiter:
    """The primary has the highest election ID ever seen, so a standby never takes over unasked."""

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._lock = threading.Lock()
        self._clients: list[Client] = []
        self._highest = 0
        self.primary: Client | None = None

    def connect(self) -> Client:
        with self._lock:
            room = len(self._clients) < MOST_CLIENTS
            require(room, rpc_code.RESOURCE_EXHAUSTED, f"there are {MOST_CLIENTS} clients already")
            self._clients.append(Client())
            return self._clients[-1]

    def disconnect(self, client: Client) -> None:
        with self._lock:
            self._clients.remove(client)
            if client is self.primary:
                self.primary = None
                self._announce(self._clients)

    def arbitrate(self, client: Client, update: p4r.MasterArbitrationUpdate) -> None:
        wrong_device = rpc_code.FAILED_PRECONDITION if client.joined else rpc_code.NOT_FOUND
        require(update.device_id == self._device_id, wrong_device, "no device has this ID")
        has_role = update.role.name or update.role.id
        require(not has_role, rpc_code.UNIMPLEMENTED, "there is only the default role")
        number = U128.decode(update.election_id)
        with self._lock:
            taken = any(each.election_id == number for each in self._clients if each is not client)
            require(not (number and taken), rpc_code.INVALID_ARGUMENT, "the election ID is in use")
            before = self.primary, self._highest
            client.joined, client.election_id = True, number
            if number and number >= self._highest:
                self.primary, self._highest = client, number
            elif client is self.primary:
                self.primary = None
            self._announce([client] if (self.primary, self._highest) == before else self._clients)

    def require_primary(self, election_id: p4r.Uint128) -> None:
        primary = self.primary
        allowed = primary and primary.election_id == U128.decode(election_id)
        require(allowed, rpc_code.PERMISSION_DENIED, "only the primary controller may do this")

    def _announce(self, clients: list[Client]) -> None:
        update = p4r.MasterArbitrationUpdate(device_id=self._device_id)
        if self._highest:
            update.election_id.CopyFrom(U128.encode(self._highest))
        standby = rpc_code.ALREADY_EXISTS if self.primary else rpc_code.NOT_FOUND
        for client in clients:
            if client.joined:
                update.status.code = rpc_code.OK if client is self.primary else standby
                client.send(p4r.StreamMessageResponse(arbitration=update))

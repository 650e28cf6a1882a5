"""Which of the connected controllers is each role's primary, and what each has yet to be sent."""

import queue
import threading
from dataclasses import dataclass, field

from finsy.proto import U128, p4r, rpc_code

from mobius.embedded.status import StatusError, require

Change = p4r.WriteRequest | p4r.SetForwardingPipelineConfigRequest

MOST_CLIENTS = 16
_MOST_ROLES = 256
_UNSET = -1  # as an election ID, it is below all others
_MOST_UNREAD_BYTES = 32 << 20
_BEHIND_BYTES = 1 << 20
_MESSAGE_OVERHEAD = 64


@dataclass(eq=False)
class Client:
    """One StreamChannel. A client that stops reading loses messages, and holds up nobody."""

    role: "_Role | None" = None  # until it arbitrates
    election_id: int = _UNSET
    _unread: queue.SimpleQueue[bytes | StatusError | None] = field(
        default_factory=queue.SimpleQueue
    )
    _unread_bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_primary(self) -> bool:
        return self.role is not None and self.role.primary is self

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


@dataclass(eq=False)
class _Role:
    """The primary has the highest election ID ever seen, so a standby never takes over unasked."""

    name: str
    number: int  # what older controllers give in place of a name
    highest: int = _UNSET
    primary: Client | None = None


def _election_id(message: p4r.MasterArbitrationUpdate | Change) -> int:
    return U128.decode(message.election_id) if message.HasField("election_id") else _UNSET


class Arbiter:
    """Each role has a primary of its own, and every role may use the whole switch."""

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._lock = threading.Lock()
        self._clients: list[Client] = []
        self._roles = {("", 0): _Role("", 0)}

    @property
    def primaries(self) -> list[Client]:
        with self._lock:
            return [client for client in self._clients if client.is_primary]

    def connect(self) -> Client:
        with self._lock:
            room = len(self._clients) < MOST_CLIENTS
            require(room, rpc_code.RESOURCE_EXHAUSTED, f"there are {MOST_CLIENTS} clients already")
            self._clients.append(Client())
            return self._clients[-1]

    def disconnect(self, client: Client) -> None:
        with self._lock:
            self._clients.remove(client)
            if client.role and client.is_primary:
                client.role.primary = None
                self._announce(client.role, self._clients)

    def arbitrate(self, client: Client, update: p4r.MasterArbitrationUpdate) -> None:
        wrong_device = rpc_code.FAILED_PRECONDITION if client.role else rpc_code.NOT_FOUND
        require(update.device_id == self._device_id, wrong_device, "no device has this ID")
        key, number = (update.role.name, update.role.id), _election_id(update)
        with self._lock:
            role = self._roles.get(key) or _Role(*key)
            same = client.role in (None, role)
            require(same, rpc_code.FAILED_PRECONDITION, "a stream cannot change its role")
            plain = not update.role.HasField("config")
            require(plain, rpc_code.INVALID_ARGUMENT, "a role takes no config")
            others = (each for each in self._clients if each.role is role and each is not client)
            free = number == _UNSET or all(each.election_id != number for each in others)
            require(free, rpc_code.INVALID_ARGUMENT, "the election ID is in use")
            room = key in self._roles or len(self._roles) < _MOST_ROLES
            require(room, rpc_code.RESOURCE_EXHAUSTED, f"there are {_MOST_ROLES} roles already")
            self._roles[key], was_primary = role, client.is_primary
            client.role, client.election_id = role, number
            if number != _UNSET and number >= role.highest:
                role.primary, role.highest = client, number
            elif was_primary:
                role.primary = None
            self._announce(role, self._clients if was_primary or client.is_primary else [client])

    def require_primary(self, request: Change) -> None:
        if not (role := self._roles.get((request.role, request.role_id))):
            raise StatusError(rpc_code.NOT_FOUND, "no role has this name")
        primary = role.primary
        allowed = primary and primary.election_id == _election_id(request)
        require(allowed, rpc_code.PERMISSION_DENIED, "only the primary controller may do this")

    def _announce(self, role: _Role, clients: list[Client]) -> None:
        update = p4r.MasterArbitrationUpdate(device_id=self._device_id)
        if role.name or role.number:
            update.role.name, update.role.id = role.name, role.number
        if role.highest != _UNSET:
            update.election_id.CopyFrom(U128.encode(role.highest))
        standby = rpc_code.ALREADY_EXISTS if role.primary else rpc_code.NOT_FOUND
        for client in clients:
            if client.role is role:
                update.status.code = rpc_code.OK if client.is_primary else standby
                client.send(p4r.StreamMessageResponse(arbitration=update))

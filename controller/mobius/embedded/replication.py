"""Multicast groups and clone sessions."""

from mobius._shared.messages import p4r, rpc_code
from mobius.embedded import _native
from mobius.embedded.status import decode, require

PORT_BITS = 9
_INVALID = rpc_code.INVALID_ARGUMENT
_Entry = p4r.PacketReplicationEngineEntry


def check_update(kind: int, exists: bool) -> None:
    """Refuse to insert what is there, or to change what is not."""
    if kind == p4r.Update.INSERT:
        require(not exists, rpc_code.ALREADY_EXISTS, "the entry already exists")
    else:
        require(exists, rpc_code.NOT_FOUND, "there is no such entry")


def _key(entry: _Entry) -> tuple[bool, int]:
    """Whether it is a clone session, and its ID."""
    require(entry.WhichOneof("type"), _INVALID, "a replication entry needs a group or a session")
    if entry.HasField("clone_session_entry"):
        return True, entry.clone_session_entry.session_id
    return False, entry.multicast_group_entry.multicast_group_id


def _replica(replica: p4r.Replica) -> tuple[int, int]:
    port = decode(replica.port, 32) if replica.HasField("port") else replica.egress_port
    require(not port >> PORT_BITS, rpc_code.OUT_OF_RANGE, "a replica's port is too high")
    require(not replica.instance >> 16, _INVALID, "a replica's instance is too high")
    require(not replica.backup_replicas, rpc_code.UNIMPLEMENTED, "there are no backup replicas")
    return port, replica.instance


class Replication:
    def __init__(self, device: _native.Device) -> None:
        self.device = device
        self._entries: dict[tuple[bool, int], bytes] = {}

    def write(self, kind: int, entry: _Entry) -> None:
        is_session, number = key = _key(entry)
        require(number, _INVALID, "0 is no ID of a group or a session")
        require(
            not number >> (15 if is_session else 16), rpc_code.OUT_OF_RANGE, "the ID is too high"
        )
        check_update(kind, key in self._entries)
        if kind == p4r.Update.DELETE:
            self.device.set_replicas(*key, [], 0)
            del self._entries[key]
            return
        session = entry.clone_session_entry
        require(
            not session.class_of_service, rpc_code.UNIMPLEMENTED, "there is no class of service"
        )
        require(session.packet_length_bytes >= 0, _INVALID, "a session's length is negative")
        listed = (session if is_session else entry.multicast_group_entry).replicas
        replicas = [_replica(replica) for replica in listed]
        require(len(set(replicas)) == len(replicas), _INVALID, "a replica is given twice")
        self.device.set_replicas(*key, replicas, session.packet_length_bytes)
        self._entries[key] = entry.SerializeToString()

    def read(self, wanted: _Entry) -> list[p4r.Entity]:
        is_session, number = key = _key(wanted)
        require(not number or key in self._entries, rpc_code.NOT_FOUND, "there is no such entry")
        keys = [key] if number else [each for each in self._entries if each[0] == is_session]
        entries = (_Entry.FromString(self._entries[each]) for each in keys)
        return [p4r.Entity(packet_replication_engine_entry=entry) for entry in entries]

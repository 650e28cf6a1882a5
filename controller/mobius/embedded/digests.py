"""Digests: their configuration, and their way into lists for the controller."""

import time
from dataclasses import dataclass, field

from mobius._shared.messages import p4d, p4i, p4r, rpc_code
from mobius.embedded import _native
from mobius.embedded.layout import counterpart
from mobius.embedded.replication import check_update
from mobius.embedded.status import encode, require
from mobius.embedded.translate.manifest import DigestShape, Manifest, value_at

_MOST_UNACKNOWLEDGED = 1 << 16


@dataclass
class _Stream:
    """One digest. A value is not sent again while a list that has it awaits its acknowledgement."""

    info: p4i.Digest
    shape: DigestShape
    config: p4r.DigestEntry.Config | None = None
    waiting: list[bytes] = field(default_factory=list)
    waiting_since: int = 0
    last_list: int = 0
    sent: dict[int, tuple[int, list[bytes]]] = field(default_factory=dict)  # expiry, values
    known: set[bytes] = field(default_factory=set)

    def forget(self, list_id: int) -> None:
        self.known.difference_update(self.sent.pop(list_id, (0, []))[1])

    def expire(self, now: int) -> None:
        while self.sent:
            oldest, (expiry, _) = next(iter(self.sent.items()))
            if expiry > now and len(self.known) < _MOST_UNACKNOWLEDGED:
                return
            self.forget(oldest)

    def add(self, value: bytes, now: int) -> None:
        if self.config and value not in self.known:
            self.waiting_since = self.waiting_since if self.waiting else now
            self.waiting.append(value)
            self.known.add(value)

    def due(self, now: int) -> list[p4r.DigestList]:
        lists = []
        while (config := self.config) and self.waiting:
            size = config.max_list_size or len(self.waiting) + 1
            if len(self.waiting) < size and now < self.waiting_since + config.max_timeout_ns:
                break
            values, self.waiting = self.waiting[:size], self.waiting[size:]
            self.last_list += 1
            self.sent[self.last_list] = now + config.ack_timeout_ns, values
            message = p4r.DigestList(digest_id=self.info.preamble.id, list_id=self.last_list)
            message.timestamp = time.time_ns()
            message.data.extend(map(self._data, values))
            lists.append(message)
        return lists

    def _data(self, value: bytes) -> p4d.P4Data:
        bits = int.from_bytes(value, "little")
        members = [
            p4d.P4Data(bitstring=encode(value_at(bits, place))) for place in self.shape["fields"]
        ]
        if self.info.type_spec.HasField("bitstring") and members:
            return members[0]
        if self.info.type_spec.HasField("tuple"):
            return p4d.P4Data(tuple=p4d.P4StructLike(members=members))
        return p4d.P4Data(struct=p4d.P4StructLike(members=members))


class Digests:
    def __init__(self, device: _native.Device, manifest: Manifest, p4info: p4i.P4Info) -> None:
        self.device = device
        self._streams = {
            info.preamble.id: _Stream(info, counterpart(manifest["digests"], info.preamble.name))
            for info in p4info.digests
        }

    def _stream(self, number: int) -> _Stream:
        require(number in self._streams, rpc_code.NOT_FOUND, "no digest has this ID")
        return self._streams[number]

    def write(self, kind: int, entry: p4r.DigestEntry) -> None:
        stream = self._stream(entry.digest_id)
        check_update(kind, stream.config is not None)
        if kind == p4r.Update.DELETE:
            self._streams[entry.digest_id] = _Stream(stream.info, stream.shape)
        else:
            config = entry.config
            least = min(config.max_timeout_ns, config.max_list_size, config.ack_timeout_ns)
            require(least >= 0, rpc_code.INVALID_ARGUMENT, "a digest's setting is negative")
            stream.config = p4r.DigestEntry.Config.FromString(config.SerializeToString())
        self.device.want_digest(stream.shape["number"], kind != p4r.Update.DELETE)

    def read(self, wanted: p4r.DigestEntry) -> list[p4r.Entity]:
        if wanted.digest_id:
            check_update(p4r.Update.MODIFY, self._stream(wanted.digest_id).config is not None)
        return [
            p4r.Entity(digest_entry=p4r.DigestEntry(digest_id=number, config=stream.config))
            for number, stream in self._streams.items()
            if stream.config and wanted.digest_id in (0, number)
        ]

    def acknowledge(self, ack: p4r.DigestListAck) -> None:
        require(ack.digest_id in self._streams, rpc_code.INVALID_ARGUMENT, "no digest has this ID")
        self._streams[ack.digest_id].forget(ack.list_id)

    def seconds_left(self, at_most: float) -> float:
        """Until a list that is not full must be sent."""
        now = time.monotonic_ns()
        waits = [
            (stream.waiting_since + stream.config.max_timeout_ns - now) / 1e9
            for stream in self._streams.values()
            if stream.config and stream.waiting
        ]
        return max(0, min([at_most, *waits]))

    def take(self) -> list[p4r.DigestList]:
        now = time.monotonic_ns()
        by_number = {stream.shape["number"]: stream for stream in self._streams.values()}
        for stream in by_number.values():
            stream.expire(now)
        for number, value in self.device.take_digests():
            by_number[number].add(value, now)
        return [message for stream in by_number.values() for message in stream.due(now)]

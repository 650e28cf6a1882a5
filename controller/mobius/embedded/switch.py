"""The embedded switch, in process."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from mobius._shared.messages import p4i, p4r, rpc_code
from mobius.embedded import _native
from mobius.embedded.digests import Digests
from mobius.embedded.layout import lay_out, without_dead_objects
from mobius.embedded.programs import compile_program
from mobius.embedded.replication import PORT_BITS, Replication
from mobius.embedded.status import BatchError, StatusError, WriteError, require
from mobius.embedded.translate.manifest import MessageShape, value_at
from mobius.errors import MobiusError

DROP_PORT = (1 << PORT_BITS) - 1
_LOSSES = ("looping", "oversize", "digests", "log messages", "to failed assertions")


@dataclass(frozen=True)
class _Loaded:
    replication: Replication
    digests: Digests
    messages: list[MessageShape]


def _spelt(message: MessageShape, values: bytes) -> str:
    bits, line = int.from_bytes(values, "little"), message["text"]
    for place in message["values"]:  # Decimal, as str() refuses an int of over 4,300 digits
        line = line.replace("{}", str(Decimal(place["least"] + value_at(bits, place))), 1)
    return line


def _unknown_entity(entity: p4r.Entity) -> StatusError:
    if kind := entity.WhichOneof("entity"):
        return StatusError(rpc_code.UNIMPLEMENTED, f"{kind} is not supported")
    return StatusError(rpc_code.INVALID_ARGUMENT, "an entity is empty")


class EmbeddedSwitch:
    """A v1model switch that any thread may call. Whatever it refuses raises a StatusError."""

    def __init__(
        self, *, device_id: int = 1, cpu_port: int | None = None, priority_queues: int = 1
    ) -> None:
        if cpu_port is not None and not 0 <= cpu_port < DROP_PORT:
            raise MobiusError(f"the CPU port must be from 0 to {DROP_PORT - 1}")
        if not 1 <= priority_queues <= 8:
            raise MobiusError("a port has from 1 to 8 priority queues")
        self.device_id = device_id
        self.cpu_port = cpu_port
        self._priority_queues = priority_queues
        self.device = _native.Device()
        # Packets wait for neither of these, and what the switch sends unasked only for the second.
        self._control = threading.Lock()
        self._notifying = threading.Lock()
        self._loaded: _Loaded | None = None

    def set_pipeline(self, p4info: p4i.P4Info, device_config: bytes) -> None:
        """Run the program whose BMv2 JSON is `device_config`, with empty tables and registers."""
        compiled = compile_program(device_config)
        p4info = without_dead_objects(compiled.manifest, p4info)
        layout, entries = lay_out(compiled.manifest, p4info)
        digests = Digests(self.device, compiled.manifest, p4info)
        loaded = _Loaded(Replication(self.device), digests, compiled.manifest["messages"])
        with self._control, self._notifying:
            try:
                self.device.load(str(compiled.library), layout, entries, self._priority_queues)
            except RuntimeError as error:
                message = f"the embedded switch cannot load this program: {error}"
                raise StatusError(rpc_code.INVALID_ARGUMENT, message) from error
            self._loaded = loaded

    def spare(self) -> "EmbeddedSwitch":
        """A switch like this one, on which to prepare what this one will `adopt`."""
        return EmbeddedSwitch(
            device_id=self.device_id, cpu_port=self.cpu_port, priority_queues=self._priority_queues
        )

    def adopt(self, other: "EmbeddedSwitch") -> None:
        """Between two packets, take the other's program with all that was written to it."""
        with self._control, self._notifying:
            loaded = other._require_loaded()
            self.device.adopt(other.device)
            loaded.replication.device = loaded.digests.device = self.device
            self._loaded, other._loaded = loaded, None

    def _require_loaded(self) -> _Loaded:
        if not self._loaded:
            raise StatusError(rpc_code.FAILED_PRECONDITION, "no program has been set")
        return self._loaded

    def write(self, request: p4r.WriteRequest) -> None:
        """Apply each update that is good. The request's device and election IDs are not checked."""
        atomic = request.atomicity != p4r.WriteRequest.CONTINUE_ON_ERROR
        failures = {}
        with self._control:
            loaded = self._require_loaded()
            require(not atomic, rpc_code.UNIMPLEMENTED, "the only atomicity is CONTINUE_ON_ERROR")
            try:
                unapplied = self.device.write(request.SerializeToString())
            except _native.DecodeError as error:
                raise StatusError(rpc_code.INVALID_ARGUMENT, "the request is malformed") from error
            for index, code, message in unapplied:
                try:
                    require(code == rpc_code.OK, code, message)
                    self._write_other(loaded, request.updates[index])
                except StatusError as error:
                    failures[index] = error
        if failures:
            raise WriteError(failures, len(request.updates))

    def _write_other(self, loaded: _Loaded, update: p4r.Update) -> None:
        entity = update.entity
        if entity.HasField("packet_replication_engine_entry"):
            loaded.replication.write(update.type, entity.packet_replication_engine_entry)
        elif entity.HasField("digest_entry"):
            with self._notifying:
                loaded.digests.write(update.type, entity.digest_entry)
        else:
            raise _unknown_entity(entity)

    def read(self, request: p4r.ReadRequest) -> Iterator[p4r.Entity]:
        """If some entities are refused, a BatchError follows what was found for the others."""
        for response in self.read_responses(request):
            yield from p4r.ReadResponse.FromString(response).entities

    def read_responses(self, request: p4r.ReadRequest) -> Iterator[bytes]:
        """The same, serialized in pieces that gRPC takes. The call itself reads, between writes."""
        responses, failures = [], {}
        with self._control:
            loaded = self._require_loaded()
            for index, entity in enumerate(request.entities):
                try:
                    responses += self._read_one(loaded, entity)
                except StatusError as error:
                    failures[index] = error

        def answers() -> Iterator[bytes]:
            yield from responses
            if failures:
                raise BatchError(failures, len(request.entities))

        return answers()

    def _read_one(self, loaded: _Loaded, entity: p4r.Entity) -> list[bytes]:
        code, message, responses = self.device.read(entity.SerializeToString())
        require(code == rpc_code.OK, code, message)
        if responses is not None:
            return responses
        if entity.HasField("packet_replication_engine_entry"):
            found = loaded.replication.read(entity.packet_replication_engine_entry)
        elif entity.HasField("digest_entry"):
            found = loaded.digests.read(entity.digest_entry)
        else:
            raise _unknown_entity(entity)
        return [p4r.ReadResponse(entities=[each]).SerializeToString() for each in found]

    def process(self, batch: bytes) -> bytes:
        """Run each frame of a batch to completion, at its own time, and give what comes out."""
        try:
            return self.device.process(batch)
        except ValueError as error:
            raise StatusError(rpc_code.INVALID_ARGUMENT, str(error)) from error

    def take_digests(self) -> list[p4r.DigestList]:
        with self._notifying:
            return self._loaded.digests.take() if self._loaded else []

    def seconds_to_digest(self, at_most: float) -> float:
        with self._notifying:
            return self._loaded.digests.seconds_left(at_most) if self._loaded else at_most

    def acknowledge(self, ack: p4r.DigestListAck) -> None:
        with self._notifying:
            self._require_loaded().digests.acknowledge(ack)

    def take_idle_entries(self, now_ns: int) -> list[p4r.TableEntry]:
        """By the frames' clock. A new entry's timer starts at its first hit, or the next call."""
        with self._notifying:
            idle = self.device.take_idle_entries(now_ns) if self._loaded else []
        return [p4r.TableEntry.FromString(each) for each in idle]

    def take_messages(self) -> list[str]:
        """The lines of `log_msg`, and one for each failed `assert` or `assume`."""
        with self._notifying:
            if not (loaded := self._loaded):
                return []
            taken = self.device.take_messages()
        return [_spelt(loaded.messages[number], values) for number, values in taken]

    def set_down_ports(self, ports: list[int]) -> None:
        """Selectors pass over the members that watch these, until another program is set."""
        if self._loaded:
            self.device.set_down_ports(ports)

    def losses(self) -> dict[str, int]:
        """What the switch, and not its program, has dropped since the program was set."""
        counts = self.device.losses() if self._loaded else [0] * len(_LOSSES)
        return dict(zip(_LOSSES, counts, strict=True))

    def open_ports(self, interfaces: dict[int, str], pcaps: Path | None = None) -> _native.Ports:
        """Start to forward in real time, between interfaces and the CPU port."""
        try:
            return _native.Ports(
                self.device, interfaces, self.cpu_port, str(pcaps) if pcaps else None
            )
        except RuntimeError as error:
            is_file = pcaps and str(error).startswith(f"{pcaps}/")
            raise MobiusError(
                f"cannot {'write' if is_file else 'open interface'} {error}"
            ) from error

"""The embedded switch, in process."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

from mobius._shared.messages import p4i, p4r, rpc_code
from mobius.embedded import _native
from mobius.embedded.digests import Digests
from mobius.embedded.layout import lay_out
from mobius.embedded.programs import compile_program
from mobius.embedded.replication import PORT_BITS, Replication
from mobius.embedded.status import StatusError, WriteError, require
from mobius.errors import MobiusError

DROP_PORT = (1 << PORT_BITS) - 1
_NATIVE_ENTITIES = ("table_entry", "counter_entry", "direct_counter_entry", "register_entry")
_LOSSES = ("looping", "oversize", "digests")


@dataclass(frozen=True)
class _Loaded:
    replication: Replication
    digests: Digests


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
        self._control = threading.Lock()  # packets never wait for this one
        self._loaded: _Loaded | None = None

    def set_pipeline(self, p4info: p4i.P4Info, device_config: bytes) -> None:
        """Run the program whose BMv2 JSON is `device_config`, with empty tables and registers."""
        compiled = compile_program(device_config)
        layout, entries = lay_out(compiled.manifest, p4info)
        loaded = _Loaded(Replication(self.device), Digests(self.device, compiled.manifest, p4info))
        with self._control:
            try:
                self.device.load(str(compiled.library), layout, entries, self._priority_queues)
            except RuntimeError as error:
                message = f"the embedded switch cannot load this program: {error}"
                raise StatusError(rpc_code.INVALID_ARGUMENT, message) from error
            self._loaded = loaded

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
                    failures[index] = p4r.Error(canonical_code=error.code, message=error.message)
        if failures:
            raise WriteError([failures.get(i) or p4r.Error() for i in range(len(request.updates))])

    @staticmethod
    def _write_other(loaded: _Loaded, update: p4r.Update) -> None:
        entity = update.entity
        if entity.HasField("packet_replication_engine_entry"):
            loaded.replication.write(update.type, entity.packet_replication_engine_entry)
        elif entity.HasField("digest_entry"):
            loaded.digests.write(update.type, entity.digest_entry)
        else:
            raise _unknown_entity(entity)

    def read(self, request: p4r.ReadRequest) -> Iterator[p4r.Entity]:
        for response in self.read_responses(request):
            yield from response.entities

    def read_responses(self, request: p4r.ReadRequest) -> Iterator[p4r.ReadResponse]:
        """The same entities, in messages that are small enough for gRPC."""
        loaded = self._require_loaded()
        for entity in request.entities:
            if entity.WhichOneof("entity") in _NATIVE_ENTITIES:
                code, message, responses = self.device.read(entity.SerializeToString())
                require(code == rpc_code.OK, code, message)
                yield from map(p4r.ReadResponse.FromString, responses)
                continue
            with self._control:
                if entity.HasField("packet_replication_engine_entry"):
                    found = loaded.replication.read(entity.packet_replication_engine_entry)
                elif entity.HasField("digest_entry"):
                    found = loaded.digests.read(entity.digest_entry)
                else:
                    raise _unknown_entity(entity)
            yield from (p4r.ReadResponse(entities=[each]) for each in found)

    def process(self, batch: bytes) -> bytes:
        """Run each frame of a batch to completion, at its own time, and give what comes out."""
        try:
            return self.device.process(batch)
        except ValueError as error:
            raise StatusError(rpc_code.INVALID_ARGUMENT, str(error)) from error

    def take_digests(self) -> list[p4r.DigestList]:
        with self._control:
            return self._loaded.digests.take() if self._loaded else []

    def acknowledge(self, ack: p4r.DigestListAck) -> None:
        with self._control:
            self._require_loaded().digests.acknowledge(ack)

    def losses(self) -> dict[str, int]:
        """What the switch, and not its program, has dropped since the program was set."""
        counts = self.device.losses() if self._loaded else (0, 0, 0)
        return dict(zip(_LOSSES, counts, strict=True))

    def open_ports(self, interfaces: dict[int, str]) -> _native.Ports:
        """Start to forward in real time, between interfaces and the CPU port."""
        try:
            return _native.Ports(self.device, interfaces, self.cpu_port)
        except RuntimeError as error:
            raise MobiusError(f"cannot open interface {error}") from error

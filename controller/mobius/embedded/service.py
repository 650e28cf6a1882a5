"""The P4Runtime service of a live switch."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import grpc
from finsy.proto import p4i, p4r, rpc_code, rpc_status

from mobius._shared.batch import unpack
from mobius._shared.links import Links
from mobius._shared.sockets import EMBEDDED_MARK, INTERFACES_CALL
from mobius.embedded.arbitration import Arbiter, Change, Client
from mobius.embedded.packet_io import ControllerHeader
from mobius.embedded.status import BatchError, StatusError, require
from mobius.embedded.switch import EmbeddedSwitch

_SERVICE = p4r.DESCRIPTOR.services_by_name["P4Runtime"].full_name
_API_VERSION = "1.4.1"
_TICK_SECONDS = 0.05  # of idle timeouts
_IDLE_ENTRIES_AT_ONCE = 1000
_READER_SECONDS = 0.002
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_Set = p4r.SetForwardingPipelineConfigRequest
_Get = p4r.GetForwardingPipelineConfigRequest


@contextlib.contextmanager
def _statuses(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        if isinstance(error, BatchError):
            status = rpc_status.Status(code=error.code, message=error.message)
            for each in error.errors:
                status.details.add().Pack(each)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(_CODES[error.code], error.message)


@dataclass(frozen=True)
class _Config:
    message: p4r.ForwardingPipelineConfig
    packet_in: ControllerHeader
    packet_out: ControllerHeader


def _idle_notifications(entries: list[p4r.TableEntry]) -> Iterator[p4r.StreamMessageResponse]:
    for at in range(0, len(entries), _IDLE_ENTRIES_AT_ONCE):
        some = entries[at : at + _IDLE_ENTRIES_AT_ONCE]
        idle = p4r.IdleTimeoutNotification(table_entry=some, timestamp=time.time_ns())
        yield p4r.StreamMessageResponse(idle_timeout_notification=idle)


class Service:
    """Forwards from the moment it is made. `program` runs until a controller sets another."""

    def __init__(
        self,
        switch: EmbeddedSwitch,
        interfaces: dict[int, str],
        program: bytes | None,
        pcaps: Path | None,
    ) -> None:
        self._switch = switch
        self._arbiter = Arbiter(switch.device_id)
        self._configuring = threading.Lock()
        self._config: _Config | None = None
        self._saved: tuple[_Config, EmbeddedSwitch] | None = None
        if program is not None:
            switch.set_pipeline(p4i.P4Info(), program)
        self._started_ns = time.monotonic_ns()  # where the ports' clock begins
        self._ports = switch.open_ports(interfaces, pcaps)
        self._numbers = sorted(interfaces)
        self._links = Links([interfaces[port] for port in self._numbers], self._ports)
        self._unread = 0
        self._stopping = False
        self._pump = threading.Thread(target=self._deliver, daemon=True)
        self._pump.start()

    def stop(self) -> dict[str, int]:
        """End forwarding, and count what was lost other than by the program's choice."""
        self._stopping = True
        losses = {"packet-ins": self._ports.stop(), "from pcap files": self._ports.uncaptured()}
        for name in ("not_received", "not_sent"):
            losses[name.replace("_", " ")] = sum(each[name] for each in self._ports.stats())
        self._pump.join()
        return {**self._switch.losses(), **losses, "unread by the controller": self._unread}

    def follow(self) -> list[str]:
        """Picks up the links that have come back. Returns what changed, as lines for a log."""
        if news := self._links.follow():
            self._note_down_ports()
        return news

    def _note_down_ports(self) -> None:
        each = zip(self._numbers, self._links.stats(), strict=True)
        self._switch.set_down_ports([port for port, link in each if link["state"] != "up"])

    def handler(self) -> grpc.GenericRpcHandler:
        one, many = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
        both = grpc.stream_stream_rpc_method_handler
        # Each method gives serialized messages, so that a stream's queue can count its bytes.
        methods = {
            "Capabilities": one(self._capabilities),
            "Write": one(self._write, p4r.WriteRequest.FromString),
            "Read": many(self._read, p4r.ReadRequest.FromString),
            "SetForwardingPipelineConfig": one(self._set_config, _Set.FromString),
            "GetForwardingPipelineConfig": one(self._get_config, _Get.FromString),
            "StreamChannel": both(self._stream, p4r.StreamMessageRequest.FromString),
            INTERFACES_CALL: one(self._interfaces),
        }
        return grpc.method_handlers_generic_handler(_SERVICE, methods)

    def _require_device(self, device_id: int) -> None:
        require(device_id == self._switch.device_id, rpc_code.NOT_FOUND, "no device has this ID")

    def _require_primary(self, request: Change) -> None:
        self._require_device(request.device_id)
        self._arbiter.require_primary(request)

    def _addressed(self) -> EmbeddedSwitch:
        """Reads and writes go to a saved config, while the committed one still forwards."""
        if self._saved:
            return self._saved[1]
        self._require_config()
        return self._switch

    def _require_config(self) -> _Config:
        if not self._config:
            raise StatusError(rpc_code.FAILED_PRECONDITION, "no pipeline config has been set")
        return self._config

    def _capabilities(self, _request: bytes, context: grpc.ServicerContext) -> bytes:
        context.set_trailing_metadata([EMBEDDED_MARK])
        return p4r.CapabilitiesResponse(p4runtime_api_version=_API_VERSION).SerializeToString()

    def _interfaces(self, _request: bytes, _context: grpc.ServicerContext) -> bytes:
        """As JSON. P4Runtime has no word on links. The counts begin with the program's own."""
        each = zip(self._numbers, self._links.stats(), strict=True)
        return json.dumps([link | {"port": port} for port, link in each]).encode()

    def _write(self, request: p4r.WriteRequest, context: grpc.ServicerContext) -> bytes:
        with _statuses(context), self._configuring:
            self._require_primary(request)
            self._addressed().write(request)
        return p4r.WriteResponse().SerializeToString()

    def _read(self, request: p4r.ReadRequest, context: grpc.ServicerContext) -> Iterator[bytes]:
        with _statuses(context):
            self._require_device(request.device_id)
            with self._configuring:
                responses = self._addressed().read_responses(request)
            yield from responses

    def _set_config(self, request: _Set, context: grpc.ServicerContext) -> bytes:
        with _statuses(context):
            self._require_primary(request)
            if request.action == _Set.VERIFY:
                self._prepare(request.config)
            elif request.action in (_Set.VERIFY_AND_SAVE, _Set.VERIFY_AND_COMMIT):
                prepared = self._prepare(request.config)
                with self._configuring:
                    self._require_primary(request)  # again, as compiling takes a while
                    self._saved = prepared
                    if request.action == _Set.VERIFY_AND_COMMIT:
                        self._commit()
            elif request.action == _Set.COMMIT:
                given = request.HasField("config")
                require(not given, rpc_code.INVALID_ARGUMENT, "COMMIT takes no config")
                with self._configuring:
                    self._commit()
            elif request.action == _Set.RECONCILE_AND_COMMIT:
                raise StatusError(rpc_code.UNIMPLEMENTED, "entries cannot outlive their program")
            else:
                raise StatusError(rpc_code.INVALID_ARGUMENT, "the request has no action")
        return p4r.SetForwardingPipelineConfigResponse().SerializeToString()

    def _prepare(self, message: p4r.ForwardingPipelineConfig) -> tuple[_Config, EmbeddedSwitch]:
        require(message.HasField("p4info"), rpc_code.INVALID_ARGUMENT, "the config has no P4Info")
        headers = [ControllerHeader(message.p4info, name) for name in ("packet_in", "packet_out")]
        spare = self._switch.spare()
        spare.set_pipeline(message.p4info, message.p4_device_config)
        return _Config(message, *headers), spare

    def _commit(self) -> None:
        if not self._saved:
            raise StatusError(rpc_code.NOT_FOUND, "no config has been saved")
        (config, spare), self._saved = self._saved, None
        self._switch.adopt(spare)
        self._note_down_ports()
        self._links.begin_counts(afresh=True)
        self._config = config

    def _get_config(self, request: _Get, context: grpc.ServicerContext) -> bytes:
        response = p4r.GetForwardingPipelineConfigResponse()
        with _statuses(context):
            self._require_device(request.device_id)
        if config := self._config:
            response.config.CopyFrom(config.message)
            if request.response_type not in (_Get.ALL, _Get.P4INFO_AND_COOKIE):
                response.config.ClearField("p4info")
            if request.response_type not in (_Get.ALL, _Get.DEVICE_CONFIG_AND_COOKIE):
                response.config.ClearField("p4_device_config")
        return response.SerializeToString()

    def _stream(
        self, requests: Iterator[p4r.StreamMessageRequest], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        with _statuses(context):
            client = self._arbiter.connect()
            threading.Thread(target=self._listen, args=(client, requests), daemon=True).start()
            yield from iter(client.next_message, None)

    def _listen(self, client: Client, requests: Iterator[p4r.StreamMessageRequest]) -> None:
        ending = None
        try:
            for request in requests:
                if request.HasField("arbitration"):
                    self._arbiter.arbitrate(client, request.arbitration)
                else:
                    self._obey(client, request)
        except StatusError as error:
            ending = error
        except grpc.RpcError:  # the client has gone
            pass
        finally:
            self._arbiter.disconnect(client)
            client.close(ending)

    def _obey(self, client: Client, request: p4r.StreamMessageRequest) -> None:
        try:
            is_primary = client.is_primary
            require(
                is_primary, rpc_code.PERMISSION_DENIED, "only the primary controller may do this"
            )
            if request.HasField("packet"):
                has_port = self._switch.cpu_port is not None
                require(has_port, rpc_code.FAILED_PRECONDITION, "the switch has no CPU port")
                self._ports.inject(self._require_config().packet_out.to_frame(request.packet))
            elif request.HasField("digest_ack"):
                self._switch.acknowledge(request.digest_ack)
            else:
                raise StatusError(rpc_code.UNIMPLEMENTED, "this kind of message is not supported")
        except StatusError as error:
            report = p4r.StreamError(canonical_code=error.code, message=error.message)
            if request.HasField("packet"):
                report.packet_out.packet_out.CopyFrom(request.packet)
            elif request.HasField("digest_ack"):
                report.digest_list_ack.digest_list_ack.CopyFrom(request.digest_ack)
            else:
                report.other.SetInParent()
            client.send(p4r.StreamMessageResponse(error=report))

    def _deliver(self) -> None:
        next_tick_ns = 0
        while not self._stopping:
            batch = self._ports.wait(self._switch.seconds_to_digest(_TICK_SECONDS))
            messages = [p4r.StreamMessageResponse(digest=d) for d in self._switch.take_digests()]
            if config := self._config:
                packets = (config.packet_in.to_packet(record.frame) for record in unpack(batch))
                messages += [p4r.StreamMessageResponse(packet=p) for p in packets if p is not None]
            if (now_ns := time.monotonic_ns() - self._started_ns) >= next_tick_ns:
                next_tick_ns = now_ns + int(_TICK_SECONDS * 1e9)
                messages += _idle_notifications(self._switch.take_idle_entries(now_ns))
            for message in messages:
                self._send(message)

    def _send(self, message: p4r.StreamMessageResponse) -> None:
        # What no controller can take yet waits at the ports, which heed priorities.
        while (primaries := self._arbiter.primaries) and all(each.is_behind for each in primaries):
            if self._stopping:
                break
            time.sleep(_READER_SECONDS)
        sent = [each.send(message) for each in primaries]
        self._unread += self._stopping or not (sent and all(sent))

"""The P4Runtime service of a live switch."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import grpc
from finsy.proto import p4i, p4r, rpc_code, rpc_status

from mobius._shared.batch import unpack
from mobius._shared.links import Links
from mobius._shared.sockets import EMBEDDED_MARK, INTERFACES_CALL
from mobius.embedded.arbitration import Arbiter, Client
from mobius.embedded.layout import lay_out
from mobius.embedded.packet_io import ControllerHeader
from mobius.embedded.programs import compile_program
from mobius.embedded.status import StatusError, WriteError, require
from mobius.embedded.switch import EmbeddedSwitch

_SERVICE = p4r.DESCRIPTOR.services_by_name["P4Runtime"].full_name
_API_VERSION = "1.4.1"
_DIGEST_TICK_SECONDS = 0.05
_READER_SECONDS = 0.002
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_Set = p4r.SetForwardingPipelineConfigRequest
_Get = p4r.GetForwardingPipelineConfigRequest


@contextlib.contextmanager
def _statuses(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        if isinstance(error, WriteError):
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


def _verified(message: p4r.ForwardingPipelineConfig) -> _Config:
    require(message.HasField("p4info"), rpc_code.INVALID_ARGUMENT, "the config has no P4Info")
    lay_out(compile_program(message.p4_device_config).manifest, message.p4info)
    headers = (ControllerHeader(message.p4info, name) for name in ("packet_in", "packet_out"))
    return _Config(message, *headers)


class Service:
    """Forwards from the moment it is made. `program` runs until a controller sets another."""

    def __init__(
        self, switch: EmbeddedSwitch, interfaces: dict[int, str], program: bytes | None
    ) -> None:
        self._switch = switch
        self._arbiter = Arbiter(switch.device_id)
        self._configuring = threading.Lock()
        self._config: _Config | None = None
        self._saved: _Config | None = None
        if program is not None:
            switch.set_pipeline(p4i.P4Info(), program)
        self._ports = switch.open_ports(interfaces)
        self._numbers = sorted(interfaces)
        self.links = Links([interfaces[port] for port in self._numbers], self._ports)
        self._unread = 0
        self._stopping = False
        self._pump = threading.Thread(target=self._deliver, daemon=True)
        self._pump.start()

    def stop(self) -> dict[str, int]:
        """End forwarding, and count what was lost other than by the program's choice."""
        self._stopping = True
        losses = {"packet-ins": self._ports.stop()}
        for name in ("not_received", "not_sent"):
            losses[name.replace("_", " ")] = sum(each[name] for each in self._ports.stats())
        self._pump.join()
        return {**self._switch.losses(), **losses, "unread by the controller": self._unread}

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

    def _require_primary(self, request: p4r.WriteRequest | _Set) -> None:
        self._require_device(request.device_id)
        require(
            not request.role and not request.role_id, rpc_code.NOT_FOUND, "no role has this name"
        )
        self._arbiter.require_primary(request.election_id)

    def _require_config(self) -> _Config:
        if not self._config:
            raise StatusError(rpc_code.FAILED_PRECONDITION, "no pipeline config has been set")
        return self._config

    def _capabilities(self, _request: bytes, context: grpc.ServicerContext) -> bytes:
        context.set_trailing_metadata([EMBEDDED_MARK])
        return p4r.CapabilitiesResponse(p4runtime_api_version=_API_VERSION).SerializeToString()

    def _interfaces(self, _request: bytes, _context: grpc.ServicerContext) -> bytes:
        """As JSON. P4Runtime has no word on links. The counts begin with the program's own."""
        each = zip(self._numbers, self.links.stats(), strict=True)
        return json.dumps([link | {"port": port} for port, link in each]).encode()

    def _write(self, request: p4r.WriteRequest, context: grpc.ServicerContext) -> bytes:
        with _statuses(context):
            self._require_primary(request)
            self._require_config()
            self._switch.write(request)
        return p4r.WriteResponse().SerializeToString()

    def _read(self, request: p4r.ReadRequest, context: grpc.ServicerContext) -> Iterator[bytes]:
        with _statuses(context):
            self._require_device(request.device_id)
            self._require_config()
            for response in self._switch.read_responses(request):
                yield response.SerializeToString()

    def _set_config(self, request: _Set, context: grpc.ServicerContext) -> bytes:
        with _statuses(context), self._configuring:
            self._require_primary(request)
            if request.action == _Set.VERIFY:
                _verified(request.config)
            elif request.action == _Set.VERIFY_AND_SAVE:
                self._saved = _verified(request.config)
            elif request.action == _Set.VERIFY_AND_COMMIT:
                self._commit(_verified(request.config))
            elif request.action == _Set.COMMIT:
                given = request.HasField("config")
                require(not given, rpc_code.INVALID_ARGUMENT, "COMMIT takes no config")
                if not self._saved:
                    raise StatusError(rpc_code.NOT_FOUND, "no config has been saved")
                self._commit(self._saved)
            elif request.action == _Set.RECONCILE_AND_COMMIT:
                raise StatusError(rpc_code.UNIMPLEMENTED, "entries cannot outlive their program")
            else:
                raise StatusError(rpc_code.INVALID_ARGUMENT, "the request has no action")
        return p4r.SetForwardingPipelineConfigResponse().SerializeToString()

    def _commit(self, config: _Config) -> None:
        self._switch.set_pipeline(config.message.p4info, config.message.p4_device_config)
        self.links.begin_counts(afresh=True)
        self._config, self._saved = config, None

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
            is_primary = client is self._arbiter.primary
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
        while not self._stopping:
            batch = self._ports.wait(_DIGEST_TICK_SECONDS)
            messages = [p4r.StreamMessageResponse(digest=d) for d in self._switch.take_digests()]
            if config := self._config:
                packets = (config.packet_in.to_packet(record.frame) for record in unpack(batch))
                messages += [p4r.StreamMessageResponse(packet=p) for p in packets if p is not None]
            for message in messages:
                # What a slow controller cannot take waits at the ports, which heed priorities.
                while (primary := self._arbiter.primary) and primary.is_behind:
                    if self._stopping:
                        break
                    time.sleep(_READER_SECONDS)
                self._unread += self._stopping or not (primary and primary.send(message))

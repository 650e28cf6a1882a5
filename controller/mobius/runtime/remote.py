"""A switch at the other end of P4Runtime."""

import json
import os
import queue
import secrets
import ssl
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from finsy.proto import U128, p4r, p4r_grpc, rpc_code, rpc_status

from mobius._shared.batch import Record, pack, unpack
from mobius._shared.sockets import EMBEDDED_MARK, INTERFACES_CALL
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.runtime.connection import PRIORITY_QUEUES
from mobius.runtime.frames import Report, from_host
from mobius.runtime.packet_ins import PacketIns
from mobius.runtime.pipeline import Pipeline, sized_for_bmv2

_CALL_SECONDS = 120  # a switch may take this long to load a pipeline or to read a large table
_PROBE_SECONDS = 30
_SILENT_SECONDS = 2  # and then a barrier is sent again: Stratum drops packet-ins in a burst
_FIRST_BARRIER_SECONDS = 5
_ANSWER_BACKLOG = 1 << 20
_DIGEST_BACKLOG = 1 << 16
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_metadata_size", 64 << 20),  # a refused write has a status for each update there
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel inherits an old one's back-off
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
)


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority that signed the switch's certificate, and the client's own."""

    authority: str | os.PathLike[str]
    certificate: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


def credentials(tls: Tls) -> Any:
    """gRPC would take a bad file, and then only fail to connect."""
    if (tls.key is None) != (tls.certificate is None):
        raise MobiusError("a client certificate and its key go together")
    try:
        pems = [p and Path(p).read_bytes() for p in (tls.authority, tls.key, tls.certificate)]
    except OSError as error:
        raise MobiusError(f"{error.filename}: {error.strerror}") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    fault = f"{tls.authority} is not a PEM certificate"
    try:
        context.load_verify_locations(tls.authority)
        if tls.certificate:
            fault = f"{tls.certificate} and {tls.key} are not a PEM certificate and its plain key"
            context.load_cert_chain(tls.certificate, tls.key, password="")
    except ssl.SSLError:
        raise MobiusError(fault) from None
    return grpc.ssl_channel_credentials(*pems)


def _channel(address: str, tls: Tls | None) -> Any:
    if tls is None:
        return grpc.insecure_channel(address, _OPTIONS)
    return grpc.secure_channel(address, credentials(tls), _OPTIONS)


class Remote:
    """One P4Runtime session. Once `lost` is set, it is of no more use.

    The stream is always read, so a busy controller never holds up the switch: live packets that
    nobody takes in time are counted in `packet_ins`. It takes over whenever the switch has no
    primary.
    """

    def __init__(
        self,
        address: str,
        *,
        device_id: int = 1,
        election_id: int = 1,
        tls: Tls | None = None,
        timeout: float = 10,
        packet_ins: PacketIns | None = None,
    ) -> None:
        self.address = address
        self.primary = threading.Event()
        self.lost = threading.Event()
        self.packet_ins = packet_ins or PacketIns()
        self._has_cpu_port = threading.Event()
        self._device_id, self._election_id = device_id, U128.encode(election_id)
        self._cause = "the connection was closed"
        self._settled = threading.Event()
        self._exchanging = threading.Lock()
        self._outgoing: queue.SimpleQueue[p4r.StreamMessageRequest | None] = queue.SimpleQueue()
        self._answers: queue.Queue[bytes | None] = queue.Queue(_ANSWER_BACKLOG)
        self._digests: deque[p4r.DigestList] = deque(maxlen=_DIGEST_BACKLOG)

        self._channel = _channel(address, tls)
        self._stub: Any = p4r_grpc.P4RuntimeStub(self._channel)
        self._claim()
        stream = self._stub.StreamChannel(iter(self._outgoing.get, None), wait_for_ready=True)
        self._listener = threading.Thread(target=self._listen, args=[stream], daemon=True)
        self._listener.start()
        if not self._settled.wait(timeout) or self.lost.is_set():
            silence = "no P4Runtime server answers" + (" with these TLS settings" if tls else "")
            cause = self._cause if self.lost.is_set() else silence
            self.close()
            raise self._error(cause)

    def _claim(self) -> None:
        claim = p4r.MasterArbitrationUpdate(
            device_id=self._device_id, election_id=self._election_id
        )
        self._outgoing.put(p4r.StreamMessageRequest(arbitration=claim))

    def _arbitrated(self, update: p4r.MasterArbitrationUpdate) -> None:
        (self.primary.set if update.status.code == rpc_code.OK else self.primary.clear)()
        if update.status.code == rpc_code.NOT_FOUND and update.election_id.high < 2**64 - 1:
            # The switch wants an ID above all that it has seen. The lower half stays this
            # controller's own, so two standbys never claim the same.
            term = update.election_id.high + 1
            self._election_id = p4r.Uint128(high=term, low=self._election_id.low)
            self._claim()
        else:
            self._settled.set()

    def _listen(self, stream: Iterator[p4r.StreamMessageResponse]) -> None:
        try:
            for message in stream:
                if message.HasField("packet"):
                    self._sort(message.packet.payload)
                elif message.HasField("digest"):
                    self._digests.append(digest := message.digest)
                    ack = p4r.DigestListAck(digest_id=digest.digest_id, list_id=digest.list_id)
                    self._outgoing.put(p4r.StreamMessageRequest(digest_ack=ack))
                elif message.HasField("arbitration"):
                    self._arbitrated(message.arbitration)
        except grpc.RpcError as error:
            self._cause = _explain(error)
        finally:
            self.primary.clear()
            self.lost.set()
            self._settled.set()
            with suppress(queue.Full):
                self._answers.put_nowait(None)

    def _sort(self, frame: bytes) -> None:
        if not self._has_cpu_port.is_set():
            self._has_cpu_port.set()
        if len(frame) < constants.TO_HOST_BYTES:
            return
        if (report := Report.read(frame)).number:
            with suppress(queue.Full):
                self._answers.put_nowait(frame)
        elif report.ether_type == constants.HOST_ETHER_TYPE:
            self.packet_ins.put(report, frame)

    def _error(self, cause: str) -> MobiusError:
        return MobiusError(f"{self.address}: {cause}")

    def check(self) -> None:
        if self.lost.is_set():
            raise self._error(self._cause)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except grpc.RpcError as error:
            raise self._error(_explain(error)) from error

    def is_embedded(self) -> bool:
        with suppress(grpc.RpcError):  # an old server has no such call
            _, call = self._stub.Capabilities.with_call(p4r.CapabilitiesRequest(), _PROBE_SECONDS)
            return EMBEDDED_MARK in map(tuple, call.trailing_metadata() or ())
        return False

    def interfaces(self) -> list[dict[str, Any]]:
        """The embedded switch's, with their states and counts."""
        service = p4r.DESCRIPTOR.services_by_name["P4Runtime"].full_name
        call = self._channel.unary_unary(f"/{service}/{INTERFACES_CALL}")
        with self._calling():
            try:
                return list(json.loads(call(b"", _PROBE_SECONDS)))
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                    return []
                raise

    def cookie(self) -> int | None:
        request = p4r.GetForwardingPipelineConfigRequest(
            device_id=self._device_id,
            response_type=p4r.GetForwardingPipelineConfigRequest.COOKIE_ONLY,
        )
        with self._calling():
            try:
                config = self._stub.GetForwardingPipelineConfig(request, _PROBE_SECONDS).config
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.FAILED_PRECONDITION:  # it has no pipeline
                    return None
                raise
        return int(config.cookie.cookie) if config.HasField("cookie") else None

    def set_pipeline(self, pipeline: Pipeline) -> None:
        request = p4r.SetForwardingPipelineConfigRequest(
            device_id=self._device_id,
            election_id=self._election_id,
            action=p4r.SetForwardingPipelineConfigRequest.VERIFY_AND_COMMIT,
        )
        sized = pipeline if self.is_embedded() else sized_for_bmv2(pipeline)
        request.config.p4info.CopyFrom(sized.p4info)
        request.config.p4_device_config = sized.device_config
        request.config.cookie.cookie = pipeline.cookie
        with self._calling():
            self._stub.SetForwardingPipelineConfig(request, _CALL_SECONDS)

    def write(self, request: p4r.WriteRequest) -> None:
        request.device_id = self._device_id
        request.election_id.CopyFrom(self._election_id)
        with self._calling():
            self._stub.Write(request, _CALL_SECONDS)

    def read(self, request: p4r.ReadRequest) -> Iterator[p4r.Entity]:
        request.device_id = self._device_id
        with self._calling():
            for response in self._stub.Read(request, _CALL_SECONDS):
                yield from response.entities

    def send(self, batch: bytes) -> None:
        """Send frames to the CPU port, without waiting."""
        for record in unpack(batch):
            self._outgoing.put(p4r.StreamMessageRequest(packet=p4r.PacketOut(payload=record.frame)))

    def receive(self, timeout: float) -> bytes:
        """The live packets that the switch has sent to the controller; maybe none."""
        return self.packet_ins.take(timeout)

    def take_digests(self) -> list[p4r.DigestList]:
        return [self._digests.popleft() for _ in range(len(self._digests))]

    def exchange(self, batch: bytes) -> bytes:
        token = 1 << 63 | secrets.randbits(63)  # above every packet number
        barrier = pack([Record(constants.CPU_PORT, from_host(constants.OP_BARRIER, number=token))])
        answers = []
        with self._exchanging, self._calling():
            if not self.primary.is_set():
                raise self._error("another controller is primary")
            self.send(batch + barrier)
            while (answer := self._next_answer(barrier, is_barrier=not batch))[0].number != token:
                if answer[0].op != constants.OP_BARRIER:  # else one that was given up on
                    answers.append(answer)
        answers.sort(key=lambda answer: answer[0].number)  # flows may overtake each other
        return pack(Record(constants.CPU_PORT, frame, r.time_ns) for r, frame in answers)

    def _next_answer(self, barrier: bytes, is_barrier: bool) -> tuple[Report, bytes]:
        try:
            if is_barrier and not self._has_cpu_port.wait(_FIRST_BARRIER_SECONDS):
                self.check()
                raise queue.Empty
            frame = self._await_answer(barrier)
        except queue.Empty:
            needed = f"{constants.CPU_PORT}, with {PRIORITY_QUEUES} priority queues"
            cause = f"no packet comes back; the switch's CPU port must be {needed}"
            raise self._error(cause) from None
        if frame is None:
            raise self._error(self._cause)
        return Report.read(frame), frame

    def _await_answer(self, barrier: bytes) -> bytes | None:
        for _ in range(int(_CALL_SECONDS / 4 / _SILENT_SECONDS)):
            with suppress(queue.Empty):
                return self._answers.get(timeout=_SILENT_SECONDS)
            self.send(barrier)
        raise queue.Empty

    def close(self) -> None:
        self._outgoing.put(None)
        self._channel.close()
        self._listener.join()


def _explain(error: Any) -> str:
    """A refused write says why in its details, which have one item for each update."""
    details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    for packed in rpc_status.Status.FromString(details).details:
        item = p4r.Error()
        if packed.Unpack(item) and item.canonical_code:
            name = rpc_code.Code.Name(rpc_code.Code.ValueType(item.canonical_code))
            return f"the switch refused a write: {item.message or name}"
    if error.code() == grpc.StatusCode.UNAVAILABLE:
        return "the connection was lost"
    return str(error.details() or error.code().name)

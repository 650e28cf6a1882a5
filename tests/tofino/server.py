"""A P4Runtime server on loopback that stands in for a Tofino's agent, and checks all it is sent."""

import queue
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
from finsy.proto import p4r, p4r_grpc, rpc_status
from google.protobuf import empty_pb2, unknown_fields

from tofino.checker import AGENTS, Checker, Refusal
from tofino.chip import Chip
from tofino.p4info import committed_p4info

CPU_DEVICE_PORT = 192
_LARGEST_REQUEST = 64 << 20


def _fields(data):
    message = empty_pb2.Empty.FromString(data)
    return [(field.field_number, field.data) for field in unknown_fields.UnknownFieldSet(message)]


def _read_as_stratum(config):
    """As stratum/hal/lib/barefoot/bf.proto has it."""
    (one, name), (two, schema), (three, profile) = _fields(config)
    profile = dict(_fields(profile))
    assert (one, two, three, profile[4]) == (1, 2, 3, bytes([0, 1, 2, 3]))
    return name, profile[3], profile[2], profile[1], schema


def _read_as_bf_switchd(config):
    """As _pi_update_device_start in bf-drivers does."""
    chunks = []
    while config:
        (size,) = struct.unpack_from("<I", config)
        assert len(config) >= 4 + size
        chunks.append(config[4 : 4 + size])
        config = config[4 + size :]
    assert len(chunks) == 5
    return tuple(chunks)


class Server(p4r_grpc.P4RuntimeServicer):
    """`loaded` is the program's name, binary and context, the pipeline's name and the schema."""

    def __init__(self, agent, loop_ports=1):
        self.checker = self.chip = self.loaded = None
        self.agent, self._loop_ports = agent, loop_ports
        self.overflows = 0  # how many of the next packet-ins find the agent's queue full
        self.refusals, self.updates = [], 0
        self._read_config = {"stratum": _read_as_stratum, "bf_switchd": _read_as_bf_switchd}[agent]
        self._cookie = self._primary = None
        self.transmit = lambda frames: None
        self._lock = threading.Lock()
        options = [("grpc.max_receive_message_length", _LARGEST_REQUEST)]
        self._server = grpc.server(ThreadPoolExecutor(8), options=options)
        p4r_grpc.add_P4RuntimeServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self._server.stop(0).wait()

    def _refuse(self, context, code, message):
        self.refusals.append(message)
        context.abort(code, message)

    def _admit(self, request, context, changes=True, needs_pipeline=True):
        if request.device_id != AGENTS[self.agent].device_id:
            self._refuse(context, grpc.StatusCode.NOT_FOUND, "no such device")
        if changes and request.election_id != self._primary:
            self._refuse(context, grpc.StatusCode.PERMISSION_DENIED, "not the primary")
        if needs_pipeline and not self.checker:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "no pipeline")

    def take(self, arrivals):
        """Runs pairs of device port and frame, and returns those for other ports than the CPU's."""
        with self._lock:
            sent = [(port, frame) for port, _, frame in self.chip.run(arrivals)]
            for frame in (frame for port, frame in sent if port == CPU_DEVICE_PORT):
                if self.overflows:
                    self.overflows -= 1
                else:
                    self._stream.put(p4r.StreamMessageResponse(packet={"payload": frame}))
        return [each for each in sent if each[0] != CPU_DEVICE_PORT]

    def StreamChannel(self, requests, context):
        self._stream = stream = queue.SimpleQueue()

        def listen():
            with suppress(grpc.RpcError):
                for request in requests:
                    if request.HasField("arbitration"):
                        self._primary = request.arbitration.election_id
                        stream.put(p4r.StreamMessageResponse(arbitration=request.arbitration))
                    elif self.chip:  # a switch with no pipeline drops packet-outs
                        self.transmit(self.take([(CPU_DEVICE_PORT, request.packet.payload)]))
            stream.put(None)

        threading.Thread(target=listen, daemon=True).start()
        yield from iter(stream.get, None)

    def GetForwardingPipelineConfig(self, request, context):
        self._admit(request, context, changes=False)
        return p4r.GetForwardingPipelineConfigResponse(config={"cookie": {"cookie": self._cookie}})

    def SetForwardingPipelineConfig(self, request, context):
        self._admit(request, context, needs_pipeline=False)
        invalid = grpc.StatusCode.INVALID_ARGUMENT
        if request.action != request.VERIFY_AND_COMMIT:
            self._refuse(context, invalid, "the pipeline is not to be committed")
        if self.agent == "bf_switchd":  # it removes the device first
            self.checker = self.chip = self.loaded = None
        try:
            self.loaded = self._read_config(request.config.p4_device_config)
        except Exception:
            self._refuse(context, invalid, "unknown format of the device config")
        program = self.loaded[0].decode()
        if request.config.p4info != committed_p4info(program):
            self._refuse(context, invalid, "not the compiler's P4Info")
        self.checker = Checker(request.config.p4info, self.agent)
        self.chip = Chip(self.checker, program, self._loop_ports)
        self._cookie = request.config.cookie.cookie
        return p4r.SetForwardingPipelineConfigResponse()

    def Write(self, request, context):
        self._admit(request, context)
        errors = [p4r.Error() for _ in request.updates]
        with self._lock:
            for update, error in zip(request.updates, errors, strict=True):
                self.updates += 1
                try:
                    self.checker.write(update)
                except Refusal as refusal:
                    error.canonical_code, error.message = refusal.code.value[0], str(refusal)
        if causes := [error.message for error in errors if error.canonical_code]:
            status = rpc_status.Status(code=grpc.StatusCode.UNKNOWN.value[0])
            for error in errors:
                status.details.add().Pack(error)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            self._refuse(context, grpc.StatusCode.UNKNOWN, causes[0])
        return p4r.WriteResponse()

    def Read(self, request, context):
        self._admit(request, context, changes=False)
        try:
            with self._lock:
                found = [each for entity in request.entities for each in self.checker.read(entity)]
        except Refusal as refusal:
            self._refuse(context, refusal.code, str(refusal))
        yield p4r.ReadResponse(entities=found)

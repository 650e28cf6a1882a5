"""A bare P4Runtime client, which hides no status code."""

import queue
import threading

import grpc
from finsy.proto import U128, p4r, p4r_grpc

DEADLINE = 60


class Client:
    def __init__(self, port, election_id=1, *, device_id=1, role="", credentials=None, reads=True):
        address = f"127.0.0.1:{port}"
        secure = credentials and grpc.secure_channel(address, credentials)
        self._channel = secure or grpc.insecure_channel(address)
        self.stub = p4r_grpc.P4RuntimeStub(self._channel)
        self._device_id, self.role = device_id, role
        self._outgoing, self._incoming = queue.SimpleQueue(), queue.SimpleQueue()
        self._stream = self.stub.StreamChannel(iter(self._outgoing.get, None), wait_for_ready=True)
        self.arbitrate(election_id)
        if reads:
            threading.Thread(target=self._listen, daemon=True).start()
        else:
            next(self._stream)

    def _listen(self):
        try:
            for message in self._stream:
                self._incoming.put(message)
        except grpc.RpcError as error:
            self._incoming.put(error)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._outgoing.put(None)
        self._channel.close()

    def send(self, **message):
        self._outgoing.put(p4r.StreamMessageRequest(**message))

    def receive(self, timeout=DEADLINE):
        message = self._incoming.get(timeout=timeout)
        if isinstance(message, grpc.RpcError):
            raise message
        return message

    def arbitrate(self, election_id):
        number = None if election_id is None else U128.encode(election_id)
        self._ids = {"device_id": self._device_id, "election_id": number, "role": self.role}
        self.send(arbitration=self._ids | {"role": {"name": self.role} if self.role else None})

    def configure(self, action, **others):
        request = p4r.SetForwardingPipelineConfigRequest(action=action, **self._ids, **others)
        self.stub.SetForwardingPipelineConfig(request)

    def set_program(self, program, action="VERIFY_AND_COMMIT", **others):
        config = {"p4info": program.p4info, "p4_device_config": program.json, **others}
        self.configure(action, config=config)

    def write(self, request):
        self.stub.Write(p4r.WriteRequest(updates=request.updates, **self._ids))

    def read(self, request):
        responses = self.stub.Read(p4r.ReadRequest(device_id=1, entities=request.entities))
        return [entity for response in responses for entity in response.entities]

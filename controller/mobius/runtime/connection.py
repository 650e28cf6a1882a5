"""What a controller needs of a switch, and the embedded switch in this process as one."""

from collections.abc import Iterator
from typing import Protocol

from mobius._shared.messages import p4r
from mobius.embedded import EmbeddedSwitch, StatusError, WriteError
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.runtime.pipeline import Pipeline

PRIORITY_QUEUES = 8


class Connection(Protocol):
    """Every failure is a MobiusError."""

    def cookie(self) -> int | None:
        """That of the pipeline that the switch runs."""

    def set_pipeline(self, pipeline: Pipeline) -> None: ...

    def write(self, request: p4r.WriteRequest) -> None: ...

    def read(self, request: p4r.ReadRequest) -> Iterator[p4r.Entity]: ...

    def exchange(self, batch: bytes) -> bytes:
        """Send frames to the CPU port, and return their answers in order.

        It returns once they, and all packets that came before them, have left the switch.
        """

    def take_digests(self) -> list[p4r.DigestList]:
        """Those that have come. They are acknowledged."""

    def close(self) -> None: ...


class InProcess:
    """Time is virtual: each frame runs to completion, at the time that its header gives.

    With several switches, one for each worker, a write goes to all and a counter is their sum.
    """

    def __init__(self, count: int = 1) -> None:
        self.switches = [
            EmbeddedSwitch(cpu_port=constants.CPU_PORT, priority_queues=PRIORITY_QUEUES)
            for _ in range(count)
        ]
        self.switch = self.switches[0]
        self._cookie: int | None = None

    def cookie(self) -> int | None:
        return self._cookie

    def set_pipeline(self, pipeline: Pipeline) -> None:
        try:
            for switch in self.switches:
                switch.set_pipeline(pipeline.p4info, pipeline.device_config)
        except StatusError as error:
            raise MobiusError(error.message) from error
        self._cookie = pipeline.cookie

    def write(self, request: p4r.WriteRequest) -> None:
        try:
            for switch in self.switches:
                switch.write(request)
        except WriteError as error:
            cause = next(each.message for each in error.errors if each.canonical_code)
            raise MobiusError(f"the embedded switch refused a write: {cause}") from error

    def read(self, request: p4r.ReadRequest) -> Iterator[p4r.Entity]:
        for entity, *others in zip(*(each.read(request) for each in self.switches), strict=True):
            for other in others if entity.HasField("counter_entry") else ():
                entity.counter_entry.data.packet_count += other.counter_entry.data.packet_count
                entity.counter_entry.data.byte_count += other.counter_entry.data.byte_count
            yield entity

    def exchange(self, batch: bytes) -> bytes:
        """Through the first switch. The others get only their workers' frames."""
        return self.switch.process(batch)

    def take_digests(self) -> list[p4r.DigestList]:
        taken = []
        for switch in self.switches:
            for each in switch.take_digests():
                switch.acknowledge(
                    p4r.DigestListAck(digest_id=each.digest_id, list_id=each.list_id)
                )
                taken.append(each)
        return taken

    def close(self) -> None:
        pass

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

    def close(self) -> None: ...


class InProcess:
    """Time is virtual: each frame runs to completion, at the time that its header gives."""

    def __init__(self) -> None:
        self.switch = EmbeddedSwitch(cpu_port=constants.CPU_PORT, priority_queues=PRIORITY_QUEUES)
        self._cookie: int | None = None

    def cookie(self) -> int | None:
        return self._cookie

    def set_pipeline(self, pipeline: Pipeline) -> None:
        try:
            self.switch.set_pipeline(pipeline.p4info, pipeline.device_config)
        except StatusError as error:
            raise MobiusError(error.message) from error
        self._cookie = pipeline.cookie

    def write(self, request: p4r.WriteRequest) -> None:
        try:
            self.switch.write(request)
        except WriteError as error:
            cause = next(each.message for each in error.errors if each.canonical_code)
            raise MobiusError(f"the embedded switch refused a write: {cause}") from error

    def read(self, request: p4r.ReadRequest) -> Iterator[p4r.Entity]:
        return self.switch.read(request)

    def exchange(self, batch: bytes) -> bytes:
        return self.switch.process(batch)

    def close(self) -> None:
        pass

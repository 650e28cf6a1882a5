"""The live packets that a switch has sent to the controller, until a worker takes them."""

import threading
import time

from mobius._shared.batch import Record, pack
from mobius.pipeline import constants
from mobius.runtime.frames import Report

_MOST_PLAIN_COPIES, _MOST_PACKETS = 4096, 16384
_URGENT = constants.FLAG_FLAGGED | constants.FLAG_HELD


class PacketIns:
    """They keep their order. The last places are for held, flagged and uncertain packets."""

    def __init__(self) -> None:
        self.arrived = self.overflowed = 0
        self._waiting: list[Record] = []
        self._changed = threading.Condition()

    def put(self, report: Report, frame: bytes) -> None:
        is_packet = report.op == constants.OP_PACKET  # and not an answer to a worker's order
        is_urgent = report.flags & _URGENT or report.uncertain or not is_packet
        with self._changed:
            self.arrived += is_packet
            if len(self._waiting) < (_MOST_PACKETS if is_urgent else _MOST_PLAIN_COPIES):
                self._waiting.append(Record(constants.CPU_PORT, frame, time.time_ns()))
                self._changed.notify()
            else:
                self.overflowed += is_packet

    def take(self, timeout: float) -> bytes:
        """A batch, which may be empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, timeout)
            records = self._waiting[:_MOST_PLAIN_COPIES]
            del self._waiting[:_MOST_PLAIN_COPIES]
        return pack(records)

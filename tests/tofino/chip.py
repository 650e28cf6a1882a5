"""The interpreter with loops and a mirror round it, as tna.p4 describes them."""

from collections import Counter, deque

from mobius.pipeline import tna_constants as tna
from tofino.interpreter import Interpreter

_BARRIER_TRIPS = 2  # the loop is always empty when a test sends one


class Chip:
    """Pipe 0's front ports 4, 8 and so on are in loopback, to make up `loop_ports`."""

    def __init__(self, checker, program, loop_ports):
        self.checker = checker
        self.program = Interpreter(checker, program, loop_ports, _BARRIER_TRIPS)
        self._loops = {*range(tna.RECIRCULATION_PORT, 512, 128), *range(4, 4 * loop_ports, 4)}
        self.time_ns = 10**9
        self.queue_cells = 0  # what the egress is told of the loop's depth
        self.trips = self.lost = 0
        self.looped_bytes = Counter()  # by device port
        self.loses = lambda frame: False  # whether the loop's queue drops this one

    def run(self, arrivals):
        """Pairs of device port and frame, which are all in the loop together. Returns triples of
        device port, queue and frame."""
        waiting, sent = deque(arrivals), []
        while waiting:
            for port, queue, frame in self._cross(*waiting.popleft()):
                if port not in self._loops:
                    sent.append((port, queue, frame))
                elif self.loses(frame):
                    self.lost += 1
                else:
                    self.trips += 1
                    self.looped_bytes[port] += len(frame)
                    waiting.append((port, frame))
        return sent

    def _cross(self, port, frame):
        program, copies = self.program, []
        made = program.ingress(port, self.time_ns, frame)
        if not program.v["deparsing.drop_ctl"]:
            copies.append(
                (program.v["queueing.ucast_egress_port"], program.v["queueing.qid"], made)
            )
        if program.mirrored and (session := self.checker.sessions.get(program.mirrored[0])):
            copies.append((session.replicas[0].egress_port, 0, program.mirrored[1] + frame))
        return [(to, queue, program.egress(self.queue_cells, data)) for to, queue, data in copies]

"""The controller, the checker and the interpreted program in one process."""

import json
from importlib.resources import files
from typing import NamedTuple

from mobius._shared.batch import Record, pack, unpack
from mobius.compiler.deployment import prepare
from mobius.compiler.tna import programs
from mobius.pipeline import constants as c
from mobius.runtime import tofino
from mobius.runtime.balancer import Balancer
from mobius.runtime.controller import Controller
from mobius.runtime.frames import Report, names
from tofino.checker import Checker
from tofino.chip import Chip
from tofino.p4info import committed_p4info

PORT_MAP = "1=128,2=136,3=4,4=32,10=260,11=268,256=8,257=16,258=24,cpu=192"
PROFILE = tofino.profile(PORT_MAP)
BROKER = tofino.profile(PORT_MAP, programs.BROKER)


def write_build(builds, loop_ports=1):
    """The compiler's real P4Info, and placeholders for what the package does not keep."""
    for program, ports in (("broker", 0), ("searcher", loop_ports)):
        folder = builds / program
        (folder / "pipe").mkdir(parents=True)
        p4info = files("mobius.pipeline") / f"tna_{program}.txtpb"
        (folder / "p4info.txtpb").write_text(p4info.read_text())
        (folder / "pipe/tofino.bin").write_bytes(bytes(range(256)) * 9)
        (folder / "pipe/context.json").write_text('{"context": 1}')
        (folder / "bfrt.json").write_text('{"schema": 2}')
        (folder / tofino.MANIFEST).write_text(json.dumps(tofino.manifest(folder, program, ports)))
    return builds


class Seen(NamedTuple):
    frames: dict  # by port

    @property
    def reports(self):
        ports = [port for port in self.frames if port >= c.FIRST_HOST_PORT]
        return [Report.read(frame) for port in ports for frame in self.frames[port]]

    @property
    def reasons(self):
        return [names("UNCERTAIN_").get(report.uncertain) for report in self.reports]

    @property
    def flagged(self):
        return [n for n, report in enumerate(self.reports) if report.flags & c.FLAG_FLAGGED]


class Bench:
    """It is also the controller's connection."""

    def __init__(self, profile=PROFILE):
        self.profile, program = profile, programs.name_of(profile)
        pipeline = tofino.with_config(committed_p4info(program), b"")
        self.checker = Checker(pipeline.p4info, "bf_switchd")
        self.chip = Chip(self.checker, program, profile.loop_ports)
        self.controller = Controller(self, pipeline)
        self.balancer = Balancer(self.controller)

    def install(self, policy):
        deployment = prepare(policy._definition, self.profile)
        self.balancer.install(deployment)
        return deployment

    def run(self, frames, port=1):
        """All at once. Every call checks that the packets add up."""
        seen, ports = {}, {device: port for port, device in self.profile.device_ports.items()}
        arrivals = [(self.profile.device_ports[port], frame) for frame in frames]
        for device_port, _, frame in self.chip.run(arrivals):
            seen.setdefault(ports[device_port], []).append(frame)
        totals = self.controller.counters.totals()
        gone = totals.forwarded, totals.consumed, *totals.dropped.values()
        assert totals.received.packets == sum(each.packets for each in gone) + self.chip.lost
        return Seen(seen)

    @property
    def dropped(self):
        counts = self.controller.counters.totals().dropped
        return {reason: count.packets for reason, count in counts.items() if count.packets}

    def cookie(self):
        return self.controller.pipeline.cookie

    def write(self, request):
        for update in request.updates:
            self.checker.write(update)

    def read(self, request):
        return [found for entity in request.entities for found in self.checker.read(entity)]

    def exchange(self, batch):
        cpu = self.profile.device_ports[c.CPU_PORT]
        sent = (out for record in unpack(batch) for out in self.chip.run([(cpu, record.frame)]))
        answers = [frame for port, _, frame in sent if port == cpu]
        return pack(Record(c.CPU_PORT, frame, Report.read(frame).time_ns) for frame in answers)

"""The interpreted programs on the corpus: `PYTHONPATH=tests python -m tofino.corpus`."""

import struct
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from bench import sensor
from bench._corpus import corpus, ordinary_captures
from mobius import Policy
from mobius._shared.batch import unpack
from mobius.compiler.deployment import prepare
from mobius.compiler.tna import programs
from mobius.host.capture import Capture
from mobius.pipeline import constants as c
from mobius.plugin import Packet
from mobius.policy.model import RuleSources
from mobius.runtime import tofino
from mobius.runtime.controller import Controller
from mobius.runtime.remote import Remote
from support.policies import example
from tofino.bench import BROKER, Bench, write_build
from tofino.checker import AGENTS
from tofino.server import Server

LONG_FLOW, LEAST_SHED = 100_000, 0.94
_PCAP_IN_NANOSECONDS = struct.pack("<IHH4I", 0xA1B23C4D, 2, 4, 0, 0, 1 << 18, 1)


class Fronting:
    """examples/front-suricata.yaml on the broker, with both sensors' frames in one capture."""

    def __init__(self):
        self.sent, self.given, self.encrypted = Counter(), Counter(), set()

    def shed(self, capture, kept, _folder):
        broker, records = Bench(BROKER), [_PCAP_IN_NANOSECONDS]
        broker.install(example("front-suricata"))
        for record in (record for batch in Capture(capture) for record in unpack(batch)):
            frame = record.frame[c.FROM_HOST_BYTES :]
            broker.chip.time_ns = record.time_ns % (1 << 47)
            wire, *copies = broker.chip.run([(BROKER.device_ports[1], frame)])
            assert (wire[2], broker.chip.trips) == (frame, 0)
            for _, _, copy in copies:
                time = divmod(record.time_ns, 10**9)
                records.append(struct.pack("<4I", *time, len(copy), len(copy)) + copy)
            self._count(capture, frame, bool(copies))
        kept.write_bytes(b"".join(records))

    def _count(self, capture, frame, is_given):
        packet = Packet(frame, len(frame), 0, 0, 0, False, False)
        if packet.flow:
            flow = capture.name, frozenset([packet.flow[1:3], packet.flow[3:5]])
            if flow not in self.encrypted and _is_hello(packet.payload):
                self.encrypted.add(flow)
            self.sent[flow] += len(frame)
            self.given[flow] += len(frame) * is_given

    def long_flows(self):
        """How many, their bytes, and the share of those that was shed."""
        flows = [flow for flow in self.encrypted if self.sent[flow] > LONG_FLOW]
        size = sum(self.sent[flow] for flow in flows)
        return len(flows), size, 1 - sum(self.given[flow] for flow in flows) / size


def _is_hello(payload):
    is_quic = payload[:1] >= b"\xc0" and payload[1:5] in (b"\0\0\0\1", b"\x6b\x33\x43\xcf")
    return is_quic or payload.startswith((b"\x16\x03", b"SSH-"))


def in_front_of_suricata(folder):
    fronting, rules = Fronting(), corpus("rules/et-open.rules")
    whole, kept = sensor.compare(ordinary_captures(), rules, folder, fronting.shed)
    flows, size, share = fronting.long_flows()
    print(f"The broker sheds {share:.1%} of the {size:,} bytes of {flows} long encrypted flows")
    alerts = sum(count for (kind, _), count in whole.items() if kind == "alert")
    differing = (whole - kept) + (kept - whole)
    print(f"Of Suricata's {whole.total()} events, {alerts} of them alerts, {len(differing)} differ")
    return share >= LEAST_SHED and not differing


def deploying(folder):
    policy, build = Policy(), write_build(folder / "build", 16)
    policy._definition.rules = RuleSources((corpus("rules/et-open-raw.rules"),))
    rules = None
    for program in (programs.BROKER, programs.searcher(16)):
        for agent, ways in AGENTS.items():
            profile = tofino.profile("1=128,2=136,cpu=192", program, agent)
            deployment = prepare(policy._definition, profile, rules)
            rules = deployment.rules
            with (
                closing(Server(agent, 16)) as server,
                closing(Remote(server.address, device_id=ways.device_id)) as remote,
            ):
                pipeline = tofino.pipeline(build, agent, profile)
                Controller(remote, pipeline).install(deployment.program)
            print(f"{agent} takes the {programs.name_of(program)}'s {server.updates:,} updates")
    patterns = {trigger.pattern for rule in rules.rules for trigger in rule.triggers} - {b""}
    missing = sum(not _is_in_tables(server.checker, pattern) for pattern in patterns)
    print(
        f"{missing} of the {len(patterns):,} fast patterns of {len(rules.rules):,} rules lack a row"
    )
    return not missing


def _is_in_tables(checker, pattern):
    end = pattern[::-1].ljust(9, b"\xfe")[:9]
    for search in (0, 1):
        match checker.find("lane0.patterns", (1, search, *end)):
            case (_, {"classes": classes}) if classes:
                return True
            case ("candidate", _):
                if checker.find("long_patterns", (1, search, int.from_bytes(pattern[-28:]))):
                    return True
    return False


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not all([deploying(Path(name)), in_front_of_suricata(Path(name))]))

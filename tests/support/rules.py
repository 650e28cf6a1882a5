"""Rules and frames through the real switch and the rule plugin."""

import json
import struct
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from mobius._shared.batch import unpack
from mobius.compiler.deployment import prepare
from mobius.host.capture import Capture
from mobius.host.host import open_log
from mobius.host.scan import scanning
from mobius.pipeline import constants
from mobius.policy.model import Definition, RuleSources
from mobius.policy.settings import Shedding
from mobius.rules import load_rules
from mobius.runtime import offline
from mobius.runtime.frames import Report
from support.host_traffic import ACK, CLIENT, FIN, SERVER, SYN, ethernet, ip, pcap, tcp


def rule(options, header="alert tcp any any -> any any", sid=1):
    return f"{header} ({options} sid:{sid};)"


def load(*lines, **settings):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.rules")
        path.write_text("\n".join(lines))
        return load_rules([path], **settings)


@dataclass
class Outcome:
    logged: list  # every event
    stats: dict  # of the rule plugin
    reports: list
    lost: dict  # the reasons that are not zero

    @property
    def events(self):
        """The alerts."""
        return self.of_type("alert")

    def of_type(self, name):
        return [event for event in self.logged if event["event_type"] == name]

    def records(self, name):
        return [event[name] for event in self.of_type(name)]

    @property
    def forwarded(self):
        """The packets' numbers."""
        return [each.number for each in self.reports if each.flags & constants.FLAG_FORWARDED]

    @property
    def sids(self):
        return [event["alert"]["signature_id"] for event in self.events]

    @property
    def packets(self):
        return [event["pcap_cnt"] for event in self.events]


def deploy(rules, *, midstream=False, inline=False, shed=None):
    if not hasattr(rules, "rules"):
        rules = load(*([rules] if isinstance(rules, str) else rules))
    assert not rules.errors, rules.errors
    definition = Definition(rules=RuleSources((Path("test.rules"),), midstream=midstream))
    settings = definition.settings.model_copy(update={"inline": inline, "shed": shed or Shedding()})
    return prepare(replace(definition, settings=settings), offline.PROFILE, rules)


def run(deployment, frames, *, workers=1, target="embedded", **for_rules):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test.pcap").write_bytes(pcap(frames))
        capture, log = Capture(folder / "test.pcap"), open_log(folder)
        with scanning(capture, deployment, target, folder, log, workers=workers, **for_rules) as it:
            it.host.merger.keep_reports(0, None)
            list(it.replay.run())
            reports = [Report.read(each.frame) for each in unpack(it.host.merger.take_reports())]
            lost = {why: count for why, count in it.stats()["lost"].items() if count["packets"]}
            return Outcome(logged(folder), it.rule_stats(), reports, lost)


def logged(folder):
    return [json.loads(line) for line in (folder / "eve.json").read_text().splitlines()]


def scan(rules, frames, *, midstream=False, inline=False, shed=None, **for_rules):
    return run(deploy(rules, midstream=midstream, inline=inline, shed=shed), frames, **for_rules)


def icmp(kind, payload=b"", code=0, rest=bytes(4), source=CLIENT[0], destination=SERVER[0]):
    v6 = ":" in source
    message = struct.pack("!BBH", kind, code, 0) + rest + payload
    return ethernet(0x86DD if v6 else 0x0800, ip(source, destination, 58 if v6 else 1, message))


class Session:
    """A TCP connection whose sequence and acknowledgment numbers are right."""

    def __init__(self, client=CLIENT, server=SERVER, isn=(1000, 5000)):
        self.ends, self.next = (client, server), list(isn)
        self.frames = [self.send(0, flags=SYN), self.send(1, flags=SYN | ACK), self.send(0)]

    def send(self, side, data=b"", flags=ACK):
        """The frame is not added to `frames`."""
        acknowledged = self.next[1 - side] if flags & ACK else 0
        frame = tcp(
            self.ends[side], self.ends[1 - side], self.next[side], data, flags, (), acknowledged
        )
        self.next[side] += len(data) + bool(flags & (SYN | FIN))
        return frame

    def up(self, *segments):
        self.frames += [self.send(0, data) for data in segments]
        return self

    def down(self, *segments):
        self.frames += [self.send(1, data) for data in segments]
        return self

    def closed(self):
        ending = [self.send(0, flags=FIN | ACK), self.send(1, flags=FIN | ACK), self.send(0)]
        return self.frames + ending


def cut(rng, data, mean):
    """`data` in pieces of about `mean` bytes."""
    pieces = []
    while data:
        size = rng.randint(1, 2 * mean - 1)
        pieces.append(data[:size])
        data = data[size:]
    return pieces

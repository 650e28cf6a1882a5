"""`mobius trace`"""

import ipaddress
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared.batch import pack, unpack
from mobius._shared.output import columns, say
from mobius._shared.wording import counted
from mobius.cli import options
from mobius.cli.reading import CaptureOption, reading
from mobius.compiler.chains import policy_of
from mobius.compiler.program import Program
from mobius.errors import MobiusError
from mobius.explain.coverage import as_content
from mobius.host.replay import Replay, replaying
from mobius.pipeline import constants
from mobius.plugin import Packet
from mobius.policy.match import PROTOCOLS
from mobius.policy.settings import Core
from mobius.runtime import offline
from mobius.runtime.counters import Branches
from mobius.runtime.frames import Report, names

app = typer.Typer()

Row = tuple[str, str]


@app.command()
def trace(
    source: CaptureOption,
    packet: Annotated[int, typer.Option(min=1, metavar="N", help="Its number, from 1.")],
    rules: options.RulesOption = None,
    policy: options.PolicyOption = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: options.MidstreamOption = False,
    inline: options.InlineOption = False,
    target: options.TargetOption = options.Software.EMBEDDED,
) -> None:
    """Show one packet's way, after the packets before it have had theirs."""
    configs = suricata_config, classification, thresholds
    sources = options.Sources(policy, rules, variables, *configs, midstream, inline)
    events: list[dict[str, Any]] = []
    with reading(source) as batches, tempfile.TemporaryDirectory() as folder:
        deployment = sources.deployment(offline.PROFILE)
        with replaying(deployment, target, events.append, Path(folder)) as replay:
            wanted = _run_up_to(replay, batches, packet)
            events.clear()
            before = replay.switches[0].branches()
            first, *later = (Report.read(r.frame) for r in unpack(next(replay.run([wanted]))))
            after = replay.switches[0].branches()
            alerts = [event["alert"] for event in events if "alert" in event]
    program = deployment.program
    rows = [
        (f"packet {packet}", _describe(first)),
        *_class(first, program),
        *_stream(first),
        *_passes(first, program, before, after),
        *_outcome(first, program, handed_back=bool(later)),
        *(("alert", f"sid {alert['signature_id']}: {alert['signature']}") for alert in alerts),
    ]
    say(columns(rows, indent=""))


def _run_up_to(replay: Replay, batches: Iterator[bytes], number: int) -> bytes:
    """Returns that packet as a batch of its own."""
    seen = 0
    for batch in batches:
        records = list(itertools.islice(unpack(batch), number - seen))
        seen += len(records)
        next(replay.run([pack(records[:-1]) if seen == number else batch]))
        if seen == number:
            return pack(records[-1:])
    raise MobiusError(f"the capture has only {counted(seen, 'packet')}")


def _describe(report: Report) -> str:
    packet = Packet(report.frame, report.wire_length, 0, 0, 0, False, False)
    size = counted(report.wire_length, "byte")
    if (flow := packet.flow) is None:
        return f"not IP, {size}"

    def endpoint(address: str, port: int) -> str:
        ip = ipaddress.ip_address(address)
        return f"{ip}" if not port else f"[{ip}]:{port}" if ip.version == 6 else f"{ip}:{port}"

    protocol = next((n for n, value in PROTOCOLS.items() if value == flow.protocol), flow.protocol)
    return (
        f"{protocol} {endpoint(flow.source, flow.source_port)} -> "
        f"{endpoint(flow.destination, flow.destination_port)}, {size}, "
        f"{len(packet.payload):,} of payload"
    )


def _start(report: Report, program: Program) -> int:
    return program.acl_starts[report.rule - 1] if report.rule else program.start


def _class(report: Report, program: Program) -> Iterator[Row]:
    rule = f"ACL rule {program.acl[report.rule - 1].label}" if report.rule else "no ACL rule"
    yield "class", f"{rule} -> {program.describe(_start(report, program))}"


def _name(prefix: str, value: int) -> str:
    return names(prefix)[value].replace("_", " ")


def _stream(report: Report) -> Iterator[Row]:
    facts = []
    if report.handshake:
        side = "server" if report.flags & constants.FLAG_TO_SERVER else "client"
        facts.append(f"to the {side}, handshake: {_name('HANDSHAKE_', report.handshake)}")
    if report.history_length:
        facts.append(f'follows "{as_content(report.history[: report.history_length][::-1])}"')
    if report.uncertain:
        facts.append(f"uncertain: {_name('UNCERTAIN_', report.uncertain)}")
    yield "stream", ", ".join(facts) or "no handshake or earlier bytes"


def _passes(
    report: Report, program: Program, before: dict[int, Branches], after: dict[int, Branches]
) -> Iterator[Row]:
    """The switch's own match counters say which way the packet went."""
    code = _start(report, program)
    for index in range(report.passes):
        number = policy_of(code)
        assert number is not None
        step, matched = program.passes[number], after[number].match > before[number].match
        code = step.on_match if matched else step.on_mismatch
        result = f"{'match' if matched else 'mismatch'} -> {program.describe(code)}"
        yield f"pass {index + 1}", f"{step.name} (ID {number}, {step.summary}): {result}"


def _outcome(report: Report, program: Program, handed_back: bool) -> Iterator[Row]:
    if report.flags & constants.FLAG_TO_CORE:
        service = list(program.services)[report.service]
        plugin = next((n for n, p in program.plugins.items() if p.id == report.plugin), None)
        is_sensor = report.flags & constants.FLAG_SENSOR
        taker = ", a sensor" if is_sensor else f", plugin {plugin}" if plugin else ""
        yield "core", f"{Core.from_id(report.core)}, of service {service}{taker}"
    else:
        yield "core", f"none (shed: {_name('SHED_', report.shed)})" if report.shed else "none"
    if report.dropped:
        yield "verdict", f"dropped: {_name('DROPPED_', report.dropped)}"
    elif report.flags & constants.FLAG_HELD:
        fate = f"handed back, and out of port {report.out_port}" if handed_back else "dropped there"
        yield "verdict", f"held for the host, then {fate}"
    elif report.flags & constants.FLAG_FORWARDED:
        yield "verdict", f"out of port {report.out_port}"
    else:
        yield "verdict", "to the core only"

"""One packet's way through the switch and the host."""

import ipaddress
import json
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from mobius._shared.batch import unpack
from mobius._shared.wording import counted
from mobius.compiler.chains import policy_of
from mobius.compiler.deployment import Deployment
from mobius.compiler.program import Program
from mobius.errors import MobiusError
from mobius.explain.coverage import as_content
from mobius.host.capture import Capture
from mobius.host.host import open_log
from mobius.host.scan import scanning
from mobius.host.settings import worker_settings
from mobius.pipeline import constants
from mobius.plugin import Packet
from mobius.policy.settings import Core
from mobius.policy.wellknown import PROTOCOLS
from mobius.rules.traffic import TrafficSettings
from mobius.runtime.counters import Branches
from mobius.runtime.frames import Report, names

Row = tuple[str, str]


def trace_packet(capture: Capture, deployment: Deployment, target: str, number: int) -> list[Row]:
    """The packets before it have their way first."""
    with (
        tempfile.TemporaryDirectory() as folder,
        scanning(capture, deployment, target, Path(folder), open_log(Path(folder))) as scan,
        Path(folder, "eve.json").open() as log,
    ):
        deque(scan.replay.run(number - 1), 0)
        before = scan.switch.branches()
        log.seek(0, 2)
        scan.host.merger.keep_reports(0, None)
        deque(scan.replay.run(number), 0)
        after = scan.switch.branches()
        reports = [Report.read(record.frame) for record in unpack(scan.host.merger.take_reports())]
        alerts = [event["alert"] for event in map(json.loads, log) if "alert" in event]
    if not reports:
        raise MobiusError(f"the capture has only {counted(capture.reader.packets(), 'packet')}")
    first, program = reports[0], deployment.program
    return [
        (f"packet {number}", _describe(first, deployment.rules.traffic)),
        *_class(first, program),
        *_stream(first),
        *_passes(first, program, before, after),
        *_outcome(first, program, handed_back=len(reports) > 1),
        *(("alert", f"sid {alert['signature_id']}: {alert['signature']}") for alert in alerts),
    ]


def _describe(report: Report, traffic: TrafficSettings) -> str:
    packet = Packet(
        report.frame, report.wire_length, 0, 0, 0, False, False, worker_settings(traffic)
    )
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
    depth, length = divmod(report.history_length, 1 << constants.DEPTH_SHIFT)
    if depth:
        facts.append(f"inside {counted(depth, 'tunnel')}")
    if length:
        facts.append(f'follows "{as_content(report.history[:length][::-1])}"')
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
        is_sensor = program.services[service].sensor
        taker = ", a sensor" if is_sensor else f", plugin {plugin}" if plugin else ""
        if report.flags & constants.FLAG_SENSOR and not is_sensor:
            taker += "; a sensor too"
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

"""`mobius classify`"""

import itertools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.batch import Record, pack, unpack
from mobius._shared.output import say
from mobius.cli import options
from mobius.compiler.program import compile_policy
from mobius.pipeline import constants
from mobius.policy.classbench import Header, read_filters, read_trace
from mobius.policy.file import load_policy
from mobius.policy.model import AclRule, Definition, Verdict
from mobius.runtime import frames, offline

app = typer.Typer()

_BATCH = 4096


@app.command()
def classify(
    acl: Annotated[
        Path, typer.Option(metavar="RULES", help="ClassBench filters, or a .yaml policy file.")
    ],
    trace: Annotated[Path, typer.Option(metavar="TRACE", help="A ClassBench header trace.")],
    target: options.TargetOption = options.Software.EMBEDDED,
) -> None:
    """Print the first rule that each header matches, from 1, or 0 for none."""
    program = compile_policy(_definition(acl), profile=offline.PROFILE)
    headers = list(read_trace(trace))  # a bad line is found before any answer is printed
    with offline.offline_switch(target) as switch:
        switch.install(program)
        for batch in batches(headers):
            answers = unpack(switch.connection.exchange(batch))
            say(str(frames.Report.read(answer.frame).rule) for answer in answers)


def _definition(path: Path) -> Definition:
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return Definition(acl=read_filters(path))
    written = load_policy(path)._definition
    rules = [AclRule(rule.condition, Verdict.OUT, rule.location) for rule in written.acl]
    return Definition(acl=rules, lists=written.lists)


def batches(headers: Iterable[Header]) -> Iterator[bytes]:
    """A packet for each header, as a capture's."""
    flags = constants.CAPTURE_PORTS_AS_WRITTEN
    records = (
        Record(
            constants.CPU_PORT,
            frames.from_host(constants.OP_PACKET, _frame(header), flags=flags, number=number),
        )
        for number, header in enumerate(headers, 1)
    )
    while batch := pack(itertools.islice(records, _BATCH)):
        yield batch


def _frame(header: Header) -> bytes:
    """Its 20 bytes of transport header are sound as UDP and as TCP."""
    transport = struct.pack("!HHH6xB7x", header.source_port, header.destination_port, 20, 0x50)
    if header.source.version == 6:
        ip = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(transport), header.protocol, 64)
    else:
        ip = struct.pack("!HBxH4xBB2x", 0x0800, 0x45, 20 + len(transport), 64, header.protocol)
    return bytes(12) + ip + header.source.packed + header.destination.packed + transport

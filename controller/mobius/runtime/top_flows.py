"""Reads the aggressive-flow detector, whose registers only packets can reach."""

import ipaddress
from collections.abc import Mapping
from typing import NamedTuple

from mobius._shared.batch import Record, pack, unpack
from mobius.pipeline import constants, host_headers
from mobius.policy.settings import Core, Service
from mobius.runtime.connection import Connection
from mobius.runtime.frames import Report, from_host


class TopFlow(NamedTuple):
    addresses: tuple[str, str]
    ports: tuple[int, int] | None  # None, as is the protocol, if the key is the addresses alone
    protocol: int | None
    service: str
    core: str
    weight: int  # its recent packets, of which the older count for less


def read_top_flows(
    connection: Connection, services: Mapping[str, Service], time_ns: int
) -> list[TopFlow]:
    """Heaviest first. `time_ns` matters only to a switch in virtual time."""
    questions = (
        from_host(constants.OP_TOP_FLOW, argument=entry, number=entry + 1)
        for entry in range(constants.TOP_FLOWS)
    )
    batch = pack(Record(constants.CPU_PORT, frame, time_ns) for frame in questions)
    reports = (Report.read(answer.frame) for answer in unpack(connection.exchange(batch)))
    names = list(services)
    flows = []
    for report in (each for each in reports if each.op == constants.OP_TOP_FLOW):
        found = host_headers.TopFlow.read(report.frame)
        if found.samples and found.service < len(names):
            service = names[found.service]
            flow = TopFlow(
                (
                    _address(found.addresses[:16], found.ipv6),
                    _address(found.addresses[16:], found.ipv6),
                ),
                divmod(found.ports, 1 << 16) if found.ports else None,
                found.protocol or None,
                service,
                str(Core.from_id(found.core)),
                found.samples * services[service].sample,
            )
            flows.append(flow)
    return sorted(flows, key=lambda flow: -flow.weight)


def _address(field: bytes, ipv6: int) -> str:
    return str(ipaddress.ip_address(field if ipv6 else field[:4]))

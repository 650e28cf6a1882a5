"""Tells a switch to shunt a flow, or to inspect it again."""

import struct
from ipaddress import ip_address

from mobius._shared.batch import Record, pack, unpack
from mobius.daemon.state import Flow
from mobius.pipeline import constants
from mobius.policy.wellknown import PROTOCOLS
from mobius.runtime.connection import Connection
from mobius.runtime.frames import Report, from_host

_ACK = 0x10


def set_shunted(connection: Connection, flow: Flow, shunted: bool) -> bool:
    """On any VLAN. False if the switch has no place for the flow."""
    op = constants.OP_SHUNT if shunted else constants.OP_UNSHUNT
    flags = constants.WANT_ANSWER | constants.ON_EVERY_VLAN
    order = from_host(op, _empty_packet(flow), flags=flags, number=1)
    answers = unpack(connection.exchange(pack([Record(constants.CPU_PORT, order)])))
    return any(not Report.read(answer.frame).uncertain for answer in answers)


def _empty_packet(flow: Flow) -> bytes:
    """The switch finds a flow's entry by parsing one of its packets."""
    ports = struct.pack("!HH", flow.source_port, flow.destination_port)
    tcp, udp = struct.pack("!8xBB6x", 5 << 4, _ACK), struct.pack("!H2x", 8)
    transport = ports + (tcp if flow.protocol == "tcp" else udp)
    source, destination = ip_address(flow.source), ip_address(flow.destination)
    protocol = PROTOCOLS[flow.protocol]
    if source.version == 4:
        head = struct.pack("!12xHBxH5xB2x", 0x0800, 0x45, 20 + len(transport), protocol)
    else:
        head = struct.pack("!12xHB3xHBx", 0x86DD, 0x60, len(transport), protocol)
    return head + source.packed + destination.packed + transport

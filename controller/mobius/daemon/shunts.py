"""Tells a switch to shunt a flow, or to inspect it again."""

from mobius._shared.batch import Record, pack, unpack
from mobius.daemon.state import Flow
from mobius.pipeline import constants
from mobius.runtime.connection import Connection
from mobius.runtime.frames import Report, empty_packet, from_host


def set_shunted(connection: Connection, flow: Flow, shunted: bool) -> bool:
    """On any VLAN. False if the switch has no place for the flow."""
    op = constants.OP_SHUNT if shunted else constants.OP_UNSHUNT
    flags = constants.WANT_ANSWER | constants.ON_EVERY_VLAN
    ends = (flow.source, flow.source_port), (flow.destination, flow.destination_port)
    order = from_host(op, empty_packet(flow.protocol, *ends), flags=flags, number=1)
    answers = unpack(connection.exchange(pack([Record(constants.CPU_PORT, order)])))
    return any(not Report.read(answer.frame).uncertain for answer in answers)

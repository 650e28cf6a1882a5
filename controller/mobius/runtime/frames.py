"""Frames behind the headers of p4src/shared/host_headers.p4."""

import struct
from collections.abc import Sequence
from ipaddress import ip_address

from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline.host_headers import FromHost, ToHost

Report = ToHost  # with the frame behind it
End = tuple[str, int]  # an address and a port

_ACK = 0x10


def from_host(
    op: int,
    frame: bytes = b"",
    *,
    flags: int = 0,
    port: int = 1,
    argument: int = 0,
    core: int = 0,
    time_ns: int = 0,
    number: int = 0,
) -> bytes:
    header = FromHost(
        op=op,
        flags=flags,
        ingress_port=port,
        argument=argument,
        wire_length=len(frame),
        ether_type=constants.HOST_ETHER_TYPE,
        core=core,
        time_ns=time_ns,
        number=number,
        frame=frame,
    )
    return header.pack()


def empty_packet(protocol: str, source: End, destination: End, vlans: Sequence[int] = ()) -> bytes:
    """Of `tcp` or `udp`. The switch finds a flow's entry by parsing one of its packets."""
    try:
        addresses = ip_address(source[0]), ip_address(destination[0])
        ports = struct.pack("!HH", source[1], destination[1])
    except ValueError as error:
        raise MobiusError(str(error)) from None
    except struct.error:
        raise MobiusError("a port is a number from 0 to 65535") from None
    if addresses[0].version != addresses[1].version:
        raise MobiusError("one end is IPv4 and the other IPv6")
    tcp, udp = struct.pack("!8xBB6x", 5 << 4, _ACK), struct.pack("!H2x", 8)
    number, transport = (6, ports + tcp) if protocol == "tcp" else (17, ports + udp)
    if addresses[0].version == 4:
        head = struct.pack("!HBxH5xB2x", 0x0800, 0x45, 20 + len(transport), number)
    else:
        head = struct.pack("!HB3xHBx", 0x86DD, 0x60, len(transport), number)
    tags = b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans)
    return bytes(12) + tags + head + addresses[0].packed + addresses[1].packed + transport


def progress(core: int, core_sequence: int) -> bytes:
    """Tells the switch that a core has finished this packet and all before it."""
    return from_host(constants.OP_PROGRESS, core=core, argument=core_sequence)


def names(prefix: str) -> dict[int, str]:
    """The constants that start with `prefix`, such as `DROPPED_`, in lower case by value."""
    return {
        value: name.removeprefix(prefix).lower()
        for name, value in vars(constants).items()
        if name.startswith(prefix)
    }

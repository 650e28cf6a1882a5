"""Frames behind the headers of p4src/shared/host_headers.p4."""

from mobius.pipeline import constants
from mobius.pipeline.host_headers import FromHost, ToHost

Report = ToHost  # with the frame behind it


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

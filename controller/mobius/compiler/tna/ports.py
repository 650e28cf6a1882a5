"""The chip's own ports, and the mirror sessions that lead to ports."""

from collections.abc import Collection

from mobius.compiler.profile import Profile
from mobius.pipeline import tna_constants as tna

PORTS_OF_A_PIPE = 128
_PORTS_OF_A_CAGE = 4  # a port of 100 Gb/s takes all four numbers


def loop(profile: Profile) -> list[int]:
    """The searcher's device ports."""
    fronts = (_PORTS_OF_A_CAGE * number for number in range(1, profile.loop_ports))
    return [tna.RECIRCULATION_PORT, *fronts]


def is_in_loop(device_port: int, profile: Profile) -> bool:
    return 0 < device_port // _PORTS_OF_A_CAGE < profile.loop_ports


def session_of(port: int) -> int:
    return port + 1


def sessions(wire_ports: Collection[int], profile: Profile) -> dict[int, int]:
    """The broker mirrors to cores. The searcher mirrors to the wire, and into its loop."""
    found = {
        session_of(port): device_port
        for port, device_port in (profile.device_ports or {}).items()
        if (port in wire_ports) != profile.broker and (device_port or profile.mirrors_to_zero)
    }
    if not profile.broker:
        found |= {tna.LOOP_SESSIONS + device_port: device_port for device_port in loop(profile)}
    return found

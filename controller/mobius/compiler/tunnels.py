"""The UDP ports on which a datagram may carry another packet."""

from collections.abc import Iterator

from mobius.compiler.entries import Entry, entry
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.rules.traffic import TrafficSettings


def tunnel_entries(traffic: TrafficSettings) -> Iterator[Entry]:
    at_either_end = {constants.UDP_GTP_U, constants.UDP_TZSP, *traffic.teredo_ports}
    # A port that is listed twice is taken as the host's decoder would first try it.
    opened = dict.fromkeys(traffic.geneve_ports, constants.TUNNEL_GENEVE)
    opened |= dict.fromkeys(traffic.vxlan_ports, constants.TUNNEL_VXLAN)
    destinations = at_either_end | opened.keys()
    if len(destinations) > (room := constants.TUNNEL_PORT_SIZE // 2):
        raise MobiusError(f"tunnels use {len(destinations):,} ports, and the switch holds {room:,}")
    for port in sorted(at_either_end):
        yield entry("tunnel_sources", {"port": port}, "mark_tunnel")
    for port in sorted(destinations):
        if port in opened:
            yield entry("tunnel_destinations", {"port": port}, "name_tunnel", kind=opened[port])
        else:
            yield entry("tunnel_destinations", {"port": port}, "mark_tunnel")

"""The UDP ports on which a datagram may carry another packet."""

from collections.abc import Iterator

from mobius.compiler.entries import Entry, entry
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.rules.traffic import TrafficSettings


def tunnel_entries(traffic: TrafficSettings) -> Iterator[Entry]:
    at_either_end = {constants.UDP_GTP_U, constants.UDP_TZSP, *traffic.teredo_ports}
    destinations = {*at_either_end, *traffic.vxlan_ports, *traffic.geneve_ports}
    if len(destinations) > (room := constants.TUNNEL_PORT_SIZE // 2):
        raise MobiusError(f"tunnels use {len(destinations):,} ports, and the switch holds {room:,}")
    for table, ports in (("tunnel_sources", at_either_end), ("tunnel_destinations", destinations)):
        for port in sorted(ports):
            yield entry(table, {"port": port}, "mark_tunnel")

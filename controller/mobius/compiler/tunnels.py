"""The UDP ports on which a datagram may carry another packet."""

from collections.abc import Iterator

from mobius.compiler.entries import Entry, entry
from mobius.rules.traffic import TrafficSettings

_GTP_U, _TZSP = 2152, 37008


def tunnel_entries(traffic: TrafficSettings) -> Iterator[Entry]:
    at_either_end = {_GTP_U, _TZSP, *traffic.teredo_ports}
    destinations = {*at_either_end, *traffic.vxlan_ports, *traffic.geneve_ports}
    for table, ports in (("tunnel_sources", at_either_end), ("tunnel_destinations", destinations)):
        for port in sorted(ports):
            yield entry(table, {"port": port}, "mark_tunnel")

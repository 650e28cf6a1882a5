"""How packets are decoded and told apart, as suricata.yaml can say it."""

from dataclasses import dataclass

from mobius.pipeline import constants

MAX_TUNNEL_PORTS = 4  # of each kind, as in Suricata
BODY_LIMIT, MAX_BODY_LIMIT = 100 << 10, 64 << 20


@dataclass(frozen=True, slots=True)
class TrafficSettings:
    """The switch and the host both obey these. No port turns a tunnel off."""

    by_vlan: bool = True  # the same addresses and ports on another VLAN are another flow
    vxlan_ports: tuple[int, ...] = (constants.UDP_VXLAN,)
    geneve_ports: tuple[int, ...] = (constants.UDP_GENEVE,)
    teredo_ports: tuple[int, ...] = (constants.UDP_TEREDO,)
    body_limits: tuple[int, int] = (BODY_LIMIT, BODY_LIMIT)  # a request's, then a response's

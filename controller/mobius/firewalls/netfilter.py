"""What iptables and nftables have in common."""

import socket

from mobius._shared.ranges import Ranges
from mobius.firewalls.model import UnsupportedError, number
from mobius.firewalls.packets import intersect
from mobius.policy.wellknown import ICMP_TYPES, PROTOCOLS, SERVICES

# The hooks that a packet meets on its way through each of the three that filter.
PATHS = {
    "forward": ("ingress", "prerouting", "forward", "postrouting", "egress"),
    "input": ("ingress", "prerouting", "input"),
    "output": ("output", "postrouting", "egress"),
}
CONNTRACK_PRIORITY = -200
BEFORE_CONNTRACK = "it tests the state before the kernel has looked it up"
NOT_TRACKED = "the switch tracks every connection alike"
NO_HELPERS = "the switch has no helpers to open related connections"
ALTERS_PACKET = "the switch forwards packets unchanged"

# The switch looks for the protocol behind these IPv6 headers, and the kernel does not.
OPAQUE_HEADERS = ((135, 135), (139, 140))

_PROTOCOLS = PROTOCOLS | {"ipip": 94, "ipencap": 4, "ipv6": 41, "mh": 135, "udplite": 136}


def protocol_number(name: str | int) -> int:
    if str(name).isdigit():
        return number(name, 255, "a protocol")
    try:
        return _PROTOCOLS.get(str(name).lower()) or socket.getprotobyname(str(name))
    except OSError:
        raise UnsupportedError(f"the protocol '{name}' is not known") from None


def port_number(name: str | int) -> int:
    if str(name).isdigit():
        return number(name, 65535, "a port")
    try:
        return SERVICES.get(str(name)) or socket.getservbyname(str(name))
    except OSError:
        raise UnsupportedError(f"the service '{name}' is not known") from None


def icmp_numbers(protocol: int, name: str | int) -> list[int]:
    """A type, and its code if it has one."""
    text = ICMP_TYPES[protocol].get(str(name).lower(), str(name))
    if not text[:1].isdigit():
        raise UnsupportedError(f"the ICMP type '{name}' is not known")
    return [number(part, 255, "an ICMP type or code") for part in text.split("/", 1)]


def refuse_headers(protocols: Ranges, headers: Ranges) -> None:
    for named, _ in intersect(protocols, headers):
        raise UnsupportedError(
            f"in IPv6, the switch takes protocol {named} for an extension header"
        )

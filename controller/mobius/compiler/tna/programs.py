"""Tofino's two programs, and which of them a policy is given."""

from dataclasses import replace

from mobius.compiler.profile import TOFINO, Profile
from mobius.compiler.tna import limits, lists
from mobius.pipeline import tna_constants as tna
from mobius.policy.model import Definition

BROKER = replace(
    TOFINO,
    broker=True,
    loop_ports=0,
    capacities={
        **TOFINO.capacities,
        **lists.CAPACITIES,
        "ipv4_acl_rest": tna.IPV4_ACL_ROWS // 2,
        "ipv6_acl": tna.BROKER_IPV6_ACL_ROWS // 2,
    },
)


def searcher(loop_ports: int) -> Profile:
    return replace(TOFINO, loop_ports=loop_ports)


def choose(definition: Definition, loop_ports: int | None) -> Profile:
    """The broker, unless a loop is asked for or the policy needs one."""
    if loop_ports or any(limits.beyond_broker(definition)):
        return searcher(loop_ports or 1)
    return BROKER


def name_of(profile: Profile) -> str:
    return "broker" if profile.broker else "searcher"

"""A Tofino that is cabled to this machine. See docs/tofino.md."""

import os
import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from mobius.compiler.tna import programs
from mobius.errors import MobiusError
from mobius.runtime import tofino
from mobius.runtime.controller import Controller
from mobius.runtime.remote import Remote
from mobius.topologies import tester

# Tests of what a program does in another way or not at all, by a part of their names or files'.
# The first part that a test has decides, and None lets it run.
_DIFFERENCES = {
    "no_live_flow": "a flow with no entry can move",
    "elephant": "elephants are found in another way, or not at all",
    "sees_ip_under": "MPLS, PPPoE and a third tag are not parsed",
    "test_tunnels": "every tunnel is left to the host",
    "shared_packet": "sensors share no packets with workers",
}
_OF_THE_SEARCHER = {
    "vanished": "a lost packet holds up its successors in another way",
    "padding_and_headers": "an operator's pattern cannot start with a zero",
    "does_not_fit_hides": "an operator's pattern cannot start with a zero",
    "with_extensions": "only one short IPv6 extension header is parsed",
    "hole_is_filled": "holes are not tracked",
    "colliding": "other flows collide",
    "later_connection": "a drop lasts until the flow times out",
    "forged_syn_fin": "a dropped flow's SYN is dropped too",
    "disturbed_handshake": "only a whole handshake, in order, establishes a flow",
    "on_every_vlan": "an operator's shunt is for untagged flows",
    "longer_frame": "a payload's length is limited",
    "test_firewall": "the searcher's ACL tests only the five-tuple",
    "test_shedding": "the searcher sheds nothing",
    "test_releases": "the searcher sheds nothing",
    "test_fail_": "the searcher does not follow `fail`",
}
_OF_THE_BROKER = {
    "a_feed_of_addresses": None,
    "a_block_stops": None,
    "test_firewall": "the broker's ACL tests only the five-tuple and lists",
    "a_sensor_is_spared": None,
    "test_releases": "the broker does not count for a worker",
    "a_whole_signature": None,
    "test_connections": "the broker has no policies",
    "test_examples": "the broker has no policies",
    "test_passes": "the broker has no policies",
    "for_its_outer_payload": "the broker searches nothing",
    "test_fail_says": "the broker holds every packet for drop rules, and not only the flagged",
    "test_search": "the broker searches nothing",
    "test_streams": "the broker searches nothing",
    "two_queues": "the broker does not number a core's packets",
}


def program():
    loop_ports = os.environ.get("LOOP_PORTS")
    return programs.searcher(int(loop_ports)) if loop_ports else programs.BROKER


def difference(test):
    differences = _DIFFERENCES | (_OF_THE_BROKER if program().broker else _OF_THE_SEARCHER)
    return next((why for part, why in differences.items() if part in test), None)


def _setting(name):
    return os.environ.get(name) or pytest.exit(f"TARGET=tofino needs {name}", 2)


@contextmanager
def connected():
    address, build, cables = map(_setting, ("ADDRESS", "BUILD", "PORT_MAP"))
    interfaces = {int(p): name for p, name in re.findall(r"(\d+) *= *\d+ *@ *([^, ]+)", cables)}
    if missing := sorted(set(tester.PORTS) - set(interfaces)):
        pytest.exit(f"PORT_MAP needs PORT=DEVICE_PORT@INTERFACE for the ports {missing}", 2)
    agent = os.environ.get("AGENT", "stratum")
    if agent not in ("stratum", "bf_switchd"):
        pytest.exit("AGENT is stratum or bf_switchd", 2)
    try:
        profile = tofino.profile(re.sub(r"@[^,]*", "", cables), program(), agent)
        pipeline = tofino.pipeline(Path(build), agent, profile)
        connection = Remote(address, device_id=int(os.environ.get("DEVICE_ID", agent == "stratum")))
    except MobiusError as error:
        pytest.exit(str(error), 1)
    with closing(connection):
        connection.set_pipeline(pipeline)  # which clears what an earlier run left in the registers
        yield Controller(connection, pipeline), profile, interfaces

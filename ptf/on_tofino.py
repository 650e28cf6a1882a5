"""A Tofino that is cabled to this machine. See docs/tofino.md."""

import os
import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from mobius.errors import MobiusError
from mobius.runtime import tofino
from mobius.runtime.controller import Controller
from mobius.runtime.remote import Remote
from mobius.topologies import tester

# Tests of what only v1model does, by a part of their names or their files'.
_DIFFERENCES = {
    "vanished": "a lost packet holds up its successors in another way",
    "padding_and_headers": "an operator's pattern cannot start with a zero",
    "does_not_fit_hides": "an operator's pattern cannot start with a zero",
    "with_extensions": "only one short IPv6 extension header is parsed",
    "no_live_flow": "a flow with no entry can move",
    "elephant": "the detector is a count for each flow",
    "hole_is_filled": "holes are not tracked",
    "colliding": "other flows collide",
    "sees_ip_under": "MPLS, PPPoE and a third tag are not parsed",
    "later_connection": "a drop lasts until the flow times out",
    "forged_syn_fin": "a dropped flow's SYN is dropped too",
    "disturbed_handshake": "only a whole handshake, in order, establishes a flow",
    "on_every_vlan": "an operator's shunt is for untagged flows",
    "longer_frame": "a payload's length is limited",
    "test_releases": "no flow is released or shed",
    "test_firewall": "the ACL tests only the five-tuple, and has no lists",
    "test_tunnels": "every tunnel is left to the host",
    "test_sharing": "sensors share no packets with workers, and `fail` is fixed",
}


def difference(test):
    return next((why for part, why in _DIFFERENCES.items() if part in test), None)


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
        profile = tofino.profile(re.sub(r"@[^,]*", "", cables))
        pipeline = tofino.pipeline(Path(build), agent)
        connection = Remote(address, device_id=int(os.environ.get("DEVICE_ID", "1")))
    except MobiusError as error:
        pytest.exit(str(error), 1)
    with closing(connection):
        connection.set_pipeline(pipeline)  # which clears what an earlier run left in the registers
        yield Controller(connection, pipeline), profile, interfaces

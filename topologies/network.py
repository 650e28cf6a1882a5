"""Mininet with a P4 switch, inside namespaces that vanish with the process that asked for them.

`python -m mobius.topologies.network COMMAND...` runs a command in such namespaces.
"""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from mobius.errors import MobiusError

if TYPE_CHECKING:
    from mininet.net import Mininet
    from mininet.topo import Topo

_INSIDE = "MOBIUS_ISOLATED"
_PACKAGES = {"mnexec": "mininet", "ethtool": "ethtool", "ip": "iproute2", "ifconfig": "net-tools"}
_NO_IPV6 = (
    "test ! -d /proc/sys/net/ipv6 || echo 1 | tee /proc/sys/net/ipv6/conf/*/disable_ipv6 >/dev/null"
)
_PREPARE = f'mount -t sysfs sysfs /sys && ip link set lo up && {{ {_NO_IPV6}; }} && exec "$@"'
_HEADROOM = 128  # for the host header and VLAN tags


def missing() -> list[str]:
    """What this machine or user lacks to run a network."""
    lacking = [] if os.geteuid() == 0 else ["root"]
    lacking += [f"the package {name}" for tool, name in _PACKAGES.items() if not shutil.which(tool)]
    if not importlib.util.find_spec("mininet"):
        lacking.append("Mininet for Python (pip install 'mobius[lab]')")
    return lacking


def is_isolated() -> bool:
    return _INSIDE in os.environ


def run_isolated(command: Sequence[str]) -> NoReturn:
    """Become `command`, in new network, mount and process namespaces.

    However it ends, the kernel then ends every process in them and removes their interfaces.
    """
    if lacking := missing():
        raise MobiusError(f"a Mininet network needs {', '.join(lacking)}")
    namespaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    words = ["unshare", *namespaces, "sh", "-c", _PREPARE, "sh", *command]
    os.execvpe(words[0], words, os.environ | {_INSIDE: "1"})


@contextmanager
def running(topology: "Topo", target: str) -> Iterator["Mininet"]:
    """Each switch's `process` is its SwitchProcess. A link may have the option `mtu`."""
    if not is_isolated():
        raise MobiusError("run this as `python -m mobius.topologies.network COMMAND...`")
    from mininet.net import Mininet

    from mobius.topologies.nodes import P4Switch, SizedLink

    Mininet.inited = True  # or it would raise the whole machine's kernel limits
    switch = partial(P4Switch, target=target)
    network = Mininet(topology, switch=switch, link=SizedLink, controller=None, autoSetMacs=True)
    try:
        for host in network.hosts:
            host.cmd(_NO_IPV6)
        for link in network.links:
            for end in (link.intf1, link.intf2):
                _make_plain(end, link.mtu + _HEADROOM * isinstance(end.node, P4Switch))
        network.start()
        yield network
    finally:
        network.stop()


def _make_plain(interface: Any, mtu: int) -> None:
    """With offloads, a switch would see frames that are too long or have no checksum."""
    features = ("rx", "tx", "sg", "tso", "gso", "gro", "rxvlan", "txvlan")
    interface.cmd(f"ethtool -K {interface} {' off '.join(features)} off")
    interface.cmd(f"ip link set {interface} mtu {mtu}")


if __name__ == "__main__":
    try:
        run_isolated(sys.argv[1:])
    except MobiusError as error:
        sys.exit(f"mobius: {error}")

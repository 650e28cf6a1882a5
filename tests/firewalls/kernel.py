"""A Linux router in a network namespace of its own, between the interfaces eth1 and eth2."""

import contextlib
import ctypes
import fcntl
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_CLONE_NEWNET, _TUNSETIFF, _TUN_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1001
_SETTINGS = {
    "ipv4/ip_forward": 1,
    "ipv6/conf/all/forwarding": 1,
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
}


def run(command, text=""):
    done = subprocess.run(command.split(), input=text, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}\n{text}"
    return done.stdout


def route(load, packets):
    """What `load()` returns in the namespace, and whether the router then forwards each packet.

    The network of port N is 10.N.0.0/16 and fd00:N::/32.
    """
    with ThreadPoolExecutor(1) as thread:  # the namespace is the thread's, and ends with it
        return thread.submit(_route, load, packets).result()


def _route(load, packets):
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    for name, value in _SETTINGS.items():
        Path("/proc/sys/net", name).write_text(str(value))
    with contextlib.ExitStack() as stack:
        links = {}
        for port in (1, 2):
            links[port] = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            stack.callback(os.close, links[port])
            request = struct.pack("16sH22x", b"eth%d" % port, _TUN_WITHOUT_HEADER)
            fcntl.ioctl(links[port], _TUNSETIFF, request)
        setup = "link set eth{0} up\nroute add 10.{0}.0.0/16 dev eth{0}\n"
        setup += "route add fd00:{0}::/32 dev eth{0}\n"
        run("ip -batch -", "".join(map(setup.format, links)))
        loaded = load()
        return loaded, [_forwards(links, packet, mark) for mark, packet in enumerate(packets, 1)]


def _forwards(links, packet, mark):
    """A write to a TUN device returns when the kernel has routed the packet."""
    sent, left = packet.ip(mark), []
    os.write(links[packet.port], sent)
    with contextlib.suppress(BlockingIOError):
        while True:
            left.append(os.read(links[3 - packet.port], 2048))
    return any(each[:6] == sent[:6] and each[12:] == sent[12:] for each in left)

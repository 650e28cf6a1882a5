"""`mobius run --inline` between two of the kernel's own stacks, with their offloads on."""

import ctypes
import hashlib
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from bench._live import PATIENCE, Serve, datagram, switch_on, tap, until
from support.live import ctl, events, forwarded
from support.rules import rule

RULES = [
    rule('flow:established,to_server; content:"/etc/passwd";', "drop tcp any any -> any any"),
    rule('content:"refuse me";', "reject ip any any -> any any", 2),
    rule('content:"refuse both";', "rejectboth tcp any any -> any any", 3),
]
SERVERS = {"IPv4": "10.0.0.2", "IPv6": "fd00::2", "in VXLAN": "10.1.0.2"}
_CLONE_NEWNET = 0x40000000


def _move_in(number, home):
    """This thread becomes a host on the far end of a link."""
    assert not ctypes.CDLL(None).unshare(_CLONE_NEWNET)
    own = Path("/proc/thread-self").resolve().name
    move = ["nsenter", f"--net={home}", "ip", "link", "set", f"far{number}", "netns", own]
    subprocess.run(move, check=True)
    lines = [
        f"link set far{number} mtu 1500 up",
        f"address add 10.0.0.{number}/24 dev far{number}",
        f"address add fd00::{number}/64 dev far{number} nodad",
    ]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)
    lines = [
        f"link add tunnel up type vxlan id 1 remote 10.0.0.{3 - number} dstport 4789 udpcsum",
        f"address add 10.1.0.{number}/24 dev tunnel",
    ]
    return not subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True).returncode


@pytest.fixture
def ends(links):
    """Gives a client's socket and a server's that listens, each in a namespace of its own."""
    home = Path("/proc/thread-self").resolve() / "ns/net"
    with ExitStack() as stack:
        hosts = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2)]
        has_tunnel = [h.submit(_move_in, n, home).result() for n, h in enumerate(hosts, 1)]

        def make(kind, protocol=socket.SOCK_STREAM):
            if kind == "in VXLAN" and not all(has_tunnel):
                pytest.skip("NOT RUN: needs the kernel's VXLAN")
            family = socket.AF_INET6 if kind == "IPv6" else socket.AF_INET
            client, server = (
                stack.enter_context(host.submit(socket.socket, family, protocol).result())
                for host in hosts
            )
            client.settimeout(PATIENCE), server.settimeout(PATIENCE)
            server.bind((SERVERS[kind], 0))
            if protocol == socket.SOCK_DGRAM:
                client.connect(server.getsockname())
                return client, server
            server.listen()
            client.connect(server.getsockname())
            accepted = stack.enter_context(server.accept()[0])
            accepted.settimeout(PATIENCE)
            return client, accepted

        yield make


@pytest.fixture
def sensor(run):
    return run(RULES, "--inline", "-i", "s1", "-i", "s2")


@pytest.fixture
def switch_and_serve(links, folder):
    (folder / "rules").write_text(RULES[0])
    with switch_on([1, 2]) as switch:
        words = ["--inline", "-S", folder / "rules", "--switch", switch.address]
        with closing(Serve(folder, words)) as daemon:
            yield daemon.wait()


@pytest.mark.parametrize(
    ("middle", "kind", "megabytes"),
    [
        ("sensor", "IPv4", 50),
        ("sensor", "IPv6", 5),
        ("sensor", "in VXLAN", 5),
        ("switch_and_serve", "IPv4", 5),
    ],
)
def test_a_download_crosses_and_a_forbidden_request_does_not(
    request, ends, middle, kind, megabytes
):
    sensor = request.getfixturevalue(middle)
    client, server = ends(kind)
    not_sent = sensor.ask("stats")["lost"]["send"]  # while the links came up
    data = random.Random(1).randbytes(megabytes * 10**6)
    with ThreadPoolExecutor(1) as sender, client.makefile("rb") as incoming:
        sender.submit(server.sendall, data)
        assert hashlib.sha256(incoming.read(len(data))).digest() == hashlib.sha256(data).digest()
    stats = sensor.ask("stats")
    assert stats["decoder"]["pkts"] > stats["capture"]["kernel_packets"]  # so TSO was on
    assert stats["lost"]["send"] == not_sent

    client.sendall(b"GET /etc/passwd")
    assert until(lambda: events(sensor))[0]["alert"]["action"] == "blocked"
    other_client, other_server = ends(kind)  # its frames come after those, on the same way
    other_client.sendall(b"GET /")
    assert other_server.recv(100) == b"GET /"
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.recv(100)


@pytest.mark.parametrize("kind", ["IPv4", "IPv6"])
def test_reject_tells_the_ends_and_udp_segments_cross(sensor, ends, kind):
    for text, told in ((b"refuse me", 1), (b"refuse both", 2)):
        pair = ends(kind)
        pair[0].sendall(text)
        for end in pair[:told]:
            with pytest.raises(ConnectionResetError):
                end.recv(100)

    client, server = ends(kind, socket.SOCK_DGRAM)
    udp_segment = 103
    client.sendmsg([b"a" * 1000 + b"b" * 7], [(socket.SOL_UDP, udp_segment, b"\xe8\x03")])
    assert [server.recv(2000), server.recv(2000)] == [b"a" * 1000, b"b" * 7]
    client.send(b"refuse me")
    with pytest.raises(OSError, match=r"No route to host|Permission denied"):
        client.recv(100)


def test_ctl_changes_reach_every_worker_s_switch(run):
    drops = rule('content:"attack";', "drop udp any any -> any any")
    sensor = run([drops], "--inline", "-i", "s1", "-i", "s2", "--workers", "3")
    clients = range(1, 13)
    with tap(1) as one, tap(2) as two:
        ctl(sensor, "acl add protocol udp destination_port 23 action deny")
        assert forwarded({1: one, 2: two}, [datagram(b"", 23, n) for n in clients]) == []
        for client in clients:
            ctl(sensor, f"shunt udp 10.0.0.{client}:4000 192.0.2.1:9")
        attacks = [datagram(b"attack", 9, n) for n in [*clients, 99]]
        assert forwarded({1: one, 2: two}, attacks) == attacks[:-1]
    assert [each["packets"] for each in ctl(sensor, "acl list --json")] == [12]

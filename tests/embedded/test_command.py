"""`mobius switch`, with and without interfaces."""

import contextlib
import os
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL
from pathlib import Path

import pytest
from scapy.utils import RawPcapReader

from mobius.embedded import EmbeddedSwitch
from mobius.embedded.service import Service
from support.embedded_cases import action_set, asking
from support.embedded_client import DEADLINE, Client
from support.embedded_programs import DIRECTORY, answers, program, request

COMMAND = [Path(sys.executable).with_name("mobius"), "switch"]
ANY_PORT = ["--", "--grpc-server-addr", "127.0.0.1:0"]
CLONE_NEWNET, ETH_P_ALL, SO_RCVBUFFORCE = 0x40000000, 3, 33
SOL_PACKET, PACKET_AUXDATA = 263, 8


@contextlib.contextmanager
def running(*arguments, command=COMMAND, says=""):
    with subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stderr.readline().rpartition(":")[2])
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == (says, 0)


def test_it_takes_simple_switch_grpc_s_command_line():
    arguments = ["--no-p4", "--device-id", "7", *ANY_PORT, "--cpu-port", "510"]
    with running(*arguments, "--priority-queues", "4") as port, Client(port, device_id=7) as client:
        assert client.receive().arbitration.election_id.low == 1


def test_it_takes_the_p4_tutorials_command_line_and_logs_the_program_s_messages(tmp_path):
    words = "--nanolog ipc://unused --log-console --thrift-port 9090 --log-flush --pcap"
    arguments = ["--log-file", tmp_path / "log", *words.split(), *ANY_PORT, "--cpu-port", "510"]
    command = [COMMAND[0].with_name("mobius_switch_grpc")]
    says = "mobius: there is no Thrift server, so simple_switch_CLI cannot connect\n"
    with running(*arguments, command=command, says=says) as port, Client(port) as client:
        client.receive()
        client.set_program(program("balancer"))
        client.send(packet={"payload": asking(9, 5, flow=3)})
        client.receive()
    assert (tmp_path / "log.txt").read_text() == "flow 3 brings the total to -5\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-i", "eth0"], 2, "PORT@NAME"),
        (["-i", "1@a", "-i", "1@b"], 2, "repeats"),
        (["--grpc-server-ssl"], 2, "TLS needs"),
        (["--grpc-server-key", "key"], 2, "--grpc-server-ssl"),
        (["-i", "1@no-such-link"], 1, "mobius: cannot open interface no-such-link: "),
        ([DIRECTORY / "wire.p4"], 1, "wire.p4: the embedded switch cannot run this program: "),
    ],
)
def test_a_bad_command_line_is_explained(arguments, status, message):
    result = subprocess.run([*COMMAND, *arguments, *ANY_PORT], capture_output=True, text=True)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert status == 2 or result.stderr.count("\n") == 1


@contextlib.contextmanager
def host(number):
    """A socket on the far end of interface `switch<number>`."""
    near, far = f"switch{number}", f"host{number}"
    script = f"link add {near} mtu 9500 type veth peer name {far} mtu 9500\n"
    script += "".join(f"link set {n} addrgenmode none\nlink set {n} up\n" for n in (near, far))
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as end:
        end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        end.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        end.bind((far, ETH_P_ALL))
        end.settimeout(DEADLINE)
        yield end


def receive(end):
    frame, [(_, _, about)], _, _ = end.recvmsg(10_000, 64)
    *_, tag, kind = struct.unpack("IIIHHHH", about)
    return frame[:12] + struct.pack("!HH", kind, tag) + frame[12:] if kind else frame


def isolate():
    assert CDLL(None).unshare(CLONE_NEWNET) == 0, "no network namespace"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def cross_the_switch(folder):
    isolate()
    tags = [b"", b"\x81\x00\x00\x00", b"\x81\x00\xa0\x05", b"\x88\xa8\x00\x07\x81\x00\x00\x09"]
    sizes = [0, 46, 1500, 1980, 9000]
    burst = [
        b"\2" * 12 + tags[i % 4] + b"\x88\xb5" + os.urandom(2 + sizes[i % 5]) for i in range(900)
    ]
    arguments = ["-i", "0@switch0", "-i", "1@switch1", DIRECTORY / "wire.json", *ANY_PORT]
    with host(0) as left, host(1) as right, running(*arguments, "--pcap", folder):
        # A frame that the switch read back would arrive ahead of the burst in the other direction.
        for sender, receiver in [(left, right), (right, left)] * 3:
            for frame in burst:
                sender.send(frame)
            assert [receive(receiver) for _ in burst] == burst
            burst.reverse()
    for name, sent in ("0_in", burst), ("1_out", burst), ("0_out", burst[::-1]):
        with RawPcapReader(str(folder / f"switch{name}.pcap")) as capture:
            assert [frame for frame, _ in capture] == sent * 3


def test_bursts_of_tagged_and_jumbo_frames_cross_unchanged(root, tmp_path):
    with ThreadPoolExecutor(1) as thread:  # a namespace belongs to a thread and its children
        thread.submit(cross_the_switch, tmp_path).result()


def watch_a_port():
    isolate()
    switch = EmbeddedSwitch()
    with host(0):
        service = Service(switch, {0: "switch0"}, None, None)
        with contextlib.ExitStack() as stack:
            stack.callback(service.stop)
            switch.set_pipeline(program("balancer").p4info, program("balancer").json)
            switch.write(request([action_set((1, 1, b"\0"))]))
            for state, chosen in ("down", 0), ("up", 1):
                subprocess.run(["ip", "link", "set", "switch0", state], check=True)
                while f"switch0: {state}" not in service.follow():
                    time.sleep(0.02)
                assert answers(switch, asking(0, 2))[0][0] == chosen


def test_a_member_is_passed_over_while_its_watch_port_s_link_is_down(root):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(watch_a_port).result()

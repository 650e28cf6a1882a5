"""`mobius ctl`, against a daemon and a switch."""

import json
import os
import signal
import socket
import stat
import subprocess
from contextlib import closing

import pytest

from bench._live import MOBIUS, datagram
from mobius.daemon import channel
from mobius.errors import MobiusError
from support.live import ctl, forwarded, new_client

POLICY = """\
acl:
  - {name: telnet, protocol: udp, destination_port: 23, action: deny}
  - {protocol: udp, destination_port: [9, 10], policy: words}
policies:
  words: {patterns: [evil, {text: WORSE, nocase: true}], match: drop}
"""


def passed(taps, *payloads, port=9, client=None):
    frames = [datagram(payload, port, client or new_client()) for payload in payloads]
    return [frame[42:] for frame in forwarded(taps, frames)]


def test_rules_and_policies_change_count_and_outlast_a_restart(write_policy, serve, switch, taps):
    write_policy(POLICY)
    daemon = serve(switch).wait()
    assert passed(taps, b"evil", b"worse", b"fine") == [b"fine"]

    ctl(daemon, "policy add more pattern 'a b' hex 00ff match drop mismatch words")
    assert ctl(daemon, "acl add protocol udp destination-port 9 policy more") == "added ctl-1\n"
    ctl(daemon, "acl add name rest protocol udp destination_port 8-30 action deny --last")
    assert passed(taps, b"a b", b"\0\xff", b"evil", b"fine") == [b"fine"]
    assert passed(taps, b"x", port=11) == []

    rules = ctl(daemon, "acl list --json")
    assert [(r["rule"].get("name"), r["packets"]) for r in rules] == [
        ("ctl-1", 4),
        ("telnet", 0),
        (None, 3),
        ("rest", 1),
    ]
    assert [rule["origin"].rpartition("/")[2] for rule in rules] == [
        *("ctl", "policy.yaml:3", "policy.yaml:4", "ctl")
    ]
    assert ctl(daemon, "acl list").splitlines()[3].endswith("destination_port 9,10 policy words")
    policies = ctl(daemon, "policy list --json")
    assert [(p["name"], p["matched"], p["mismatched"]) for p in policies] == [
        ("words", 3, 2),
        ("more", 2, 2),
    ]
    assert "pattern 'a b' hex 00ff match drop mismatch words" in ctl(daemon, "policy list")

    ctl(daemon, "policy replace words pattern fine match drop")
    for which in ("rest", "2"):
        ctl(daemon, f"acl delete {which}")
    daemon.stop(signal.SIGKILL)
    write_policy("# the lines move\n" + POLICY.replace("acl:", "acl:\n  - {protocol: gre}"))
    daemon.start()
    daemon.wait()
    assert passed(taps, b"a b", b"evil", b"fine") == [b"evil"]
    assert passed(taps, b"x", port=23) == [b"x"]

    ctl(daemon, "reset")
    assert passed(taps, b"a b", b"evil", b"fine") == [b"a b", b"fine"]
    assert "dropped: policy" in ctl(daemon, "stats")


def test_a_refused_command_changes_nothing(folder, write_policy, serve, switch, taps):
    write_policy(POLICY)
    daemon = serve(switch).wait()
    write_policy("half an edit, which only a reload reads")
    ctl(daemon, "policy add last nth_packet 5 match words")
    stored = (daemon.folder / "state/state.json").read_bytes()
    for line, message in {
        "acl add source 10.0.0.1/8 action deny": "^acl.source: '10.0.0.1/8' has host bits set",
        "acl add policy wrods": "^no policy is named 'wrods'; did you mean 'words'",
        "acl add name telnet action deny": "^a rule is named 'telnet' already",
        "acl add service none": "^no service is named 'none'",
        "acl delete 3": "^no rule has the name or number '3'",
        "policy add words pattern x": "`replace` changes it",
        "policy add both pattern x protocol tcp": "exactly one of",
        "policy add odd hex 0": "hex: String should match",
        "policy replace words pattern x match last": "cycle",
        "policy delete words": "policy.yaml:4: the policy 'words' is in use",
        "policy delete none": "is named 'none'",
        "plugin load none": "there is no plugin 'none'",
        "plugin load capture option size=big": "'big' is not a positive whole number",
        "plugin load mine use missing.py:Mine": "missing.py: No such file",
        "shunt icmp 10.0.0.1:1 10.0.0.2:2": "^protocol: should be 'tcp' or 'udp'",
        "shunt tcp 10.0.0.1:1 [::1]:2": "^one end is IPv4 and the other IPv6",
        "shunt tcp 10.0.0.1:1 10.0.0.2:65536": "^destination_port: should be less",
        "reload": "policy.yaml:3: YAML",
    }.items():
        with pytest.raises(MobiusError, match=message):
            ctl(daemon, line)
    assert (daemon.folder / "state/state.json").read_bytes() == stored
    assert ctl(daemon, "plugin list") == "no plugins\n"
    assert passed(taps, b"evil", b"fine") == [b"fine"]


def test_a_shunted_flow_is_not_inspected_even_after_restarts(own_switch, write_policy, serve):
    switch, taps = own_switch
    write_policy(POLICY)
    daemon = serve(switch).wait()
    ctl(daemon, "shunt udp 192.0.2.1:9 10.0.0.5:4000")
    ctl(daemon, "shunt tcp [2001:db8::1]:80 [2001:db8::2]:4000")
    assert passed(taps, b"evil", client=5) == [b"evil"]
    assert passed(taps, b"evil", client=6) == []

    daemon.stop(signal.SIGKILL)
    switch.stop()
    daemon.start()
    switch.start()
    daemon.wait()
    assert passed(taps, b"evil", client=5) == [b"evil"]
    ctl(daemon, "unshunt udp 10.0.0.5:4000 192.0.2.1:9")
    assert passed(taps, b"evil", client=5) == []
    assert len(json.loads((daemon.folder / "state/state.json").read_text())["shunted"]) == 1


def test_the_socket_has_one_owner_and_takes_only_requests(serve, switch):
    daemon = serve(switch).wait()
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600
    second = serve(switch)
    assert second.process.wait() == 1
    assert second.said.endswith("another `mobius serve` listens here\n")

    for request in (b"stats\n", b"[]\n", b'{"command": "none", "arguments": {}}\n'):
        with closing(channel.connect(daemon.socket)) as client:
            client.socket.sendall(request)
            assert "error" in client.receive()

    daemon.socket.chmod(0o666)
    with socket.socket(socket.AF_UNIX) as stranger:
        for path in (daemon.folder, daemon.folder.parent):
            path.chmod(0o755)
        os.seteuid(65534)
        try:
            stranger.connect(str(daemon.socket))
        finally:
            os.seteuid(0)
        stranger.sendall(b'{"command": "stats", "arguments": {}}\n')
        assert b"only the daemon's owner" in stranger.recv(1000)

    command = [*MOBIUS, "ctl", "stats", "--watch"]
    environment = os.environ | {"MOBIUS_SOCKET": str(daemon.socket)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as watching:
        assert any("packets/s" in line for line in watching.stdout)
        watching.send_signal(signal.SIGINT)
        assert watching.wait() == 0

"""`ctl tables`, `ctl flow`, and the API beside a running daemon."""

import pytest

import mobius
from bench._live import until
from mobius import MobiusError
from support.live import ctl, new_client
from support.rules import Session

POLICY = """
acl: [{name: web, protocol: tcp, policy: words}]
policies: {words: {id: 7, patterns: [evil], match: drop}}
"""


def test_a_switch_is_read_beside_its_daemon(write_policy, serve, own_switch, monkeypatch, folder):
    switch, taps = own_switch
    write_policy(POLICY)
    daemon = serve(switch).wait()
    client, server = ("10.0.0.1", new_client()), ("10.0.0.2", 80)
    for frame in Session(client).up(b"GET /\r\n").frames:
        taps[1].send(frame)
    until(lambda: daemon.counters()["forwarded"]["packets"] == 4)

    lines = [
        " ".join(line.split())
        for line in ctl(daemon, f"flow 10.0.0.2:80 10.0.0.1:{client[1]}").splitlines()
    ]
    assert lines[:5] == [
        f"tcp 10.0.0.1:{client[1]} -> 10.0.0.2:80",
        "handshake done",
        'to server next 1008, history "GET /|0D 0A|"',
        'to client next 5001, history ""',
        "verdict none",
    ]
    assert "no entry" in ctl(daemon, f"flow 10.0.0.2:80 10.0.0.1:{client[1]} --vlan 5")
    assert ctl(daemon, "tables --json")[0]["tables"]["policy_memory"] == 1
    assert "group=7 bytes='evil'" in ctl(daemon, "tables lane0.patterns")

    connections = ctl(daemon, "stats --json")["switches"][0]["connections"]
    # Through the daemon, and then as a program that cannot reach its socket.
    for socket in (daemon.socket, folder / "absent"):
        monkeypatch.setenv("MOBIUS_SOCKET", str(socket))
        with mobius.connect(switch.address) as beside:
            assert beside.counters().forwarded.packets == 4
            assert beside.table("policy_memory")[0].match == {"policy": "7"}
            with pytest.raises(MobiusError, match=r"a daemon controls|another controller"):
                beside.install(mobius.Policy())
            if socket == daemon.socket:
                assert beside.flow(client, server)[0].to_server.history == b"GET /\r\n"
                assert (beside.rule_hits()["web"].packets, beside.branches()[7].mismatch) == (4, 4)
    assert ctl(daemon, "stats --json")["switches"][0]["connections"] == connections

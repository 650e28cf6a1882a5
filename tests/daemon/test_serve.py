"""`mobius serve`: start, signals, logs, metrics, and recovery."""

import http.client
import signal
import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bench._live import accounted, datagram, until
from mobius.embedded import EmbeddedSwitch
from mobius.embedded.server import Server, Tls
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.runtime.launch import SwitchProcess
from mobius.runtime.remote import Tls as ClientTls
from mobius.runtime.remote import credentials
from support.live import await_more, ctl, events, faults, forwarded, free_port, new_client, traffic
from support.policies import EXAMPLES

DENY_23 = "acl: [{protocol: udp, destination_port: 23, action: deny}]\n"
RULE = 'alert udp any any -> any any (msg:"{0}"; content:"{0}"; sid:{1};)\n'


def passes(taps, port):
    return bool(forwarded(taps, [datagram(b"hello", port, new_client())]))


def scrape(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_alerts_reloads_rotation_metrics_and_stop(folder, write_policy, serve, switch, taps):
    rules, port = folder / "test.rules", free_port()
    rules.write_text(RULE.format("first", 1))
    write_policy("rules: {files: test.rules}")
    daemon = serve(switch, "--metrics-port", str(port)).wait()

    def alerts_after(payload, count):
        taps[1].send(datagram(payload, client=new_client()))
        until(lambda: len(events(daemon)) >= count, "an alert")
        return [event["alert"]["signature_id"] for event in events(daemon)]

    def packets_of_the_plugin():
        return ctl(daemon, "plugin list --json")[0]["places"][switch.address]["packets"]

    assert alerts_after(b"the first one", 1) == [1]
    ctl(daemon, "reload")
    assert packets_of_the_plugin() == 1, "the same rules must keep what their plugin knows"

    rules.write_text(RULE.format("second", 2))
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: "reloaded" in daemon.said)
    assert alerts_after(b"first and second", 2) == [1, 2]

    write_policy("rules: {files: test.rules}\nacl: [{protocol: tpc}]")
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: "the old policy still runs" in daemon.said)
    assert "policy.yaml:3: acl.protocol: 'tpc' is not a protocol" in daemon.said

    (daemon.folder / "eve.json").rename(daemon.folder / "eve.json.1")
    until((daemon.folder / "eve.json").exists)
    assert alerts_after(b"second", 1) == [2]
    assert len(events(daemon, name="eve.json.1")) == 2

    metrics = scrape(port)
    assert metrics["mobius_alerts_total", "controller"] == 3
    assert metrics["mobius_switch_packets_total", "received", switch.address] == 3
    assert metrics["mobius_switch_primary", switch.address] == 1
    assert (metrics["mobius_changes_total",], metrics["mobius_refused_changes_total",]) == (2, 1)
    listening = subprocess.run(["ss", "-Hltn"], capture_output=True, text=True).stdout
    assert [line.split()[3] for line in listening.splitlines()] == [f"127.0.0.1:{port}"]

    taps[1].send(datagram(b"a last second", client=new_client()))
    until(lambda: daemon.counters()["copied"]["packets"] == 4)
    assert daemon.stop() == 0
    assert len(events(daemon)) == 2
    assert events(daemon, "stats")[-1]["stats"]["switches"][0]["host"]["packets"] == 4
    assert not daemon.socket.exists()


def test_a_restarted_controller_changes_only_what_differs(write_policy, serve, switch, taps):
    write_policy(DENY_23)
    daemon = serve(switch).wait()
    assert (passes(taps, 23), passes(taps, 24)) == (False, True)
    before = daemon.counters()

    daemon.stop(signal.SIGKILL)
    assert (passes(taps, 23), passes(taps, 24)) == (False, True)
    daemon.start()
    daemon.wait()
    assert daemon.said.endswith("primary; the switch already runs the policy\n")
    assert ctl(daemon, "acl list --json")[0]["packets"] == 2

    daemon.stop(signal.SIGKILL)
    write_policy(DENY_23.replace("23", "24"))
    daemon.start()
    daemon.wait()
    assert (passes(taps, 23), passes(taps, 24)) == (True, False)
    after = daemon.counters()
    assert after["received"]["packets"] == before["received"]["packets"] + 8 == accounted(after)


def test_a_restarted_switch_gets_what_was_changed_meanwhile(own_switch, write_policy, serve):
    switch, taps = own_switch
    write_policy(DENY_23)
    daemon = serve(switch).wait()
    switch.stop()
    daemon.wait("connecting")
    added = ctl(daemon, "acl add protocol udp destination_port 25 action deny --json")
    assert added["pending"] == [switch.address]
    switch.start()
    daemon.wait()
    assert [passes(taps, port) for port in (23, 24, 25)] == [False, True, False]
    until(lambda: accounted(daemon.counters()) == 6)
    assert daemon.counters()["received"]["packets"] == 6


def test_a_standby_takes_over_with_the_primary_s_changes(folder, serve, switch, taps):
    shared = ("--state", folder / "state.json")
    first = serve(switch, "--election-id", "2", *shared).wait()
    second = serve(switch, "--election-id", "1", *shared, name="second").wait("standby")
    with pytest.raises(MobiusError, match="stands by"):
        ctl(second, "acl add action deny")
    ctl(first, "acl add protocol udp destination_port 23 action deny")

    first.stop(signal.SIGKILL)
    second.wait()
    assert second.said.endswith("primary; the switch already runs the policy\n")
    assert not passes(taps, 23)
    ctl(second, "acl delete ctl-1")
    assert passes(taps, 23)


def test_the_switch_forwards_while_the_controller_is_stalled(own_switch, write_policy, serve):
    switch, taps = own_switch
    write_policy("services: {all: {cores: cpu, mode: mirror}}")
    daemon = serve(switch).wait()
    daemon.process.send_signal(signal.SIGSTOP)
    with traffic(taps, lambda number: datagram(bytes(1400) + number), [2], window=32) as seen:
        await_more(seen[2], 5000)  # more than gRPC and the socket hold
    daemon.process.send_signal(signal.SIGCONT)
    until(lambda: daemon.ask("stats")["switches"][0]["host"]["packets"])
    assert daemon.counters()["forwarded"]["packets"] == len(seen[2])


def test_every_switch_gets_a_change_or_none_does(folder, serve, switch, taps):
    with SwitchProcess("embedded") as other:
        daemon = serve(switch, "--switch", f"1@{other.address}").wait()
        ctl(daemon, "acl add protocol udp destination_port 23 action deny")
        (daemon.folder / "state/.state.json.new").mkdir()  # the last step of a change now fails
        with pytest.raises(MobiusError, match=r"state\.json: Is a directory"):
            ctl(daemon, "acl add protocol udp destination_port 24 action deny")
        assert (passes(taps, 23), passes(taps, 24)) == (False, True)
        assert daemon.stop() == 0
        daemon.start()
        daemon.wait()
        assert all("already runs the policy" in line for line in daemon.said.splitlines()[-2:])


def test_tls_with_a_client_certificate(folder, serve):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    key, cert = folder / "key", folder / "cert"
    device = EmbeddedSwitch(device_id=7, cpu_port=constants.CPU_PORT, priority_queues=8)
    server = Server(device, "127.0.0.1:0", tls=Tls(*(f.read_bytes() for f in (key, cert, cert))))
    try:
        remote = SimpleNamespace(address=f"7@127.0.0.1:{server.port}", target="embedded")
        daemon = serve(remote, "--tls-ca", cert, "--tls-cert", cert, "--tls-key", key).wait()
        assert daemon.said.endswith("primary; installed the policy\n")
    finally:
        server.stop()
    with pytest.raises(MobiusError, match="key is not a PEM certificate"):
        credentials(ClientTls(key))
    with pytest.raises(MobiusError, match="are not a PEM certificate and its plain key"):
        credentials(ClientTls(cert, cert, cert))


def test_systemd_is_told_that_it_is_ready_and_alive(folder, serve, monkeypatch):
    assert "Type=notify" in (EXAMPLES / "mobius.service").read_text()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", str(folder / "notify"))
        daemon = serve(SimpleNamespace(address=f"unix:{folder}/absent", target="embedded"))
        assert [manager.recv(100) for _ in range(2)] == [b"READY=1\nWATCHDOG=1"] * 2
        assert daemon.stop() == 0


def test_a_full_disk_loses_events_but_no_packets(folder, write_policy, serve, switch, taps):
    (folder / "test.rules").write_text(RULE.format("first", 1))
    write_policy("rules: {files: test.rules}")
    (folder / "first").mkdir()
    (folder / "first/eve.json").symlink_to("/dev/full")
    daemon = serve(switch).wait()
    for count in (1, 2):
        assert forwarded(taps, [datagram(b"first", client=new_client())])
        until(lambda count=count: daemon.ask("stats")["log_failures"] >= count)
    assert daemon.said.count("eve.json: No space left on device; events are being lost") == 1
    assert faults(daemon) == ["recent loss: 2 events could not be written, in all"]

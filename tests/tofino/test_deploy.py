"""Deployment over gRPC, to a server that checks every write against the compiler's P4Info."""

import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from finsy.proto import p4r

from bench._live import until
from mobius import DROP, Match, Policy
from mobius.compiler.deployment import prepare
from mobius.errors import MobiusError
from mobius.pipeline import tna_constants as tna
from mobius.runtime import tofino
from mobius.runtime.controller import Controller
from mobius.runtime.remote import Remote
from support.policies import EXAMPLES, dropping, example, udp
from tofino.bench import BROKER, PORT_MAP, PROFILE
from tofino.checker import AGENTS


@pytest.fixture
def remote(server):
    with closing(Remote(server.address, device_id=AGENTS[server.agent].device_id)) as connection:
        yield connection


@pytest.fixture
def deploy(server, remote, build):
    def install(policy, profile=PROFILE):
        """A new controller, if it had to change anything."""
        controller = Controller(remote, tofino.pipeline(build, server.agent, profile))
        return controller.install(prepare(policy._definition, profile).program) and controller

    return install


def sessions(server):
    return {n: session.replicas[0].egress_port for n, session in server.checker.sessions.items()}


@pytest.mark.parametrize(
    ("server", "name"),
    [("stratum", "chain-400"), ("bf_switchd", "protocol-tree")],
    indirect=["server"],
)
def test_each_example_deploys_and_each_agent_gets_its_format(server, deploy, build, name):
    deploy(example(name))
    names = "pipe/tofino.bin", "pipe/context.json", "bfrt.json"
    binary, context, schema = ((build / "searcher" / part).read_bytes() for part in names)
    assert server.loaded == (b"searcher", binary, context, b"pipe", schema)
    assert sorted(sessions(server).values()) == [tna.RECIRCULATION_PORT, 128, 136]
    harmless = udp(b"harmless", destination=("10.0.0.2", 53))
    probe = udp(b"union select null \7version\4bind", destination=("10.0.0.2", 53))
    assert server.chip.run([(128, probe), (128, harmless)]) == [(136, 0, harmless)]


def test_the_other_agents_format_is_refused(remote, build):
    with pytest.raises(MobiusError, match="unknown format"):
        remote.set_pipeline(tofino.pipeline(build, "bf_switchd", PROFILE))


@pytest.mark.parametrize("server", ["bf_switchd"], indirect=True)
def test_bf_switchd_refuses_what_other_servers_take(remote, build):
    pipeline = tofino.pipeline(build, "bf_switchd", PROFILE)
    program = prepare(Policy()._definition, PROFILE).program
    with pytest.raises(MobiusError, match="not at its full width"):
        Controller(remote, replace(pipeline, is_chip=False)).install(program)
    session = {"clone_session_entry": {"session_id": 512, "replicas": [{"egress_port": 68}]}}
    update = p4r.Update(type=p4r.Update.INSERT, entity={"packet_replication_engine_entry": session})
    with pytest.raises(MobiusError, match="no session 512"):
        remote.write(p4r.WriteRequest(updates=[update]))


@pytest.mark.parametrize("server", AGENTS, indirect=True)
@pytest.mark.parametrize(("program", "port"), [(PROFILE, 1), (BROKER, 10)])
def test_copies_for_device_port_0_are_refused_for_stratum_before_anything_is_sent(
    server, deploy, program, port
):
    ports = {1: 128, 2: 136, 10: 144, "cpu": 192} | {port: 0}
    profile = tofino.profile(",".join(f"{a}={b}" for a, b in ports.items()), program, server.agent)
    policy = Policy(services={"s": {"cores": [10]}})
    if server.agent == "stratum":
        with pytest.raises(MobiusError, match=f"port {port} gets copies"):
            deploy(policy, profile)
        assert server.loaded is None
    else:
        deploy(policy, profile)
        assert {sent[0] for sent in server.chip.run([(136, udp())])} == {ports[1], ports[10]}


def test_a_counter_array_is_read_from_the_chip_once(server, deploy):
    policy = Policy()
    for port in range(50):
        policy.set_init(Match(destination_port=port), DROP)
    controller = deploy(policy, BROKER)
    server.chip.run([(128, udp(destination=("10.0.0.2", 49)))])
    assert [count.packets for count in controller.rule_hits()] == [0] * 50 + [1]
    assert server.checker.array_reads == 1


def test_a_barrier_whose_answer_is_lost_is_sent_again(server, remote, deploy, monkeypatch):
    deploy(Policy(), BROKER)
    remote.exchange(b"")
    monkeypatch.setattr("mobius.runtime.remote._SILENT_SECONDS", 0.05)
    server.overflows = 2
    assert (remote.exchange(b""), server.overflows) == (b"", 0)


def test_a_thousand_patterns_and_acl_rules_fit_both_banks(server, remote, build):
    def full(version):
        policy = dropping([b"%d-%04d" % (version, n) for n in range(1024)])
        policy._definition.acl.clear()
        for n in range(1000):
            ports = {"source_port": "1024-65535", "destination_port": f"{n * 2 + 1}-{n * 2 + 2}"}
            policy.set_init(Match(source=f"10.{version}.0.0/16", protocol="udp", **ports), DROP)
        return policy

    controller = Controller(remote, tofino.pipeline(build, "stratum", PROFILE))
    for version in (1, 2):
        controller.install(prepare(full(version)._definition, PROFILE).program)
    rows = server.checker.rows
    assert (len(rows["lane11.patterns"]), len(rows["ipv4_acl"])) == (2048, 4002)


def test_a_new_controller_writes_only_what_differs(server, deploy):
    deploy(example("protocol-tree"))
    written = server.updates
    assert not deploy(example("protocol-tree"))
    assert server.updates == written
    rewired = tofino.profile(PORT_MAP.replace("2=136", "2=144"))
    assert deploy(example("protocol-tree"), profile=rewired)
    assert sessions(server)[3] == 144


def _first_match(entry, kind):
    return next(match for match in entry.match if match.HasField(kind))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda e: None, "has that entry"),
        (lambda e: setattr(e, "table_id", 1), "no table has"),
        (lambda e: setattr(e, "priority", 0), "needs a priority"),
        (lambda e: e.match.pop(0), "bank is missing"),
        (lambda e: e.match.add(field_id=99), "no field with"),
        (lambda e: setattr(e.match[0].exact, "value", b"\2"), "wider than 1 bits"),
        (lambda e: setattr(e.match[0].exact, "value", b"\0\0"), "full width"),
        (lambda e: setattr(e.match[0].lpm, "value", b"\0"), "matched as exact"),
        (lambda e: setattr(_first_match(e, "ternary").ternary, "mask", b"\1"), "outside its mask"),
    ],
)
def test_the_checker_refuses_a_spoilt_entry(bench, spoil, complaint):
    bench.install(dropping(["b"]))
    ((entry, _),) = bench.checker.rows["lane0.patterns"].values()
    update = p4r.Update(type=p4r.Update.INSERT, entity={"table_entry": entry})
    spoil(update.entity.table_entry)
    with pytest.raises(Exception, match=complaint):
        bench.checker.write(update)


def test_the_checker_refuses_another_tables_action_and_one_entry_too_many(bench):
    bench.install(dropping(["b"]))
    (entry, _), (other, _) = (
        next(iter(bench.checker.rows[f"lane{n}.patterns"].values())) for n in (0, 1)
    )
    update = p4r.Update(type=p4r.Update.MODIFY, entity={"table_entry": entry})
    update.entity.table_entry.action.CopyFrom(other.action)
    with pytest.raises(Exception, match="cannot have the action"):
        bench.checker.write(update)
    update = p4r.Update(type=p4r.Update.INSERT, entity={"table_entry": entry})
    with pytest.raises(Exception, match="is full"):
        for priority in range(100, tna.PATTERN_ROWS + 100):
            update.entity.table_entry.priority = priority
            bench.checker.write(update)
    assert len(bench.checker.rows["lane0.patterns"]) == tna.PATTERN_ROWS


@pytest.mark.parametrize(
    ("server", "name", "program"),
    [("bf_switchd", "protocol-tree", b"searcher"), ("stratum", "front-suricata", b"broker")],
    indirect=["server"],
)
def test_serve_chooses_the_program_and_deploys_it(server, build, tmp_path, name, program):
    command = [sys.executable, "-m", "mobius", "serve", "-c", EXAMPLES / f"{name}.yaml"]
    command += ["--target", "tofino", "--agent", server.agent, "--build", build]
    command += ["--port-map", PORT_MAP, "--switch", server.address, "--metrics-port", "0"]
    command += ["--socket", tmp_path / "socket", "-l", tmp_path]
    with subprocess.Popen(command) as daemon:
        try:
            until(lambda: daemon.poll() or (server.checker and server.checker.defaults), "a policy")
        finally:
            daemon.send_signal(signal.SIGTERM)
    assert (daemon.returncode, server.refusals) == (0, [])
    assert server.loaded[0] == program

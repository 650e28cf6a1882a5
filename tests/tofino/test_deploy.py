"""Deployment over gRPC, to a server that checks every write against the compiler's P4Info."""

import signal
import subprocess
import sys
from contextlib import closing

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
from tofino.bench import PORT_MAP, PROFILE


@pytest.fixture
def remote(server):
    with closing(Remote(server.address)) as connection:
        yield connection


def deploy(remote, build, policy, agent="stratum", profile=PROFILE):
    controller = Controller(remote, tofino.pipeline(build, agent))
    return controller.install(prepare(policy._definition, profile).program)


def sessions(server):
    return {n: session.replicas[0].egress_port for n, session in server.checker.sessions.items()}


@pytest.mark.parametrize(
    ("server", "agent", "name"),
    [("stratum", "stratum", "chain-400"), ("bf_switchd", "bf_switchd", "protocol-tree")],
    indirect=["server"],
)
def test_each_example_deploys_and_each_agent_gets_its_format(server, remote, build, agent, name):
    deploy(remote, build, example(name), agent)
    parts = [(build / part).read_bytes() for part in ("pipe/tofino.bin", "pipe/context.json")]
    assert server.loaded == (b"mobius", *parts, b"pipe", (build / "bfrt.json").read_bytes())
    assert sessions(server) == {2: 128, 3: 136, tna.LOOP_SESSION: tna.RECIRCULATION_PORT}
    harmless = udp(b"harmless", destination=("10.0.0.2", 53))
    probe = udp(b"union select null \7version\4bind", destination=("10.0.0.2", 53))
    assert server.chip.run([(128, probe), (128, harmless)]) == [(136, 0, harmless)]


def test_the_other_agents_format_is_refused(remote, build):
    with pytest.raises(MobiusError, match="unknown format"):
        deploy(remote, build, Policy(), "bf_switchd")


def test_a_thousand_patterns_and_acl_rules_fit_both_banks(server, remote, build):
    def full(version):
        policy = dropping([b"%d-%04d" % (version, n) for n in range(1024)])
        policy._definition.acl.clear()
        for n in range(1000):
            ports = {"source_port": "1024-65535", "destination_port": f"{n * 2 + 1}-{n * 2 + 2}"}
            policy.set_init(Match(source=f"10.{version}.0.0/16", protocol="udp", **ports), DROP)
        return policy

    controller = Controller(remote, tofino.pipeline(build, "stratum"))
    for version in (1, 2):
        controller.install(prepare(full(version)._definition, PROFILE).program)
    rows = server.checker.rows
    assert (len(rows["lane11.patterns"]), len(rows["ipv4_acl"])) == (2048, 4002)


def test_a_new_controller_writes_only_what_differs(server, remote, build):
    deploy(remote, build, example("protocol-tree"))
    written = server.updates
    assert not deploy(remote, build, example("protocol-tree"))
    assert server.updates == written
    rewired = tofino.profile(PORT_MAP.replace("2=136", "2=144"))
    assert deploy(remote, build, example("protocol-tree"), profile=rewired)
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
        (lambda e: setattr(e.match[0].exact, "value", b"\0\0"), "shortest form"),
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
        for priority in range(2, tna.PATTERN_ROWS + 2):
            update.entity.table_entry.priority = priority
            bench.checker.write(update)
    assert len(bench.checker.rows["lane0.patterns"]) == tna.PATTERN_ROWS


@pytest.mark.parametrize("server", ["bf_switchd"], indirect=True)
def test_serve_deploys_to_tofino(server, build, tmp_path):
    command = [sys.executable, "-m", "mobius", "serve", "-c", EXAMPLES / "protocol-tree.yaml"]
    command += ["--target", "tofino", "--agent", "bf_switchd", "--build", build]
    command += ["--port-map", PORT_MAP, "--switch", server.address, "--metrics-port", "0"]
    command += ["--socket", tmp_path / "socket", "-l", tmp_path]
    with subprocess.Popen(command) as daemon:
        try:
            until(lambda: daemon.poll() or (server.checker and server.checker.defaults), "a policy")
        finally:
            daemon.send_signal(signal.SIGTERM)
    assert (daemon.returncode, server.refusals) == (0, [])
    assert len(server.checker.rows["policy_memory"]) == 7

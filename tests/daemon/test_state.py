"""The state file, and what is refused before any switch is reached."""

import json

import pytest
from typer.testing import CliRunner

from bench._live import Serve
from mobius.cli import _build
from mobius.cli.options import Sources
from mobius.compiler.profile import V1MODEL
from mobius.daemon.channel import Listener, ask
from mobius.daemon.plan import Planner
from mobius.daemon.state import read_state, write_state
from mobius.errors import MobiusError

# As the first release wrote it. Every later one must read this.
VERSION_1 = {
    "version": 1,
    "first_rules": [{"name": "ctl-1", "protocol": "tcp", "policy": "words", "plugin": "capture"}],
    "last_rules": [{"name": "rest", "action": "deny"}],
    "deleted_rules": [{"protocol": "udp", "destination_port": ["53", "123"]}],
    "policies": {"words": {"patterns": ["1.10", "no", "\u00e9\x7f\U0001f600"]}, "old": None},
    "plugins": {"capture": {"use": "capture", "options": {"keep": 2, "folder": "007"}}},
    "drained": ["256", "257:1"],
    "shunted": [
        {
            "protocol": "tcp",
            "source": "10.0.0.1",
            "source_port": 1,
            "destination": "10.0.0.2",
            "destination_port": 2,
        }
    ],
}


def planner(folder):
    return Planner(Sources(folder / "policy.yaml", *[None] * 5, False, None), V1MODEL)


def test_version_1_is_read_and_written_back(folder, write_policy):
    write_policy("""
        acl: [{protocol: udp, destination_port: [53, 123]}, {name: kept, protocol: gre}]
        policies: {old: {nth_packet: 1}}
    """)
    path = folder / "state.json"
    path.write_text(json.dumps(VERSION_1, indent=1).replace("\n", "\r\n"), encoding="utf-8-sig")
    plan = planner(folder).read(read_state(path))
    definition = plan.deployment.definition
    assert [rule.name for rule in definition.acl] == ["ctl-1", "kept", "rest"]
    (cell,) = definition.memory.values()
    assert [p.data.decode() for p in cell.test.patterns] == VERSION_1["policies"]["words"][
        "patterns"
    ]
    assert plan.plugins[0].spec.options == {"keep": 2, "folder": "007"}
    write_state(path, plan.state)
    assert json.loads(path.read_text()) == VERSION_1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a state file: Expecting value: line 1"),
        ("[]", "it has no format version"),
        ('{"version": 2}', "reads format version 1, not 2"),
        ('{"version": 1, "drained": ["x"]}', "drained.0: 'x' is not a core"),
        ('{"version": 1, "plugins": {"\\udcff": {"use": "capture"}}}', "the name is not UTF-8"),
        ('{"version": 1, "last_rules": [{"name": ' + "[" * 500 + "]" * 500 + "}]}", "nested more"),
        ("[" * 100_000, "not a state file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_state_file_is_named(folder, text, message):
    (folder / "state.json").write_text(text)
    with pytest.raises(MobiusError, match=f"state.json: .*{message}"):
        read_state(folder / "state.json")


def test_a_state_file_that_does_not_fit_stops_the_start_and_is_kept(folder, write_policy):
    stored = json.dumps({"version": 1, "first_rules": [{"policy": "gone"}]})
    (folder / "state.json").write_text(stored)
    daemon = Serve(folder, ["-c", folder / "policy.yaml", "--switch", f"unix:{folder}/none"])
    assert daemon.process.wait() == 1
    assert "state.json does not fit the policy (no policy is named 'gone')" in daemon.said
    assert (folder / "state.json").read_text() == stored


def test_a_plugin_keeps_its_id_as_others_come_and_go(folder, write_policy):
    def ids(*names):
        write_policy("plugins: " + json.dumps({name: {"use": "capture"} for name in names}))
        plan = planner(folder).read(read_state(folder / "none"))
        return {plugin.spec.name: plugin.spec.id for plugin in plan.plugins}

    assert ids("a", "b", "c").items() > ids("c", "b").items()


def test_a_socket_replaces_no_file(folder):
    (folder / "file").write_text("precious")
    with pytest.raises(MobiusError, match="is not a socket"):
        Listener(folder / "file")
    with pytest.raises(MobiusError, match="no `mobius serve` listens here"):
        ask(folder / "none", "stats")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ctl --socket {0}/none acl add colour red", "'colour' is not one of"),
        ("ctl --socket {0}/none acl add source 10.0.0.1", "give an action, policy"),
        ("ctl --socket {0}/none acl add action", "action needs a value"),
        ("ctl --socket {0}/none acl add source a source b", "source is given twice"),
        ("ctl --socket {0}/none plugin load capture option keep", "is not NAME=VALUE"),
        ("ctl --socket {0}/none plugin load a\udcff use capture", "'a\\xff' is not UTF-8"),
        ("ctl --socket {0}/none policy add a\udcff nth_packet 1", "'a\\xff' is not UTF-8"),
        ("ctl --socket {0}/none acl add name a\udcff", "'a\\xff' is not UTF-8"),
        ("ctl --socket {0}/none shunt tcp ::1 10.0.0.1:1", "is not ADDRESS:PORT"),
        ("serve --socket {0}/none --switch unix:{0}/none", "give a policy"),
        ("serve --socket {0}/none -c {0}/none --switch no-port", "is not [DEVICE@]HOST:PORT"),
        ("worker --socket {0}/none -i 3@none", "from 256 to 508"),
    ],
)
def test_wrong_usage(folder, line, message):
    words = line.format(folder).split()
    result = CliRunner().invoke(_build((words[0],)), words, env={"COLUMNS": "300"})
    assert result.exit_code == 2
    assert message in result.output

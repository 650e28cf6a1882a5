"""What `mobius serve` says and shows before it has reached a switch."""

from contextlib import closing
from http.client import HTTPConnection

from bench._live import Serve
from support.commands import save
from support.live import faults, free_port
from support.rules import rule


def serving(folder, *arguments):
    return closing(Serve(folder, [*arguments, "--switch", f"unix:{folder}/none"]))


def test_a_suricata_yaml_is_enough_and_its_warnings_are_shown(folder):
    save(folder / "a.rules", rule('content:"hit";'))
    save(folder / "threshold.config", "supress gen_id 1, sig_id 1")
    config = save(folder / "suricata.yaml", f"rule-files: [{folder}/a.rules]\nstream.bypass: yes")
    with serving(folder, "--suricata-config", config, "--var", "IDLE=1") as daemon:
        assert [each["use"] for each in daemon.wait("connecting").ask("list_plugins")] == ["rules"]
        for words in ("'IDLE'", "stream.bypass", "threshold.config:1"):
            assert daemon.said.count(words) == 1


def test_health_names_a_missing_switch_and_missing_rules(folder, write_policy):
    save(folder / "a.rules", "# none yet")
    write_policy("rules: {files: a.rules}")
    with serving(folder, "-c", folder / "policy.yaml") as daemon:
        switch, rules = faults(daemon.wait("connecting"))
    assert switch.startswith(f"no switch: unix:{folder}/none") and rules == "no rule is loaded"


def test_an_escape_character_in_a_label_is_spelled_out(folder, write_policy):
    write_policy('plugins: {"a\\e[2J": {use: capture, options: {folder: a}}}')
    port = free_port()
    with serving(folder, "-c", folder / "policy.yaml", "--metrics-port", port) as daemon:
        daemon.wait("connecting")
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/metrics")
            text = connection.getresponse().read()
    assert rb'plugin="a\\x1b[2J"' in text and b"\x1b" not in text

"""A suricata.yaml, and the files that it leads to. Expected values are Suricata 7's."""

from pathlib import Path

import pytest

from mobius.errors import MobiusError
from mobius.rules import load_rules
from mobius.rules.traffic import TrafficSettings
from support.commands import events, save
from support.policies import udp
from support.rules import load, rule

STOCK = Path("/etc/suricata/suricata.yaml")
UDP = "alert udp any any -> any any"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes etc/suricata.yaml and other files, under the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(text, files={}):  # noqa: B006
        for name, content in {"etc/suricata.yaml": f"%YAML 1.1\n---\n{text}\n", **files}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            save(Path(name), content)
        return Path("etc/suricata.yaml")

    return write


def messages(faults):
    return [fault.message for fault in faults]


RULE_FILES = {
    name: rule("", sid=sid)
    for sid, name in enumerate(
        ["a.rules", "etc/a.rules", "r/a.rules", "r/b.rules", "r/sub/c.txt", "etc/own/d.rules"], 1
    )
}


@pytest.mark.parametrize(
    ("text", "sids"),
    [
        ("rule-files: [a.rules]", [1]),
        ("default-rule-path: r\nrule-files: [b.rules, ./a.rules, sub/c.txt]", [4, 3, 5]),
        ("default_rule_path: r/\nrule-files: ['*', a.rules]", [3, 4]),
        ("default-rule-path: r\nrule-files: [{cwd}/a.rules]", [1]),
        ("default-rule-path: own\nrule-files: d.rules", [6]),
        ("rule-files: [r/a.rules, r/b.rules]\nrule-files: [a.rules]", [1]),
        ("rule-files: [r/a.rules, r/b.rules]\nrule-files.0: a.rules", [1, 4]),
        ("rule-files: !include list.yaml", [4]),
    ],
)
def test_rule_files_are_found(configure, text, sids):
    files = RULE_FILES | {"etc/list.yaml": "- r/b.rules"}
    loaded = load_rules([], suricata_config=configure(text.format(cwd=Path.cwd()), files))
    assert ([each.sid for each in loaded.rules], loaded.warnings) == (sids, ())


def test_missing_files_are_named_and_the_rest_loads(configure):
    text = "rule-files: [no.rules, a.rules]\nthreshold-file: no.t\nclassification-file: no.c"
    loaded = load_rules([], suricata_config=configure(text, RULE_FILES))
    assert [each.sid for each in loaded.rules] == [1]
    assert sorted(message.split()[-1] for message in messages(loaded.warnings)) == [
        "no.c",
        "no.rules",
        "no.t",
    ]


def test_options_take_the_place_of_its_files(configure):
    text = "rule-files: [no.rules, a.rules]\nthreshold-file: no.t\nclassification-file: no.c"
    config, empty = configure(text, RULE_FILES), save(Path("empty"), "")
    loaded = load_rules(
        [Path("r/b.rules")], suricata_config=config, thresholds=empty, classification=empty
    )
    assert ([each.sid for each in loaded.rules], loaded.warnings) == ([4], ())


@pytest.mark.parametrize("named", [True, False])
def test_threshold_and_classification_files_are_read_and_listed(configure, named):
    limits, classes = ("t", "c") if named else ("etc/threshold.config", "etc/classification.config")
    files = {
        "a.rules": rule("classtype:mine;"),
        "etc/more.yaml": "rule-files: [a.rules]",
        limits: "suppress gen_id 1, sig_id 1",
        classes: "config classification: mine,Mine,1",
    }
    text = "include: more.yaml" + named * "\nthreshold-file: t\nclassification-file: c"
    loaded = load_rules([], suricata_config=configure(text, files))
    (only,) = loaded.rules
    assert (only.category, len(only.suppressions)) == ("Mine", 1)
    assert set(map(str, loaded.files)) == {"etc/suricata.yaml", *files}


@pytest.mark.parametrize(
    "text",
    [
        "vars: {port-groups: {P_Q: 1}}\nvars.port-groups.P_Q: 7",
        "vars:\n  port_groups.P_Q:\t7\t# tabs",
        "vars: {port-groups: {P_Q: 7}}\nvars.port-groups: {R: 1}",
        "vars: {port-groups: {P_Q: 1, include: ports.yaml}}",
        "vars: {port-groups: {include: [ports.yaml], R: 1}}",
        "vars:\n  port-groups: !include ports.yaml",
        "include: sub/outer.yaml",
        "mine: &mine {P_Q: [7]}\nvars: {port-groups: {<<: *mine}}",
    ],
)
def test_variables_are_found_wherever_they_are_set(configure, text):
    files = {
        "etc/ports.yaml": "%YAML 1.1\n---\nP_Q: 7",
        "etc/sub/ports.yaml": "P_Q: 1",  # includes count from the first file's folder
        "etc/sub/outer.yaml": "vars.port-groups: {include: ports.yaml}",
    }
    loaded = load(rule("", "alert tcp any any -> any $P_Q"), suricata_config=configure(text, files))
    assert loaded.rules[0].scopes[0].destination_ports == ((7, 7),)


@pytest.mark.parametrize(
    ("text", "changed", "warned"),
    [
        ("vlan: {use-for-tracking: No}", {"by_vlan": False}, 0),
        ("vlan: {use-for-tracking: off}\nvlan:", {}, 0),
        ("decoder.vxlan.ports: '[8472, 4789]'", {"vxlan_ports": (4789, 8472)}, 0),
        ("decoder.vxlan.ports: [8472, 4789]", {"vxlan_ports": (4789, 8472)}, 0),
        ("decoder.geneve.ports: $G\nvars.port-groups.G: 9", {"geneve_ports": (9,)}, 0),
        ("decoder.teredo: {enabled: false, ports: 5}", {"teredo_ports": ()}, 0),
        ("vars.port-groups.VXLAN_PORTS: 9", {}, 0),
        ("decoder.vxlan.ports: '1:9'", {"vxlan_ports": (1, 2, 3, 4)}, 1),
        ("decoder.teredo.ports: any", {}, 1),
        ("decoder.vxlan.ports: $UNSET", {}, 1),
    ],
)
def test_vlan_tracking_and_tunnel_ports(configure, text, changed, warned):
    loaded = load(rule(""), suricata_config=configure(text))
    assert (loaded.traffic, len(loaded.warnings)) == (TrafficSettings(**changed), warned)


def test_other_settings_that_change_alerts_are_named_once(configure):
    config = configure(
        "stream: {midstream: true, async-oneside: yes, memcap: 1gb, inline: auto}\n"
        "action-order: [alert, drop, reject, pass]\n"
        "af-packet: [{bpf-filter: tcp}, {bpf-filter: udp, threads: 2}]\n"
        "host-os-policy: {windows: [0.0.0.0/0], bsd: [], linux: [10.0.0.0/8, '::1']}"
    )
    others = ["stream.async-oneside", "action-order", "af-packet.bpf-filter", "host-os-policy"]
    for midstream, names in ((False, ["stream.midstream", *others]), (True, others)):
        loaded = load(rule(""), suricata_config=config, midstream=midstream)
        assert [message.split()[0] for message in messages(loaded.warnings)] == names


@pytest.mark.skipif(not STOCK.exists(), reason="NOT RUN: needs Suricata's stock configuration")
def test_the_stock_file_needs_no_warning(configure):
    config = configure(f"include: {STOCK}\ndefault-rule-path: .", {"suricata.rules": rule("")})
    loaded = load_rules([], suricata_config=config)
    assert (len(loaded.rules), loaded.errors, loaded.warnings) == (1, (), ())
    assert loaded.traffic == TrafficSettings()


def anchors(count, width):
    lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n},' * width}]" for n in range(count))
    return "vars:\na0: &a0 x\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (anchors(2000, 1), "nested more than 64 deep"),
        (anchors(12, 9), "too many settings"),
        ("vars: &loop {a: *loop}", "nested more than 64 deep"),
        ("vars: &loop {<<: *loop}", "nested more than 64 deep"),
        ("vars: " + "[" * 500 + "]" * 500, "nested more than 64 deep"),
        ("vars" + ".a" * 2000 + ": 1", "not YAML"),
        ("vars" + ".a" * 100 + ": 1", "nested more than 64 deep"),
        ("vars: {include: ../etc/suricata.yaml}", "yaml:3: .* includes itself"),
        ("vars: {include: gone.yaml}", "yaml:3: there is no file etc/gone.yaml"),
        ("vars:\n\tport-groups:", "yaml:4: not YAML: it allows no tabs"),
        ("vars.address-groups.A: ! [10.0.0.1]", "yaml:3: a value with '!' needs quotes"),
        ("vars.address-groups.A: [::/0, !::1]", "yaml:3: .*a value with '!' needs quotes"),
        ("version: 1\nacl: []", "is it a suricata.yaml"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused(configure, text, message):
    with pytest.raises(MobiusError, match=message):
        load_rules([], suricata_config=configure(text))


def test_it_is_enough_for_each_command(mobius, configure):
    config = configure("rule-files: [a.rules]", {"a.rules": rule('content:"hit";', UDP, 7)})
    given = "--suricata-config", config, "-r", save(Path("c.pcap"), [udp(b"hit")])
    for command in (["scan"], ["check"], ["trace", "--packet", 1]):
        result = mobius(*command, *given)
        assert (result.status, result.err, "sid 7" in result.out) == (0, "", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("vars:", "it has no rule-files"),
        ("default-rule-path: gone\nrule-files: [a.rules]", "no file matches gone/a.rules"),
        ("rule-files: [a.rules]", "its rule-files have none"),
    ],
)
def test_a_run_without_rules_fails_or_with_a_policy_warns(mobius, configure, text, cause):
    config = configure(text, {"a.rules": "# alert", "p.yaml": "version: 1"})
    given = "--suricata-config", config, "-r", save(Path("c.pcap"), [udp()])
    for command in ("scan", "check"):
        for policy, status in (([], 1), (["-c", "p.yaml"], 0)):
            result = mobius(command, *given, *policy)
            assert (result.status, f"no rule is loaded: {cause}" in result.err) == (status, True)


def test_a_scan_says_what_it_leaves_out_and_goes_on(mobius, configure, tmp_path):
    files = {
        "a.rules": rule('content:"hit"; classtype:mine;', UDP),
        "etc/threshold.config": "supress gen_id 1, sig_id 1",
        "etc/classification.config": "config classification: x\nconfig classification: mine,M,1",
    }
    config = configure("rule-files: [a.rules]\nstream.bypass: yes", files)
    given = "--suricata-config", config, "--var", "HOME=10.0.0.1"
    result = mobius("scan", *given, "-r", save(Path("c.pcap"), [udp(b"hit")]))
    assert [alert["alert"]["category"] for alert in events(tmp_path, "alert")] == ["M"]
    checked = mobius("check", *given)
    assert (result.status, checked.status) == (0, 1)
    for words in ("'HOME'", "stream.bypass", "threshold.config:1", "classification.config:1"):
        assert (result.err.count(words), checked.err.count(words)) == (1, 1)

"""Policy files: as people write them, and with their mistakes."""

import pytest

from mobius import MobiusError, load_policy
from mobius.compiler.deployment import prepare
from mobius.policy.schema import json_schema
from support.policies import EXAMPLES

CLEAN = """\
version: 1
acl:
  - {name: ssh, source: 10.0.0.0/8, protocol: tcp, destination_port: 22-23, action: deny}
  - destination: [192.0.2.1, "2001:db8::/32"]
    policy: words
policies:
  words:
    patterns: [no, 1.10, café]
    match: drop
"""


def compiled(tmp_path, data):
    path = tmp_path / "policy.yaml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return prepare(load_policy(path)._definition).program.entries


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n").rstrip(),
        f"---\n# a comment\n{CLEAN}rules:\n---\n",
        CLEAN.replace("22-23", "22:23").replace("tcp", "TCP"),
        CLEAN.replace("22-23", '"22 - 23"').replace("tcp", "6"),
        CLEAN.replace('[192.0.2.1, "2001:db8::/32"]', "192.0.2.1/32, 2001:DB8::/32"),
        CLEAN.replace("[no, 1.10, café]", '["no", "1.10", {hex: 63 61 66 c3a9}]'),
    ],
)
def test_other_ways_to_write_it_give_the_same_entries(tmp_path, saved):
    assert compiled(tmp_path, saved) == compiled(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("version: 1", "version: 2", 1, "reads format version 1, not 2"),
        ("version: 1", "# none", 1, "starts with `version: 1`"),
        ("10.0.0.0/8", "10.0.0.1/8", 3, "host bits set; its network is 10.0.0.0/8"),
        ("22-23", "23-22", 3, "23-22 is reversed"),
        ("22-23", "70000", 3, "over 65535"),
        ("tcp", "gre", 3, "protocol 47 has none"),
        ("tcp", "tpc", 3, "'tpc' is not a protocol"),
        ("192.0.2.1", "192.0.2", 4, "not an address"),
        ("policy: words", "policy: word", 5, "no policy is named 'word'; did you mean 'words'"),
        ("policy: words", "service: ids", 4, "no service is named 'ids'"),
        ("patterns:", "pattern:", 8, "unknown key 'pattern'; did you mean 'patterns'"),
        ("café", "x" * 33, 7, "longer than the 32 bytes"),
        ("match: drop", "match: words", 7, "cycle: words -> words"),
        ("match: drop", "match: {plugin: ghost}", 7, "no plugin is named 'ghost'"),
        ("match: drop", "patterns: [a]", 9, "already given on line 8"),
        ("    match: drop", "\tmatch: drop", 9, "tabs"),
        ("match: drop", "match: !!python/object:os.system x", 9, "as a tag"),
        (
            "drop\n",
            "drop\ncapacity: 1\npasses: 2\n",
            7,
            "takes up to 3 passes, and the budget is 2",
        ),
        ("drop\n", "drop\nplugins: {a: {use: capture, next: a}}\n", 10, "cycle"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, line, message):
    with pytest.raises(MobiusError, match=rf"policy\.yaml:{line}: .*{message}"):
        compiled(tmp_path, CLEAN.replace(old, new))


def test_latin_1_is_not_guessed_at(tmp_path):
    with pytest.raises(MobiusError, match=r"policy\.yaml:8: not UTF-8"):
        compiled(tmp_path, CLEAN.encode("latin-1"))


def test_input_past_a_limit_is_refused(tmp_path):
    bomb = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 10}]\n" for n in range(9))
    with pytest.raises(MobiusError, match="more than 5,000,000 values"):
        compiled(tmp_path, "k0: &k0 x\n" + bomb)
    with pytest.raises(MobiusError, match=r"nested more than 32 deep|nesting depth"):
        compiled(tmp_path, "[" * 100_000)
    ports = list(range(1000))
    with pytest.raises(MobiusError, match="more than 500,000 combinations"):
        compiled(
            tmp_path, f"version: 1\nacl: [{{source_port: {ports}, destination_port: {ports}}}]"
        )


def test_a_plugin_file_is_found_beside_the_policy(tmp_path):
    (tmp_path / "p.yaml").write_text("version: 1\nplugins: {a: {use: 'mine.py:A'}}")
    (spec,) = prepare(load_policy(tmp_path / "p.yaml")._definition).plugin_specs()
    assert spec.use == f"{tmp_path}/mine.py:A"


def test_the_published_schema_is_current():
    published = EXAMPLES.parent / "docs" / "policy.schema.json"
    assert published.read_text() == json_schema(), "run `make schema`"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_example_compiles(path):
    assert prepare(load_policy(path)._definition).program.entries

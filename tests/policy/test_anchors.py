"""YAML anchors, with which a small file can stand for a deep or a huge one."""

import tracemalloc

import pytest

from mobius import MobiusError, load_policy
from mobius.compiler.deployment import prepare
from mobius.policy.file import MAX_BYTES
from support.commands import save

PORTS = ",".join(map(str, range(1, 5001)))


def chained(tmp_path, link):
    """Plugin options, each of which holds the one before."""
    options = "".join(f", a{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}" for n in range(1000))
    text = f"version: 1\nplugins: {{p: {{use: capture, options: {{a0: &a0 {{x: 1}}{options}}}}}}}"
    return save(tmp_path / "p.yaml", text)


@pytest.mark.parametrize("link", ["[@]", "{k: @}", "{<<: {k: @}}"])
def test_anchors_count_towards_the_depth(tmp_path, link):
    with pytest.raises(MobiusError, match="yaml:2: nested more than 32 deep"):
        load_policy(chained(tmp_path, link))


def test_merges_that_follow_each_other_are_flat(tmp_path):
    plugins = load_policy(chained(tmp_path, "{<<: @}"))._definition.settings.plugins
    assert plugins["p"].options["a1000"] == {"x": 1}


@pytest.mark.parametrize(
    ("first", "repeated", "message"),
    [
        (f"acl:\n- source_port: &p [{PORTS}]", "- source_port: *p", "500,000 combinations"),
        (f"acl:\n- source_port: &p '{PORTS}'", "- source_port: *p", "500,000 combinations"),
        (f"acl:\n- source_port: &p [{PORTS}, x]", "- source_port: *p", "'x' is not a port"),
        (f"policies:\n  p: &p {{{PORTS}}}", "  p#: *p", "unknown key '1'"),
        (f"policies:\n  p: {{patterns: &p [{PORTS}]}}", "  p#: {patterns: *p, match: x}", "'x'"),
        (f"policies:\n  p: {{patterns: &p [{PORTS}]}}", "  p#: {patterns: *p}", "in lanes"),
    ],
    ids=["list", "text", "bad list", "bad mapping", "bad patterns", "patterns"],
)
def test_what_an_anchor_holds_is_read_once(tmp_path, first, repeated, message):
    lines = ["version: 1", first, *(repeated.replace("#", str(n)) for n in range(400))]
    path = save(tmp_path / "p.yaml", "\n".join(lines))
    tracemalloc.start()
    try:
        with pytest.raises(MobiusError, match=message):
            prepare(load_policy(path)._definition)
        assert tracemalloc.get_traced_memory()[1] < MAX_BYTES + (8 << 20)  # reading takes the first
    finally:
        tracemalloc.stop()

"""The manual's links lead somewhere, and its examples do what it shows."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mobius import load_policy
from mobius.compiler.deployment import prepare

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# test_labs.py runs the labs' pages.
WITH_COMMANDS = [p for p in PAGES if p.parent.name != "labs" and "```console" in p.read_text()]


def blocks(language, *pages):
    texts = ((ROOT / page).read_text() for page in pages)
    return [b for text in texts for b in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in (ROOT / "docs").glob("*.md") if f"(docs/{p.name})" not in readme] == []


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_a_page_works_as_written(tmp_path, page):
    """Saves each file that it shows, then runs its commands and compares what they print."""
    text = page.read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for content, name in re.findall(r"^```(?:python|yaml)\n(# (\S+)\n.*?)^```", text, re.M | re.S):
        (tmp_path / name).write_text(content)
    sessions = "".join(re.findall(r"^```console\n(.*?)^```", text, re.M | re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.M)
    assert steps
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, expected in steps:
        shell = ["bash", "-o", "pipefail", "-c", command]
        assert subprocess.check_output(shell, cwd=tmp_path, env=environment, text=True) == expected


@pytest.mark.parametrize("page", ["policy", "classifier", "firewalls", "steering"])
def test_a_policy_compiles(tmp_path, page):
    (block,) = blocks("yaml", f"docs/{page}.md")
    shutil.copy(ROOT / "examples/demo.rules", tmp_path)
    (tmp_path / "policy.yaml").write_text(block)
    assert prepare(load_policy(tmp_path / "policy.yaml")._definition).program.acl


def test_the_api_examples(capsys):
    (snippet,) = blocks("python", "docs/api.md")
    exec(snippet, {})
    runpy.run_path(str(ROOT / "examples/api.py"))
    assert capsys.readouterr().out.splitlines()[:3] == [
        "passes: 1, out port: 2, dropped: None",
        "passes: 2, out port: 2, dropped: None",
        "passes: 2, out port: None, dropped: policy",
    ]

import json
import textwrap
from dataclasses import dataclass

import pytest

from mobius import load_policy
from support.acl_model import Model
from support.commands import Result, save


@dataclass
class Imported:
    result: Result
    path: object

    @property
    def rules(self):
        return load_policy(self.path)._definition.acl

    def passes(self, *packets):
        assert self.result.status == 0, self.result.err
        model = Model(load_policy(self.path))
        return [model.judge(packet)[1] for packet in packets]

    def judges(self, permitted, denied):
        assert self.passes(*permitted) == [True] * len(permitted)
        assert self.passes(*denied) == [False] * len(denied)


@pytest.fixture
def imported(mobius, tmp_path):
    """Runs `mobius acl import` on a text or a JSON document, saved as `fw`."""

    def run(source, *options):
        text = textwrap.dedent(source).lstrip() if isinstance(source, str) else json.dumps(source)
        save(tmp_path / "fw", text)
        (tmp_path / "out.yaml").unlink(missing_ok=True)
        return Imported(
            mobius("acl", "import", "fw", "-o", "out.yaml", *options), tmp_path / "out.yaml"
        )

    return run

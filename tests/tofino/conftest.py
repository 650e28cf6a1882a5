from contextlib import closing

import pytest

from support.commands import mobius  # noqa: F401
from tofino.bench import BROKER, Bench, write_build
from tofino.server import Server


@pytest.fixture
def build(tmp_path):
    return write_build(tmp_path / "build")


@pytest.fixture
def server(request):
    agent = getattr(request, "param", "stratum")
    with closing(Server(agent)) as running:
        yield running


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def broker():
    return Bench(BROKER)

"""A pytest plugin for packet tests: `pytest -p mobius.testing`. See docs/packet-tests.md."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

from mobius.compiler.profile import V1MODEL
from mobius.errors import MobiusError
from mobius.runtime.changed_p4 import compile_p4
from mobius.runtime.controller import Controller
from mobius.topologies import network

if TYPE_CHECKING:
    from mobius.testing.dataplane import Rig, Wiring

pytest.register_assert_rewrite("mobius.testing.dataplane")

_SOFTWARE = ("embedded", "bmv2")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mobius")
    target = os.environ.get("TARGET", _SOFTWARE[0])
    group.addoption("--target", default=target, help="embedded or bmv2; also $TARGET")
    group.addoption("--p4", metavar="DIR", help="a changed copy of p4src/ to run")
    parser.addini("p4", "a changed copy of p4src/ to run", type="paths")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Starts pytest again, in namespaces that take the network with them when it ends."""
    only_looks = config.option.help or config.option.version or config.option.collectonly
    if config.option.target in _SOFTWARE and not (only_looks or network.is_isolated()):
        try:
            network.run_isolated([sys.executable, *sys.orig_argv[1:]])
        except MobiusError as error:
            raise pytest.UsageError(str(error)) from None


@pytest.fixture(scope="session")
def wiring(pytestconfig: pytest.Config) -> "Iterator[Wiring]":
    """A switch in Mininet. Override this to test one that is cabled to this machine."""
    from mobius.testing.dataplane import Wiring
    from mobius.topologies import tester

    target, given = pytestconfig.option.target, pytestconfig.option.p4
    if target not in _SOFTWARE:
        pytest.exit(f"the target {target!r} is neither embedded nor bmv2", 2)
    folders = [pytestconfig.invocation_params.dir / given] if given else pytestconfig.getini("p4")
    try:
        pipeline = compile_p4(folders[0], for_embedded=target == "embedded") if folders else None
    except MobiusError as error:
        pytest.fail(str(error), pytrace=False)
    with (
        network.running(tester.topology(), target) as net,
        closing(net["s1"].process.connect()) as connection,
    ):
        interfaces = {port: tester.interface(port) for port in tester.PORTS}
        yield Wiring(Controller(connection, pipeline), V1MODEL, interfaces)


@pytest.fixture(scope="session")
def shared_rig(wiring: "Wiring") -> "Iterator[Rig]":
    from mobius.testing.dataplane import Rig

    with closing(Rig(*wiring)) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig: "Rig") -> "Iterator[Rig]":
    """The switch under test. Its registers keep what earlier tests left there."""
    yield shared_rig
    assert not shared_rig.strays(), "frames came out that the counters do not account for"

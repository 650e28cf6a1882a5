import os
import shutil
import signal
import subprocess

import pytest

from mobius.topologies import network
from support.commands import mobius  # noqa: F401

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


# These reach a switch by TCP. Later tests enter network namespaces, and a gRPC thread that starts
# in one stays there.
_FIRST = ("embedded/test_server", "embedded/test_command")
# Several processes take the files in turn, and these take minutes.
_LONGEST = ("labs/test_labs", "tofino/test_ptf", "test_pipeline", "test_ptf", "stream/test_fuzz")


def pytest_collection_modifyitems(items):
    def turn(item):
        name = item.nodeid.removeprefix("tests/")
        return not name.startswith(_FIRST), not name.startswith(_LONGEST)

    items.sort(key=turn)


def pytest_make_parametrize_id(val, argname):
    """Bytes may hold a timestamp, and all processes must give a test the same name."""
    return argname if isinstance(val, bytes) else None


def _need(available, what):
    if available:
        return
    if os.environ.get("REQUIRE_BMV2") == "1":
        pytest.fail(f"REQUIRE_BMV2=1, but this test needs {what}")
    pytest.skip(f"NOT RUN: needs {what}")


@pytest.fixture(scope="session")
def bmv2():
    _need(shutil.which("simple_switch_grpc"), "simple_switch_grpc on PATH")


@pytest.fixture(scope="session")
def p4c():
    _need(shutil.which("p4c-bm2-ss"), "p4c-bm2-ss on PATH")


@pytest.fixture(scope="session")
def root():
    _need(os.geteuid() == 0, "root")


@pytest.fixture(scope="session")
def mininet():
    _need(not network.missing(), ", ".join(network.missing()))
    refusal = subprocess.run(["unshare", "--net", "--pid", "--mount-proc", "--fork", "true"])
    _need(refusal.returncode == 0, "the right to make namespaces")

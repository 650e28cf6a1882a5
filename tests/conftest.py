import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from mobius.topologies import network
from scripts import compile_p4
from support.commands import mobius  # noqa: F401

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _need(available, what):
    if available:
        return
    if os.environ.get("REQUIRE_BMV2") == "1":
        pytest.fail(f"REQUIRE_BMV2=1, but this test needs {what}")
    pytest.skip(f"NOT RUN: needs {what}")


@pytest.fixture(scope="session")
def bmv2():
    _need(shutil.which("simple_switch_grpc"), "simple_switch_grpc on PATH")


@pytest.fixture(scope="session", autouse=True)
def compilation(request):
    """p4c can take minutes, so it runs beside the tests that come before its own."""
    is_wanted = any("p4c_output" in item.fixturenames for item in request.session.items)
    if is_wanted and shutil.which("p4c-bm2-ss"):
        return ThreadPoolExecutor(1).submit(compile_p4.compile_v1model)
    return None


@pytest.fixture
def p4c_output(compilation):
    _need(compilation, "p4c-bm2-ss on PATH")
    return compilation.result()


@pytest.fixture(scope="session")
def root():
    _need(os.geteuid() == 0, "root")


@pytest.fixture(scope="session")
def mininet():
    _need(not network.missing(), ", ".join(network.missing()))
    refusal = subprocess.run(["unshare", "--net", "--pid", "--mount-proc", "--fork", "true"])
    _need(refusal.returncode == 0, "the right to make namespaces")

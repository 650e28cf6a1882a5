import tempfile
import textwrap
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from bench import _live
from support.live import PORTS, SENSORS, WIRE


@pytest.fixture
def folder():
    """Shorter than tmp_path, which can be too long for a socket's address."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture(scope="module")
def switch(mininet):
    with _live.private_links(PORTS), _live.switch_on(PORTS) as process:
        yield process


@contextmanager
def _taps():
    with ExitStack() as stack:
        yield {port: stack.enter_context(_live.tap(port)) for port in WIRE + SENSORS}


@pytest.fixture
def taps(switch):
    with _taps() as opened:
        yield opened


@pytest.fixture(params=["embedded", "bmv2"])
def own_switch(request, mininet):
    """A switch that no other test has used, and its taps."""
    if request.param == "bmv2":
        request.getfixturevalue("bmv2")
    with (
        _live.private_links(PORTS),
        _live.switch_on(PORTS, request.param) as switch,
        _taps() as taps,
    ):
        yield switch, taps


@pytest.fixture
def write_policy(folder):
    def write(text):
        (folder / "policy.yaml").write_text("version: 1\n" + textwrap.dedent(text))

    write("")
    return write


@pytest.fixture
def serve(folder, write_policy):
    """Starts `mobius serve` for the folder's policy."""
    with ExitStack() as stack:

        def start(switch, *arguments, name="first"):
            words = ["-c", folder / "policy.yaml", "--switch", switch.address, *arguments]
            daemon = stack.enter_context(closing(_live.Serve(folder / name, words)))
            stack.callback(lambda: print(daemon.said))
            return daemon

        yield start

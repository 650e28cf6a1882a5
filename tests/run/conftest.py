import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from bench import _live


@pytest.fixture
def folder():
    """Shorter than tmp_path, which can be too long for a socket's address."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def links(mininet):
    """s1 and s2, whose other ends are far1 and far2."""
    with _live.private_links([1, 2]):
        yield


@pytest.fixture
def run(folder, links):
    """Starts `mobius run` with these rules, and waits until it is ready."""
    with ExitStack() as stack:

        def start(rules, *arguments):
            (folder / "rules").write_text("\n".join(rules))
            words = ["-S", folder / "rules", *arguments]
            sensor = stack.enter_context(closing(_live.Serve(folder / "log", words, "run")))
            stack.callback(lambda: print(sensor.said))
            return sensor.wait()

        yield start

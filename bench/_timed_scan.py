"""`mobius scan ... -l DIR`, which leaves in DIR/times the CPU and wall seconds after start-up.

Start-up varies by more than a short scan takes, so it cannot be taken from another run.
"""

import runpy
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from mobius.host.capture import Replay

_run = Replay.run


def _timed(replay: Replay) -> Iterator[None]:
    cpu, wall = time.process_time(), time.monotonic()
    yield from _run(replay)
    Path(sys.argv[-1], "times").write_text(f"{time.process_time() - cpu} {time.monotonic() - wall}")


if __name__ == "__main__":
    Replay.run = _timed  # type: ignore[method-assign, assignment]
    runpy.run_module("mobius", run_name="__main__")

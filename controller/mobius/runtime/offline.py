"""A switch with no ports, for captures."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from mobius.compiler.profile import V1MODEL
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.pipeline import Pipeline

# With one packet in the loop at a time, BMv2's threads cannot change a result.
PROFILE = replace(V1MODEL, loop_slots=1)


@contextmanager
def offline_switch(
    target: str, workers: int = 1, pipeline: Pipeline | None = None
) -> Iterator[Controller]:
    """The embedded switch has an instance for each worker."""
    if target == "embedded":
        yield Controller(InProcess(workers), pipeline)
    else:
        from mobius.runtime.launch import SwitchProcess  # with gRPC

        with SwitchProcess(target) as process, closing(process.connect()) as connection:
            yield Controller(connection, pipeline)

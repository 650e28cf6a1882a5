"""A capture's way through switches, rules and plugins, in the capture's own time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mobius._shared import native
from mobius.compiler.deployment import Deployment
from mobius.compiler.program import RULES_PLUGIN
from mobius.errors import MobiusError
from mobius.host.capture import Capture, Replay
from mobius.host.host import Host, start_all
from mobius.host.plugins import Node, Starter
from mobius.host.settings import default_workers
from mobius.pipeline import constants
from mobius.policy.model import NthPacket
from mobius.runtime.acl_events import Hit
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.counters import as_json
from mobius.runtime.offline import offline_switch
from mobius.runtime.pipeline import Pipeline

_DIGEST_SECONDS = 5


@dataclass(frozen=True)
class Scan:
    """Each worker has a switch and a share of the flows. Nothing is read before `replay.run`."""

    deployment: Deployment
    switch: Controller  # writes to all the workers' switches, and adds up their counters
    host: Host
    replay: Replay
    _logged: list[Hit] = field(default_factory=list)

    def gather_acl_events(self) -> None:
        """Often enough that the switches' queues do not overflow."""
        self._logged.extend(self.switch.acl_events.take())

    def acl_events(self) -> Iterator[dict[str, Any]]:
        """At the end, when no worker can still have an earlier one. BMv2 sends them late."""
        sent, deadline = self.switch.counters.totals().logged, time.monotonic() + _DIGEST_SECONDS
        self.gather_acl_events()
        while len(self._logged) < sent and time.monotonic() < deadline:
            time.sleep(0.01)
            self.gather_acl_events()
        return self.switch.acl_events.describe(self._logged)

    def stats(self) -> dict[str, Any]:
        host = self.host.stats()
        return {
            "lost": host.pop("lost"),
            "switch": as_json(self.switch.counters.totals(constants.FROM_HOST_BYTES)),
            "acl": self._rule_hits(),
            "host": host,
        }

    def rule_stats(self) -> dict[str, Any]:
        """Empty without rules."""
        name = next((each.name for each in self.host.plugins() if each.use == RULES_PLUGIN), None)
        return dict(self.host.stats()["plugins"][name]) if name else {}

    def _rule_hits(self) -> list[dict[str, Any]]:
        hits = zip(self.deployment.program.acl, self.switch.rule_hits()[1:], strict=True)
        return [
            {"rule": rule.label, "packets": n, "bytes": size - n * constants.FROM_HOST_BYTES}
            for rule, (n, size) in hits
        ]


@contextmanager
def scanning(
    capture: Capture,
    deployment: Deployment,
    target: str | Controller,
    log_dir: Path,
    log: native.EventLog | None,
    *,
    workers: int | None = 1,
    pipeline: Pipeline | None = None,
    **for_rules: Any,
) -> Iterator[Scan]:
    """`workers` is the most to use; None is the default. A Controller already runs the policy."""
    _refuse_shared_counts(deployment, workers)
    starter = Starter(log_dir, inputs=capture.files)
    nodes = start_all(deployment.plugin_specs(**for_rules), starter)
    can_share = target == "embedded" and _can_share(deployment, nodes)
    host = Host(log, starter, (workers or default_workers()) if can_share else 1, scans=True)
    host.arrange(nodes)
    with ExitStack() as stack:
        stack.callback(host.save_datasets)
        stack.callback(host.worker.finish)  # closes the plugins, if the scan never starts
        if isinstance(target, str):
            switch = stack.enter_context(offline_switch(target, len(host.workers), pipeline))
            switch.install(deployment.program)
        else:
            switch = target
        if isinstance(switch.connection, InProcess):
            for worker, embedded in zip(host.workers, switch.connection.switches, strict=True):
                worker.set_embedded_switch(embedded.device)
        else:
            host.worker.set_remote_switch(switch.connection.exchange)
        replay = stack.enter_context(closing(Replay(capture, host.workers)))
        yield Scan(deployment, switch, host, replay)


def _refuse_shared_counts(deployment: Deployment, workers: int | None) -> None:
    for cell in deployment.definition.memory.values():
        if workers and workers > 1 and isinstance(cell.test, NthPacket):
            message = f"'{cell.name}' counts all packets, so it needs a single worker"
            raise MobiusError(message, cell.location)


def _can_share(deployment: Deployment, nodes: Sequence[Node]) -> bool:
    """Not if a verdict on one flow can depend on the packets of another, in their order."""
    cells = deployment.definition.memory.values()
    return not any(isinstance(cell.test, NthPacket) for cell in cells) and all(
        node.detection and node.rules and not node.rules.joins_flows(node.detection.inline)
        for node in nodes
    )

"""A capture's way through switches and plugins, in the capture's own time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from mobius.compiler.deployment import Deployment
from mobius.compiler.program import RULES_PLUGIN
from mobius.errors import MobiusError
from mobius.host.capture import merge, split
from mobius.host.graph import Host
from mobius.host.nodes import Event
from mobius.pipeline import constants
from mobius.policy.model import NthPacket
from mobius.runtime.controller import Controller
from mobius.runtime.counters import as_json
from mobius.runtime.offline import offline_switch

_BATCHES_AHEAD = 4


class Replay:
    """Flows are divided among the switches. One host sees all their reports in the capture's
    order, so that thresholds and the order of alerts do not depend on how many there are."""

    def __init__(self, deployment: Deployment, switches: list[Controller], host: Host) -> None:
        self.deployment = deployment
        self.switches = switches
        self.host = host

    def run(self, batches: Iterable[bytes]) -> Iterator[bytes]:
        """Reports: one for each packet, and one more for each that the host hands back."""
        if len(self.switches) > 1:
            yield from self._run_in_threads(batches)
            return
        exchange = self.switches[0].connection.exchange
        for batch in batches:
            reports = exchange(batch)
            answers = self.host.feed(reports)
            yield merge([reports, exchange(answers)]) if answers else reports

    def _run_in_threads(self, batches: Iterable[bytes]) -> Iterator[bytes]:
        with ExitStack() as stack:
            threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in self.switches]

            def send(batch: bytes) -> Callable[[], bytes]:
                parts = zip(threads, self.switches, split(batch, len(threads)), strict=True)
                futures = [t.submit(s.connection.exchange, part) for t, s, part in parts]
                return lambda: merge([future.result() for future in futures])

            def receive() -> bytes:
                reports = under_way.popleft()()
                answers = self.host.feed(reports)
                return merge([reports, send(answers)()]) if answers else reports

            under_way: deque[Callable[[], bytes]] = deque()
            endings: list[BaseException] = []
            for batch in _until_stopped(batches, endings):
                under_way.append(send(batch))
                if len(under_way) > _BATCHES_AHEAD:
                    yield receive()
            while under_way:
                yield receive()
            if endings:
                raise endings[0]

    def stats(self) -> dict[str, Any]:
        header = constants.FROM_HOST_BYTES
        totals = reduce(_added, (as_json(s.counters.totals(header)) for s in self.switches))
        return {"switch": totals, "acl": self._rule_hits(), "host": self.host.stats()}

    def confirmation_stats(self) -> dict[str, Any]:
        """Those of the rule plugin; none without rules."""
        plugins = self.deployment.program.plugins
        name = next((n for n, plugin in plugins.items() if plugin.use == RULES_PLUGIN), None)
        return dict(self.host.stats()["plugins"][name]) if name else {}

    def _rule_hits(self) -> list[dict[str, Any]]:
        hits = zip(*(switch.rule_hits()[1:] for switch in self.switches), strict=True)
        rules = []
        for rule, counts in zip(self.deployment.program.acl, hits, strict=True):
            packets = sum(count.packets for count in counts)
            size = sum(count.bytes for count in counts) - packets * constants.FROM_HOST_BYTES
            rules.append({"rule": rule.label, "packets": packets, "bytes": size})
        return rules


@contextmanager
def replaying(
    deployment: Deployment,
    target: str,
    emit: Callable[[Event], object],
    log_dir: Path,
    *,
    switches: int = 1,
    **for_rules: Any,
) -> Iterator[Replay]:
    for cell in deployment.definition.memory.values():
        if switches > 1 and isinstance(cell.test, NthPacket):
            message = f"'{cell.name}' counts all packets, so it needs a single worker"
            raise MobiusError(message, cell.location)
    with ExitStack() as stack:
        controllers = [stack.enter_context(offline_switch(target)) for _ in range(switches)]
        for controller in controllers:
            controller.install(deployment.program)
        host = Host(deployment.plugin_specs(**for_rules), emit, log_dir, strict=True)
        stack.callback(host.finish)
        yield Replay(deployment, controllers, host)


def _until_stopped(batches: Iterable[bytes], endings: list[BaseException]) -> Iterator[bytes]:
    """Puts off a damaged capture's error, or Ctrl-C, so that what was read is still handled."""
    try:
        yield from batches
    except (MobiusError, KeyboardInterrupt) as ending:
        endings.append(ending)


def _added(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        return {key: _added(value, second[key]) for key, value in first.items()}
    return first + second

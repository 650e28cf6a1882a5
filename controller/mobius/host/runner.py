"""Runs a user's plugin for a worker: a batch at a time, and under a watchdog."""

import json
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mobius._shared import native
from mobius.errors import MobiusError
from mobius.host.streams import read_block
from mobius.host.watchdog import Hung, Watchdog
from mobius.plugin import Context, Packet, Plugin, Verdict

Event = dict[str, Any]

LOADING_SECONDS = 60
_DROPS = (Verdict.DROP, Verdict.DROP_FLOW)


class Failure(NamedTuple):
    message: str
    is_hung: bool


class Runner:
    """native/python/plugins.cpp calls it. The verdicts end where the plugin hung."""

    def __init__(self, watchdog: Watchdog, timeout: float, tunnels: native.WorkerSettings) -> None:
        self._watchdog, self._timeout, self._tunnels = watchdog, timeout, tunnels
        self._events: deque[Event | Failure] = deque()
        self._alerts: list[Event] = []  # of the call in progress

    def start(
        self,
        kind: type[Plugin],
        name: str,
        log_dir: Path,
        interfaces: Mapping[int, str],
        options: Mapping[str, Any],
    ) -> None:
        context = Context(name, log_dir, self._emit, interfaces)
        self._plugin = self._watchdog.call(lambda: kind(context, **options), LOADING_SECONDS)

    def judge_packets(self, packets: "list[native._Packet]") -> list[Verdict]:
        return self._judge(self._plugin.on_packet, [Packet(*p, self._tunnels) for p in packets])

    def judge_blocks(self, blocks: "list[native._Block]") -> list[Verdict]:
        return self._judge(self._plugin.on_block, [*map(read_block, blocks)])

    def close(self) -> None:
        self._judge(lambda _: self._plugin.close(), [None])
        self._watchdog.stop()

    def take_events(self) -> list[Event | Failure]:
        return [self._events.popleft() for _ in range(len(self._events))]

    def _emit(self, event: Event) -> None:
        # The copy also makes an event that is not JSON fail here, inside the plugin.
        event = dict(json.loads(json.dumps(event, allow_nan=False)))
        self._events.append(event)
        if isinstance(event.get("alert"), dict):
            self._alerts.append(event["alert"])

    def _judge(self, handle: Callable[[Any], object], items: Sequence[Any]) -> list[Verdict]:
        verdicts: list[Verdict] = []

        def work() -> None:
            for item in items:
                if self._watchdog.stopped:
                    return
                verdicts.append(self._judge_one(handle, item))
                self._watchdog.progress += 1

        try:
            if not self._watchdog.stopped:
                self._watchdog.call(work, self._timeout)
        except Hung as error:
            self._events.append(Failure(str(error), is_hung=True))
        return verdicts.copy()  # a hung thread may yet wake

    def _judge_one(self, handle: Callable[[Any], object], item: object) -> Verdict:
        self._alerts.clear()
        try:
            verdict = handle(item)
            if verdict is None:
                return Verdict.PASS
            if not isinstance(verdict, Verdict):
                raise TypeError(f"{verdict!r} is not a Verdict")
        except BaseException as error:
            if self._watchdog.stopped:
                raise
            self._events.append(Failure(describe(error), is_hung=False))
            return Verdict.PASS
        if verdict in _DROPS and getattr(item, "held", True):
            for alert in self._alerts:
                alert["action"] = "blocked"
        return verdict


def describe(error: BaseException) -> str:
    """One line, with the place if that is in the plugin's own code."""
    if isinstance(error, MobiusError | Hung):
        return str(error)
    package = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    places = [
        f" ({frame.filename}:{frame.lineno})"
        for frame in frames
        if not Path(frame.filename).is_relative_to(package)
    ]
    return f"{type(error).__name__}: {error}{''.join(places)}"

"""A loaded plugin, with its counters and the guards around its code."""

import json
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mobius.compiler.plugins import PluginSpec
from mobius.errors import MobiusError
from mobius.host import _native
from mobius.host.batch_plugin import BatchPlugin
from mobius.host.loading import find_class
from mobius.host.streams import Settings, native_settings, take_blocks
from mobius.host.watchdog import Hung, Watchdog
from mobius.plugin import Block, Context, Packet, Plugin, Verdict, _event

Event = dict[str, Any]
Verdicts = Mapping[int, Verdict]

_LOADING_SECONDS = 60
_DROPS = (Verdict.DROP, Verdict.DROP_FLOW)


class Node:
    takes_blocks = False

    def __init__(self, spec: PluginSpec) -> None:
        self.spec = spec
        self.state = "running"
        self.closed = False
        self.counts = Counter({"packets": 0, "errors": 0})
        self.last_error: str | None = None
        # The host emits these itself, so that a full disk is not taken for a plugin's fault.
        self.events: deque[Event] = deque()

    def judge_packets(self, reports: _native.Reports, indices: list[int]) -> Verdicts:
        """The verdicts other than PASS, by position in `indices`."""
        raise NotImplementedError

    def judge_blocks(self, blocks: Sequence[Block]) -> Verdicts:
        return {}

    def new_blocks(self) -> list[Block]:
        return []

    def tick(self, time_ns: int) -> None:
        pass

    def flush(self) -> None:
        """End every connection, so that `new_blocks` gives what was waiting."""

    def close(self) -> None:
        raise NotImplementedError

    def stats(self) -> dict[str, Any]:
        return {"state": self.state, **self.counts}

    def _failed(self, error: BaseException) -> None:
        self.counts["errors"] += 1
        self.last_error = _describe(error)
        # Ever more rarely, or a plugin that fails on each packet would fill the log.
        if isinstance(error, Hung) or self.counts["errors"].bit_count() == 1:
            details = {"message": self.last_error, "count": self.counts["errors"]}
            event = _event("plugin_error", time.time_ns(), self.spec.name)
            self.events.append(event | {"plugin_error": details | {"state": self.state}})


class _BatchNode(Node):
    def __init__(
        self, spec: PluginSpec, kind: type[BatchPlugin], log_dir: Path, strict: bool
    ) -> None:
        super().__init__(spec)
        self._strict = strict
        self._plugin = kind(Context(spec.name, log_dir, self.events.append), **spec.options)

    def judge_packets(self, reports: _native.Reports, indices: list[int]) -> Verdicts:
        self.counts["packets"] += len(indices)
        with self._guard():
            return self._plugin.feed(reports.select(indices))
        return {}

    def tick(self, time_ns: int) -> None:
        with self._guard():
            self._plugin.tick(time_ns)

    def close(self) -> None:
        with self._guard():
            self._plugin.close()

    def stats(self) -> dict[str, Any]:
        return {**self._plugin.stats(), **super().stats()}

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failed(error)
            if self._strict:
                raise


class _PacketNode(Node):
    def __init__(
        self, spec: PluginSpec, kind: type[Plugin], log_dir: Path, dog: Watchdog, timeout: float
    ) -> None:
        super().__init__(spec)
        self._dog, self._timeout = dog, timeout
        self._alerts: list[Event] = []  # of the call in progress
        context = Context(spec.name, log_dir, self._emit)
        options = self._take_options(dict(spec.options))
        self._plugin = dog.call(lambda: kind(context, **options), _LOADING_SECONDS)

    def _take_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Returns the options that are the plugin's, and not the host's."""
        return options

    def judge_packets(self, reports: _native.Reports, indices: list[int]) -> Verdicts:
        self.counts["packets"] += len(indices)
        return self._judge(self._plugin.on_packet, [Packet(*reports.packet(i)) for i in indices])

    def close(self) -> None:
        self._judge(lambda _: self._plugin.close(), [None])
        self._dog.stop()

    def _emit(self, event: Event) -> None:
        # The copy also makes an event that is not JSON fail here, inside the plugin.
        event = dict(json.loads(json.dumps(event, allow_nan=False)))
        self.events.append(event)
        if isinstance(event.get("alert"), dict):
            self._alerts.append(event["alert"])

    def _judge(self, handle: Callable[[Any], object], items: Sequence[Any]) -> Verdicts:
        verdicts: dict[int, Verdict] = {}

        def work() -> None:
            for position, item in enumerate(items):
                if self._dog.stopped:
                    return
                if (verdict := self._judge_one(handle, item)) is not Verdict.PASS:
                    verdicts[position] = verdict
                self._dog.progress += 1

        before = self._dog.progress
        try:
            if items and not self._dog.stopped:
                self._dog.call(work, self._timeout)
        except Hung as error:
            self.state = "hung"
            self._failed(error)
        self.counts["bypassed"] += len(items) - (self._dog.progress - before)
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
            if self._dog.stopped:
                raise
            self._failed(error)
            return Verdict.PASS
        if verdict in _DROPS and getattr(item, "held", True):
            for alert in self._alerts:
                alert["action"] = "blocked"
        return verdict


class _BlockNode(_PacketNode):
    takes_blocks = True

    def _take_options(self, options: dict[str, Any]) -> dict[str, Any]:
        settings = native_settings(Settings(**options.pop("reassembly", {})))
        self._queue = _native.BlockQueue()
        self._reassembler = _native.Reassembler(settings, self._queue, 0, 1)
        return options

    def judge_packets(self, reports: _native.Reports, indices: list[int]) -> Verdicts:
        self.counts["packets"] += len(indices)
        self._reassembler.add_reports([reports.select(indices)])
        return {}

    def judge_blocks(self, blocks: Sequence[Block]) -> Verdicts:
        self.counts["blocks"] += len(blocks)
        return self._judge(self._plugin.on_block, blocks)

    def new_blocks(self) -> list[Block]:
        return take_blocks(self._queue)

    def tick(self, time_ns: int) -> None:
        self._reassembler.expire(time_ns)

    def flush(self) -> None:
        self._reassembler.finish()

    def stats(self) -> dict[str, Any]:
        return {**super().stats(), "reassembly": self._reassembler.stats()}


def start(spec: PluginSpec, log_dir: Path, timeout: float, strict: bool) -> Node:
    dog = Watchdog(f"plugin {spec.name}")
    try:
        kind = dog.call(lambda: find_class(spec.use), _LOADING_SECONDS)
        if issubclass(kind, BatchPlugin):
            dog.stop()
            return _BatchNode(spec, kind, log_dir, strict)
        takes_blocks = kind.on_block is not Plugin.on_block
        if takes_blocks == (kind.on_packet is not Plugin.on_packet):
            raise MobiusError(f"{kind.__name__} must define exactly one of on_packet and on_block")
        return (_BlockNode if takes_blocks else _PacketNode)(spec, kind, log_dir, dog, timeout)
    except (Exception, SystemExit) as error:
        dog.stop()
        raise MobiusError(f"plugin {spec.name}: {_describe(error)}") from error


def _describe(error: BaseException) -> str:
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

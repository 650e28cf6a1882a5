"""The plugins of one host, as a directed graph. The same in `scan`, controller and workers."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mobius.compiler.plugins import PluginSpec, order
from mobius.errors import MobiusError
from mobius.host import _native
from mobius.host.nodes import Event, Node, start
from mobius.plugin import Block, Verdict

__all__ = ["Host", "PluginSpec"]

_ON_PACKET = {
    Verdict.DROP: _native.DROP,
    Verdict.DROP_FLOW: _native.DROP_FLOW,
    Verdict.SHUNT: _native.SHUNT,
}
_ON_BLOCK = _ON_PACKET | {Verdict.DROP: _native.DROP_FLOW}


class Host:
    """Gives reports to plugins, and returns their verdicts as frames for the switch.

    A plugin counts as hung after `timeout` seconds on one packet or block. With `strict`, the
    failure of a built-in plugin, such as a full disk, is raised as well as counted. Any thread may
    call any method.
    """

    def __init__(
        self,
        specs: Iterable[PluginSpec],
        emit: Callable[[Event], object],
        log_dir: Path,
        *,
        timeout: float = 5,
        strict: bool = False,
    ) -> None:
        self._emit = emit
        self._start = partial(start, log_dir=Path(log_dir), timeout=timeout, strict=strict)
        self._gate = _native.Gate()
        self._traffic, self._changes = threading.RLock(), threading.Lock()
        self._packets = self._unclaimed = 0
        specs = list(specs)
        by_name = {spec.name: spec for spec in specs}
        self._nodes: dict[str, Node] = {}
        try:
            for name in order(specs):
                self._nodes[name] = self._start(by_name[name])
        except MobiusError:
            for node in self._nodes.values():
                node.close()
            raise

    def feed(self, batch: bytes) -> bytes:
        """Take to_host_t reports, and return from_host_t frames."""
        reports = _native.Reports(batch)
        groups = reports.by_plugin()
        with self._traffic:
            self._packets += sum(map(len, groups.values()))
            packets = {name: groups.pop(node.spec.id, []) for name, node in self._nodes.items()}
            self._unclaimed += sum(map(len, groups.values()))
            self._walk(reports, packets)
            reports.answer(self._gate)
            return self._answers()

    def tick(self, time_ns: int) -> bytes:
        """Let timeouts pass. The blocks that they release may bring frames for the switch."""
        with self._traffic:
            for node in self._nodes.values():
                node.tick(time_ns)
            self._walk()
            return self._answers()

    def finish(self) -> bytes:
        """Hand over what is waiting, and close every plugin."""
        with self._changes, self._traffic:
            for node in list(self._nodes.values()):
                self._close(node)
            return self._answers()

    def load(self, spec: PluginSpec) -> None:
        """Add a plugin, or replace the one of that name. If that fails, nothing changes."""
        with self._changes:
            specs = {name: node.spec for name, node in self._nodes.items()} | {spec.name: spec}
            names = order(specs.values())
            self._rearrange(names, spec.name, {spec.name: self._start(spec)})

    def unload(self, name: str) -> None:
        with self._changes:
            if name not in self._nodes:
                raise MobiusError(f"no plugin is named {name}")
            names = order(node.spec for node in self._nodes.values() if node.spec.name != name)
            self._rearrange(names, name, {})

    def plugins(self) -> list[dict[str, Any]]:
        with self._traffic:
            return [
                {"name": name, "id": node.spec.id, "use": node.spec.use}
                | {"next": list(node.spec.next), "state": node.state, "error": node.last_error}
                for name, node in self._nodes.items()
            ]

    def stats(self) -> dict[str, Any]:
        with self._traffic:
            return {
                "packets": self._packets,
                "unclaimed": self._unclaimed,
                "held": self._gate.held(),
                "handed_back": self._gate.handed_back(),
                "dropped": self._gate.dropped(),
                "plugins": {name: node.stats() for name, node in self._nodes.items()},
            }

    def _rearrange(self, names: list[str], leaving: str, added: Mapping[str, Node]) -> None:
        with self._traffic:
            try:
                if leaving in self._nodes:
                    self._close(self._nodes[leaving])
            finally:
                self._nodes = {name: added.get(name) or self._nodes[name] for name in names}

    def _close(self, node: Node) -> None:
        if node.closed:
            return
        node.flush()
        self._walk()
        node.closed = True
        node.close()
        self._emit_events()

    def _walk(
        self, reports: _native.Reports | None = None, packets: dict[str, list[int]] | None = None
    ) -> None:
        """Run each plugin once, on all that its predecessors passed on."""
        packets = packets or {}
        blocks: dict[str, dict[int, Block]] = defaultdict(dict)  # by id(), as paths may join
        for name, node in self._nodes.items():
            if node.closed:
                continue
            passed = self._judge_packets(node, reports, packets[name]) if reports else []
            arrived = [*blocks.get(name, {}).values(), *node.new_blocks()]
            passed_blocks = self._judge_blocks(node, arrived) if arrived else []
            for following in node.spec.next:
                if node.takes_blocks and self._nodes[following].takes_blocks:
                    blocks[following].update((id(block), block) for block in passed_blocks)
                elif passed:
                    others = packets[following]
                    packets[following] = sorted({*others, *passed}) if others else passed

    def _judge_packets(self, node: Node, reports: _native.Reports, indices: list[int]) -> list[int]:
        verdicts = node.judge_packets(reports, indices) if indices else {}
        passed = indices.copy() if verdicts else indices
        for position in sorted(verdicts, reverse=True):
            node.counts[verdicts[position].value] += 1
            reports.judge(passed.pop(position), _ON_PACKET.get(verdicts[position], 0))
        return passed

    def _judge_blocks(self, node: Node, blocks: Sequence[Block]) -> list[Block]:
        verdicts = node.judge_blocks(blocks)
        for position, verdict in verdicts.items():
            node.counts[verdict.value] += 1
            block = blocks[position]
            # After a reuse, the verdict would fall on the ports' next connection.
            if verdict in _ON_BLOCK and block.reason != "reused":
                self._gate.judge_flow(*block._origin, block.time_ns, _ON_BLOCK[verdict])
        return [block for position, block in enumerate(blocks) if position not in verdicts]

    def _emit_events(self) -> None:
        for node in self._nodes.values():
            while node.events:
                self._emit(node.events.popleft())

    def _answers(self) -> bytes:
        self._emit_events()
        return self._gate.take_answers()

"""The controller's part of steering: what changes by the second, and not by the packet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from mobius.compiler import steering
from mobius.compiler.deployment import Deployment
from mobius.compiler.entries import Entry
from mobius.compiler.program import Program, budget_entry
from mobius.compiler.steering import Layout
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.settings import Core, Hardware, Service
from mobius.runtime.budget import Demand, share_passes
from mobius.runtime.controller import Controller
from mobius.runtime.counters import Count
from mobius.runtime.lending import Lender, Load, carry_over
from mobius.runtime.top_flows import TopFlow, read_top_flows

_TABLES = (*steering.TABLES, "pass_budget")
_Cells = dict[int, list[Count]]  # a counter's cells, by core or by priority


class CoreStatus(NamedTuple):
    """The counts are since the pipeline was loaded, whichever service had the core."""

    core: str
    service: str
    state: Literal["active", "surplus", "drained", "dead"]
    packets: int
    bytes: int
    overloaded: int  # packets that found its backlog at the threshold
    moved: int  # elephants that left it
    shunted: int


class _Reading(NamedTuple):
    time: float
    cores: _Cells
    priorities: _Cells


class Balancer:
    """Runs one switch's services. It is no more thread-safe than its controller."""

    def __init__(self, controller: Controller, drained: Iterable[Core] = ()) -> None:
        self.controller = controller
        self.budgets: tuple[int, ...] = ()
        self._layout = Layout({}, drained=frozenset(core.id for core in drained))
        self._services: Mapping[str, Service] = {}
        self._program: Program | None = None
        self._hardware: Hardware | None = None
        self._lender = Lender()
        self._last: _Reading | None = None
        self._written: set[Entry] = set()  # all that the switch may hold
        self._behind = False  # a write failed

    @property
    def drained(self) -> frozenset[Core]:
        return frozenset(map(Core.from_id, self._layout.drained))

    def install(self, deployment: Deployment) -> bool:
        """As Controller.install, but flows, loans and drained cores stay as they are."""
        program, passes = deployment.program, deployment.definition.settings.passes
        hardware = passes if isinstance(passes, Hardware) else None
        budgets = (program.budget,) * constants.PRIORITIES
        if hardware and hardware == self._hardware:
            budgets = self.budgets
        layout = carry_over(self._layout, self._services, program.services)
        drained = layout.drained & layout.cores
        for cores in layout.maps.values():
            if drained.issuperset(cores.cores):  # the policy has taken away all its other cores
                drained = drained.difference(cores.cores)
        layout = replace(layout, drained=drained, dead=layout.dead & layout.cores)
        own = _entries(program.services, layout, budgets)
        others = [entry for entry in program.entries if entry.table not in _TABLES]
        changed = self.controller.install(replace(program, entries=others + own))

        self._program, self._services, self._hardware = program, program.services, hardware
        self._layout, self.budgets = layout, budgets
        self._written, self._behind, self._last = set(own), False, None
        return changed

    def tick(self, now: float) -> list[str]:
        """Act on the load since the last tick. Returns what changed, as lines for a log."""
        if self._program is None:
            return []
        priorities = self._read_priorities() if self._hardware else {}
        last, self._last = self._last, _Reading(now, self._read_cores(), priorities)
        news = []
        if last and now > last.time:
            news += self._lend(_since(last.cores, self._last.cores), last.time, now)
            news += self._adapt(_since(last.priorities, priorities), now - last.time)
        if news or self._behind:
            self._write()
        return news

    def _lend(self, counts: _Cells, start: float, now: float) -> list[str]:
        cells = constants.CORE_GIVEN, constants.CORE_WAITED, constants.CORE_OVERLOADED
        loads = {core: Load(*(row[cell].packets for cell in cells)) for core, row in counts.items()}
        self._layout, loans = self._lender.review(self._services, self._layout, loads, start, now)
        return [
            f"core {Core.from_id(loan.core)} goes from '{loan.giver}' to '{loan.taker}'"
            for loan in loans
        ]

    def _adapt(self, counts: _Cells, seconds: float) -> list[str]:
        if not self._hardware or not self._program:
            return []
        demands = [Demand(*row) for row in counts.values()]
        before = self.budgets
        self.budgets = share_passes(self._program, self._hardware, demands, seconds)
        return [
            f"the pass budget of priority {priority} goes from {old} to {new}"
            for priority, (old, new) in enumerate(zip(before, self.budgets, strict=True))
            if old != new
        ]

    def drain(self, core: Core) -> None:
        """Its flows go to the other cores, each once none of its packets is queued."""
        for name in self._holders(core):
            if self._layout.usable(name) == [core.id]:
                raise MobiusError(f"core {core} is the last that '{name}' has")
        self._change(replace(self._layout, drained=self._layout.drained | {core.id}))

    def undrain(self, core: Core) -> None:
        self._holders(core)
        self._change(replace(self._layout, drained=self._layout.drained - {core.id}))

    def set_alive(self, core: Core, alive: bool) -> None:
        """A dead core's flows go to the others at once."""
        if core.id in self._layout.cores or self._program is None:
            dead = self._layout.dead - {core.id} if alive else self._layout.dead | {core.id}
            self._change(replace(self._layout, dead=dead))

    def _holders(self, core: Core) -> list[str]:
        names = [name for name, cores in self._layout.maps.items() if core.id in cores.cores]
        if not names:
            raise MobiusError(f"no service has the core {core}")
        return names

    def _change(self, layout: Layout) -> None:
        """If the write fails, the change still stands, and the next tick writes it again."""
        if layout != self._layout:
            self._layout = layout
            if self._program:
                self._write()

    def _write(self) -> None:
        """Entries change one by one, so what a map points to comes first and goes last."""
        wanted = _entries(self._services, self._layout, self.budgets)
        keys = {(entry.table, entry.match) for entry in wanted}
        stale = [entry for entry in self._written if (entry.table, entry.match) not in keys]
        fresh = [entry for entry in wanted if self._behind or entry not in self._written]
        self._behind = True
        self._written.update(wanted)
        self.controller.amend(entry for entry in fresh if entry.table != "service_cores")
        self.controller.amend(entry for entry in fresh if entry.table == "service_cores")
        self.controller.amend((), stale)
        self._written, self._behind = set(wanted), False

    def cores(self) -> list[CoreStatus]:
        counts, pool = self._read_cores(), steering.shared_cores(self._services)
        statuses = []
        for name, cores in self._layout.maps.items():
            for core in cores.cores:
                spare = core in pool and self._lender.is_surplus(core, self._services[name])
                status = CoreStatus(
                    str(Core.from_id(core)),
                    name,
                    "surplus" if spare else "active",
                    *counts[core][constants.CORE_GIVEN],
                    counts[core][constants.CORE_OVERLOADED].packets,
                    counts[core][constants.CORE_RELIEVED].packets,
                    counts[core][constants.CORE_SHUNTED].packets,
                )
                if core in self._layout.dead:
                    status = status._replace(state="dead")
                elif core in self._layout.drained:
                    status = status._replace(state="drained")
                statuses.append(status)
        return statuses

    def top_flows(self) -> list[TopFlow]:
        time_ns = round(self._last.time * 1e9) if self._last else 0
        return read_top_flows(self.controller.connection, self._services, time_ns)

    def given(self, cores: Sequence[int]) -> dict[int, int]:
        """The packets that the switch has sent to each of these, by its ID."""
        cells = [core * constants.CORE_CELLS + constants.CORE_GIVEN for core in cores]
        counts = self.controller.counters.read("core_events", cells)
        return {core: count.packets for core, count in zip(cores, counts, strict=True)}

    def unserved(self) -> int:
        """Packets that were due to a service with no usable core."""
        row = self._read("core_events", [constants.NO_CORE], constants.CORE_CELLS)
        return row[constants.NO_CORE][constants.CORE_GIVEN].packets

    def cut(self) -> list[int]:
        """For each priority, the packets whose chain the budget ended."""
        return [row[constants.LOAD_CUT].packets for row in self._read_priorities().values()]

    def _read_cores(self) -> _Cells:
        return self._read("core_events", sorted(self._layout.cores), constants.CORE_CELLS)

    def _read_priorities(self) -> _Cells:
        return self._read("priority_load", range(constants.PRIORITIES), constants.LOAD_CELLS)

    def _read(self, counter: str, rows: Sequence[int], width: int) -> _Cells:
        cells = [row * width + cell for row in rows for cell in range(width)]
        counts = self.controller.counters.read(counter, cells)
        return {row: counts[at * width : (at + 1) * width] for at, row in enumerate(rows)}


def _entries(
    services: Mapping[str, Service], layout: Layout, budgets: Sequence[int]
) -> list[Entry]:
    limits = [budget_entry(priority, passes) for priority, passes in enumerate(budgets)]
    return [*steering.layout_entries(services, layout), *limits]


def _since(before: _Cells, after: _Cells) -> _Cells:
    return {
        row: [
            Count(new.packets - old.packets, new.bytes - old.bytes)
            for old, new in zip(before[row], counts, strict=True)
        ]
        for row, counts in after.items()
    }

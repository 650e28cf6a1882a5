"""The daemon's totals. They outlast the processes that count them, and show what none received."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from mobius._shared.files import make_folder

Counts = Mapping[str, int]
"""By their path in the `stats` event, such as `lost.ring.packets`, or by the names below."""


def given(core: int) -> str:
    return f"given.{core >> 3}.{core & 7}"


def arrived(port: int) -> str:
    """At a host: taken, lost at its ring or queue, or waiting there."""
    return f"arrived.{port}"


def waiting(port: int) -> str:
    return f"waiting.{port}"


class LinkCounts(NamedTuple):
    """By the kernel's counts of a switch's data links, which go on while the switch is dead."""

    before: int  # the packets that came before the switch's counters began
    now: int
    waiting: int


class SwitchReading(NamedTuple):
    counts: Counts
    loading: str  # names the loading of the pipeline, if this daemon did it
    stood_by: bool  # another controller has had the switch since the last reading
    links: LinkCounts | None


class Claim(NamedTuple):
    """What the switches had given each host's port at one time, and what was then accounted for."""

    given: Counter[int]
    accounted: Counter[int]
    disturbed: list[int]


class _Source(BaseModel):
    life: str
    counts: dict[str, int] = {}
    # In the counts of a switch's links: where its own began, and what has surely left its rings.
    origin: int | None = None
    passed: int = 0

    @property
    def reached(self) -> int:
        return self.counts.get("decoder.pkts", 0) + self.counts.get("lost.ring.packets", 0)


class _Book(BaseModel):
    boot: str
    totals: Counter[str] = Counter()
    sources: dict[str, _Source] = {}
    unseen: int = 0  # packets that came while a switch was dead, and are not yet in the totals
    disturbed: list[int] = []  # ports whose host has ended since they were last settled
    doubts: Counter[int] = Counter()  # by port, how many more such an end may have cost


class Ledger:
    """A *source* is a switch, a host or a log. Its counts begin at 0 with each *life*.

    The file is what a daemon that was killed had last shown. The next one goes on from there.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._saved = path, ""
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._book = _Book(boot=boot)
        with suppress(OSError, ValidationError):
            if (stored := _Book.model_validate_json(path.read_bytes())).boot == boot:
                self._book = stored
        self.totals = self._book.totals

    def lives(self) -> dict[str, str]:
        return {name: source.life for name, source in self._book.sources.items()}

    def ports_of(self, name: str) -> set[int]:
        return set(_by_port(self._book.sources[name].counts, "arrived"))

    def enter(self, name: str, life: str, counts: Counts) -> None:
        if self.lives().get(name, life) != life:
            self.retire(name)
        source = self._book.sources.setdefault(name, _Source(life=life))
        self.totals.update({key: n - source.counts.get(key, 0) for key, n in counts.items()})
        source.counts |= counts

    def retire(self, name: str) -> None:
        """What still waited at a host has never arrived."""
        for port, packets in _by_port(self._book.sources.pop(name).counts, "waiting").items():
            self.totals.subtract({arrived(port): packets, waiting(port): packets})
            self._book.disturbed = sorted({*self._book.disturbed, port})

    def enter_switch(self, name: str, reading: SwitchReading) -> None:
        counts, links = reading.counts, reading.links
        old = source = self._book.sources.get(name)
        is_reloaded = reading.loading not in ("", old.life if old else "")
        if is_reloaded or (old and counts["decoder.pkts"] < old.counts["decoder.pkts"]):
            source = _Source(life=reading.loading, counts=dict.fromkeys(counts, 0))
            if links and old and old.origin is not None and not reading.stood_by:
                self._book.unseen += max(0, links.before - old.origin - old.reached)
        elif not source or reading.stood_by:
            source = _Source(life=reading.loading)
        # What it counted before this daemon looked is not this daemon's, unless that loaded it.
        is_own = source.life and not reading.stood_by
        source.counts = {key: 0 if is_own else n for key, n in counts.items()} | source.counts
        self._book.sources[name] = source
        self.enter(name, source.life, counts)
        if links:
            # Offloads and the card's filters make the two counts drift apart.
            origin = links.before if source.origin is None else source.origin
            origin = max(origin, source.passed - source.reached)
            source.origin = min(origin, links.now - source.reached)
            source.passed = links.now - links.waiting

    def accounted(self) -> Counter[int]:
        """For each host's port, the packets that have arrived or are counted as lost."""
        return _by_port(self.totals, "arrived") + _by_port(self.totals, "missed")

    def claim(self, accounted: Counter[int]) -> Claim:
        return Claim(_by_port(self.totals, "given"), accounted, list(self._book.disturbed))

    def even_out(self, accounted: Counter[int]) -> None:
        """`accounted` is older than the switches' counts. Any more came from one that died."""
        for port, packets in (accounted - _by_port(self.totals, "given")).items():
            self.totals.update({given(port << 3): packets, "decoder.pkts": packets})
            self._book.unseen -= min(packets, self._book.unseen)

    def settle_links(self) -> None:
        self.totals["lost.restart.packets"] += self._book.unseen
        self._book.unseen = 0

    def settle_hosts(self, claim: Claim, unsure: Collection[int]) -> None:
        """For when none of those packets can still be on its way.

        Later ones that have arrived meanwhile hide as many of a loss, until the traffic pauses.
        """
        book, accounted = self._book, self.accounted()
        hosts = {port for name in book.sources for port in self.ports_of(name)}
        for port in claim.given.keys() - set(unsure):
            packets = restart = max(0, claim.given[port] - accounted[port])
            if port in book.disturbed or port not in hosts:
                if claim.given[port] > claim.accounted[port]:
                    book.doubts[port] = max(0, accounted[port] - claim.accounted[port])
            else:
                restart = min(packets, book.doubts[port])
                book.doubts[port] -= restart
                if claim.given[port] <= claim.accounted[port]:
                    del book.doubts[port]
            self.totals[f"missed.{port}"] += packets
            self.totals["lost.restart.packets"] += restart
            self.totals["lost.queue.packets"] += packets - restart
        book.disturbed = [p for p in book.disturbed if p in unsure or p not in claim.disturbed]

    def given_to_hosts(self) -> int:
        return _by_port(self.totals, "given").total()

    def save(self) -> None:
        """A full disk costs only the totals of a daemon that is then killed."""
        if (text := self._book.model_dump_json()) != self._saved:
            draft = self._path.with_suffix(".new")
            with suppress(OSError):
                make_folder(self._path.parent)
                with open(draft, "w", opener=partial(os.open, mode=0o640)) as file:
                    file.write(text)
                draft.replace(self._path)
                self._saved = text

    def close(self) -> None:
        """The next daemon counts from 0."""
        with suppress(OSError):
            self._path.unlink()


def _by_port(counts: Counts, kind: str) -> Counter[int]:
    ports: Counter[int] = Counter()
    for key, packets in counts.items():
        if key.startswith(f"{kind}."):
            ports[int(key.split(".")[1])] += packets
    return ports

"""Follows network interfaces as they go down, vanish and come back."""

import fcntl
import socket
import struct
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mobius.errors import MobiusError

FOLLOW_SECONDS = 0.25
_SIOCGIFFLAGS, _SIOCGIFMTU = 0x8913, 0x8921
_UP, _LOOPBACK, _RUNNING = 0x01, 0x08, 0x40
_FLAGS_REQUEST, _MTU_REQUEST = struct.Struct("16sH22x"), struct.Struct("16si20x")
_STEADY_TRIES = 20


class Link(NamedTuple):
    number: int = 0  # the kernel's, which a device that is made again does not keep
    state: str = "missing"
    mtu: int = 0
    is_loopback: bool = False

    @property
    def can_be_read(self) -> bool:
        return self.state in ("up", "no carrier")


def look_up(name: str) -> Link:
    def ask(request: int, form: struct.Struct) -> int:
        return int(form.unpack(fcntl.ioctl(kernel, request, form.pack(name.encode(), 0)))[1])

    with socket.socket(socket.AF_UNIX) as kernel:
        try:
            number = socket.if_nametoindex(name)
            flags, mtu = ask(_SIOCGIFFLAGS, _FLAGS_REQUEST), ask(_SIOCGIFMTU, _MTU_REQUEST)
        except (OSError, ValueError):
            return Link()
    state = "down" if not flags & _UP else "up" if flags & _RUNNING else "no carrier"
    return Link(number, state, mtu, bool(flags & _LOOPBACK))


def require_interface(name: str) -> Link:
    if not (link := look_up(name)).number:
        raise MobiusError(f"there is no network interface named {name}")
    return link


class Rings(Protocol):
    """What reads the interfaces. Each list has an item for each."""

    def attach(self, index: int, /) -> None: ...

    def was_down(self) -> list[bool]: ...

    def stats(self) -> list[dict[str, int]]: ...


class Links:
    """Any thread may call any method.

    The kernel counts a link's packets whether or not anything reads them. `link_packets` is that
    count, and `link_packets_before` is how many of them came before these counts began.
    """

    def __init__(
        self,
        names: Sequence[str],
        rings: Rings,
        *,
        attached: bool = True,
        takes_outgoing: bool = False,
    ) -> None:
        self._names, self._rings, self._takes_outgoing = names, rings, takes_outgoing
        self._lock = threading.Lock()
        self._links = [look_up(name)._replace(state="up") for name in names]
        self._detached = set() if attached else set(range(len(names)))
        self._failures = [""] * len(names)
        self._uncounted: list[Counter[str]] = [Counter() for _ in names]
        self._before = [0] * len(names)

    def follow(self) -> list[str]:
        """Picks up the links that have come back. Returns what changed, as lines for a log."""
        news = []
        with self._lock:
            for index, flapped in enumerate(self._rings.was_down()):
                name, old = self._names[index], self._links[index]
                self._links[index] = new = look_up(name)
                was_away = flapped or new.number != old.number or not old.can_be_read
                if new.state != old.state:
                    news.append(f"{name}: {new.state}")
                elif was_away and new.can_be_read and index not in self._detached:
                    news.append(f"{name}: was down for a moment")
                if new.can_be_read and (was_away or index in self._detached):
                    news += self._attach(index)
        return news

    def _attach(self, index: int) -> list[str]:
        told, self._failures[index] = self._failures[index], ""
        self._detached.add(index)
        try:
            self._rings.attach(index)
            self._detached.remove(index)
        except (MobiusError, RuntimeError) as error:
            self._failures[index] = f"{error}; trying again"
        return [failure] if (failure := self._failures[index]) not in ("", told) else []

    def begin_counts(self, *, afresh: bool) -> None:
        """They begin where the rings did or, if `afresh`, with the packets that now wait."""
        with self._lock:
            for _ in range(_STEADY_TRIES):  # until no packet has come between the readings
                carried, counts = self._carried(), self._rings.stats()
                if carried == self._carried():
                    break
            for index, each in enumerate(map(Counter, counts if afresh else ())):
                each["kernel_packets"] -= each.pop("waiting")
                self._uncounted[index] = each
            self._before = [
                packets - each["kernel_packets"] + uncounted["kernel_packets"]
                for packets, each, uncounted in zip(carried, counts, self._uncounted, strict=True)
            ]

    def _carried(self) -> list[int]:
        lines = Path("/proc/thread-self/net/dev").read_text(errors="replace").splitlines()[2:]
        rows = {name.strip(): row.split() for name, _, row in (s.partition(":") for s in lines)}
        return [
            int(row[1]) + int(row[9]) * (self._takes_outgoing and not link.is_loopback)
            if (row := rows.get(name))
            else 0
            for name, link in zip(self._names, self._links, strict=True)
        ]

    def stats(self) -> list[dict[str, Any]]:
        with self._lock:
            counts, carried = self._rings.stats(), self._carried()
            return [
                {
                    "name": name,
                    "state": "unread" if self._failures[index] else self._links[index].state,
                    **{key: n - self._uncounted[index][key] for key, n in counts[index].items()},
                    "link_packets": carried[index],
                    "link_packets_before": self._before[index],
                }
                for index, name in enumerate(self._names)
            ]

"""What `mobius ctl health` complains of."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from mobius._shared.wording import counted

_RECENT_SECONDS = 60
# The losses that are Mobius's own doing, and not the traffic's.
OWN_LOSSES = {
    "ring": ("packet", "lost at a full ring"),
    "queue": ("packet", "lost on the way from a switch to a host"),
    "restart": ("packet", "lost to a process that had ended"),
    "unserved": ("packet", "found no live core"),
    "send": ("frame", "could not be sent"),
    "plugin": ("packet", "passed a plugin that hung or was not loaded"),
    "evicted": ("eviction", "at the memory cap"),
    "log": ("event", "could not be written"),
}


class Health:
    """Remembers when each loss was last seen to grow."""

    def __init__(self, earlier: Mapping[str, Mapping[str, int]]) -> None:
        self._counts = {reason: earlier[reason]["packets"] for reason in OWN_LOSSES}
        self._grown: dict[str, float] = {}
        self._stateless, self._stateless_at = 0, -math.inf

    def observe(self, stats: Mapping[str, Any]) -> None:
        lost, read = stats["lost"], [each["switch"] for each in stats["switches"]]
        if all(read):
            if (stateless := sum(each["stateless"] for each in read)) > self._stateless:
                self._stateless_at = time.monotonic()
            self._stateless = stateless
        for reason, before in self._counts.items():
            if lost[reason]["packets"] > before:
                self._counts[reason], self._grown[reason] = (
                    lost[reason]["packets"],
                    time.monotonic(),
                )

    def faults(self, stats: Mapping[str, Any], *, lacks_rules: bool) -> Iterator[str]:
        for switch in stats["switches"]:
            if switch["state"] not in ("primary", "standby"):
                yield f"no switch: {switch['message'] or switch['address']}"
            for each in switch.get("interfaces", ()):
                if each["state"] != "up":
                    yield f"link {each['name']}: {each['state']}"
        for worker in stats["workers"]:
            if worker["state"] != "running":
                yield f"worker {worker['interface']} does not run"
            elif worker["link"] != "up":
                yield f"link {worker['interface']}: {worker['link']}"
        if lacks_rules:
            yield "no rule is loaded"
        if time.monotonic() - self._stateless_at < _RECENT_SECONDS:
            connections = counted(self._stateless, "permitted connection")
            yield f"the flow table is full: {connections} got no state, in all"
        for reason, when in list(self._grown.items()):
            if time.monotonic() - when < _RECENT_SECONDS:
                unit, what = OWN_LOSSES[reason]
                yield f"recent loss: {counted(self._counts[reason], unit)} {what}, in all"

"""What an ACL needs around the classifier: connections, lists of addresses and events."""

from collections.abc import Iterator

from mobius.compiler.entries import Entry, entry
from mobius.compiler.lists import ListBits
from mobius.policy.model import Definition

_DATAGRAM_SECONDS = 120  # the longest that a connection other than TCP's may be idle


class Firewall:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._bits = ListBits(definition.acl)
        self._keys = {key for rule in definition.acl for key in rule.condition.further_keys()}
        self._logged = [number for number, rule in enumerate(definition.acl, 1) if rule.log]

    def settings(self) -> dict[str, int]:
        return {
            "details": bool(self._keys - {"file"} or self._logged),
            "stateful": "state" in self._keys,
            "logs": bool(self._logged),
            "lists": self._bits.used,
        }

    def entries(self) -> Iterator[Entry]:
        yield from self._bits.entries(self._definition.lists)
        yield from (entry("logged_rules", {"rule": number}, "log_rule") for number in self._logged)
        if "state" in self._keys:
            timeouts = self._definition.settings.timeouts
            established = timeouts.established or timeouts.open
            seconds = {
                "stream_ns": min(timeouts.open, established),
                "lingering_ns": max(0, established - timeouts.open),
                "datagrams_ns": min(timeouts.open, _DATAGRAM_SECONDS),
            }
            nanoseconds = {name: round(value * 1e9) for name, value in seconds.items()}
            yield entry("connection_timeouts", {}, "keep_connections", **nanoseconds)

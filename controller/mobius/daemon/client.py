"""`mobius.connect`, which reads a switch through the daemon if one controls it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, SupportsBytes

from mobius._shared.sockets import control_socket, has_listener, local_switch
from mobius.daemon import channel
from mobius.errors import MobiusError
from mobius.policy.model import Policy
from mobius.runtime import switch
from mobius.runtime.counters import Branches, Count, Counters, from_json
from mobius.runtime.flow_state import FlowState
from mobius.runtime.frames import End
from mobius.runtime.listing import TableEntry
from mobius.runtime.remote import Tls


def connect(
    address: str | None = None,
    *,
    device_id: int = 1,
    election_id: int | None = None,
    tls: Tls | None = None,
    timeout: float = 10,
) -> switch.Switch:
    """Control a running BMv2 or `mobius switch`, whose CPU port must be 510.

    A switch that has a controller is only read, unless `election_id` outbids that one. With no
    address, it is this user's `mobius switch`, or else the daemon's, or else 127.0.0.1:9559.
    """
    own = local_switch() if address is None else address
    socket = Path(os.environ.get("MOBIUS_SOCKET") or control_socket())
    if election_id is None and has_listener(socket):
        served = [each["address"] for each in channel.ask(socket, "stats")["switches"]]
        if own in served:
            return _ThroughDaemon(socket, own)
        if address is None and not own.startswith("unix:"):
            return _ThroughDaemon(socket, served[0])
    return switch.reach(own, device_id, election_id, tls, timeout)


class _ThroughDaemon(switch.Switch):
    """Only its primary controller can ask a switch about flows, and knows its rules' names."""

    def __init__(self, socket: Path, address: str) -> None:
        self._socket, self._address = socket, address

    def _ask(self, command: str, **arguments: Any) -> Any:
        return channel.ask(self._socket, command, **arguments)

    def _own(self, command: str, **arguments: Any) -> list[dict[str, Any]]:
        return [
            each for each in self._ask(command, **arguments) if each.pop("switch") == self._address
        ]

    def _refuse(self) -> NoReturn:
        raise MobiusError(f"{self._address}: a daemon controls this switch; use `mobius ctl`")

    def _first(self, found: list[Any]) -> Any:
        if not found or found[0] is None:
            raise MobiusError(f"{self._address}: the daemon does not control it at the moment")
        return found[0]

    def install(self, policy: Policy) -> None:
        self._refuse()

    def send(self, packets: Iterable[SupportsBytes], *, port: int = 1) -> list[switch.Outcome]:
        self._refuse()

    def counters(self) -> Counters:
        switches = self._ask("stats")["switches"]
        return from_json(
            self._first([s["switch"] for s in switches if s["address"] == self._address])
        )

    def rule_hits(self) -> dict[str, Count]:
        return switch.by_label(
            (each["rule"].get("name") or each["origin"], Count(each["packets"], each["bytes"]))
            for each in self._ask("list_rules")
        )

    def branches(self) -> dict[int, Branches]:
        return {
            p["id"]: Branches(p["matched"], p["mismatched"]) for p in self._ask("list_policies")
        }

    def tables(self) -> dict[str, int]:
        return dict(self._first(self._own("tables", name=None))["tables"])

    def table(self, name: str) -> list[TableEntry]:
        return [
            TableEntry(**each) for each in self._first(self._own("tables", name=name))["entries"]
        ]

    def flow(self, one: End, other: End, *, vlans: Sequence[int] = ()) -> list[FlowState]:
        found = self._own("flow", one=one, other=other, vlans=list(vlans))
        return [*map(FlowState.from_json, found)]

    def close(self) -> None:
        pass

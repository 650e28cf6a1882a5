"""Which events are logged, as suricata.yaml or `--events` says."""

from collections.abc import Iterable
from dataclasses import dataclass

from mobius.errors import MobiusError
from mobius.rules.protocols import PROTOCOLS
from mobius.rules.syntax import shown

TYPES = ("alert", *(name for name, protocol in PROTOCOLS.items() if protocol.has_records), "flow")
_OF_ALERTS = ("payload", "payload-printable", "packet")


@dataclass(frozen=True, slots=True)
class EventSettings:
    types: tuple[str, ...] = TYPES
    brief: tuple[str, ...] = ()  # the types whose `extended` is off
    # In alerts.
    payload: bool = False
    printable_payload: bool = False
    packet: bool = False
    longest_payload: int = 4096
    flow_losses: bool = False  # for `trace`: a flow's record says what of it was not inspected


def chosen_events(words: Iterable[str]) -> EventSettings:
    """The stats event is always written."""
    known = (*TYPES, *_OF_ALERTS, "stats", "all")
    names = [word.strip().lower().replace("_", "-") for word in words if word.strip()]
    if not names or (unknown := [name for name in names if name not in known]):
        what = shown(unknown[0]) if names else "nothing"
        raise MobiusError(f"{what} is not one of {', '.join(known)}")
    payload, printable, packet = (name in names for name in _OF_ALERTS)
    if payload or printable or packet:
        names.append("alert")
    types = tuple(name for name in TYPES if name in names or "all" in names)
    return EventSettings(types, (), payload, printable, packet)

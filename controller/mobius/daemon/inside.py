"""What `ctl tables` and `ctl flow` read of each switch."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from mobius.daemon.session import Session
from mobius.errors import MobiusError
from mobius.runtime.controller import Controller
from mobius.runtime.flow_state import read_flows
from mobius.runtime.frames import End
from mobius.runtime.listing import Listing


def tables(sessions: Sequence[Session], name: str | None) -> list[dict[str, Any]]:
    def read(controller: Controller) -> dict[str, Any]:
        listing = Listing(controller.connection, controller.pipeline.p4info)
        if name is None:
            return {"tables": listing.counts()}
        return {"entries": [*map(asdict, listing.entries(name))]}

    return [{"switch": address} | read(each) for address, each in _controlled(sessions)]


def flows(
    sessions: Sequence[Session], one: End, other: End, vlans: Sequence[int]
) -> list[dict[str, Any]]:
    return [
        {"switch": address} | flow.as_json()
        for address, controller in _controlled(sessions)
        for flow in read_flows(controller.connection, one, other, vlans)
    ]


def _controlled(sessions: Sequence[Session]) -> Iterator[tuple[str, Controller]]:
    """They are read without the session's lock, so that a large table keeps no change waiting."""
    found = [(each.address, controller) for each in sessions if (controller := each.controller)]
    if not found:
        raise MobiusError("the daemon controls no switch at the moment")
    yield from found

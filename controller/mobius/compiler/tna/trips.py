"""How much of the recirculation port one packet takes."""

import graphlib
from typing import NamedTuple

from mobius.compiler.chains import policy_of
from mobius.compiler.program import Program
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna

PORT_GBPS = 100
SMALLEST_FRAME = 64
_AROUND_PAYLOAD = 14 + 20 + 20 + 4  # Ethernet, IPv4, TCP and the frame check sequence
_BETWEEN_FRAMES = 20  # preamble and gap


class Cost(NamedTuple):
    """Of a TCP segment on the longest chain, if it waits for none and no long pattern nearly
    matches."""

    frame_bytes: int
    trips: int

    @property
    def ratio(self) -> float:
        """Bits in the loop for each bit on the wire."""
        on_wire = self.frame_bytes + _BETWEEN_FRAMES
        return self.trips * (on_wire + tna.LOOP_HEADER_BYTES) / on_wire

    @property
    def gbps(self) -> float | None:
        """The traffic that fills the loop; None if none enters it."""
        return PORT_GBPS / self.ratio if self.trips else None


def cost(program: Program, frame_bytes: int) -> Cost:
    settings = next(dict(e.arguments) for e in program.entries if e.table == "settings")
    passing_by = {constants.NEXT_DENY, constants.NEXT_SHUNT}
    if not settings["track_flows"]:
        passing_by.add(constants.NEXT_OUT)
    starts = [s for s in (program.start, *program.acl_starts) if s >> 16 not in passing_by]
    if not starts:
        return Cost(frame_bytes, 0)

    payload = frame_bytes - _AROUND_PAYLOAD
    payload = payload if payload <= tna.MAX_SEARCHED_PAYLOAD else 0
    chains = _chain_trips(program, payload)
    chain = max(chains[policy_of(start)] for start in starts)
    remembers = settings["inspect_payloads"] and payload > 0
    classes = settings["signatures"] and chain > 0
    return Cost(frame_bytes, 3 + remembers + classes + chain)  # the flow's entry twice, and LEAVE


def _chain_trips(program: Program, payload: int) -> dict[int | None, int]:
    own = {}
    for cell in (e for e in program.entries if e.table == "policy_memory"):
        test = dict(cell.arguments)
        whole = cell.action == "search_patterns" or test.get("deep")
        searched = payload if whole else min(payload, test.get("depth", 0))
        own[dict(cell.match)["policy"]] = 2 - (-searched // tna.WINDOW_BYTES) if searched else 1
    following: dict[int | None, list[int | None]] = {
        number: [policy_of(each.on_match), policy_of(each.on_mismatch)]
        for number, each in program.passes.items()
    }
    trips: dict[int | None, int] = {None: 0}
    for number in graphlib.TopologicalSorter(following).static_order():
        if number is not None:
            trips[number] = own[number] + max(trips[n] for n in following[number])
    return trips

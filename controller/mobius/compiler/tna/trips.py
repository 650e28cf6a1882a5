"""How much of the searcher's loop one packet takes."""

import graphlib
from typing import NamedTuple

from mobius._shared.wording import counted
from mobius.compiler.chains import policy_of
from mobius.compiler.profile import Profile
from mobius.compiler.program import Program
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna

PORT_GBPS = 100
SMALLEST_FRAME = 64
_AROUND_PAYLOAD = 14 + 20 + 20 + 4  # Ethernet, IPv4, TCP and the frame check sequence
_BETWEEN_FRAMES = 20  # preamble and gap


class Cost(NamedTuple):
    frame_bytes: int
    trips: int = 0
    ratio: float = 0  # bits in the loop for each bit on the wire
    gbps: float | None = None  # the traffic that fills the loop; None if none enters it


def model(profile: Profile) -> str:
    if profile.broker:
        return "It takes every packet in one pass."
    return (
        f"Rates are modelled, for a loop of {counted(profile.loop_ports, 'port')} of {PORT_GBPS} "
        f"Gb/s with the address pairs spread evenly, {tna.LOOP_HEADER_BYTES} bytes of headers a "
        "trip, and a segment on the longest chain that waits for none and has no pattern's end."
    )


def cost(program: Program, frame_bytes: int) -> Cost:
    settings = next(dict(e.arguments) for e in program.entries if e.table == "settings")
    passing_by = {constants.NEXT_DENY, constants.NEXT_SHUNT}
    if not settings["track_flows"]:
        passing_by.add(constants.NEXT_OUT)
    starts = [s for s in (program.start, *program.acl_starts) if s >> 16 not in passing_by]
    if program.profile.broker or not starts:
        return Cost(frame_bytes)

    payload = frame_bytes - _AROUND_PAYLOAD
    payload = payload if payload <= tna.MAX_SEARCHED_PAYLOAD else 0
    chains = _chain_trips(program, payload)
    chain = max(chains[policy_of(start)] for start in starts)
    remembers = settings["inspect_payloads"] and payload > 0
    classes = settings["signatures"] and chain > 0
    trips = 3 + remembers + classes + chain  # the flow's entry twice, and LEAVE
    on_wire = frame_bytes + _BETWEEN_FRAMES
    ratio = trips * (on_wire + tna.LOOP_HEADER_BYTES) / on_wire
    return Cost(frame_bytes, trips, ratio, program.profile.loop_ports * PORT_GBPS / ratio)


def _search_trips(left: int, skims: int) -> int:
    """The first is a window, for the bytes of earlier segments."""
    trips = 0
    while left > 0:
        is_skim = trips and skims and left >> tna.SKIM_LEFT_BITS
        left -= tna.WINDOW_BYTES * (tna.SKIM_WINDOWS if is_skim else 1)
        trips += 1
    return trips


def _chain_trips(program: Program, payload: int) -> dict[int | None, int]:
    own = {}
    for cell in (e for e in program.target_entries if e.table == "policy_memory"):
        test = dict(cell.arguments)
        searched = payload if test.get("deep") else min(payload, test.get("depth", 0))
        trips_of_pass = 2 + _search_trips(searched, test["skims"]) if searched else 1
        own[dict(cell.match)["policy"]] = trips_of_pass
    following: dict[int | None, list[int | None]] = {
        number: [policy_of(each.on_match), policy_of(each.on_mismatch)]
        for number, each in program.passes.items()
    }
    trips: dict[int | None, int] = {None: 0}
    for number in graphlib.TopologicalSorter(following).static_order():
        if number is not None:
            trips[number] = own[number] + max(trips[n] for n in following[number])
    return trips

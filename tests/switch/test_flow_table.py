"""Which flows have an entry of the flow table, and which a stream."""

import struct

import pytest

from mobius._shared.batch import Record, pack
from mobius.pipeline import constants as c
from mobius.runtime.frames import from_host
from support.collisions import neighbours
from support.host_traffic import SYN, Talk
from support.policies import dropping
from switch.packets import handshake


def crowd(switch, frame, count):
    """That frame from many addresses, a millisecond into the switch's life."""
    one = pack([Record(c.CPU_PORT, from_host(c.OP_PACKET, frame, time_ns=10**6))])
    at = len(one) - len(frame) + 26
    for start in range(0, count, 1 << 16):
        numbers = range(start, min(count, start + (1 << 16)))
        sources = (struct.pack("!I", n * 2654435761 % 2**32) for n in numbers)
        switch._controller.connection.exchange(
            b"".join(one[:at] + source + one[at + 4 :] for source in sources)
        )


def test_it_tracks_nineteen_in_twenty_of_a_million_flows(switch):
    switch.install(dropping(["evil"]))
    crowd(switch, Talk().up(0, b"data"), 10**6)
    assert switch.counters().uncertain["collision"].packets < 50_000


def test_a_syn_flood_pushes_out_no_established_flow_and_keeps_out_no_new_one(switch):
    switch.install(dropping(["evil"]))
    *old, new = neighbours(Talk(), 4)
    flood = [talk.up(-1, flags=SYN) for talk in neighbours(Talk(), 30)[4:]]
    switch.send(frame for talk in old for frame in [*handshake(talk), talk.up(0, b"ev")])
    switch.send([*flood, *handshake(new), new.up(0, b"ev"), *flood])
    outcomes = switch.send(talk.up(2, b"il") for talk in (*old, new))
    assert [(each.dropped, each.uncertain) for each in outcomes] == [("policy", None)] * 4


@pytest.mark.parametrize(
    ("uncertain", "expected"), [("forward", (None, "history")), ("drop", ("policy", None))]
)
def test_a_flow_that_loses_its_history_is_uncertain_and_is_not_refused(switch, uncertain, expected):
    switch.install(dropping(["evil"], uncertain=uncertain))
    talk = Talk()
    switch.send([*handshake(talk), talk.up(0, b"ev")])
    crowd(switch, talk.up(-1, b"a", SYN), c.STREAMS + 1000)
    (outcome,) = switch.send([talk.up(2, b"il")])
    assert (outcome.dropped, outcome.uncertain) == expected

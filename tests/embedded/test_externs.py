"""What BMv2 cannot be asked about: time, value sets, registers, assertions and cut clones."""

import pytest
from finsy.proto import p4r

from mobius._shared.batch import Record, pack, unpack
from support.embedded_cases import asking, meter
from support.embedded_programs import (
    CPU_PORT,
    MODIFY,
    answers,
    codes,
    program,
    read,
    replicas,
    request,
)

BALANCER = program("balancer")
SECOND = 10**9
GREEN, YELLOW, RED, UNMARKED = 0, 1, 2, 9
REPLY_BYTES = 6


@pytest.fixture
def switch():
    return BALANCER.switch()


def colours(switch, frame, *seconds):
    batch = pack([Record(CPU_PORT, frame, int(each * SECOND)) for each in seconds])
    return [record.frame[2] for record in unpack(switch.process(batch))]


def flow(number, **others):
    return BALANCER.entry("flows", [number], "police", **others)


def test_a_meter_s_buckets_fill_with_the_frames_time(switch):
    frame, rates = asking(3, 1, rest=bytes(94)), {"cir": 100, "cburst": 100, "pir": 200}
    switch.write(request([meter(1, **rates, pburst=200)], MODIFY))
    assert colours(switch, frame, 5, 5, 5, 5.499, 5.5, 6, 6) == [
        *(GREEN, YELLOW, RED),
        *(RED, YELLOW),
        *(GREEN, RED),
    ]
    assert colours(switch, frame, 1, 99, 99, 99) == [RED, GREEN, YELLOW, RED]
    assert read(switch, meter(1), meter(2)) == [meter(1, **rates, pburst=200), meter(2)]
    switch.write(request([meter(1)], MODIFY))
    assert colours(switch, frame, 99) == [GREEN]
    bad = [meter(0, cir=2, pir=1), meter(0, cburst=-1), meter(0, eburst=1)]
    assert codes(switch, bad, MODIFY) == ["INVALID_ARGUMENT"] * 3


def test_a_change_of_entry_resets_its_meter_unless_it_repeats_the_config(switch):
    config = {"cburst": 1, "pburst": 1}
    switch.write(request([flow(1, meter_config=config)]))
    assert colours(switch, asking(2, flow=1), 0, 0) == [GREEN, RED]
    assert read(switch, flow(1, meter_config={})) == [flow(1, meter_config=config)]
    switch.write(request([flow(1)], MODIFY))
    assert colours(switch, asking(2, flow=1), 0, 0) == [GREEN, GREEN]
    assert read(switch, flow(1, meter_config={})) == [flow(1)]


def test_a_default_entry_has_direct_resources(switch):
    default = BALANCER.entry("flows", is_default_action=True).table_entry

    def counter(**data):
        return p4r.Entity(direct_counter_entry={"table_entry": default, "data": data or None})

    assert colours(switch, asking(2), 0) == [UNMARKED]
    limit = p4r.Entity(direct_meter_entry={"table_entry": default, "config": {"pburst": 1}})
    switch.write(request([limit, counter(packet_count=5), counter()], MODIFY))
    assert colours(switch, asking(2), 0, 0) == [YELLOW, RED]
    assert read(switch, limit, counter()) == [limit, counter(packet_count=7, byte_count=14)]


def test_an_idle_entry_is_told_of_once_in_each_timeout(switch):
    aging = flow(1, idle_timeout_ns=3 * SECOND, metadata=b"mine")
    switch.write(request([aging, flow(2)]))
    assert read(switch, flow(1)) == [aging]
    aging.table_entry.ClearField("action")

    def idle_at(*seconds):
        return [switch.take_idle_entries(each * SECOND) for each in seconds]

    assert idle_at(100, 102) == [[], []]
    colours(switch, asking(2, flow=1), 102)
    assert idle_at(104) == [[]]
    aged = read(switch, BALANCER.entry("flows", time_since_last_hit={}))
    assert [e.table_entry.time_since_last_hit.elapsed_ns for e in aged] == [2 * SECOND, 4 * SECOND]
    assert idle_at(105, 107, 108) == [[aging.table_entry], [], [aging.table_entry]]
    default = BALANCER.entry("flows", is_default_action=True, idle_timeout_ns=1)
    bad = [flow(1, idle_timeout_ns=-1), flow(1, time_since_last_hit={}), default]
    assert codes(switch, bad, MODIFY) == ["INVALID_ARGUMENT"] * 3


def value_set(*members):
    """Each is a class with its mask, and a kind."""
    entity = p4r.Entity(value_set_entry={"value_set_id": BALANCER.id("value_sets", "untagged")})
    for value, mask, kind in members:
        match = entity.value_set_entry.members.add().match
        if mask:
            match.add(field_id=1, ternary={"value": bytes([value]), "mask": bytes([mask])})
        match.add(field_id=2, exact={"value": kind.to_bytes(2)})
    return entity


def test_a_value_set_steers_the_parser(switch):
    def untagged():
        kinds = 0x0100, 0x8100, 0x9100, 0x8101, 0x0200, 0xF200
        return [k for k in kinds if not answers(switch, asking(4, rest=b"\1a\1b", kind=k))[0][3]]

    assert untagged() == []
    members = value_set((0, 0, 0x200), (8, 9, 0x100))
    switch.write(request([members], MODIFY))
    bad = [value_set(*[(0, 0, 1)] * 2), value_set(*[(0, 0, i) for i in range(3)])]
    assert codes(switch, bad, MODIFY) == ["ALREADY_EXISTS", "RESOURCE_EXHAUSTED"]
    assert (untagged(), read(switch, value_set())) == ([0x8100, 0x0200, 0xF200], [members])
    switch.write(request([value_set()], MODIFY))
    assert untagged() == []


def test_a_popped_union_is_gone(switch):
    """BMv2 brings it back at the stack's end."""
    (frame,) = answers(switch, asking(7, rest=b"\1a\2bcd\1e\0"))
    assert frame[REPLY_BYTES:] == asking(7, rest=b"\2bcd\1e\0")


def total(value=None):
    cell = {"register_id": BALANCER.id("registers", "totals"), "index": {}}
    return p4r.Entity(register_entry={**cell, "data": value and {"bitstring": value}})


def test_a_signed_register_is_shared_with_the_program_and_logged(switch):
    switch.write(request([total(b"\xff\xff\xfe")], MODIFY))
    assert read(switch, total()) == [total(b"\xfe")]
    answers(switch, asking(9, 200, flow=7))
    assert read(switch, total()) == [total((-202).to_bytes(2, signed=True))]
    assert switch.take_messages() == ["flow 7 brings the total to -202"]
    edges = [total(value.to_bytes(2, signed=True)) for value in (-2049, 2048, -2048, 128)]
    assert codes(switch, edges, MODIFY) == ["OUT_OF_RANGE", "OUT_OF_RANGE", "OK", "OK"]
    assert read(switch, total()) == [total(b"\0\x80")]


def test_a_failed_assertion_drops_its_packet_and_no_other(switch):
    assert [len(answers(switch, asking(12, service))) for service in range(4)] == [1, 0, 0, 1]
    assert [line.split()[0] for line in switch.take_messages()] == ["assert", "assume"]
    assert {name: n for name, n in switch.losses().items() if n} == {"to failed assertions": 2}


@pytest.mark.parametrize(("length", "kept"), [(0, 26), (99, 26), (10, 10), (4, 4)])
def test_a_clone_session_cuts_its_copies(switch, length, kept):
    session, frame = replicas("clone_session", 1, 0), asking(11, rest=bytes(20))
    session.packet_replication_engine_entry.clone_session_entry.packet_length_bytes = length
    switch.write(request([session]))
    clone, original = answers(switch, frame)
    assert (clone, original[REPLY_BYTES:]) == (frame[:kept], frame)

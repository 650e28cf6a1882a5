"""Write and Read: the specification's status codes, and symmetry between the two."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from finsy.proto import p4i, p4r, rpc_code

from mobius.embedded import BatchError, EmbeddedSwitch, StatusError
from mobius.embedded.status import encode
from support.embedded_cases import CASES, SEED, routed_frame, sum_frame
from support.embedded_programs import (
    DELETE,
    INSERT,
    MODIFY,
    answers,
    codes,
    program,
    read,
    replicas,
    request,
)

ROUTER = program("router")
entry = ROUTER.entry
ROUTE = entry("routes", [0, (10 << 24, 8)], "forward", 1, 2)
ARRIVALS = ROUTER.id("counters", "arrivals")
DIGEST = ROUTER.id("digests", "station_t")
EVERYTHING = [
    p4r.Entity(table_entry={}),
    p4r.Entity(table_entry={"is_default_action": True}),
    p4r.Entity(counter_entry={}),
    p4r.Entity(digest_entry={}),
    replicas("multicast_group", 0),
    replicas("clone_session", 0),
]


def changed(change, entity=ROUTE):
    copy = p4r.Entity.FromString(entity.SerializeToString())
    change(getattr(copy, copy.WhichOneof("entity")))
    return copy


def cell(index, **data):
    return p4r.Entity(
        counter_entry={"counter_id": ARRIVALS, "index": {"index": index}, "data": data}
    )


def acl(*key, **others):
    return entry("filter", [1, *key], "deny", **{"priority": 1, **others})


OBSOLETE_GROUP = b"\xa3\x06\xa4\x06"
REFUSED = {
    "ALREADY_EXISTS": [
        (INSERT, ROUTE),
        (INSERT, changed(lambda e: setattr(e.match[0].exact, "value", b"\0\0"))),
        (INSERT, replicas("multicast_group", 1, 5)),
    ],
    "NOT_FOUND": [
        (MODIFY, entry("routes", [1], "flood", 1)),
        (DELETE, entry("routes", [1])),
        (INSERT, changed(lambda e: setattr(e, "table_id", 0x02000001))),
        (MODIFY, changed(lambda e: setattr(e, "table_id", 1))),  # one that p4c made up
        (MODIFY, p4r.Entity(counter_entry={"counter_id": 5})),
        (MODIFY, p4r.Entity(direct_counter_entry={"table_entry": acl().table_entry})),
        (DELETE, replicas("clone_session", 1)),
        (MODIFY, p4r.Entity(digest_entry={"digest_id": DIGEST})),
    ],
    "OUT_OF_RANGE": [
        (INSERT, entry("routes", [2], "flood", 1)),
        (MODIFY, entry("routes", [0, (10 << 24, 8)], "forward", 512, 0)),
        (INSERT, changed(lambda e: setattr(e.match[0].exact, "value", b""))),
        (MODIFY, cell(512)),
        (INSERT, replicas("multicast_group", 2, 0, port=512)),
        (INSERT, replicas("clone_session", 1 << 15)),
    ],
    "PERMISSION_DENIED": [
        (INSERT, entry("routes", [1], "NoAction")),
        (MODIFY, entry("labels", [], "swap", 1, is_default_action=True)),
        (MODIFY, entry("filter", [], "deny", is_default_action=True)),
    ],
    "INVALID_ARGUMENT": [
        (p4r.Update.UNSPECIFIED, ROUTE),
        (INSERT, p4r.Entity()),
        (INSERT, entry("routes", [1])),
        (INSERT, entry("routes", [None, (0, 1)], "flood", 1)),
        (INSERT, entry("routes", [1, (1, 8)], "flood", 1)),
        (INSERT, entry("routes", [1, (0, 0)], "flood", 1)),
        (INSERT, entry("routes", [1, (0, 33)], "flood", 1)),
        (INSERT, entry("routes", [1, (0, -1)], "flood", 1)),
        (INSERT, entry("routes", [1], "flood", 1, priority=1)),
        (INSERT, entry("routes", [1], "forward", 1)),
        (INSERT, entry("routes", [1], "flood", 1, idle_timeout_ns=1)),
        (INSERT, entry("routes", [1], "flood", 1, counter_data={})),
        (INSERT, entry("routes", [], "flood", 1, is_default_action=True)),
        (MODIFY, entry("routes", [1], "flood", 1, is_default_action=True)),
        (MODIFY, changed(lambda e: e.match.append(e.match[0]))),
        (MODIFY, changed(lambda e: setattr(e.match[1], "field_id", 9))),
        (MODIFY, changed(lambda e: setattr(e.match[1].exact, "value", b"\1"))),
        (MODIFY, changed(lambda e: setattr(e.action.action, "action_id", 7))),
        (MODIFY, changed(lambda e: setattr(e.action, "action_profile_member_id", 1))),
        (MODIFY, changed(lambda e: e.action.action.params.add(param_id=1, value=b"\1"))),
        (MODIFY, changed(lambda e: e.MergeFromString(OBSOLETE_GROUP))),
        (INSERT, acl(priority=0)),
        (INSERT, acl(priority=-1)),
        (INSERT, acl((3, 1))),
        (INSERT, acl((0, 0))),
        (INSERT, acl(None, None, (2, 1))),
        (INSERT, acl(None, None, (0, 0xFFFF))),
        (INSERT, cell(0)),
        (INSERT, entry("routes", [1], "flood", 1, meter_config={})),
        (DELETE, changed(lambda e: setattr(e, "is_const", True))),
        (INSERT, replicas("multicast_group", 2, 1 << 16)),
        (MODIFY, cell(-1)),
        (MODIFY, replicas("multicast_group", 1, 3, 3)),
        (INSERT, replicas("multicast_group", 0)),
        (INSERT, p4r.Entity(digest_entry={"digest_id": DIGEST, "config": {"max_list_size": -1}})),
    ],
    "UNIMPLEMENTED": [
        (INSERT, p4r.Entity(extern_entry={})),
        (MODIFY, p4r.Entity(meter_entry={"meter_id": 1, "counter_data": {}})),
    ],
}


@pytest.mark.parametrize(
    ("code", "kind", "entity"),
    [
        pytest.param(code, *update, id=f"{code}-{i}")
        for code, updates in REFUSED.items()
        for i, update in enumerate(updates)
    ],
)
def test_a_bad_update_gets_its_code_and_changes_nothing(code, kind, entity):
    switch = ROUTER.switch()
    switch.write(request([ROUTE, replicas("multicast_group", 1, 1)]))
    before = read(switch, *EVERYTHING)
    assert codes(switch, [entity], kind) == [code]
    assert read(switch, *EVERYTHING) == before


def test_the_good_updates_of_a_batch_are_applied():
    switch = ROUTER.switch()
    routes = [entry("routes", [0, (i, 32)], "flood", 1) for i in range(300)]
    assert codes(switch, routes) == ["OK"] * 256 + ["RESOURCE_EXHAUSTED"] * 44
    assert read(switch, entry("routes")) == routes[:256]


def test_constant_entries_are_read_but_not_written():
    calculator = program("calculator")
    switch = calculator.switch()
    entries = read(switch, calculator.entry("fixed"))
    assert [each.table_entry.is_const for each in entries] == [True] * 3
    entries[0].table_entry.is_const = False
    assert codes(switch, entries[:1], DELETE) == ["PERMISSION_DENIED"]


@pytest.mark.parametrize("name", ["calculator", "crawler", "router"])
def test_what_was_written_is_read_back(name):
    written, switch = CASES[name](SEED).writes[0], program(name).switch()
    written.updates[0].entity.table_entry.metadata = b"the controller's own"
    switch.write(written)
    found = read(switch, EVERYTHING[0], *EVERYTHING[-2:])
    assert sorted(str(each) for each in found if not each.table_entry.is_const) == sorted(
        str(update.entity) for update in written.updates
    )


def test_a_read_is_filtered():
    switch = ROUTER.switch()
    flood = entry("routes", [0], "flood", 1, metadata=b"a", controller_metadata=1)
    push = entry("routes", [1], "push", 1, metadata=b"b", controller_metadata=1)
    switch.write(request([flood, push, ROUTE]))
    assert read(switch, entry("routes", [], "push")) == [push]
    assert read(switch, entry("routes", metadata=b"a")) == [flood]
    assert read(switch, entry("routes", controller_metadata=1)) == [flood, push]
    assert read(switch, entry("routes", [], "push", metadata=b"a")) == []


def test_a_read_serves_its_good_entities_and_then_names_the_bad():
    switch, found = ROUTER.switch(), []
    with pytest.raises(BatchError) as caught:
        found.extend(switch.read(p4r.ReadRequest(entities=[ROUTE, cell(1), cell(512), cell(2)])))
    names = [rpc_code.Code.Name(error.canonical_code) for error in caught.value.errors]
    assert (found, names) == ([cell(1), cell(2)], ["NOT_FOUND", "OK", "OUT_OF_RANGE", "OK"])


def test_a_read_sees_all_of_a_write_or_none():
    switch = ROUTER.switch()

    def fill(value):
        switch.write(request([cell(i, packet_count=value) for i in range(512)], MODIFY))

    with ThreadPoolExecutor(1) as writer:
        writes = [writer.submit(fill, value) for value in range(1, 30)]
        while not writes[-1].done():
            cells = read(switch, *map(cell, range(0, 512, 16)))
            assert len({each.counter_entry.data.packet_count for each in cells}) == 1
    assert read(switch, cell(511)) == [cell(511, packet_count=29)]


def test_a_p4info_may_name_what_the_compiler_removed():
    p4info = p4i.P4Info.FromString(ROUTER.p4info.SerializeToString())
    p4info.tables.add(preamble={"id": 0x02000001, "name": "unreachable"})
    switch = EmbeddedSwitch()
    switch.set_pipeline(p4info, ROUTER.json)
    dead = changed(lambda e: setattr(e, "table_id", 0x02000001))
    assert codes(switch, [ROUTE, dead]) == ["OK", "NOT_FOUND"]


def test_a_default_action_is_set_and_reset():
    switch, default = ROUTER.switch(), entry("routes", is_default_action=True)
    declared = read(switch, default)
    switch.write(request([entry("routes", [], "flood", 9, is_default_action=True)], MODIFY))
    assert answers(switch, routed_frame()) == []
    switch.write(request([default], MODIFY))
    assert len(answers(switch, routed_frame())) == 1
    assert read(switch, default) == declared


def test_counters_are_set_and_cleared():
    switch, frame = ROUTER.switch(), routed_frame(port=3)
    switch.write(request([cell(3, packet_count=5, byte_count=100)], MODIFY))
    answers(switch, frame)
    switch.write(request([p4r.Entity(counter_entry={"counter_id": ARRIVALS})], MODIFY))  # no data
    assert read(switch, cell(3)) == [cell(3, packet_count=6, byte_count=100 + len(frame))]
    switch.write(request([p4r.Entity(counter_entry={"counter_id": ARRIVALS, "data": {}})], MODIFY))
    assert read(switch, EVERYTHING[2]) == [cell(i) for i in range(512)]


@pytest.mark.parametrize(("name", "width"), [("wide_cells", 200), ("small_cells", 5)])
def test_registers_are_written_and_read(name, width):
    switch, number = program("calculator").switch(), program("calculator").id("registers", name)

    def register(index=None, value=None):
        entry = {"register_id": number, "index": None if index is None else {"index": index}}
        data = None if value is None else {"bitstring": encode(value)}
        return p4r.Entity(register_entry=entry | {"data": data})

    value = 3**200 % 2**width | 1 << width - 1
    switch.write(request([register(value=1), register(2, value)], MODIFY))
    assert read(switch, register()) == [register(i, value if i == 2 else 1) for i in range(8)]
    bad = [register(8, 1), register(0, 1 << width), register(0)]
    assert codes(switch, bad, MODIFY) == ["OUT_OF_RANGE", "OUT_OF_RANGE", "INVALID_ARGUMENT"]
    assert len(read(switch, p4r.Entity(register_entry={}))) == 16
    # The program answers with the cell, and adds to it.
    (answer,) = answers(switch, sum_frame(op=11, small=2, a=1 << 70, odd=1))
    wide = width > 5
    assert int.from_bytes(answer[1:26] if wide else answer[28:32]) == value
    assert read(switch, register(2)) == [register(2, (value + (1 << 70 * wide)) % 2**width)]


def test_a_direct_counter_outlives_a_change_of_action_and_not_its_entry():
    switch = ROUTER.switch()

    def packets():
        (found,) = read(switch, entry("filter", counter_data={}))
        return found.table_entry.counter_data.packet_count

    switch.write(request([acl()]))
    answers(switch, routed_frame())
    switch.write(request([entry("filter", [1], "cut", 1, priority=1)], MODIFY))
    answers(switch, routed_frame())
    assert packets() == 2
    switch.write(request([acl()], DELETE))
    switch.write(request([acl()]))
    assert packets() == 0


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda _: EmbeddedSwitch().write(request([ROUTE])), "FAILED_PRECONDITION"),
        (lambda _: read(EmbeddedSwitch(), ROUTE), "FAILED_PRECONDITION"),
        (lambda s: s.write(p4r.WriteRequest(atomicity="DATAPLANE_ATOMIC")), "UNIMPLEMENTED"),
        (lambda s: s.write(p4r.WriteRequest.FromString(OBSOLETE_GROUP)), "INVALID_ARGUMENT"),
        (lambda s: s.acknowledge(p4r.DigestListAck(digest_id=1)), "INVALID_ARGUMENT"),
        (lambda s: s.process(b"short"), "INVALID_ARGUMENT"),
        (lambda s: s.set_pipeline(program("calculator").p4info, ROUTER.json), "INVALID_ARGUMENT"),
        (lambda s: s.set_pipeline(p4i.P4Info(), b"{}"), "INVALID_ARGUMENT"),
    ],
)
def test_a_bad_request_leaves_the_switch_as_it_was(call, code):
    switch = ROUTER.switch()
    switch.write(request([ROUTE]))
    with pytest.raises(StatusError) as caught:
        call(switch)
    assert rpc_code.Code.Name(caught.value.code) == code
    assert read(switch, entry("routes")) == [ROUTE]

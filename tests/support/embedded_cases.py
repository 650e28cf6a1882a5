"""Seeded entries and frames for the embedded switch's test programs."""

import struct
from dataclasses import dataclass, field
from random import Random

from finsy.proto import p4r

from support.embedded_programs import MODIFY, program, replicas, request

SUM_WIDTHS = {
    "op": 8,
    "small": 3,
    "signed_a": 13,
    "signed_b": 16,
    "shift": 8,
    "word": 64,
    "a": 200,
    "b": 131,
    "odd": 5,
    "wide_signed": 72,
}
ENDLESS_OP = 24


@dataclass
class Case:
    writes: list[p4r.WriteRequest] = field(default_factory=list)
    frames: list[bytes] = field(default_factory=list)
    counters: list[p4r.Entity] = field(default_factory=list)


def _distinct(entities):
    keys = ((e.table_entry.table_id, str(e.table_entry.match)) for e in entities)
    return list(dict(zip(keys, entities, strict=True)).values())


def near(random, value, width):
    """The value with some of its low bits changed."""
    return value ^ random.getrandbits(random.choice([0, 1, random.randint(0, width)]))


def _prefix(random, value, width):
    length = random.randint(1, width)
    return value >> width - length << width - length, length


def _edgy(random, width):
    top = 1 << width
    edge = random.choice([0, top - 1, top // 2, (1 << random.randrange(width)) - 1])
    return random.choice([random.getrandbits(width), near(random, edge, width)])


def sum_frame(**values):
    bits = 0
    for name, width in SUM_WIDTHS.items():
        bits = bits << width | values.get(name, 0)
    return bits.to_bytes(sum(SUM_WIDTHS.values()) // 8)


def calculator(seed):
    random, entry = Random(seed), program("calculator").entry
    roots = {n: [random.getrandbits(w) for _ in range(3)] for n, w in SUM_WIDTHS.items()}
    roots["a"] = [int.from_bytes(bytes(random.choices(b"ab\0", k=25))) >> 5 * i for i in (0, 0, 1)]

    def like(name):
        return near(random, random.choice(roots[name]), SUM_WIDTHS[name])

    def span(name):
        return tuple(sorted((like(name), like(name))))

    def action():
        return random.choice([("other",), *[("give", like("b"), random.getrandbits(7))] * 3])

    entities = []
    for priority in random.sample(range(1, 99), 60):
        mask = random.getrandbits(200) & random.getrandbits(200) & -1 << 150
        entities += [
            entry("prefixes", [_prefix(random, like("b"), 136)], *action()),
            entry("spans", [priority % 2, span("word")], *action(), priority=priority),
            entry(
                "wide_spans", [span("b"), (like("a") & mask, mask)], *action(), priority=priority
            ),
            entry("exactly", [priority % 2, like("b")], *action()),
        ]
        word = _prefix(random, like("a") >> random.choice([3, 19, 112, 128]) & 2**72 - 1, 72)
        for lane in [*(f"up{i}" for i in range(5)), *(f"down{i}" for i in range(4))]:
            if priority % 2 or random.random() < 0.7:  # set 1 is alike in all lanes, set 0 is not
                tag = priority if priority % 2 else random.randrange(2)
                entities.append(entry(f"{lane}.words", [priority % 2, word], "mark", tag))
    case = Case([request(_distinct(entities))])
    case.writes += [
        request([replicas("clone_session", 1, 0), replicas("clone_session", 2, 1, 2)]),
        request([entry("down2.words", [], "mark", 77, is_default_action=True)], MODIFY),
    ]
    for op in [*range(ENDLESS_OP)] * 16 + [*range(13, 20)] * 24:
        pick = like if 13 <= op < 20 else lambda name: _edgy(random, SUM_WIDTHS[name])
        values = {name: pick(name) for name in SUM_WIDTHS} | {"op": op}
        if op in (14, 16, 18, 19):
            values |= {"small": random.randrange(3), "odd": random.randrange(2)}
        if op in (17, 20):
            values |= {"small": random.randrange(4), "shift": random.randrange(60) * 4}
        case.frames.append(sum_frame(**values) + random.randbytes(random.randrange(24)))
    case.frames += [b"\1", case.frames[0][:64]]
    case.counters = [p4r.Entity(counter_entry={"counter_id": 0})]
    return case


def _checksum(data):
    return 0xFFFF - (int.from_bytes(data) - 1) % 0xFFFF - 1


def routed_frame(port=0, source=1, destination=2, *, ident=0, protocol=17, labels=(), options=b""):
    stack = b"".join(
        (label << 12 | (i == len(labels)) << 8 | 64).to_bytes(4)
        for i, label in enumerate(labels, 1)
    )
    first, ttl = 0x45 + len(options) // 4, ident % 3
    head = struct.pack("!BBHHHBB", first, ident % 256, 33, ident, 0, ttl, protocol)
    tail = struct.pack("!II", source, destination) + options
    ipv4 = head + _checksum(head + tail).to_bytes(2) + tail
    ethernet = b"to....from.." + (b"\x88\x47" if labels else b"\x08\x00")
    return (port << 7).to_bytes(2) + ethernet + stack + ipv4 + b"\0\1\0\2\0\x0d\0\0hello"


def router(seed):
    random, entry = Random(seed), program("router").entry
    roots = [random.getrandbits(32) for _ in range(4)]

    def address():
        return near(random, random.choice(roots), 32)

    entities = [entry("labels", [label], "swap", 2**20 - label) for label in (1, 2)]
    for priority in random.sample(range(1, 99), 40):
        forward = ("forward", random.getrandbits(9), random.getrandbits(48))
        way = random.choice(
            [forward, ("push", random.getrandbits(20)), ("flood", priority % 3 + 1)]
        )
        entities.append(entry("routes", [priority % 2, _prefix(random, address(), 32)], *way))
        mask, low = random.getrandbits(32) | 1, random.randrange(90)
        key = [(address() & mask, mask), 17, (low, low + 9), _prefix(random, address(), 32)]
        key = [
            int(priority % 4 > 0),
            *(k if i == 2 else random.choice([k, None]) for i, k in enumerate(key)),
        ]
        mirror = ("mirror", priority % 3 + 1, priority)
        verdict = random.choice([("deny",), mirror, ("cut", low % 64), ("queue", priority % 3)])
        entities.append(entry("filter", key, *verdict, priority=priority))
    groups = [replicas("multicast_group", 1, 7), replicas("multicast_group", 2, 1, 2, 3)]
    groups += [replicas("clone_session", 1, 0), replicas("clone_session", 2, 4, 5)]
    case = Case([request(_distinct(entities) + groups)])
    for _ in range(400):
        frame = routed_frame(
            random.randrange(4),
            address(),
            random.choice([address(), address(), random.getrandbits(32)]),
            ident=random.randrange(100),
            protocol=random.choice([17, 17, 6]),
            labels=[random.randrange(4) for _ in range(random.choice([0, 0, 0, 1, 2, 3, 4]))],
            options=random.randbytes(random.choice([0, 0, 0, 0, 4, 20, 24])),
        )
        at = random.randrange(16, len(frame))
        damaged = frame[:at] + random.randbytes(1) + frame[at + 1 :]
        case.frames.append(random.choice([*[frame] * 5, frame[:at], damaged]))
    filtered = {"table_entry": {"table_id": program("router").id("tables", "filter")}}
    case.counters = [p4r.Entity(counter_entry={}), p4r.Entity(direct_counter_entry=filtered)]
    return case


def question(group, interests, text=b""):
    return struct.pack("!BI", group, interests) + text


def crawler(seed):
    random, entry = Random(seed), program("crawler").entry
    points = [near(random, random.choice([0, 2**31, 2**32 - 1]), 32) for _ in range(90)]
    text = bytes(random.choices(b"abc\0", k=300))
    entities = []
    for priority in random.sample(range(1, 999), 90):
        start, group, ends = random.randrange(290), priority % 2, sorted(random.sample(points, 2))
        length = random.randint(32 if group else 10, 72)
        word = int.from_bytes(text[start : start + 9]) >> 72 - length << 72 - length, length
        note = "note", *(random.getrandbits(4) for _ in range(2)), random.randrange(60), start % 256
        action = random.choice([*[note] * 8, ("flip",), ("NoAction",)])
        lanes = random.choice([range(8), range(8), [start % 8]])
        entities += [entry(f"look{lane}.words", [group, word], *action) for lane in lanes]
        band = "in_band", priority % 256
        entities.append(
            entry(
                "bands", [None if ends == [0, 2**32 - 1] else tuple(ends)], *band, priority=priority
            )
        )
        low = tuple(sorted((ends[0] & 0xFFF | 1, ends[1] & 0xFFF)))
        key = [(group, 1), (ends[0] >> 12 | 1, ends[1] >> 12 | 1), low]
        entities.append(
            entry("mixed", [random.choice([k, k, None]) for k in key], *band, priority=priority)
        )
    case = Case([request(_distinct(entities))])
    case.writes.append(
        request([entry("look3.words", [], "note", 8, 0, 0, 1, is_default_action=True)], MODIFY)
    )
    for _ in range(300):
        start, interests = random.randrange(300), near(random, random.choice(points), 32)
        group = random.choice([0, 0, 1, 1, 2, 254])
        case.frames.append(question(group, interests, text[start : start + random.randrange(90)]))
    case.frames.append(b"\1")
    return case


def asking(op, service=0, flow=0, rest=b"\0", kind=0):
    return struct.pack("!BBHH", op, service, flow, kind) + rest


def member(profile, number, server=None):
    """With no server, it refuses."""
    chosen = ("refuse",) if server is None else ("serve", server)
    action = program("balancer").entry("services", [], *chosen).table_entry.action.action
    ids = {"action_profile_id": program("balancer").id("action_profiles", profile)}
    return p4r.Entity(action_profile_member={**ids, "member_id": number, "action": action})


def group(number, weights, **others):
    members = [{"member_id": each, "weight": weight} for each, weight in weights.items()]
    ids = {"action_profile_id": program("balancer").id("action_profiles", "pools")}
    return p4r.Entity(action_profile_group=dict(ids, group_id=number, members=members, **others))


def indirect(table, key, *, priority=0, **action):
    entity = program("balancer").entry(table, key, priority=priority)
    prefixed = {f"action_profile_{name}": value for name, value in action.items()}
    entity.table_entry.action.CopyFrom(p4r.TableAction(**prefixed))
    return entity


def action_set(*choices):
    """Each is a server, a weight and a watch port."""
    actions = [
        {"action": member("pools", 1, server).action_profile_member.action, "weight": weight}
        | {"watch_port": port}
        for server, weight, port in choices
    ]
    return indirect("services", [2], action_set={"action_profile_actions": actions})


def meter(index, **config):
    ids = {"meter_id": program("balancer").id("meters", "classes"), "index": {"index": index}}
    return p4r.Entity(meter_entry={**ids, "config": config or None})


def balancer(seed):
    """Its meters have no rates, so that their colours do not depend on BMv2's timing."""
    random, entry = Random(seed), program("balancer").entry
    members = [member("pools", 7, 70), member("pools", 3, 30), member("pools", 5)]
    members += [member("gateways", 1, 1), member("gateways", 2)]
    entries = [
        indirect("services", [1], group_id=1),
        indirect("services", [2], group_id=2),
        indirect("services", [3], member_id=3),
        indirect("inward", [(2, 7)], member_id=1),
        indirect("outward", [(1, 1)], member_id=2, priority=1),
        entry("flows", [1], "police", meter_config={"cburst": 2, "pburst": 5}),
        entry("flows", [2], "police"),
    ]
    groups = [group(1, {3: 1, 5: 1, 7: 1}), group(2, {3: 3, 7: 1})]
    case = Case([request(members + groups + entries)])
    case.writes.append(request([meter(1, cburst=20, pburst=50), member("pools", 3, 33)], MODIFY))
    tags = [b"\1\5", b"\2abc"]
    for op in [0, 0, 0, 1, 2, 2, 3, 3, 4, 5, 6, 8, 9, 10] * 24:
        flow = random.randrange(4 if op else 1 << 16)
        rest = b"".join(random.choices(tags, k=random.randrange(5) * (4 <= op <= 8))) + b"\0"
        if op == 10:
            rest = bytes([3, *random.choices(b"\3\3\3x", k=7)])
        case.frames.append(asking(op, random.randrange(4), flow, rest))
    flows = {"table_entry": {"table_id": program("balancer").id("tables", "flows")}}
    case.counters = [p4r.Entity(direct_counter_entry=flows)]
    return case


CASES = {"balancer": balancer, "calculator": calculator, "crawler": crawler, "router": router}
SEED = 1


def counted(entities):
    """The counters that are not zero, in a form that two switches give alike."""
    rows = []
    for entity in entities:
        cell = getattr(entity, entity.WhichOneof("entity"))
        is_direct = entity.HasField("direct_counter_entry")
        key = [0, cell.table_entry.priority] if is_direct else [cell.counter_id, cell.index.index]
        if cell.data.packet_count:
            rows.append([*key, cell.data.packet_count, cell.data.byte_count])
    return sorted(rows)

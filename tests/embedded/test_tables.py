"""Every kind of index against a linear search, while entries come and go."""

import threading
from itertools import product
from random import Random

import pytest

from mobius._shared.batch import Record, pack, unpack
from support.embedded_cases import ENDLESS_OP, near, question, sum_frame
from support.embedded_programs import DELETE, INSERT, MODIFY, answers, program, request

CALCULATOR = program("calculator")


def answer(switch, **values):
    """The answer's `value` and `small`."""
    (frame,) = answers(switch, sum_frame(**values))
    return int.from_bytes(frame[:26]) % 2**203, int.from_bytes(frame[28:32])


def within(prefix, value, width):
    return value >> width - prefix[1] == prefix[0] >> width - prefix[1]


def cut(value, length, width):
    return value >> width - length << width - length, length


# The op that applies a table; a key from two values; how well a key matches a value, if it does.
SHAPES = {
    "prefixes": (
        13,
        lambda random, x, _: (cut(x, random.randint(1, 136), 136),),
        lambda key, x: within(key[0], x, 136) and key[0][1],
    ),
    "spans": (
        14,
        lambda _, x, y: (x % 2, tuple(sorted((x >> 67, y >> 67 ^ 2)))),
        lambda key, x: key[0] == x % 2 and key[1][0] <= x >> 67 <= key[1][1],
    ),
    "wide_spans": (
        15,
        lambda _, x, y: (tuple(sorted((x, y))), (x & 5, 5)),
        lambda key, x: key[0][0] <= x <= key[0][1] and key[1][0] == x & 5,
    ),
    "exactly": (16, lambda _, x, __: (0, x), lambda key, x: key[1] == x),
}


@pytest.mark.parametrize("table", SHAPES)
def test_lookups_follow_inserts_changes_and_deletes(table):
    (op, make_key, rank), random, switch = SHAPES[table], Random(table), CALCULATOR.switch()
    values = [1, 2**130, 2**131 - 2]
    for _ in range(300):
        values.append(near(random, random.choice(values), 131))
    entries, hits = {}, 0
    for tag in range(1, 1500):
        key = make_key(random, *random.sample(values, 2))
        if entries and random.random() < (0.3 if tag < 900 else 0.95):
            key = random.choice(list(entries))
        kind = random.choice([MODIFY, DELETE, DELETE]) if key in entries else INSERT
        priority = random.randrange(1, 2**31) * ("spans" in table)
        priority = entries.get(key, (priority,))[0]
        entity = CALCULATOR.entry(table, key, "give", tag, 65, priority=priority)
        switch.write(request([entity], kind))
        entries[key] = priority, tag
        if kind == DELETE:
            del entries[key]
        for x in random.sample(values, 3):
            ranked = [(p, rank(each, x), t) for each, (p, t) in entries.items() if rank(each, x)]
            expected = max(ranked)[-1] if ranked else 7 * (table == "prefixes")
            assert answer(switch, op=op, a=x, b=x, word=x >> 67, small=x % 2)[0] == expected
            hits += bool(ranked)
    assert hits > 200


@pytest.mark.parametrize("shortest", [1, 12, 20, 32])
def test_a_row_of_sliding_tables_acts_as_each_would_alone(shortest):
    random, switch = Random(shortest), CALCULATOR.switch()
    texts = [int.from_bytes(bytes(random.choices(b"a\0\xff", k=25))) for _ in range(12)]
    lanes = [{} for _ in range(4)]
    for tag in range(250):
        start = random.choice(texts) >> 128 - 8 * random.randrange(4)
        prefix = cut(start % 2**72, random.randint(shortest, 72), 72)
        for number in range(4) if tag < 150 else [random.randrange(4)]:
            kind = DELETE if lanes[number].pop(prefix, None) is not None else INSERT
            entity = CALCULATOR.entry(f"down{number}.words", [0, prefix], "mark", tag)
            switch.write(request([entity], kind))
            if kind == INSERT:
                lanes[number][prefix] = tag
        text, trail = near(random, random.choice(texts), 200), 0
        for number, lane in enumerate(lanes):
            key = (text >> 128 - 8 * number) % 2**72
            if found := [(each[1], mark) for each, mark in lane.items() if within(each, key, 72)]:
                trail = trail * 31 + max(found)[1]
        assert answer(switch, op=19, a=text)[1] == trail


@pytest.mark.parametrize("count", [1, 8, 16, 17])
def test_a_few_short_prefixes_are_found_beside_long_ones(count):
    crawler, random = program("crawler"), Random(count)
    for _ in range(12):
        switch = crawler.switch()
        lengths = [*(random.randint(5, 31) for _ in range(count)), 32, 50, 72]
        prefixes = {cut(random.getrandbits(72), length, 72) for length in lengths}
        tags = {prefix: tag for tag, prefix in enumerate(sorted(prefixes), 1)}
        for lane, (prefix, tag) in product(range(8), tags.items()):
            entity = crawler.entry(f"look{lane}.words", [0, prefix], "note", 1, 0, 0, tag)
            switch.write(request([entity]))
        for place, (value, length) in product(range(8), tags):
            word = (value | random.getrandbits(72 - length)).to_bytes(9)
            text, trail = random.randbytes(place) + word + random.randbytes(7 - place), 0
            for lane in range(8):
                key = int.from_bytes(text[lane : lane + 9])
                if found := [(each[1], tag) for each, tag in tags.items() if within(each, key, 72)]:
                    trail = (trail * 31 + max(found)[1] + lane) % 2**32
            (frame,) = answers(switch, question(0, 1, text))
            assert int.from_bytes(frame[:4]) == trail


def test_a_round_finds_every_entry_that_can_act_in_however_many_contexts():
    crawler, random = program("crawler"), Random(1)
    switch, words = crawler.switch(), [random.randbytes(4 + bit % 6) for bit in range(32)]
    for bit, word in enumerate(words):
        key = [0, (int.from_bytes(word.ljust(9, b"\0")), 8 * len(word))]
        lanes = (f"look{lane}.words" for lane in range(8))
        switch.write(request(crawler.entry(x, key, "note", 1 << bit, 0, 0, bit + 1) for x in lanes))
    for _ in range(6000):  # more than the switch keeps filters for
        interests, bit, place = random.getrandbits(32), random.randrange(32), random.randrange(8)
        (frame,) = answers(switch, question(0, interests, bytes(place) + words[bit] + bytes(16)))
        assert int.from_bytes(frame[:4]) == (bit + 1 + place) * (interests >> bit & 1)


def test_exact_keys_both_small_and_large_come_and_go():
    crawler, random = program("crawler"), Random(1)
    switch, bands = crawler.switch(), {}
    keys = [*range(300), *(random.getrandbits(random.randint(9, 32)) for _ in range(100))]
    for _ in range(1500):
        key, band = random.choice(keys), random.randint(1, 255)
        kind = DELETE if bands.pop(key, None) else INSERT
        switch.write(request([crawler.entry("numbers", [key], "in_band", band)], kind))
        if kind == INSERT:
            bands[key] = band
        for each in key, random.choice(keys):
            assert answers(switch, question(253, each))[0][7] == bands.get(each, 0)


def test_writes_may_race_with_packets():
    switch, seen = CALCULATOR.switch(), set()
    lanes = [CALCULATOR.entry(f"down{i}.words", [0, (0, 40)], "mark", 1) for i in range(4)]
    batch = pack([Record(0, sum_frame(op=19))] * 100)

    def churn():
        for kind in [INSERT, DELETE] * 500:
            switch.write(request(lanes, kind))

    writer = threading.Thread(target=churn)
    writer.start()
    while writer.is_alive() or not seen:
        seen |= {int.from_bytes(record.frame[28:32]) for record in unpack(switch.process(batch))}
    assert seen <= {0, 31**3 + 31**2 + 31 + 1}


def test_an_endless_loop_is_cut_and_counted():
    switch = CALCULATOR.switch()
    assert answers(switch, sum_frame(op=ENDLESS_OP)) == []
    assert answers(switch, bytes(600_000)) == []
    assert {name: n for name, n in switch.losses().items() if n} == {"looping": 1, "oversize": 1}
    assert answer(switch, op=0, a=2, b=3)[0] == 5

"""Random policies and packets for comparing switches.

`make answers` runs this file, which records what BMv2 does with them.
"""

import hashlib
import json
import random
import tempfile
from pathlib import Path

from firewalls import generated
from mobius import DROP, OUT, SHUNT, Match, NthPacket, Patterns, ToPlugin
from mobius._shared.batch import Record, pack, unpack
from mobius.compiler.deployment import prepare
from mobius.pipeline import constants as c
from mobius.runtime import offline
from mobius.runtime.counters import as_json
from mobius.runtime.frames import from_host
from support.collisions import neighbours
from support.host_streams import fragment
from support.host_traffic import ACK, FIN, RST, SECOND, SYN, Talk, ethernet, ip
from support.policies import udp, with_rules
from switch import packets

ANSWERS = Path(__file__).with_name("bmv2_answers.json")
SEED, POLICIES, PACKETS = 2, 10, 400
RELEASING, FIREWALLS = 3, 2  # the last of the policies
_ALPHABET = b"abAB\0\xff"
_HOSTS = ["10.0.0.1", "10.0.1.2", "192.0.2.3"], ["2001:db8::1", "2001:db8:1::2", "fe80::3"]
_PORTS = [7, 53, 80, 2152, 4789, 40000]
_LINKS = [*packets.PARSED.values(), *packets.PSEUDOWIRES.values(), *packets.UNPARSED.values()]


def _text(rng, longest):
    return bytes(rng.choices(_ALPHABET, k=rng.randint(1, longest)))


def _match(rng):
    networks = rng.choice([["10.0.0.0/8", "10.0.1.0/24", "192.0.2.3"], ["2001:db8::/32", "::/1"]])
    return Match(
        source=rng.choice(["any", *networks]),
        destination=rng.choice(["any", *networks]),
        protocol=rng.choice(["any", "tcp", "udp"]),
        destination_port=rng.choice(["any", "any", "80", "50-5000"]),
    )


def _policy(rng, words, folder):
    rules = [
        f"{rng.choice(['alert', 'drop'])} {rng.choice(['tcp', 'udp'])} any any -> any "
        f'{rng.choice(["any", "80"])} (content:"|{word.hex(" ")}|"; sid:{sid};)'
        for sid, word in enumerate(rng.sample(words, rng.choice([0, 4])), 1)
    ]
    cores = rng.choice([[256], [256, 257, 258], [10, 11]])
    policy = with_rules(
        folder,
        *rules,
        inline=rng.random() < 0.5,
        uncertain=rng.choice(["forward", "forward", "drop"]),
        plugins={"judge": {"use": "capture"}},
        services={"all": {"cores": cores, "mode": rng.choice(["mirror", "flagged"])}},
        shed={"after_bytes": rng.choice([None, 900])},
        timeouts={"open": 2, "other": 1},
    )
    ends = [OUT] * 6 + [DROP, SHUNT, ToPlugin("judge")]
    for number in range(1, 7):
        test = rng.choice(
            [
                _match(rng),
                NthPacket(rng.randint(1, 99)),
                *(Patterns(rng.sample(words, 4), nocase=fold) for fold in (False, True)),
            ]
        )
        later = [*range(number + 1, 7)] * 3
        policy.set_memory(number, test, rng.choice(ends + later), rng.choice([OUT, *later]))
    for _ in range(5):
        policy.set_init(_match(rng), rng.choice([1, 2, 3, 4, DROP]))
    policy.set_init(Match(destination_port="7-4789"), 1)
    policy.set_init(Match(), rng.choice([1, DROP]))
    return policy


def _endpoints(rng):
    return [(host, rng.choice(_PORTS)) for host in rng.sample(rng.choice(_HOSTS), 2)]


def _payload(rng, words):
    pieces = [rng.choice(words) if rng.random() < 0.1 else b"." * rng.randrange(40) for _ in "1234"]
    return b"".join(pieces) + _text(rng, 4)


def _connection(rng, words, ends):
    vlans = rng.choice([(), (3,), (3, 4, 5, 6)])
    talk = Talk(*ends, isn=(rng.choice([5, 2**32 - 40]), 9), vlans=vlans)
    frames = packets.handshake(talk)
    if rng.random() < 0.3:
        frames = rng.sample(frames, rng.randrange(4))
    for send in (talk.up, talk.down):
        stream, offset = _payload(rng, words) + _payload(rng, words), 0
        while offset < len(stream):
            size = rng.choice([1, 5, 31, 32, 33, 90])
            shift = rng.choice([0] * 12 + [-3, 8])
            flags = rng.choice([ACK] * 12 + [0, RST])
            frames.append(send(offset + shift, stream[offset : offset + size], flags))
            offset += size
        frames.append(send(len(stream), flags=rng.choice([FIN | ACK, RST, ACK, SYN])))
    return frames


def _damaged(rng, frame):
    data = bytearray(frame[: rng.randint(14, len(frame) + 20)])
    data[rng.randrange(12, min(60, len(data)))] = rng.choice([0, 0x20, 0x2C, 0x4F, 0xFF])
    return bytes(data)


def _frames(rng, words):
    frames = []
    while len(frames) < PACKETS:
        source, destination = _endpoints(rng)
        other = ip(source[0], destination[0], rng.choice([1, 47, 58, 132]), _payload(rng, words))
        datagram = udp(_payload(rng, words), source, destination) + bytes(rng.randrange(3))
        frames += [datagram, ethernet(0x86DD if ":" in source[0] else 0x0800, other)]
        frames += [link(datagram) for link in rng.sample(_LINKS, 6)]
        frames += rng.sample(packets.LINK_CONTROL, 2)
        options = ":" in source[0] and rng.random() < 0.5
        frames += packets.fragments(source[0], destination[0], destination[1], options)
        ends = _endpoints(rng)
        for _ in range(rng.randint(1, 3)):
            frames += _connection(rng, words, ends)
        frames += [_damaged(rng, frame) for frame in rng.sample(frames, 3)]
    return frames[:PACKETS]


def _with_orders(rng, frames):
    """Ops, flags, frames and arguments. Now and then a frame names a flow for a verdict instead."""
    for frame in frames:
        if rng.random() < 0.02:
            op = rng.choice([c.OP_SHUNT, c.OP_UNSHUNT, c.OP_DROP_FLOW])
            yield op, c.WANT_ANSWER | rng.choice([0, c.ON_EVERY_VLAN]), frame, 0
        else:
            yield c.OP_PACKET, 0, frame, 0


def _releasing_policy(rng, words, folder):
    rules = [
        f'drop ip any any -> any any (content:"|{word.hex(" ")}|"; {more} sid:{sid};)'
        for sid, (word, more) in enumerate(zip(words, ["", "depth:40;"], strict=False), 1)
    ]
    policy = with_rules(
        folder,
        *rules,
        "alert udp any any -> any any (dsize:20<>40; sid:9;)",
        inline=rng.random() < 0.5,
        services={"all": {"cores": rng.choice([[256, 257], [10, 11]])}},
        shed={"quic": True, "tls": True},
        timeouts={"open": 2, "other": 1},
    )
    if rng.random() < 0.3:
        policy.set_init(Match(), 1)
        policy.set_memory(1, Patterns(words[-2:]), DROP, OUT)
    return policy


def _encrypted(rng, words, talk):
    """A flow with a release in it, and orders to collect its counts."""
    reason = rng.choice([c.SHED_TLS, c.SHED_TLS, c.SHED_SSH, c.SHED_QUIC])
    ends = talk.client, talk.server
    if reason == c.SHED_QUIC:
        frames = [
            udp(packets.quic_initial(), *ends),
            udp(packets.quic_initial(size=50), *ends[::-1]),
        ]
        for first in rng.choices([b"\x40", b"\x01", b"\xe0"], k=6):
            frames.append(udp(first + _payload(rng, words), *rng.sample(ends, 2)))
    else:
        frames = [*packets.handshake(talk), talk.up(0, packets.CLIENT_HELLO)]
        frames.append(talk.down(0, packets.SERVER_HELLO))
        for offset in range(0, 540, 90):
            body = packets.record(
                rng.choice([23] * 6 + [21, 22]), _payload(rng, words)[:85].ljust(85)
            )
            send, start = rng.choice([(talk.up, 105), (talk.down, 75)])
            frames.append(send(start + offset, body, rng.choice([ACK] * 9 + [FIN | ACK, RST, SYN])))
    wrap = rng.choice([bytes] * 9 + [*packets.MIRRORS.values()])
    sent = [(c.OP_PACKET, 0, wrap(frame), 0) for frame in frames]
    for op in (c.OP_RELEASE, c.OP_COLLECT, c.OP_COLLECT):
        sent.insert(len(sent) - rng.randrange(7), (op, 0, wrap(frames[0]), reason))
    return sent


def _releases(rng, words):
    """Released flows, bare and in tunnels, of which many share a bucket with a flood of SYNs."""
    crowd, sent = neighbours(Talk(), 9), []
    while len(sent) < PACKETS:
        sent += _encrypted(rng, words, rng.choice([Talk(*_endpoints(rng)), *rng.sample(crowd, 2)]))
        sent += [(c.OP_PACKET, 0, each.up(0, b"data"), 0) for each in rng.sample(crowd, 2)]
        wrapped = rng.choice([*packets.MIRRORS.values()])(rng.choice(sent)[2])
        others = [each.up(-1, flags=SYN) for each in rng.sample(crowd, 2)]
        others += [wrapped, wrapped[: rng.randrange(34, 110)], fragment(wrapped, 0, 80)]
        sent += [(c.OP_PACKET, 0, frame, 0) for frame in others]
    return sent[:PACKETS]


def _firewalled(rng):
    """Connections, some of them cut short or damaged, and some in one bucket."""
    frames = [bytes(packet) for packet in generated.traffic(rng, 60, vlans=(0, 0, 5, 7))]
    frames += [frame for talk in neighbours(Talk(), 6) for frame in talk.handshake()]
    frames += [frame[: rng.randrange(34, len(frame) + 1)] for frame in rng.sample(frames, 30)]
    frames += [_damaged(rng, frame) for frame in rng.sample(frames, 30)]
    frames += packets.fragments("10.1.0.1", "10.2.0.1", 53)
    return [(c.OP_PACKET, 0, frame, 0) for frame in frames[-PACKETS:]]


def _trial(rng, turn, folder):
    """A policy, and what is sent under it."""
    if turn >= POLICIES - FIREWALLS:
        return generated.policy(rng, folder, rules=12), _firewalled(rng)
    words = [_text(rng, longest) + b"a" for longest in (2, 3, 4, 7, 8, 16, 31, 31)]
    if turn >= POLICIES - FIREWALLS - RELEASING:
        return _releasing_policy(rng, words, folder), _releases(rng, words)
    return _policy(rng, words, folder), _with_orders(rng, _frames(rng, words))


def _record(turn, number, op, flags, frame, argument):
    fields = {"flags": flags, "argument": argument, "number": number}
    time_ns = (turn * 500 + number) * SECOND // 100
    return Record(c.CPU_PORT, from_host(op, frame, time_ns=time_ns, **fields))


def outcomes(target, seed=SEED):
    """For each policy in turn on one switch: a digest of each output frame, and the counters."""
    rng, results = random.Random(seed), []
    with offline.offline_switch(target) as switch, tempfile.TemporaryDirectory() as folder:
        for turn in range(POLICIES):
            policy, sent = _trial(rng, turn, Path(folder))
            switch.install(prepare(policy._definition, offline.PROFILE).program)
            batch = pack(_record(turn, number, *each) for number, each in enumerate(sent, 1))
            frames = [record.frame for record in unpack(switch.connection.exchange(batch))]
            totals = as_json(switch.counters.totals())
            del totals["waits"], totals["control"]  # BMv2's threads, and the barriers for them
            results.append(
                {
                    "frames": " ".join(hashlib.sha256(f).hexdigest()[:10] for f in frames),
                    "counters": totals,
                    "rules": switch.rule_hits(),
                    "branches": switch.branches(),
                }
            )
    return json.loads(json.dumps(results))


if __name__ == "__main__":
    ANSWERS.write_text("[\n" + ",\n".join(map(json.dumps, outcomes("bmv2"))) + "\n]\n")

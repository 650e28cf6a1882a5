"""Mutated programs and entities are used or refused, and no text of a program reaches its C++."""

import json
from contextlib import suppress
from random import Random

import pytest
from finsy.proto import p4r
from google.protobuf.message import DecodeError

from mobius.embedded.layout import lay_out
from mobius.embedded.status import StatusError
from mobius.embedded.translate.build import translate
from mobius.embedded.translate.checks import ProgramError
from support import mutation
from support.embedded_cases import SEED, balancer
from support.embedded_programs import DELETE, INSERT, MODIFY, answers, program, read, request

MARK = "injected"
ODD = [
    None,
    True,
    -1,
    0,
    1,
    2**16,
    2**64,
    1e99,
    0.5,
    "",
    "0x",
    "-0x1",
    "0x" + "f" * 99,
    [],
    {},
    MARK,
]


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def mutated(rng, seed):
    document = json.loads(seed)
    everywhere = list(places(document))
    (node, key), (other, other_key) = rng.choice(everywhere), rng.choice(everywhere)
    namesakes = [each[key] for each, name in everywhere if name == key]
    value = rng.choice([rng.choice(ODD), other[other_key], rng.choice(namesakes), ...])
    if value is ...:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(value))
    return json.dumps(document).encode()


@pytest.mark.timeout(0)
@pytest.mark.parametrize("name", ["router", "calculator", "crawler", "balancer"])
def test_a_mutated_program_is_translated_or_refused(tmp_path, name):
    def use(path):
        source, manifest = translate(path.read_bytes())
        assert MARK not in source
        lay_out(manifest, program(name).p4info)

    refusals = ProgramError, StatusError
    seeds = [program(name).json]
    mutation.use_or_refuse(
        tmp_path / "file", seeds, use, mutate=mutated, refusals=refusals, least=80
    )


def test_mutated_entities_leave_a_switch_that_forwards():
    rng, case, switch = Random(SEED), balancer(SEED), program("balancer").switch()
    seeds = [update.entity.SerializeToString() for each in case.writes for update in each.updates]
    applied = 0
    for _ in range(4000):
        wire = bytearray(rng.choice(seeds))
        for _ in range(rng.randrange(3)):
            wire[rng.randrange(len(wire))] ^= 1 << rng.randrange(8)
        with suppress(DecodeError):
            entity = p4r.Entity.FromString(bytes(wire))
            with suppress(StatusError):
                switch.write(request([entity], rng.choice([INSERT, MODIFY, DELETE])))
                applied += 1
            with suppress(StatusError):
                read(switch, entity)
        assert len(answers(switch, rng.choice(case.frames))) == 1
    assert applied > 400

"""Seeds and a policy for fuzz/switch.cpp."""

import random
import struct

import pytest

from mobius import load_policy
from mobius.compiler.deployment import prepare
from mobius.embedded.layout import lay_out
from mobius.embedded.translate.build import translate
from mobius.pipeline import constants
from mobius.runtime import frames
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.pipeline import v1model
from support import fuzzing
from support.commands import save
from support.host_traffic import Talk
from support.host_wrappings import WRAPPINGS
from support.policies import udp

PARTS = """arrays blocks device entities filters forwarding layout pipeline profile reads sweep
table writes"""
POLICY = """
version: 1
inline: true
rules: {files: rules}
services: {workers: {cores: [256, 257], stateful: false, threshold: 2}}
shed: {tls: true, ssh: true, after_bytes: 5000}
acl:
  - {source: "10.9.0.0/16, 2001:db8::/32", action: deny}
  - {protocol: "tcp, udp", destination_port: 1-1023, policy: words}
policies:
  words: {patterns: [a, forbidden words], nocase: true, match: syn}
  syn: {headers: {tcp_flags: syn}, match: shunt}
"""
RULES = """
drop tcp any any -> any any (content:"request"; sid:1;)
alert ip any any -> $HOME_NET any (content:"a pattern that is longer than any key"; sid:2;)
alert udp any any -> any any (content:"|00|"; depth:4; sid:3;)
"""


@pytest.fixture
def harness(tmp_path, monkeypatch):
    """The sources, and the compiler's options."""
    source, manifest = translate(v1model().device_config)
    layout, entries = lay_out(manifest, v1model().p4info)
    parts = [struct.pack(f"{len(layout)}Q", *layout), entries]
    connection = InProcess()
    monkeypatch.setattr(connection.switch, "write", lambda r: parts.append(r.SerializeToString()))
    save(tmp_path / "rules", RULES)
    policy = load_policy(save(tmp_path / "policy.yaml", POLICY))
    Controller(connection).install(prepare(policy._definition).program)
    (tmp_path / "setup").write_bytes(b"".join(struct.pack("I", len(p)) + p for p in parts))
    monkeypatch.setenv("FUZZ_SETUP", str(tmp_path / "setup"))
    sources = [*(f"native/switch/{part}.cpp" for part in PARTS.split()), "fuzz/switch.cpp"]
    program = save(tmp_path / "program.cpp", source)
    return sources, [program, "-w", "-rdynamic", "-Inative/switch/include", *fuzzing.VECTORS]


def seeds(count):
    rng, conversations = random.Random(1), []
    for talk in (Talk(), Talk(("::1", 40000), ("::2", 80))):
        exchange = talk.exchange(b"\x16\3\1\0\0\1 a request", b"FORBIDDEN WORDS" * 9)
        conversations += ([wrap(frame) for frame in exchange] for wrap in WRAPPINGS.values())
        conversations += [
            [*exchange[:3], talk.up(4, b"est"), talk.up(0, b"requ"), udp(bytes(70))]
        ] * 9
    for _ in range(count):
        seed = bytearray()
        for frame in rng.choice(conversations):
            if (way := rng.choice([0, 0, 1, 1, 2])) == 2:
                frame = frames.from_host(rng.randrange(constants.OP_COLLECT + 2), frame, argument=2)
            frame = frame[: rng.choice([rng.randrange(len(frame)), *[None] * 9])]
            seed += struct.pack("<BBH", way, rng.randrange(36), len(frame)) + frame
        for _ in range(rng.randrange(20)):
            seed[rng.randrange(len(seed))] = rng.randrange(256)
        yield seed


def test_seeded_inputs_break_no_promise(tmp_path, harness):
    fuzzing.replay(tmp_path, harness[0], seeds(1000), harness[1])


@fuzzing.long_run
def test_libfuzzer_finds_nothing(tmp_path, harness):
    fuzzing.explore(tmp_path, harness[0], seeds(200), harness[1], longest=10_000)

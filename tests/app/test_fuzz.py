"""The parsers under ASan and UBSan. fuzz/app.cpp says what is checked."""

import random
import struct
import subprocess

import pytest

from support import fuzzing
from support import quic_messages as quic
from support import ssh_messages as ssh
from support import tls_messages as tls
from support.app_examples import DATA_PORT, OVER_TCP, OVER_UDP
from support.dialogues import DOWN, UP, Lost

FOLDERS = ["common", "app", "app/*"]
SOURCES = [
    *(file for folder in FOLDERS for file in sorted(fuzzing.ROOT.glob(f"native/{folder}/*.cpp"))),
    "fuzz/app.cpp",
]
LIBRARIES = ["-lcrypto", "-lz", "-lbrotlidec"]
PROTOCOLS = sorted({*OVER_TCP, *OVER_UDP})
DATAGRAMS, MIDSTREAM = 1, 2
SEND, REPEAT, GAP, CLOSE, REWIND, LET_GO, CONNECT = range(7)


def step(kind, side, count, data=b""):
    return struct.pack("!BH", kind << 1 | side, count) + data


def steps_of(dialogue):
    return [
        step(GAP, side, data.count) if isinstance(data, Lost) else step(SEND, side, len(data), data)
        for side, data in dialogue
    ]


def seed(options, port, steps):
    return struct.pack("!BH", options, port) + b"".join(steps)


def examples(protocol):
    for options, by_protocol in ((0, OVER_TCP), (DATAGRAMS, OVER_UDP)):
        for port, dialogue in by_protocol.get(protocol, ()):
            steps = steps_of(dialogue)
            if protocol == "ftp":
                steps += [step(CONNECT, UP, DATA_PORT), *steps_of([(DOWN, b"the file")])]
            yield options, port, steps


def seeds(protocols, variants):
    """Each example as it is, and then with a few bytes changed and a few steps put in."""
    rng = random.Random(1)
    for options, port, steps in (each for protocol in protocols for each in examples(protocol)):
        yield seed(options, port, steps)
        for _ in range(variants):
            changed = [bytearray(each) for each in steps]
            for each in rng.choices(changed, k=rng.randrange(6)):
                if len(each) > 3:
                    each[rng.randrange(3, len(each))] = rng.choice([0, 255, rng.randrange(256)])
            for kind in rng.choices(range(REPEAT, CONNECT), k=rng.randrange(3)):
                extra = step(kind, rng.randrange(2), rng.randrange(40))
                changed.insert(rng.randrange(len(changed) + 1), extra)
            yield seed(options | rng.randrange(0xF8) & ~DATAGRAMS, port, changed)


def endless_seeds():
    """Each message of each example is followed by one that never ends, or by itself."""
    for options, port, steps in (each for protocol in PROTOCOLS for each in examples(protocol)):
        for count, last in enumerate(steps[:5], 1):
            side = last[0] & 1
            endless = step(SEND, side, 4000, b"a" * 4000)
            for more in ([endless, step(REPEAT, side, 99)], [step(REPEAT, side, 300)]):
                yield seed(options | 0xF8, port, steps[:count] + more)


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    return fuzzing.build_replayer(tmp_path_factory.mktemp("app"), SOURCES, LIBRARIES)


@pytest.mark.timeout(900)  # it compiles the parsers with sanitizers
def test_seeded_inputs_break_no_promise(fuzzer, tmp_path):
    fuzzing.run_seeds(fuzzer, tmp_path, [*seeds(PROTOCOLS, 60), *endless_seeds()])


@fuzzing.long_run
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_libfuzzer_finds_nothing(tmp_path, protocol):
    fuzzing.explore(tmp_path, SOURCES, seeds([protocol], 10), LIBRARIES, longest=8192)


_QUIC = quic.Connection()
_EARLY = tls.record(tls.HANDSHAKE, tls.client_hello(b"a", tls.extension(tls.EARLY_DATA)))
_RETRY = tls.record(tls.HANDSHAKE, tls.server_hello_13(random=tls.RETRY_RANDOM)) + tls.CHANGE
_TLS_12, _TLS_13 = tls.handshake_12(), tls.handshake_13()
_CIPHERTEXT = [(UP, tls.CIPHERTEXT), (DOWN, tls.CIPHERTEXT)]
# After each message: 1 for TLS, 2 for SSH, 3 for QUIC, or 0 while the flow is not encrypted.
ENCRYPTION = {
    "TLS 1.2": (_TLS_12, "000111"),
    "TLS 1.2 resumed": (tls.resumed_12(), "00111"),
    "TLS 1.3": (_TLS_13, "0011"),
    "early data": ([(UP, _EARLY + tls.CHANGE + tls.CIPHERTEXT), *_TLS_13[1:]], "0011"),
    "retry": ([_TLS_13[0], (DOWN, _RETRY), *_CIPHERTEXT, *_TLS_13], "00000011"),
    "no hello from the server": (
        [_TLS_12[0], (UP, tls.FINISH), (DOWN, tls.FINISH), *_CIPHERTEXT],
        "00000",
    ),
    "no change of cipher": (_TLS_12[:2] + _CIPHERTEXT, "0000"),
    "a lost change of cipher": ([*_TLS_12[:3], (DOWN, Lost(51)), *_CIPHERTEXT], "000001"),
    "a gap in ciphertext": ([*_TLS_13, (UP, Lost(9999)), (UP, b"\xee" * 99)], "001111"),
    "a new handshake": ([*_TLS_12, (UP, Lost(9999)), *_TLS_13], "00011110011"),
    "SSH": (ssh.handshake(), "00000222"),
    "new keys from one end": (ssh.handshake()[:5] + ssh.handshake()[7:], "000000"),
    "QUIC": (_QUIC.handshake(), "00003"),
    "QUIC unanswered": ([_QUIC.handshake()[0], *_QUIC.handshake()[3:]], "000"),
    "a late QUIC packet": ([*_QUIC.handshake(), _QUIC.handshake()[2]], "000033"),
    "QUIC again": (_QUIC.handshake() + quic.Connection(b"another!").handshake(), "0000300003"),
    "QUIC again with one ID": (_QUIC.handshake() * 2, "0000300003"),
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ENCRYPTION)
def test_a_flow_is_encrypted_once_both_ends_have_finished(fuzzer, tmp_path, name):
    dialogue, states = ENCRYPTION[name]
    (tmp_path / "seed").write_bytes(
        seed(DATAGRAMS if "QUIC" in name else 0, 443, steps_of(dialogue))
    )
    trace = subprocess.check_output([fuzzer, "seed"], cwd=tmp_path, env={"TRACE_ENCRYPTION": "1"})
    assert trace.decode().split() == ["seed", states]

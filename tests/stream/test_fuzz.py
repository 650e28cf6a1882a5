"""Seeds for fuzz/worker.cpp."""

import random

import pytest

from support import fuzzing
from support.host_streams import fragment
from support.host_traffic import Talk
from support.host_wrappings import WRAPPINGS

STAGES = ["common", "app", "decode", "flow", "stream", "detect", "log"]
SOURCES = [
    *(file for stage in STAGES for file in sorted(fuzzing.ROOT.glob(f"native/{stage}/**/*.cpp"))),
    *(
        f"native/worker/{part}.cpp"
        for part in ("worker", "verdicts", "rejection", "plugin_graph", "app_layer", "releases")
    ),
    "fuzz/worker.cpp",
]
LIBRARIES = ["-lhs", "-lbrotlidec", "-lz", "-lpcre2-8", "-lpcap", "-lcrypto"]


def seeds(count):
    """Random recipes, and wrapped conversations with a few bytes changed, by turns."""
    rng, conversations = random.Random(1), []
    for talk in (Talk(), Talk(("::1", 40000), ("::2", 80))):
        for wrap in WRAPPINGS.values():
            frames = [wrap(frame) for frame in talk.exchange(b"request", b"reply")]
            spans = [(24, None), (8, 32), (0, 16)]
            conversations.append([*(fragment(frames[3], *span) for span in spans), *frames])
    for number in range(count):
        if number % 2:
            seed = bytearray(rng.randbytes(rng.randrange(4, 1500)))
            seed[0] |= 1
        else:
            steps = (bytes([rng.randrange(256), len(f)]) + f for f in rng.choice(conversations))
            seed = bytearray(rng.randbytes(4) + b"".join(steps))
            for _ in range(rng.randrange(20)):
                seed[rng.randrange(len(seed))] = rng.randrange(256)
            seed[0] &= ~1
        yield seed


@pytest.mark.timeout(900)  # it compiles the worker with sanitizers
def test_seeded_inputs_break_no_promise(tmp_path):
    fuzzing.replay(tmp_path, SOURCES, seeds(2000), LIBRARIES)


@fuzzing.long_run
def test_libfuzzer_finds_nothing(tmp_path):
    fuzzing.explore(tmp_path, SOURCES, seeds(200), LIBRARIES)

"""Under memory pressure a flow loses its buffers, and keeps its record."""

import pytest

from mobius.host import settings
from support.host_traffic import SYN, Talk
from support.rules import rule, scan

RULES = [
    rule('flow:established; content:"login"; flowbits:set,in; noalert;'),
    rule('flow:established,to_server; content:"attack"; flowbits:isset,in;', sid=2),
]
TALKS = [Talk(("10.0.0.1", port)) for port in range(2000, 5000)]
OPENED = [f for t in TALKS for f in (*t.handshake(), t.up(0, b"login".ljust(997) + b"att"))]
ENDED = [talk.up(1000, b"ack") for talk in TALKS]
MIB, GIB = 1 << 20, 1 << 30


def test_handshakes_bits_and_last_bytes_outlive_the_buffers():
    outcome = scan(RULES, OPENED + ENDED, memory_cap=2 * MIB)
    assert outcome.sids == [2] * len(TALKS)
    assert outcome.stats["peak_memory"] <= 2 * MIB
    assert outcome.lost["evicted"]["packets"] > 2000


def test_a_syn_flood_pushes_out_no_established_connection():
    flood = [Talk((f"10.9.{n % 200}.1", n)).up(-1, flags=SYN) for n in range(1024, 30_000)]
    assert scan(RULES, OPENED + flood + ENDED, memory_cap=3 * MIB).sids == [2] * len(TALKS)


def test_records_that_do_not_fit_are_counted():
    outcome = scan(RULES, OPENED + ENDED, memory_cap=MIB // 4)
    assert 0 < len(TALKS) - len(outcome.sids) <= outcome.lost["evicted"]["packets"]


@pytest.mark.parametrize(
    ("memory", "cap"), [(GIB, GIB // 4), (16 * GIB, GIB), (256 * GIB, 8 * GIB)]
)
def test_the_default_cap_follows_the_machine(monkeypatch, memory, cap):
    monkeypatch.setattr(settings, "_memory_limits", lambda: [2 * memory, memory])
    assert settings.default_memory_cap() == cap

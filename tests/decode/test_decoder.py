"""However a connection is wrapped or cut up, its streams are those of the clean capture."""

import itertools

import pytest

from support.host_streams import fragment, reassemble
from support.host_traffic import SECOND, Talk
from support.host_wrappings import WRAPPINGS, outer, vxlan

REQUEST, REPLY = b"GET /a/long/enough/path HTTP/1.0\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\n"
TALKS = {4: Talk(), 6: Talk(("2001:db8::1", 40000), ("2001:db8::2", 80))}
versions = pytest.mark.parametrize("version", TALKS)


@versions
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_wrapped_traffic(tmp_path, version, wrapping):
    result = reassemble(tmp_path, map(WRAPPINGS[wrapping], TALKS[version].exchange(REQUEST, REPLY)))
    assert result.streams == [(REQUEST, REPLY)]
    assert result.blocks[0].flow[1:3] == TALKS[version].client


@versions
@pytest.mark.parametrize("wrap", [bytes, vxlan])
def test_fragments_in_any_order(tmp_path, version, wrap):
    frame = wrap(TALKS[version].up(0, REQUEST))
    pieces = [fragment(frame, *span) for span in [(0, 8), (8, 32), (24, 40), (40, None)]]
    for order in itertools.permutations(pieces):
        result = reassemble(tmp_path, [order[0], *order])
        assert (result.streams, result.stats["fragment_conflicts"]) == ([(REQUEST, b"")], 0)


@versions
def test_the_first_fragment_for_a_position_wins(tmp_path, version):
    good, evil = (TALKS[version].up(0, text) for text in (REQUEST, REQUEST.upper()))
    result = reassemble(tmp_path, [fragment(good, 24), fragment(evil, 24), fragment(good, 0, 24)])
    assert (result.streams, result.stats["fragment_conflicts"]) == ([(REQUEST, b"")], 1)


def test_fragments_time_out(tmp_path):
    frame = TALKS[4].up(0, REQUEST)
    result = reassemble(tmp_path, [fragment(frame, 0, 24), (99 * SECOND, fragment(frame, 24))])
    assert (result.streams, result.stats["incomplete_datagrams"]) == ([], 2)


def test_broken_and_endlessly_nested_packets_are_counted(tmp_path):
    nested = frame = TALKS[4].up(0, REQUEST)
    for _ in range(100):
        nested = outer(4, nested[14:])
    result = reassemble(tmp_path, [nested, frame[:10], frame[:30], frame[:40]])
    assert (result.streams, result.stats["malformed"]) == ([], 4)

"""What the switch searches for on a rule's behalf."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from mobius._shared import ranges
from mobius._shared.native import LONGEST_FAST_PATTERN
from mobius.pipeline.constants import KEY_BYTES
from mobius.rules.model import (
    PAYLOAD,
    SCTP,
    TCP,
    Action,
    Base64Decode,
    BufferTest,
    BufferTests,
    ByteExtract,
    ByteJump,
    ByteTest,
    Content,
    FastPattern,
    IsDataAt,
    Pcre,
    Rule,
    is_relative,
)
from mobius.rules.plan import plan
from mobius.rules.protocols import BUFFERS
from mobius.rules.rarity import byte_rarities
from mobius.rules.syntax import U32
from mobius.rules.trigger import ANY_PORT, Scope, Trigger

_TYPICAL_PAYLOAD = 1024
_AUTHORS_CHOICE = 8  # bits that fast_pattern is worth


def choose_triggers(rule: Rule) -> None:
    """Fill in the rule's fast pattern, triggers and needs_look_back."""
    if rule.parsed:
        _choose_for_parsed(rule)
        return
    rule.fast_pattern = fast = _best_pattern(rule)
    rule.needs_look_back = _needs_look_back(rule)
    if rule.follows_flowbit:
        return
    triggers = []
    for scope in rule.scopes:
        whole = _is_whole(rule, scope)
        if fast:
            triggers.append(Trigger(scope, fast.pattern, fast.nocase, fast.depth, whole))
            continue
        if rule.tests:
            lengths = ranges.intersect(scope.payload_lengths, ((1, U32),))
            scope = replace(scope, payload_lengths=lengths)
        triggers.append(Trigger(scope, whole_rule=whole, reads_payload=bool(rule.tests)))
    rule.triggers = tuple(triggers)


def _choose_for_parsed(rule: Rule) -> None:
    """The switch cannot search a parsed buffer. It holds every packet that a drop could fall on."""
    if {Action.DROP, Action.REJECT}.intersection(rule.actions):
        lengths = ((1, U32),)
        rule.triggers = tuple(
            Trigger(replace(s, payload_lengths=lengths), reads_payload=True) for s in rule.scopes
        )
    contents = [
        (part, index, test)
        for part in rule.parsed
        for index, test in enumerate(part.tests)
        if isinstance(test, Content) and not test.negated
    ]
    if contents:
        part, index, content = max(contents, key=lambda each: _worth(each[0], each[2]))
        pattern = content.pattern[-LONGEST_FAST_PATTERN:]
        if len(content.pattern) > LONGEST_FAST_PATTERN:
            pattern = _rarest_part(index, content, None)[1].pattern[-LONGEST_FAST_PATTERN:]
        part.fast_pattern = FastPattern(index, pattern, content.nocase, 0, None)


def _worth(part: BufferTests, content: Content) -> tuple[bool, float]:
    is_common = BUFFERS[part.buffer].is_common
    return content.preferred, len(set(content.pattern)) / (4 if is_common else 1)


def _best_pattern(rule: Rule) -> FastPattern | None:
    candidates = [
        _rarest_part(index, test, end)
        for index, (test, end) in enumerate(zip(rule.tests, _ends(rule.tests), strict=True))
        if isinstance(test, Content) and not test.negated
    ]
    # On a tie the later content wins: less of the rule is left to wait for.
    return max(reversed(candidates), key=lambda pair: pair[0])[1] if candidates else None


def _rarest_part(index: int, content: Content, end: int | None) -> tuple[float, FastPattern]:
    """The content's most selective part, and its rarity."""
    pattern = content.pattern
    size = min(len(pattern), KEY_BYTES)
    sums = [0, *accumulate(byte_rarities(pattern))]
    start = max(range(len(pattern) - size + 1), key=lambda at: sums[at + size] - sums[at])
    bits = sums[start + size] - sums[start] + _AUTHORS_CHOICE * content.preferred
    tail = len(pattern) - start - size
    if end is not None:
        # Half the credit, as it is at the start of a payload that protocols repeat themselves.
        bits += max(0, math.log2(_TYPICAL_PAYLOAD / max(1, end - len(pattern) + 1))) / 2
    part = pattern[start : start + size]
    nocase = content.nocase and part.lower() != part.upper()
    return bits, FastPattern(
        index, part, nocase, tail, None if end is None else max(size, end - tail)
    )


def _ends(tests: list[BufferTest]) -> Iterator[int | None]:
    """After each test, the furthest that the cursor can be from the buffer's start, if known."""
    cursor: int | None = 0
    for test in tests:
        base = cursor if is_relative(test) else 0
        match test:
            case (
                Content(negated=True)
                | Pcre(negated=True)
                | ByteTest()
                | IsDataAt()
                | Base64Decode()
            ):
                pass
            case Content(skip=int(skip), span=int(span)) if base is not None:
                cursor = max(0, base + skip + span)
            case ByteExtract() | ByteJump():
                cursor = _end_of_read(test, base)
            case _:
                cursor = None
        yield cursor


def _end_of_read(test: ByteExtract | ByteJump, base: int | None) -> int | None:
    size, offset = test.read.size, test.read.offset
    if base is None or not isinstance(size, int) or not isinstance(offset, int):
        return None
    if test.read.base is not None and (size == 0 or isinstance(test, ByteJump)):
        return None
    if isinstance(test, ByteExtract):
        return max(0, base + offset + size)
    if size > 1 or test.origin == "end":
        return None
    furthest = 255 * size * test.multiplier + test.align - 1 + test.post_offset
    return max(0, furthest + (0 if test.origin == "start" else base + offset + size))


def _is_whole(rule: Rule, scope: Scope) -> bool:
    if rule.field_tests or rule.state or rule.needs_parser or rule.bypasses:
        return False
    if rule.thresholds or rule.rate_filters or rule.suppressions:
        return False
    has_ports = (scope.source_ports, scope.destination_ports) != (ANY_PORT, ANY_PORT)
    if has_ports and ranges.contains(scope.protocols, SCTP):
        return False
    if not rule.buffers:
        return True
    if rule.buffers.keys() != {PAYLOAD} or len(rule.tests) > 1 or not rule.fast_pattern:
        return False
    content = rule.tests[0]
    assert isinstance(content, Content)
    if content.skip != 0 or content.at_end or len(content.pattern) > KEY_BYTES:
        return False
    # The switch finds a pattern that began in an earlier segment, wherever that segment began.
    return not ranges.contains(scope.protocols, TCP) or (rule.on_stream and content.span is None)


def _needs_look_back(rule: Rule) -> bool:
    """Whether a match can depend on what came before the bytes that a flagged packet brings."""
    if any(test.field.endswith("_size") or test.field == "flow_age" for test in rule.field_tests):
        return True
    if any(
        (scope.to_server is not None or scope.established) and scope.protocols != ((TCP, TCP),)
        for scope in rule.scopes
    ):
        return True
    if not rule.on_stream or rule.fast_pattern is None:
        return False
    found = plan(rule)
    return found.anchored or found.lead is None or found.lead > KEY_BYTES

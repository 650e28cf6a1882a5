"""What follows from a rule's tests about how to run them on a stream."""

from typing import NamedTuple

from mobius._shared.native import LOOK_BACK
from mobius.rules.model import (
    Base64Decode,
    BufferTest,
    ByteExtract,
    ByteJump,
    ByteTest,
    Content,
    IsDataAt,
    Pcre,
    Rule,
    WholeValueTest,
    is_relative,
)

_LONGEST_REACH = 2**17
_MOVING = (Content, Pcre, ByteJump, ByteExtract)  # the cursor


class Plan(NamedTuple):
    retries: dict[str, list[bool]]  # by buffer and test: a later occurrence could help
    parsed_retries: list[list[bool]]
    before_pattern: range  # tests that later bytes satisfy only by bringing the fast pattern again
    anchored: bool  # it counts from the start of its buffer
    excludes: bool  # earlier bytes can keep it from matching
    lead: int | None  # a match starts at most this far before its fast pattern ends
    reach: int  # and is awaited this far after


def plan(rule: Rule) -> Plan:
    tests = rule.tests
    before_pattern = _before_pattern(rule)
    anchored = is_anchored(tests)
    return Plan(
        {name: retries_of(tests) for name, tests in rule.buffers.items()},
        [retries_of(part.tests) for part in rule.parsed],
        before_pattern,
        anchored,
        any(_is_negation(test) and not is_relative(test) for test in tests),
        _lead(rule, before_pattern, anchored),
        min(_LONGEST_REACH, LOOK_BACK + sum(map(_stated_length, tests))),
    )


def _is_negation(test: BufferTest) -> bool:
    return isinstance(test, Content | Pcre | IsDataAt) and test.negated


def _moves(test: BufferTest) -> bool:
    return isinstance(test, _MOVING) and not _is_negation(test)


def retries_of(tests: list[BufferTest]) -> list[bool]:
    retries = []
    depends = False  # what follows could do better with a later cursor
    for test in reversed(tests):
        retries.append(depends)
        takes_the_rest = isinstance(test, Content) and test.span is None and not test.at_end
        depends = (is_relative(test) and not takes_the_rest) or (depends and not _moves(test))
    return retries[::-1]


def is_anchored(tests: list[BufferTest]) -> bool:
    at_start = True  # the cursor
    for test in tests:
        if (at_start or not is_relative(test)) and _names_position(test):
            return True
        if isinstance(test, ByteJump) and test.origin == "start":
            return True
        at_start &= not _moves(test)
    return False


def _names_position(test: BufferTest) -> bool:
    if isinstance(test, Content):
        return test.skip != 0 or test.span is not None
    return test.sees_start if isinstance(test, Pcre) else True


def looks_ahead(test: BufferTest) -> bool:
    """Whether it reads nothing before the cursor, and does not move that back."""
    if isinstance(test, Pcre | IsDataAt | Base64Decode | WholeValueTest):
        return is_relative(test)
    if isinstance(test, ByteJump) and (test.origin != "here" or test.post_offset < 0):
        return False
    offset = test.skip if isinstance(test, Content) else test.read.offset
    return is_relative(test) and (not isinstance(offset, int) or offset >= 0)


def _before_pattern(rule: Rule) -> range:
    if not rule.fast_pattern:
        return range(0)
    tests, first = rule.tests, rule.fast_pattern.test
    while first and looks_ahead(tests[first]):
        # A test, unlike a content, can read beyond where the fast pattern lies.
        if not _moves(tests[first - 1]):
            break
        first -= 1
    return range(first, rule.fast_pattern.test + 1)


def _lead(rule: Rule, before_pattern: range, anchored: bool) -> int | None:
    fast, tests = rule.fast_pattern, rule.tests
    if not fast:
        return None
    if fast.depth is not None:
        return fast.depth
    if anchored or before_pattern.start or not all(map(looks_ahead, tests[fast.test + 1 :])):
        return None
    lead = -fast.tail
    for index, test in enumerate(tests[: fast.test + 1]):
        match test:
            case Content() if index == 0:
                lead += len(test.pattern)
            case Content(skip=int(skip), span=int(span)):
                lead += skip + span
            case _:
                return None
    return lead


def _stated_length(test: BufferTest) -> int:
    match test:
        case Content():
            numbers = [test.skip, test.span or len(test.pattern)]
        case Base64Decode():
            numbers = [test.offset, test.size]
        case IsDataAt():
            numbers = [test.position]
        case ByteTest() | ByteJump() | ByteExtract():
            numbers = [test.read.offset]
        case _:
            numbers = []
    return sum(number for number in numbers if isinstance(number, int) and number > 0)

"""A rule while its options are being read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mobius.errors import MobiusError
from mobius.rules.datasets import Datasets
from mobius.rules.model import (
    PAYLOAD,
    Base64Decode,
    BufferTest,
    BufferTests,
    Content,
    Rule,
    Transform,
)
from mobius.rules.protocols import BUFFERS
from mobius.rules.reputation import Reputation
from mobius.rules.syntax import NotEvaluatedError
from mobius.rules.trigger import ANY_LENGTH, ANY_PROTOCOL, Addresses, Ranges

MAX_BUFFERS = 30


@dataclass(slots=True)
class Lists:
    """What a rule set's rules can look things up in."""

    datasets: Datasets = field(default_factory=Datasets)
    reputation: Reputation | None = None


@dataclass(slots=True)
class Draft:
    rule: Rule
    lists: Lists
    protocols: Ranges = ANY_PROTOCOL
    ip_version: int | None = None
    payload_lengths: Ranges = ANY_LENGTH
    tcp_flags: frozenset[int] | None = None
    to_server: bool | None = None
    established: bool = False
    reputations: list[tuple[str, Addresses]] = field(default_factory=list)  # iprep's, by side

    needs_packet: bool = False  # a keyword describes one packet, so streams are out
    needs_stream: bool = False
    has_position: bool = False  # offset, depth, startswith or stream_size
    has_condition: bool = False  # beyond the rule's header
    tests_protocol: bool = False  # app-layer-protocol

    buffer: str = PAYLOAD  # the sticky one
    transforms: tuple[Transform, ...] = ()
    current: list[BufferTest] | None = None  # its tests, once it has one
    latest: list[BufferTest] | None = None  # those that were added to last, in whichever buffer
    decoding: Base64Decode | None = None  # the latest
    content: Content | None = None  # the one that modifiers apply to
    modifiers: set[str] = field(default_factory=set)  # those that it has
    variables: dict[str, int] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return Path(self.rule.location.file).parent

    @property
    def is_sticky(self) -> bool:
        return self.buffer != PAYLOAD

    def select(self, buffer: str, tests: list[BufferTest] | None = None) -> None:
        self.check_tested()
        self.buffer, self.transforms, self.current = buffer, (), tests
        self.content = self.latest = None

    def check_tested(self) -> None:
        if self.buffer in BUFFERS and self.current is None:
            raise MobiusError(f"nothing tests the buffer {self.buffer}")

    def transform(self, transform: Transform) -> None:
        if not self.is_sticky:
            raise MobiusError("needs a sticky buffer before it")
        if self.buffer not in BUFFERS:
            raise NotEvaluatedError(f"transform of {self.buffer}")
        self.transforms += (transform,)
        self.current = None

    def tests(self) -> list[BufferTest]:
        """Those of the sticky buffer."""
        if self.current is None and self.buffer in BUFFERS:
            alone = BUFFERS[self.buffer].repeats
            self.current = self.tests_of(self.buffer, self.transforms, alone=alone)
        elif self.current is None:
            self.current = self.rule.buffers.setdefault(self.buffer, [])
        return self.current

    def tests_of(
        self, buffer: str, transforms: tuple[Transform, ...] = (), *, alone: bool = False
    ) -> list[BufferTest]:
        """Those that the rule has for a parsed buffer or, if they are to stand `alone`, none."""
        if buffer not in BUFFERS:
            raise NotEvaluatedError(f"application-layer buffer {buffer}")
        for part in () if alone else self.rule.parsed:
            if part.buffer == buffer and part.transforms == transforms:
                return part.tests
        if len(self.rule.parsed) == MAX_BUFFERS:
            raise MobiusError(f"a rule may test at most {MAX_BUFFERS} buffers")
        self.rule.parsed += (part := BufferTests(buffer, transforms, []),)
        return part.tests

    def add(self, test: BufferTest, buffer: str | None = None) -> None:
        self.latest = self.tests_of(buffer) if buffer else self.tests()
        self.latest.append(test)

    def following(self, relative: bool) -> list[BufferTest]:
        """Where a test goes that can count from a content, which a modifier may have moved."""
        return self.latest if relative and self.latest and not self.is_sticky else self.tests()

    def move_content(self, buffer: str) -> None:
        content, tests = self.last_content(), self.rule.tests
        place = next((at for at, test in enumerate(tests) if test is content), None)
        if place is None or self.is_sticky:
            raise MobiusError("its content is in another buffer; go back with pkt_data")
        self.add(tests.pop(place), buffer)
        if not tests:
            del self.rule.buffers[PAYLOAD]
            self.current = None

    def narrow(self, app_protocols: frozenset[str]) -> None:
        known = self.rule.app_protocols
        self.rule.app_protocols = app_protocols if known is None else known & app_protocols

    def last_content(self) -> Content:
        if self.content is None:
            raise MobiusError("needs a content before it")
        return self.content


Keyword = Callable[[Draft, str], None]

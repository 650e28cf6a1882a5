"""A rule, as the compiler and the host's engine see it. The engine reads these fields by name."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from mobius.errors import Location
from mobius.rules.trigger import Addresses, Ranges, Scope, Trigger

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
PAYLOAD = "payload"


class Action(StrEnum):
    """In the order in which rules are tried on a packet."""

    PASS = "pass"
    DROP = "drop"
    REJECT = "reject"
    ALERT = "alert"


class Variable(NamedTuple):
    """A number that an earlier byte_extract or byte_math of the same rule produced."""

    slot: int


Number = int | Variable


@dataclass(slots=True)
class Content:
    pattern: bytes
    negated: bool = False
    nocase: bool = False
    relative: bool = False
    skip: Number = 0  # offset, or distance if relative
    span: Number | None = None  # depth, or within; it counts from the end of `skip`
    at_end: bool = False
    preferred: bool = False  # fast_pattern


@dataclass(frozen=True, slots=True)
class Pcre:
    pattern: bytes
    flags: str  # of "imsxAEG"
    negated: bool
    relative: bool
    sees_start: bool  # it has ^ or the like
    sees_end: bool  # it has $ or the like


@dataclass(frozen=True, slots=True)
class IsDataAt:
    position: Number
    negated: bool
    relative: bool


@dataclass(frozen=True, slots=True)
class Read:
    """Where a byte_* keyword finds its number, and how it is written."""

    size: Number
    offset: Number
    relative: bool
    little_endian: bool
    base: int | None  # of a number in text, 0 for C's prefixes; None for binary
    mask: int  # 0 for none; the masked value is shifted down to the mask's lowest bit


@dataclass(frozen=True, slots=True)
class ByteTest:
    read: Read
    operator: str  # one of < > = & ^ <= >=
    operand: Number
    negated: bool


@dataclass(frozen=True, slots=True)
class ByteJump:
    read: Read
    multiplier: int
    align: int
    origin: Literal["here", "start", "end"]
    post_offset: int


@dataclass(frozen=True, slots=True)
class ByteExtract:
    """byte_extract, which multiplies, and byte_math."""

    read: Read
    slot: int
    operator: str  # one of + - * / << >>
    operand: Number
    align: int = 1
    result_mask: int = 0


@dataclass(frozen=True, slots=True)
class Size:
    """bsize and urilen."""

    values: Ranges


@dataclass(frozen=True, slots=True)
class NumberIn:
    """The buffer is a number that a parser gives."""

    values: Ranges


@dataclass(slots=True, eq=False)
class Dataset:
    name: str
    kind: str
    values: dict[bytes, int]  # each with its reputation
    changes: bool = False  # a rule sets or unsets values
    saved_as: str | None = None  # in the log folder
    is_restored: bool = False  # from that file, at the start


@dataclass(frozen=True, slots=True)
class Lookup:
    dataset: Dataset
    command: str  # isset, isnotset, set, unset or reputation
    values: Ranges = ()  # the reputations that pass


@dataclass(frozen=True, slots=True)
class Base64Decode:
    size: int
    offset: int
    relative: bool
    tests: list["BufferTest"]  # of base64_data


ByteKeyword = ByteTest | ByteJump | ByteExtract
WholeValueTest = Size | NumberIn | Lookup
BufferTest = Content | Pcre | IsDataAt | ByteKeyword | WholeValueTest | Base64Decode


class Transform(NamedTuple):
    kind: str
    argument: bytes = b""  # xor's key, or pcrexform's expression


@dataclass(slots=True)
class BufferTests:
    """The tests of a buffer that a parser fills. One of its values must pass them all."""

    buffer: str
    transforms: tuple[Transform, ...]
    tests: list[BufferTest]
    fast_pattern: "FastPattern | None" = None  # a rule has at most one


@dataclass(frozen=True, slots=True)
class FieldTest:
    """A packet has this field, and its masked value is in `values`."""

    field: str
    values: Ranges
    mask: int = 2**32 - 1


@dataclass(frozen=True, slots=True)
class Flowbit:
    command: str  # set, unset, toggle, isset or isnotset
    names: tuple[str, ...]  # a test passes if it holds for any of them

    @property
    def is_test(self) -> bool:
        return self.command.startswith("is")


@dataclass(frozen=True, slots=True)
class Flowint:
    command: str  # set, add, subtract, isset, notset, or a comparison such as at_most
    name: str
    operand: int | str = 0  # a number, or another flowint's name

    @property
    def is_test(self) -> bool:
        return self.command not in ("set", "add", "subtract")


@dataclass(frozen=True, slots=True)
class HostBit:
    """xbits and hostbits."""

    command: str  # as a flowbit's
    name: str
    track: str  # by_src, by_dst or by_both
    seconds: int


@dataclass(frozen=True, slots=True)
class Threshold:
    kind: str  # limit, threshold, both or detection_filter
    track: str  # by_src, by_dst, by_both, by_rule or by_flow
    count: int
    seconds: int


@dataclass(frozen=True, slots=True)
class RateFilter:
    """After more than `count` matches in `seconds`, the rule has another action for `timeout`."""

    track: str  # by_src, by_dst, by_both or by_rule
    count: int
    seconds: int
    new_action: Action
    timeout: int


@dataclass(frozen=True, slots=True)
class Suppression:
    track: str = "by_either"
    addresses: Addresses = field(default_factory=Addresses)


@dataclass(frozen=True, slots=True)
class FastPattern:
    """The part of a rule's contents that is searched for first."""

    test: int  # in its buffer's tests
    pattern: bytes
    nocase: bool
    tail: int  # bytes of the content that follow the pattern
    depth: int | None


@dataclass(slots=True, eq=False)
class Rule:
    location: Location
    text: str
    action: Action = Action.ALERT
    rejects_source: bool = True  # the ends that a reject tells
    rejects_destination: bool = False
    gid: int = 1
    sid: int = 0
    rev: int = 0
    msg: str = ""
    classtype: str = ""
    category: str = ""
    priority: int | None = None
    metadata: tuple[str, ...] = ()  # the values of its metadata keywords
    target: str | None = None
    silent: bool = False  # noalert

    scopes: tuple[Scope, ...] = ()  # one for each direction
    field_tests: tuple[FieldTest, ...] = ()  # what a Scope cannot say
    # Tests of the payload and of packets' headers, by the buffer's name. Every buffer must match.
    buffers: dict[str, list[BufferTest]] = field(default_factory=dict)
    parsed: tuple[BufferTests, ...] = ()  # with any of these, it is a rule on transactions
    app_protocols: frozenset[str] | None = None  # None for any
    flowbits: tuple[Flowbit, ...] = ()
    flowints: tuple[Flowint, ...] = ()
    host_bits: tuple[HostBit, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    rate_filters: tuple[RateFilter, ...] = ()
    suppressions: tuple[Suppression, ...] = ()

    on_stream: bool = False  # in a TCP session it reads the stream, not single packets
    on_segments: bool = False  # and each segment alone as well, as offset and depth ask
    addresses_only: bool = False  # its action holds for the whole flow
    once_per_direction: bool = False
    once_per_protocol: bool = False  # in each direction, when the protocol is recognised
    bypasses: bool = False
    is_traced: bool = False  # its alerts show the buffers that it read

    fast_pattern: FastPattern | None = None
    triggers: tuple[Trigger, ...] = ()
    needs_look_back: bool = False  # it can need bytes that the `flagged` mode never sees

    @property
    def actions(self) -> tuple[Action, ...]:
        """Its own, and any that a rate filter can give it."""
        return self.action, *(each.new_action for each in self.rate_filters)

    @property
    def tests(self) -> list[BufferTest]:
        return self.buffers.get(PAYLOAD, [])

    @property
    def state(self) -> tuple[Flowbit, ...]:
        """What it notes for other rules or reads of theirs, all said as flowbits."""
        if not (self.host_bits or self.flowints):
            return self.flowbits
        bits = (Flowbit(bit.command, (f"xbit {bit.name}",)) for bit in self.host_bits)
        # Any write can change what a comparison says, as with isnotset.
        numbers = (
            Flowbit("isnotset" if step.is_test else "set", (f"flowint {step.name}",))
            for step in self.flowints
        )
        return *self.flowbits, *bits, *numbers

    @property
    def needs_parser(self) -> bool:
        return self.app_protocols is not None

    @property
    def follows_flowbit(self) -> bool:
        return any(bit.command == "isset" for bit in self.flowbits)


@dataclass(frozen=True, slots=True)
class Skipped:
    """A valid rule that is not evaluated."""

    gid: int
    sid: int
    rev: int
    location: Location
    reason: str
    text: str
    state: tuple[Flowbit, ...] = ()


def is_relative(test: BufferTest) -> bool:
    if isinstance(test, ByteKeyword):
        return test.read.relative
    return not isinstance(test, WholeValueTest) and test.relative

"""A rule while its options are being read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mobius.errors import MobiusError
from mobius.rules.model import PAYLOAD, BufferTest, Content, Rule
from mobius.rules.trigger import ANY_LENGTH, ANY_PROTOCOL, Ranges


@dataclass(slots=True)
class Draft:
    rule: Rule
    protocols: Ranges = ANY_PROTOCOL
    ip_version: int | None = None
    payload_lengths: Ranges = ANY_LENGTH
    tcp_flags: frozenset[int] | None = None
    to_server: bool | None = None
    established: bool = False

    needs_packet: bool = False  # a keyword describes one packet, so streams are out
    needs_stream: bool = False
    has_position: bool = False  # offset, depth, startswith or stream_size
    has_condition: bool = False  # beyond the rule's header

    buffer: str = PAYLOAD
    content: Content | None = None  # the one that modifiers apply to
    modifiers: set[str] = field(default_factory=set)  # those that it has
    variables: dict[str, int] = field(default_factory=dict)

    def add(self, test: BufferTest) -> None:
        self.rule.buffers.setdefault(self.buffer, []).append(test)

    def last_content(self) -> Content:
        if self.content is None:
            raise MobiusError("needs a content before it")
        return self.content


Keyword = Callable[[Draft, str], None]

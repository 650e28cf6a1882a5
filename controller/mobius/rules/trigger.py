"""What the switch needs to know of a rule."""

from dataclasses import dataclass

Ranges = tuple[tuple[int, int], ...]
"""Sorted, disjoint, inclusive ranges. Empty matches nothing."""

ANY_PROTOCOL: Ranges = ((0, 255),)
ANY_PORT: Ranges = ((0, 65535),)
ANY_LENGTH: Ranges = ((0, 2**32 - 1),)


@dataclass(frozen=True, slots=True)
class Addresses:
    v4: Ranges = ((0, 2**32 - 1),)
    v6: Ranges = ((0, 2**128 - 1),)


ANY_ADDRESS = Addresses()


@dataclass(frozen=True, slots=True)
class Scope:
    """Conditions on one packet's headers. A packet with no ports passes the port tests."""

    protocols: Ranges = ANY_PROTOCOL
    sources: Addresses = ANY_ADDRESS
    destinations: Addresses = ANY_ADDRESS
    source_ports: Ranges = ANY_PORT
    destination_ports: Ranges = ANY_PORT
    payload_lengths: Ranges = ANY_LENGTH
    tcp_flags: frozenset[int] | None = None  # the flag bytes that pass; None for any
    to_server: bool | None = None
    established: bool = False


@dataclass(frozen=True, slots=True)
class Trigger:
    """A condition that some packet meets whenever its rule matches.

    The packet is in `scope` and, unless `pattern` is empty, the pattern's last byte is in its
    payload. The rest of the pattern may lie in earlier segments.
    """

    scope: Scope
    pattern: bytes = b""  # at most KEY_BYTES
    nocase: bool = False
    depth: int | None = None  # the pattern ends within this many bytes of the payload's start
    whole_rule: bool = False  # meeting the condition is also enough for the rule to match
    reads_payload: bool = False  # with no pattern: the rule can match no ciphertext all the same

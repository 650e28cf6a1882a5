"""What every format is read into: chains of steps, which a packet meets in order."""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.firewalls.packets import EVERYTHING, Packets
from mobius.policy.addresses import IPV6

RATE_LIMIT = "the switch has no rate limits"
TRANSLATION = "the switch does not translate addresses"
_MOST_MASK_BITS = 12


class UnsupportedError(Exception):
    """A sound line that a policy cannot say. Its message is the reason."""


class Action(enum.Enum):
    PERMIT = enum.auto()  # on to the next stage
    DENY = enum.auto()
    LOG = enum.auto()
    JUMP = enum.auto()
    GOTO = enum.auto()  # a jump, and then a return
    RETURN = enum.auto()
    UNKNOWN = enum.auto()  # it may change any verdict
    OTHER = enum.auto()  # it does something that changes no verdict


class Origin(NamedTuple):
    """A line of a firewall, or a rule of a JSON document."""

    file: str
    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.place}"


@dataclass(eq=False)
class Chain:
    name: str
    steps: list["Step"] = field(default_factory=list)


class Step(NamedTuple):
    """With `unsupported`, which is a reason, the line matches some unknown part of `packets`."""

    origin: Origin
    action: Action
    packets: Packets = EVERYTHING
    target: Chain | None = None
    unsupported: str = ""


@dataclass
class Firewall:
    """A packet passes if no stage denies it. The end of a stage permits."""

    stages: list[Chain]
    families: Ranges  # the addresses of those that it filters
    notes: list[str] = field(default_factory=list)
    idle_seconds: int = 5 * 86400  # for which it keeps a TCP connection, unless set otherwise


@dataclass(frozen=True)
class Options:
    chain: str | None
    interfaces: Mapping[str, Ranges]  # each one's ports

    def ports(self, name: str, wildcard: str = "") -> Ranges:
        """`wildcard` is the character that, at the end of a name, stands for any ending."""
        if name in self.interfaces:
            return self.interfaces[name]
        if name == "lo":
            return ()
        if wildcard and name == wildcard:
            return EVERYTHING.ingress_port
        if wildcard and name.endswith(wildcard):
            alike = [ports for each, ports in self.interfaces.items() if each.startswith(name[:-1])]
            if alike:
                return ranges.union(span for ports in alike for span in ports)
        raise UnsupportedError(f"no port is given for the interface: add --interface {name}=PORT")


def stage(chain: Chain, origin: Origin, packets: Packets, *, denies_rest: bool) -> Chain:
    """A chain that `packets` enter, with its policy."""
    rest = [Step(origin, Action.DENY, packets)] if denies_rest else []
    return Chain(chain.name, [Step(origin, Action.JUMP, packets, chain), *rest])


def masked_addresses(address: int, free: int) -> Ranges:
    """Those that equal an address but for the bits of `free`."""
    low_bits = free & ~(free + 1)
    scattered = free ^ low_bits
    if scattered.bit_count() > _MOST_MASK_BITS:
        raise UnsupportedError(f"its mask makes more than {1 << _MOST_MASK_BITS:,} prefixes")
    starts = [address & ~free]
    for bit in (1 << n for n in range(scattered.bit_length()) if scattered >> n & 1):
        starts += [start | bit for start in starts]
    return ranges.union((start, start | low_bits) for start in starts)


def host_bits(address: int, length: int = 0) -> int:
    """The free bits of a prefix of this address."""
    width = 32 if address < IPV6 else 128
    if not 0 <= length <= width:
        raise ValueError(f"a prefix of this family has from 0 to {width} bits")
    return (1 << width - length) - 1


def number(text: str | int, most: int, noun: str) -> int:
    if not (str(text).isascii() and str(text).isdigit() and int(text) <= most):
        raise ValueError(f"'{text}' is not {noun}")
    return int(text)


def listed(names: Iterable[str]) -> str:
    first, rest = (names := list(names))[:20], len(names) - 20
    return ", ".join(first) + (f" and {rest:,} more" if rest > 0 else "")

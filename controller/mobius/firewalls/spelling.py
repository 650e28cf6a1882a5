"""A set of packets, in the keys and values of a policy file."""

import functools
from collections.abc import Callable, Iterable, Iterator

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.firewalls.packets import EVERYTHING, Packets
from mobius.policy.addresses import BOTH_FAMILIES, spell_span
from mobius.policy.fields import STATES
from mobius.policy.wellknown import ICMP_TYPES, PROTOCOLS, TCP_FLAGS

_PROTOCOL_NAMES = {number: name for name, number in reversed(PROTOCOLS.items())}

_Speller = Callable[[int, int], Iterable[str]]


def spell(packets: Packets) -> dict[str, list[str]]:
    """The fields that it narrows, each with its words."""
    words = _addresses(packets)
    spellers: dict[str, _Speller] = {
        "protocol": lambda a, b: (_PROTOCOL_NAMES.get(n, str(n)) for n in range(a, b + 1)),
        "icmp_type": functools.partial(_icmp, ICMP_TYPES.get(packets.protocol[0][0], {})),
    }
    for key in Packets._fields[2:]:
        values, everything = getattr(packets, key), getattr(EVERYTHING, key)
        if values == everything:
            continue
        if key == "state":
            words[key] = _states(values)
        elif key == "tcp_flags":
            words[key] = [_flags(values)]
        elif key == "ipv6_extensions":
            words[key] = ["true" if values[0][0] else "false"]
        else:
            plain, negated = _both_ways(values, everything, spellers.get(key, _numbers))
            is_open = key in ("ingress_port", "egress_port") and values[-1][1] == everything[0][1]
            words[key] = negated if is_open or len(negated) < len(plain) else plain
    return words


def _both_ways(
    values: Ranges, everything: Ranges, speller: _Speller
) -> tuple[list[str], list[str]]:
    others = ranges.subtract(everything, values)
    return (
        [word for span in values for word in speller(*span)],
        [f"!{word}" for span in others for word in speller(*span)],
    )


def _addresses(packets: Packets) -> dict[str, list[str]]:
    families, words = packets.families, {}
    family = [] if families == BOTH_FAMILIES else [spell_span(*families[0])]
    for key, values in (("source", packets.source), ("destination", packets.destination)):
        if values != families:
            plain, negated = _both_ways(values, families, lambda *span: [spell_span(*span)])
            is_shorter = len(negated) < len(plain)
            words[key] = [*family, *negated] if is_shorter else plain
    return words or ({"source": family} if family else {})


def _numbers(low: int, high: int) -> list[str]:
    return [str(low) if low == high else f"{low}-{high}"]


def _icmp(names: dict[str, str], low: int, high: int) -> Iterator[str]:
    while low <= high:
        kind, code = divmod(low, 256)
        if code or high < low | 255:
            last = min(high, low | 255)
            word = f"{kind}/{_numbers(code, last & 255)[0]}"
        else:
            last = (high + 1 & ~255) - 1
            word = _numbers(kind, last >> 8)[0]
        yield next((name for name, meaning in names.items() if meaning == word), word)
        low = last + 1


def _states(values: Ranges) -> list[str]:
    names = [name for index, name in enumerate(STATES) if ranges.contains(values, index)]
    if "established" not in names:
        return names
    return [n for n in names if n != "related"] if "related" in names else [*names, "!related"]


@functools.cache
def _flags(values: Ranges) -> str:
    """Alternatives that make up a set of the flags' 256 values, the widest first."""
    wanted = {value for low, high in values for value in range(low, high + 1)}
    left, alternatives = set(wanted), []
    for mask in sorted(range(256), key=int.bit_count):
        refused = {value & mask for value in range(256) if value not in wanted}
        for value in sorted({value & mask for value in left} - refused):
            left = {each for each in left if each & mask != value}
            bits = ((name, 1 << n) for n, name in enumerate(TCP_FLAGS))
            alternatives.append(", ".join("!" * (not value & b) + n for n, b in bits if mask & b))
        if not left:
            break
    return " | ".join(alternatives)

"""Lists of addresses, as the entries of p4src/tna/broker/lists.p4."""

from collections.abc import Iterator, Mapping, Sequence

from mobius._shared.ranges import aligned_blocks
from mobius.compiler.entries import Entry, Key, entry
from mobius.compiler.lists import ENDS, FAMILIES, overlaid
from mobius.errors import MobiusError
from mobius.pipeline import tna_constants as tna
from mobius.policy.lists import AddressList, Spans
from mobius.policy.match import Details
from mobius.policy.model import AclRule

Bits = Mapping[tuple[str, str], int]  # for an end and a file

_LEAST_NETWORK_BITS = 4
_HOST_ROOM = tna.HOST_ROWS * 15 // 16  # a hash table cannot be filled
CAPACITIES = {
    f"{use}_{end}_{table}": rows // banks
    for end in ENDS
    for use, banks, networks in (
        ("blocked", 1, tna.BLOCKED_NETWORK_ROWS),
        ("listed", 2, tna.LISTED_NETWORK_ROWS),
    )
    for table, rows in (("hosts", _HOST_ROOM), ("ipv4", networks), ("ipv6", tna.IPV6_LIST_ROWS))
}


def list_bits(rules: Sequence[AclRule]) -> Bits:
    bits: dict[tuple[str, str], int] = {}
    for rule in rules:
        named = rule.condition.source_list, rule.condition.destination_list
        for end, (file, _) in zip(ENDS, named, strict=True):
            if file:
                bits.setdefault((end, file), 1 << len(bits))
        if len(bits) > tna.LIST_BITS:
            message = f"Tofino's ACL has at most {tna.LIST_BITS} lists of sources or destinations"
            raise MobiusError(message, rule.location)
    return bits


def lists_key(details: Details, bits: Bits) -> tuple[int, int]:
    value = mask = 0
    named = details.source_list, details.destination_list
    for end, (file, negate) in zip(ENDS, named, strict=True):
        if file:
            mask |= bits[end, file]
            value |= 0 if negate else bits[end, file]
    return value, mask


def listed_entries(rules: Sequence[AclRule], lists: Mapping[str, AddressList]) -> Iterator[Entry]:
    bits = list_bits(rules)
    for end in ENDS:
        own = {file: bit for (its_end, file), bit in bits.items() if its_end == end}
        for family in FAMILIES if own else ():
            spans, members = overlaid([getattr(lists[file], family) for file in own])
            for index, table, key in _rows(spans):
                inside = members[index] if members else 1
                found = sum(bit for n, bit in enumerate(own.values()) if inside >> n & 1)
                yield entry(f"listed_{end}_{table}", {"address": key}, "add_lists", lists=found)


def blocked_entries(addresses: AddressList) -> Iterator[Entry]:
    for spans in (addresses.ipv4, addresses.ipv6):
        for _, table, key in _rows(spans):
            for end in ENDS:
                yield entry(f"blocked_{end}_{table}", {"address": key}, f"block_{end[:-1]}")


def _rows(spans: Spans) -> Iterator[tuple[int, str, Key]]:
    """Each with the index of its range. Neighbours in a feed are hosts, and take no TCAM."""
    for index, (low, high) in enumerate(zip(spans.lows, spans.highs, strict=True)):
        for start, free in aligned_blocks(low, high):
            if spans.bits == 32 and free < _LEAST_NETWORK_BITS:
                yield from ((index, "hosts", start + n) for n in range(1 << free))
            else:
                yield index, FAMILIES[spans.bits == 128], (start, spans.bits - free)

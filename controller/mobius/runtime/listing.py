"""What a switch's tables hold for the running policy, as it says itself, by their P4 names."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from mobius._shared.messages import p4i, p4r
from mobius.errors import MobiusError
from mobius.runtime.connection import Connection
from mobius.runtime.frames import names

_LATER_LANE = re.compile(r"lane[1-9]\d*\.patterns")
_NEXT_CODES = ("next", "start", "when_out", "on_match", "on_mismatch")
_ADDRESSES = ("address", "source", "destination", "value")


@dataclass(frozen=True)
class TableEntry:
    match: dict[str, str]  # leaves out the bank, and the fields that match anything
    action: str
    arguments: dict[str, str]
    priority: int  # 0 in a table that has none


class Listing:
    def __init__(self, connection: Connection, p4info: p4i.P4Info) -> None:
        self._connection = connection
        self._tables = {table.preamble.alias: table for table in p4info.tables}
        self._actions = {action.preamble.id: action for action in p4info.actions}

    def counts(self) -> dict[str, int]:
        """The first lane stands for them all, as they hold the same."""
        bank = self._bank()
        return {
            name: sum(1 for _ in self._read(table, bank))
            for name, table in self._tables.items()
            if not _LATER_LANE.fullmatch(name)
        }

    def entries(self, name: str) -> list[TableEntry]:
        by_name = self._tables | {t.preamble.name: t for t in self._tables.values()}
        if name not in by_name:
            close = difflib.get_close_matches(name, self._tables, 1)
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise MobiusError(f"no table is named '{name}'{hint}")
        table = by_name[name]
        rows = sorted(self._read(table, self._bank()), key=_in_order)
        return [self._describe(table, row) for row in rows]

    def _bank(self) -> int:
        for row in self._read(self._tables["active"], 0):
            return int(self._describe(self._tables["active"], row).arguments.get("bank", 0))
        return 0

    def _read(self, table: p4i.Table, bank: int) -> Iterator[p4r.TableEntry]:
        """A table with no key has only its default action."""
        wanted = p4r.TableEntry(
            table_id=table.preamble.id, is_default_action=not table.match_fields
        )
        banked = {f.id: f.bitwidth - 1 for f in table.match_fields if f.name in ("bank", "group")}
        request = p4r.ReadRequest(entities=[p4r.Entity(table_entry=wanted)])
        for entity in self._connection.read(request):
            row = entity.table_entry
            banks = (
                int.from_bytes(each.exact.value) >> banked[each.field_id]
                for each in row.match
                if each.field_id in banked
            )
            if next(banks, bank) == bank and row.action.action.action_id:
                yield row

    def _describe(self, table: p4i.Table, row: p4r.TableEntry) -> TableEntry:
        given = {each.field_id: each for each in row.match}
        fields = [
            (f, given[f.id]) for f in table.match_fields if f.id in given and f.name != "bank"
        ]
        family = next((_value_of(each) for f, each in fields if f.name == "ipv6"), None)
        action = self._actions[row.action.action.action_id]
        values = {each.param_id: int.from_bytes(each.value) for each in row.action.action.params}
        return TableEntry(
            {field.name: _key_text(field, each, family) for field, each in fields},
            action.preamble.name.rpartition(".")[2],
            {p.name: _text(p.name, p.bitwidth, values[p.id]) for p in action.params},
            row.priority,
        )


def _value_of(match: p4r.FieldMatch) -> int:
    part = getattr(match, match.WhichOneof("field_match_type") or "exact")
    return int.from_bytes(part.low if match.HasField("range") else part.value)


def _in_order(row: p4r.TableEntry) -> tuple[int, list[tuple[int, int]]]:
    return -row.priority, sorted((each.field_id, _value_of(each)) for each in row.match)


def _text(name: str, width: int, value: int) -> str:
    if name in _NEXT_CODES:
        kind, number = divmod(value, 1 << 16)
        return names("NEXT_").get(kind, str(kind)) + (f":{number}" if number else "")
    if name == "mac":
        return value.to_bytes(6).hex(":")
    if name == "group":  # a policy's ID, under the bank
        return str(value % (1 << width - 1))
    return hex(value) if width > 64 else str(value)


def _key_text(field: p4i.MatchField, match: p4r.FieldMatch, ipv6: int | None) -> str:
    name, width, value = field.name, field.bitwidth, _value_of(match)
    mask = int.from_bytes(match.ternary.mask)
    if match.HasField("range"):
        high = int.from_bytes(match.range.high)
        return str(value) if value == high else f"{value}-{high}"
    if name == "bytes" and match.HasField("lpm"):  # a lane's pattern, newest byte first
        return repr(value.to_bytes(width // 8)[: match.lpm.prefix_len // 8][::-1])[1:]
    if name in _ADDRESSES and width == 128 and not match.HasField("exact"):
        return _prefix(value, match.lpm.prefix_len or mask.bit_count(), ipv6)
    if match.HasField("lpm"):
        return f"{value:#x}/{match.lpm.prefix_len}"
    if match.HasField("ternary") and mask != (1 << width) - 1:
        return f"{value:#x}&&&{mask:#x}"
    return _text(name, width, value)


def _prefix(value: int, length: int, ipv6: int | None) -> str:
    """An IPv4 address takes the top 32 bits, and not every table says which family it has."""
    four = [f"{IPv4Address(value >> 96)}/{length}"] if ipv6 != 1 and length <= 32 else []
    six = [f"{IPv6Address(value)}/{length}"] if ipv6 != 0 else []
    return "|".join(four + six)

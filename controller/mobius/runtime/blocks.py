"""Keeps a switch's tables of blocked addresses equal to a list. They outlast every policy."""

from collections.abc import Iterable, Iterator

from mobius._shared.messages import p4r
from mobius.compiler import lists
from mobius.compiler.entries import Entry, entry
from mobius.policy.lists import AddressList
from mobius.runtime.connection import Connection
from mobius.runtime.tables import UPDATES_PER_REQUEST, Bank, Tables

_CONTROLS = tuple(f"blocked_{end}" for end in lists.ENDS)
_LEVELS = *lists.FAMILIES, "ipv4_map"
TABLES = frozenset(["blocking", *(f"{each}.{level}" for each in _CONTROLS for level in _LEVELS)])


class Blocks:
    """An address that is in both the old list and the new one is blocked throughout a change."""

    def __init__(self, connection: Connection, tables: Tables) -> None:
        self._connection, self._tables = connection, tables
        self._installed: AddressList | None = None  # unless the switch has to be asked

    def forget(self) -> None:
        self._installed = None

    def install(self, addresses: AddressList) -> None:
        installed, self._installed = self._installed, None
        if installed is None:
            parts = _differences(AddressList.of(), addresses)
            self._rewrite(self._read(), self._rows(row for _, new in parts for row in new))
        else:
            for old, new in _gathered(_differences(installed, addresses)):
                self._rewrite(self._rows(old), self._rows(new))
        self._installed = addresses

    def _rows(self, entries: Iterable[Entry]) -> Bank:
        """The destinations' tables get the very rows of the sources'."""
        bank = self._tables.bank(entries)
        return bank | {
            name.replace(_CONTROLS[0], _CONTROLS[1]): rows for name, rows in bank.items()
        }

    def _read(self) -> Bank:
        found: Bank = {}
        for table in map(self._tables.by_name.__getitem__, TABLES):
            every = p4r.Entity(table_entry=p4r.TableEntry(table_id=table.id))
            for entity in self._connection.read(p4r.ReadRequest(entities=[every])):
                _, key, call = table.decode(entity.table_entry)
                found.setdefault(table.name, {})[key] = call
        return found

    def _rewrite(self, old: Bank, new: Bank) -> None:
        for request in self._tables.changes(0, old, new, deletes_last=True):
            self._connection.write(request)


def _differences(old: AddressList, new: AddressList) -> Iterator[tuple[list[Entry], list[Entry]]]:
    mark = [entry("blocking", {}, "look_for_blocks")]
    yield mark * bool(old), mark * bool(new)
    yield from lists.differences(_CONTROLS[0], old, new)


def _gathered(
    parts: Iterable[tuple[list[Entry], list[Entry]]],
) -> Iterator[tuple[list[Entry], list[Entry]]]:
    """Enough for a request at a time."""
    old: list[Entry] = []
    new: list[Entry] = []
    for before, after in parts:
        old += before
        new += after
        if len(old) + len(new) >= UPDATES_PER_REQUEST:
            yield old, new
            old, new = [], []
    yield old, new

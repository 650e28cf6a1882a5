"""Keeps the broker's tables of blocked addresses equal to a list. They have no bank."""

from itertools import pairwise

from mobius._shared.messages import p4r
from mobius.compiler.tna.lists import CAPACITIES, blocked_entries
from mobius.errors import MobiusError
from mobius.policy.lists import AddressList
from mobius.runtime.connection import Connection
from mobius.runtime.tables import Bank, Tables


class TofinoBlocks:
    """An address that is in both the old list and the new one is blocked throughout a change,
    unless a table is too full to hold both."""

    def __init__(self, connection: Connection, tables: Tables) -> None:
        self._connection, self._tables = connection, tables
        self._own = [table for name, table in tables.by_name.items() if name.startswith("blocked_")]
        self._installed: Bank | None = None  # unless the switch has to be asked

    def forget(self) -> None:
        self._installed = None

    def install(self, addresses: AddressList) -> None:
        if len(addresses) and not self._own:
            raise MobiusError("Tofino's searcher has no tables for blocked addresses")
        wanted = self._tables.bank(blocked_entries(addresses))
        installed = self._read() if self._installed is None else self._installed
        for name, rows in wanted.items():
            if len(rows) > CAPACITIES[name]:
                needs = f"{len(rows):,} entries in {name}, which holds {CAPACITIES[name]:,}"
                raise MobiusError(f"the blocked addresses need {needs}")
        # Where old and new rows do not fit together, the old must go first.
        has_room = all(
            len(rows.keys() | installed.get(name, {}).keys()) <= CAPACITIES[name]
            for name, rows in wanted.items()
        )
        both = {name: installed.get(name, {}) | wanted.get(name, {}) for name in installed | wanted}
        steps = [installed, both, wanted] if has_room else [installed, wanted]
        self._installed = None
        for old, new in pairwise(steps):
            for request in self._tables.changes(0, old, new):
                self._connection.write(request)
        self._installed = wanted

    def _read(self) -> Bank:
        found: Bank = {}
        for table in self._own:
            every = p4r.Entity(table_entry=p4r.TableEntry(table_id=table.id))
            for entity in self._connection.read(p4r.ReadRequest(entities=[every])):
                _, key, call = table.decode(entity.table_entry)
                found.setdefault(table.name, {})[key] = call
        return found

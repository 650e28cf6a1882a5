"""Installs programs in one switch, each as a whole or not at all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from mobius._shared.messages import p4r
from mobius.compiler.entries import Entry
from mobius.compiler.program import Program
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.lists import AddressList
from mobius.runtime import blocks
from mobius.runtime.acl_events import AclEvents
from mobius.runtime.connection import Connection
from mobius.runtime.counters import Branches, Count, CounterArrays, branch_cells, rule_cells
from mobius.runtime.pipeline import Pipeline, v1model
from mobius.runtime.tables import Bank, Tables
from mobius.runtime.tofino_blocks import TofinoBlocks


@dataclass
class _Contents:
    """What the switch holds."""

    active: int = 0
    epoch: int = 0  # counts the changes; 0 until the first
    banks: list[Bank] = field(default_factory=lambda: [{}, {}])
    sessions: dict[int, int] = field(default_factory=dict)  # each one's port


class Controller:
    """Not thread-safe. After any failure it reads the switch again before the next change."""

    def __init__(self, connection: Connection, pipeline: Pipeline | None = None) -> None:
        self.connection = connection
        self.pipeline = pipeline or v1model()
        self.tables = Tables(self.pipeline.p4info, self.pipeline.is_chip)
        self.counters = CounterArrays(connection, self.pipeline)
        self.acl_events = AclEvents(connection, self.pipeline.p4info)
        keeper = TofinoBlocks if self.pipeline.is_chip else blocks.Blocks
        self._blocks: blocks.Blocks | TofinoBlocks = keeper(connection, self.tables)
        self.program: Program | None = None
        self._amended: Program | None = None
        self._contents: _Contents | None = None

    def install(self, program: Program) -> bool:
        """Fill the idle bank, and then make it the active one. False if nothing had to change."""
        wanted = self.tables.bank(program.target_entries)
        contents = self._take_contents()
        self._add_sessions(contents, program.sessions)
        changed = wanted != contents.banks[contents.active]
        if changed:
            idle = 1 - contents.active
            if contents.epoch:
                self.connection.exchange(b"")  # a packet may still be in the idle bank's chains
                self.counters.clear("rule_hits", rule_cells(idle, len(program.acl)))
                self.counters.clear("branches", branch_cells(idle, list(program.passes)))
            self._rewrite(contents, idle, wanted)
            contents.active, contents.epoch = idle, contents.epoch % (2**32 - 1) + 1
        self.acl_events.expect(contents.epoch, program.acl)
        if changed:
            self._activate(contents)
        self._contents, self.program, self._amended = contents, program, program
        return changed

    def block(self, addresses: AddressList) -> None:
        """Deny all packets from and to these addresses, in place of those that were blocked."""
        self._contents = self._take_contents()
        self._blocks.install(addresses)

    def amend(self, entries: Iterable[Entry], removed: Iterable[Entry] = ()) -> None:
        """Add, change or remove single entries of the running program. Only each one is atomic."""
        if self._amended and self._amended.profile.tna:
            self._amend_translated(self._amended, list(entries), list(removed))
            return
        contents = self._take_contents()
        wanted = dict(contents.banks[contents.active])
        for table, rows in self.tables.bank(removed).items():
            wanted[table] = {k: v for k, v in wanted.get(table, {}).items() if k not in rows}
        for table, rows in self.tables.bank(entries).items():
            wanted[table] = wanted.get(table, {}) | rows
        self._rewrite(contents, contents.active, {t: rows for t, rows in wanted.items() if rows})
        self._contents = contents

    def _amend_translated(self, program: Program, new: list[Entry], removed: list[Entry]) -> None:
        """One entry can decide many of the target's, so the whole program is translated again."""
        if new or removed:
            gone = {(e.table, e.match, e.priority) for e in new + removed}
            kept = [e for e in program.entries if (e.table, e.match, e.priority) not in gone]
            program = replace(program, entries=kept + new)
            contents = self._take_contents()
            self._rewrite(contents, contents.active, self.tables.bank(program.target_entries))
            self._contents, self._amended = contents, program

    @property
    def bank(self) -> int:
        """The active one. Its counters stay as they are until the second change from now."""
        return self._running()[1]

    def rule_hits(self) -> list[Count]:
        """Since the last change, by rule number. The first counts packets that matched none."""
        program, bank = self._running()
        return self.counters.read("rule_hits", rule_cells(bank, len(program.acl)))

    def branches(self) -> dict[int, Branches]:
        """Since the last change, by policy ID."""
        program, bank = self._running()
        counts = self.counters.read("branches", branch_cells(bank, list(program.passes)))
        return {
            policy: Branches(counts[2 * index].packets, counts[2 * index + 1].packets)
            for index, policy in enumerate(program.passes)
        }

    def _running(self) -> tuple[Program, int]:
        if self.program is None:
            raise MobiusError("no policy has been installed")
        return self.program, self._contents.active if self._contents else self._read_active()[0]

    def _take_contents(self) -> _Contents:
        """They count as unknown until the change that takes them has succeeded."""
        contents, self._contents = self._contents, None
        if contents:
            return contents
        if self.connection.cookie() != self.pipeline.cookie:
            self._blocks.forget()
            self.connection.set_pipeline(self.pipeline)
            return _Contents()
        contents = _Contents(*self._read_active())
        for table in self.tables.by_name.values():
            if table.banked and table.name not in blocks.TABLES:
                for entity in self._read(p4r.Entity(table_entry=p4r.TableEntry(table_id=table.id))):
                    bank, key, call = table.decode(entity.table_entry)
                    contents.banks[bank].setdefault(table.name, {})[key] = call
        every_session = p4r.Entity()
        every_session.packet_replication_engine_entry.clone_session_entry.SetInParent()
        for entity in self._read(every_session):
            session = entity.packet_replication_engine_entry.clone_session_entry
            ports = [replica.egress_port for replica in session.replicas]
            contents.sessions[session.session_id] = ports[0] if ports else constants.NO_PORT
        return contents

    def _read(self, entity: p4r.Entity) -> Iterable[p4r.Entity]:
        return self.connection.read(p4r.ReadRequest(entities=[entity]))

    def _active_entry(self) -> p4r.Entity:
        entry = p4r.TableEntry(table_id=self.tables.by_name["active"].id, is_default_action=True)
        return p4r.Entity(table_entry=entry)

    def _read_active(self) -> tuple[int, int]:
        for entity in self._read(self._active_entry()):
            if entity.table_entry.action.action.action_id:
                call = self.tables.by_name["active"].decode_call(entity.table_entry.action.action)
                return call[1][0], call[1][1]
        return 0, 0

    def _activate(self, contents: _Contents) -> None:
        entity = self._active_entry()
        call = "activate", (contents.active, contents.epoch)
        self.tables.by_name["active"].encode_call(entity.table_entry.action.action, call)
        update = p4r.Update(type=p4r.Update.MODIFY, entity=entity)
        self.connection.write(p4r.WriteRequest(updates=[update]))

    def _rewrite(self, contents: _Contents, bank: int, wanted: Bank) -> None:
        for request in self.tables.changes(bank, contents.banks[bank], wanted):
            self.connection.write(request)
        contents.banks[bank] = wanted

    def _add_sessions(self, contents: _Contents, sessions: Mapping[int, int]) -> None:
        """Both banks share them, so none is ever removed."""
        request = p4r.WriteRequest()
        for number, port in sorted(sessions.items()):
            if contents.sessions.get(number) != port:
                kind = p4r.Update.MODIFY if number in contents.sessions else p4r.Update.INSERT
                entity = request.updates.add(type=kind).entity
                session = entity.packet_replication_engine_entry.clone_session_entry
                session.session_id = number
                session.replicas.add(egress_port=port)
                contents.sessions[number] = port
        if request.updates:
            self.connection.write(request)

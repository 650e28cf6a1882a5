"""A switch's P4Runtime state, which takes only what the specification and the P4Info allow, and
of that only what the agent does. It shares no code with the controller."""

from collections import defaultdict
from typing import NamedTuple

import grpc
from finsy.proto import p4i, p4r

_Code = grpc.StatusCode
_KINDS = {
    p4i.MatchField.EXACT: "exact",
    p4i.MatchField.LPM: "lpm",
    p4i.MatchField.TERNARY: "ternary",
}
_HIGHEST_PRIORITY = 2**24 - 1


class Agent(NamedTuple):
    device_id: int
    needs_full_width: bool
    last_session: int
    lowest_mirrored_port: int


# By stratum/hal/lib/barefoot/, and by the p4lang/PI of 4546038 that bf_switchd is built with.
AGENTS = {"stratum": Agent(1, False, 1015, 1), "bf_switchd": Agent(0, True, 511, 0)}


class Refusal(Exception):
    def __init__(self, message, code=_Code.INVALID_ARGUMENT):
        super().__init__(message)
        self.code = code


def _need(condition, message, code=_Code.INVALID_ARGUMENT):
    if not condition:
        raise Refusal(message, code)


def _number(agent, data, width, what):
    _need(data, f"{what} is empty")
    is_full = len(data) == (width + 7) // 8
    _need(is_full or not agent.needs_full_width, f"{what} is not at its full width")
    value = int.from_bytes(data)
    _need(value >> width == 0, f"{what} is wider than {width} bits", _Code.OUT_OF_RANGE)
    return value


class Checker:
    """`array_reads` counts how often Stratum would have read a counter array from the chip."""

    def __init__(self, p4info, agent):
        self.agent, self.array_reads = AGENTS[agent], 0
        self.tables = {table.preamble.id: table for table in p4info.tables}
        self.actions = {action.preamble.id: action for action in p4info.actions}
        self.counters = {counter.preamble.id: counter for counter in p4info.counters}
        self.rows = {table.preamble.alias: {} for table in p4info.tables}
        self.defaults, self.sessions = {}, {}
        self.counts = {counter.preamble.alias: {} for counter in p4info.counters}
        self._sizes = {counter.preamble.alias: counter.size for counter in p4info.counters}
        self._by_mask = {}

    def write(self, update):
        _need(update.type != p4r.Update.UNSPECIFIED, "the update has no type")
        match update.entity.WhichOneof("entity"):
            case "table_entry":
                self._write_row(update.type, update.entity.table_entry)
            case "counter_entry":
                _need(update.type == p4r.Update.MODIFY, "a counter can only be modified")
                cell = update.entity.counter_entry
                self._cells(cell)[cell.index.index] = cell.data.packet_count, cell.data.byte_count
            case "packet_replication_engine_entry":
                entry = update.entity.packet_replication_engine_entry.clone_session_entry
                self._write_session(update.type, entry)
            case other:
                raise Refusal(f"a {other} cannot be written", _Code.UNIMPLEMENTED)

    def read(self, entity):
        match entity.WhichOneof("entity"):
            case "table_entry":
                name = self._table(entity.table_entry).preamble.alias
                if entity.table_entry.is_default_action:
                    rows = [self.defaults[name]] if name in self.defaults else []
                else:
                    rows = self.rows[name].values()
                return [p4r.Entity(table_entry=entry) for entry, _ in rows]
            case "counter_entry":
                self.array_reads += 1
                return list(self._read_cells(entity.counter_entry))
            case "packet_replication_engine_entry":
                return [
                    p4r.Entity(packet_replication_engine_entry={"clone_session_entry": session})
                    for session in self.sessions.values()
                ]
            case other:
                raise Refusal(f"a {other} cannot be read", _Code.UNIMPLEMENTED)

    def _read_cells(self, asked):
        counts, whole = self._cells(asked), range(self.counters[asked.counter_id].size)
        for index in [asked.index.index] if asked.HasField("index") else whole:
            entity = p4r.Entity()
            cell = entity.counter_entry
            cell.counter_id, cell.index.index = asked.counter_id, index
            cell.data.packet_count, cell.data.byte_count = counts.get(index, (0, 0))
            yield entity

    def _table(self, entry):
        _need(entry.table_id in self.tables, f"no table has the ID {entry.table_id}")
        return self.tables[entry.table_id]

    def _cells(self, cell):
        _need(cell.counter_id in self.counters, f"no counter has the ID {cell.counter_id}")
        counter = self.counters[cell.counter_id]
        name = counter.preamble.alias
        _need(0 <= cell.index.index < counter.size, f"{name} ends earlier", _Code.OUT_OF_RANGE)
        return self.counts[name]

    def _write_row(self, kind, entry):
        table = self._table(entry)
        name, kept = table.preamble.alias, p4r.TableEntry()
        kept.CopyFrom(entry)
        _need(not table.is_const_table, f"{name} is constant", _Code.PERMISSION_DENIED)
        if entry.is_default_action:
            _need(kind == p4r.Update.MODIFY, "a default action can only be modified")
            _need(not entry.match and not entry.priority, "a default action has no key")
            _need(not table.const_default_action_id, f"the default of {name} is constant")
            self.defaults[name] = kept, self._call(table, entry, p4i.ActionRef.TABLE_ONLY)
            return
        _need(table.match_fields, f"{name} has no key, and so no entries")
        rows, key = self.rows[name], self._key(table, entry)
        self._by_mask.pop(name, None)
        if kind == p4r.Update.INSERT:
            _need(key not in rows, f"{name} has that entry", _Code.ALREADY_EXISTS)
            _need(len(rows) < table.size, f"{name} is full", _Code.RESOURCE_EXHAUSTED)
        else:
            _need(key in rows, f"{name} has no such entry", _Code.NOT_FOUND)
        if kind == p4r.Update.DELETE:
            del rows[key]
        else:
            rows[key] = kept, self._call(table, entry, p4i.ActionRef.DEFAULT_ONLY)

    def _key(self, table, entry):
        """Values, masks and a rank by which the best match is the highest."""
        given = {match.field_id: match for match in entry.match}
        _need(len(given) == len(entry.match), "a field is given twice")
        pairs = [
            _field(self.agent, field, given.pop(field.id, None)) for field in table.match_fields
        ]
        _need(not given, f"{table.preamble.alias} has no field with the ID {[*given]}")
        if any(field.match_type == p4i.MatchField.TERNARY for field in table.match_fields):
            _need(0 < entry.priority <= _HIGHEST_PRIORITY, "the entry needs a priority")
        else:
            _need(entry.priority == 0, f"{table.preamble.alias} takes no priority")
        values, masks = zip(*pairs, strict=True)
        return values, masks, entry.priority or sum(mask.bit_count() for mask in masks)

    def _call(self, table, entry, forbidden_scope):
        call = entry.action.action
        scopes = {ref.id: ref.scope for ref in table.action_refs}
        allowed = scopes.get(call.action_id, forbidden_scope) != forbidden_scope
        _need(allowed, f"{table.preamble.alias} cannot have the action {call.action_id} there")
        action = self.actions[call.action_id]
        name = action.preamble.name.rpartition(".")[2]
        given = {parameter.param_id: parameter.value for parameter in call.params}
        expected = sorted(parameter.id for parameter in action.params)
        _need(sorted(p.param_id for p in call.params) == expected, f"{name} has other parameters")
        return name, {
            p.name: _number(self.agent, given[p.id], p.bitwidth, p.name) for p in action.params
        }

    def _write_session(self, kind, session):
        number = session.session_id
        _need(0 < number <= self.agent.last_session, f"there is no session {number}")
        if kind == p4r.Update.INSERT:
            _need(number not in self.sessions, "the session exists", _Code.ALREADY_EXISTS)
        else:
            _need(number in self.sessions, "there is no such session", _Code.NOT_FOUND)
        if kind == p4r.Update.DELETE:
            del self.sessions[number]
            return
        _need(len(session.replicas) == 1, "a session has one replica")
        replica = session.replicas[0]
        ports = range(self.agent.lowest_mirrored_port, 512)
        _need(replica.egress_port in ports and not replica.instance, "the replica is not valid")
        self.sessions[number] = p4r.CloneSessionEntry.FromString(session.SerializeToString())

    # For the interpreter.

    def find(self, name, key):
        if name not in self._by_mask:
            self._by_mask[name] = defaultdict(dict)
            for (values, masks, rank), (_, call) in sorted(
                self.rows[name].items(), key=lambda row: row[0][2]
            ):
                self._by_mask[name][masks][values] = rank, call
        best, call = -1, self.defaults.get(name, (None, None))[1]
        for masks, rows in self._by_mask[name].items():
            found = rows.get(tuple(map(int.__and__, key, masks)))
            if found and found[0] > best:
                best, call = found
        return call

    def count(self, name, index, size):
        assert index < self._sizes[name]
        packets, total = self.counts[name].get(index, (0, 0))
        self.counts[name][index] = packets + 1, total + size


def _field(agent, field, match):
    kind, width = _KINDS[field.match_type], field.bitwidth
    if match is None:
        _need(kind != "exact", f"{field.name} is missing")
        return 0, 0
    _need(match.WhichOneof("field_match_type") == kind, f"{field.name} is matched as {kind}")
    value = _number(agent, getattr(match, kind).value, width, field.name)
    mask = (1 << width) - 1
    if kind == "lpm":
        _need(match.lpm.prefix_len <= width, f"the prefix of {field.name} is too long")
        mask &= ~(mask >> match.lpm.prefix_len)
    elif kind == "ternary":
        mask = _number(agent, match.ternary.mask, width, f"the mask of {field.name}")
    _need(mask, f"{field.name} matches anything, and so must be left out")
    _need(value & ~mask == 0, f"{field.name} has bits outside its mask")
    return value, mask

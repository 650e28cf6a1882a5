"""The embedded switch's own test programs, and P4Runtime messages for them by name."""

from functools import cache
from pathlib import Path

import pytest
from finsy.proto import p4i, p4r, rpc_code
from google.protobuf import text_format

from mobius._shared.batch import Record, pack, unpack
from mobius.embedded import EmbeddedSwitch, WriteError
from mobius.embedded.status import encode

DIRECTORY = Path(__file__).parents[1] / "embedded" / "programs"
CPU_PORT = 510
QUEUES = 2
INSERT, MODIFY, DELETE = p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE


def _named(items, name):
    (item,) = (each for each in items if f".{each.preamble.name}".endswith(f".{name}"))
    return item


class Program:
    def __init__(self, name):
        self.json = (DIRECTORY / f"{name}.json").read_bytes()
        self.p4info = text_format.Parse((DIRECTORY / f"{name}.txtpb").read_text(), p4i.P4Info())

    def id(self, kind, name):
        return _named(getattr(self.p4info, kind), name).preamble.id

    def entry(self, table, key=(), action=None, *arguments, **others):
        """Each item of `key` is a value, a pair (with a length, mask or end), or None for any."""
        info = _named(self.p4info.tables, table)
        entry = p4r.TableEntry(table_id=info.preamble.id, **others)
        for field, value in zip(info.match_fields, key, strict=False):
            if value is None:
                continue
            kind = field.MatchType.Name(field.match_type).lower()
            body = getattr(entry.match.add(field_id=field.id), kind)
            numbers = value if isinstance(value, tuple) else (value,)
            for part, number in zip(body.DESCRIPTOR.fields, numbers, strict=True):
                setattr(body, part.name, number if part.name == "prefix_len" else encode(number))
        if action:
            allowed = {ref.id for ref in info.action_refs}
            chosen = _named((a for a in self.p4info.actions if a.preamble.id in allowed), action)
            entry.action.action.action_id = chosen.preamble.id
            for param, number in zip(chosen.params, arguments, strict=False):
                entry.action.action.params.add(param_id=param.id, value=encode(number))
        return p4r.Entity(table_entry=entry)

    def switch(self):
        switch = EmbeddedSwitch(cpu_port=CPU_PORT, priority_queues=QUEUES)
        switch.set_pipeline(self.p4info, self.json)
        return switch


program = cache(Program)


def replicas(kind, number, *instances, port=CPU_PORT):
    """A `multicast_group` or a `clone_session`."""
    entity = p4r.Entity()
    entry = getattr(entity.packet_replication_engine_entry, f"{kind}_entry")
    setattr(entry, "session_id" if kind == "clone_session" else "multicast_group_id", number)
    for instance in instances:
        entry.replicas.add(port=encode(port), instance=instance)
    return entity


def request(entities, kind=INSERT):
    return p4r.WriteRequest(updates=[p4r.Update(type=kind, entity=each) for each in entities])


def codes(switch, entities, kind=INSERT):
    """Of a write that must fail."""
    with pytest.raises(WriteError) as caught:
        switch.write(request(entities, kind))
    return [rpc_code.Code.Name(error.canonical_code) for error in caught.value.errors]


def read(switch, *entities):
    return list(switch.read(p4r.ReadRequest(entities=entities)))


def answers(switch, frame):
    return [record.frame for record in unpack(switch.process(pack([Record(CPU_PORT, frame)])))]

"""An ACL as one TCAM for each address family."""

from collections.abc import Iterator, Mapping, Sequence

from mobius.compiler.entries import Entry, Key, entry, next_code, pair
from mobius.compiler.profile import Profile
from mobius.compiler.tna.lists import Bits, list_bits, lists_key
from mobius.compiler.tna.masks import masked, port_keys
from mobius.compiler.unreadable import inspected
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna
from mobius.policy.fields import EVERY_PORT
from mobius.policy.match import Condition
from mobius.policy.model import AclRule

TABLES = ("ipv4_acl", "ipv6_acl")
_NO_RULE_RANK = 1  # of the row for packets that match no rule
_UNREADABLE_RANK = 1 << 16  # above every rule's
_DENY = next_code(constants.NEXT_DENY)
_OF_EVERY_FRAGMENT = "source", "destination", "protocol", "lists"
_HIGH_PORTS = tna.FIRST_HIGH_PORT, 65535


def flat_entries(
    rules: Sequence[AclRule], answers: Sequence[dict[str, int]], capacities: Mapping[str, int]
) -> Iterator[Entry]:
    sizes = {table: capacities[table] + capacities.get(f"{table}_rest", 0) for table in TABLES}
    room = {table: size - 1 for table, size in sizes.items()}
    bits = list_bits(rules)
    for index, (rule, answer) in enumerate(zip(rules, answers, strict=True)):
        for table, match in _rows(rule.condition, bits):
            room[table] -= 1
            if room[table] < 0:
                message = f"the ACL does not fit: the {sizes[table]:,} rows of {table} end here"
                raise MobiusError(message, rule.location)
            yield entry(table, match, "answer", _NO_RULE_RANK + len(rules) - index, **answer)


def entries(tables: Mapping[str, Sequence[Entry]], profile: Profile) -> Iterator[Entry]:
    """The rules' rows, with those for packets that no rule can match."""
    rows = [row for table in TABLES for row in tables[table]]
    for settings in (dict(row.arguments) for row in tables["settings"]):
        no_rule = {"rule": 0, "next": settings["start"], "service": 0, "plugin": settings["plugin"]}
        rows += [entry(t, {}, "answer", _NO_RULE_RANK, priority=0, **no_rule) for t in TABLES]
    for denial in tables["unreadable_frames"]:
        yield from (denial, denial._replace(table="foreign_frames"))
        rows += _unreadable_rows(denial)
    for table in TABLES:
        own = sorted((row for row in rows if row.table == table), key=lambda row: -row.priority)
        room = profile.capacities[table] if f"{table}_rest" in profile.capacities else len(own)
        yield from own[:room]
        yield from (row._replace(table=f"{table}_rest") for row in own[room:])


def _unreadable_rows(denial: Entry) -> Iterator[Entry]:
    """For IP whose headers the parser gave up on."""
    answer = dict(denial.arguments, next=_DENY, service=0, plugin=0, priority=0)
    for table in TABLES:
        match = {"port_traits": (tna.UNREADABLE, tna.UNREADABLE)}
        yield entry(table, match, "answer", _UNREADABLE_RANK, **answer)


def fragment_entries(rows: Sequence[Entry], out: int) -> Iterator[Entry]:
    """Each row that permits by ports, once more for later fragments."""
    first: dict[tuple[str, tuple[tuple[str, Key], ...]], Entry] = {}
    for row in rows:
        answer, keys = dict(row.arguments), dict(row.match)
        if answer["next"] != _DENY and pair(row, "port_traits")[0] & tna.HAS_PORTS:
            match = {name: keys[name] for name in _OF_EVERY_FRAGMENT if name in keys}
            match["port_traits"] = tna.LATER_FRAGMENT, tna.LATER_FRAGMENT
            made = entry(row.table, match, "answer", row.priority, **inspected(answer, out))
            first.setdefault((made.table, made.match), made)
    return iter(first.values())


def _rows(condition: Condition, bits: Bits) -> Iterator[tuple[str, dict[str, Key]]]:
    for source, destination in condition.address_pairs():
        width = 128 if source.ipv6 else 32
        for test in condition.transport_tests():
            traits = tna.HAS_PORTS if test.needs_ports else 0
            sources, destinations = test.source_ports, test.destination_ports
            if sources == _HIGH_PORTS:
                traits, sources = traits | tna.HIGH_SOURCE, EVERY_PORT[0]
            if destinations == _HIGH_PORTS:
                traits, destinations = traits | tna.HIGH_DESTINATION, EVERY_PORT[0]
            match: dict[str, Key] = {
                "source": masked(source.value >> 128 - width, source.length, width),
                "destination": masked(destination.value >> 128 - width, destination.length, width),
                "protocol": test.protocol,
                "port_traits": (traits, traits),
            }
            for details in test.details:
                match["lists"] = lists_key(details, bits)
            for ports in port_keys(sources, destinations):
                yield TABLES[source.ipv6], match | ports

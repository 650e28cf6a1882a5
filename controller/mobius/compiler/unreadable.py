"""What an ACL does with packets that lack the fields it tests: later fragments, and frames that
the switch cannot parse."""

from collections.abc import Iterator, Sequence

from mobius.compiler.entries import Entry, Key, entry, next_code, pair
from mobius.pipeline import constants
from mobius.policy.fields import ANY_FLAGS, EVERY_ADDRESS
from mobius.policy.match import Condition, TransportTest
from mobius.policy.model import AclRule, Definition, Verdict
from mobius.policy.wellknown import PROTOCOLS

_COULD_BE = {
    (PROTOCOLS["tcp"], 0xFF): constants.COULD_BE_TCP,
    (PROTOCOLS["udp"], 0xFF): constants.COULD_BE_UDP,
    (PROTOCOLS["sctp"], 0xFF): constants.COULD_BE_SCTP,
}
_DENY = next_code(constants.NEXT_DENY)
_OF_EVERY_FRAGMENT = (
    *("tests", "ingress_port", "egress_port", "vlan"),
    *("source_lists", "destination_lists", "extensions"),
)


def final_deny(definition: Definition) -> int | None:
    """The number of the rule that denies all the rest of IPv4 or IPv6; 0 if `start` does."""
    for number, rule in enumerate(definition.acl, 1):
        if rule.next is Verdict.DROP and _matches_a_family(rule.condition):
            return number
    return 0 if definition.start is Verdict.DROP else None


def unreadable_entries(definition: Definition) -> Iterator[Entry]:
    if (rule := final_deny(definition)) is not None:
        yield entry("unreadable_frames", {}, "deny", rule=rule)
    for number, each in enumerate(definition.acl, 1):
        if each.next is Verdict.DROP and each.condition.tcp_flags != ANY_FLAGS:
            yield entry("hidden_flags", {}, "deny", rule=number)
            break


def fragment_entries(classifier: Sequence[Entry], out: int) -> Iterator[Entry]:
    """The classifier's tests that permit, without what only a first fragment shows."""
    first: dict[tuple[str, tuple[tuple[str, Key], ...]], Entry] = {}
    for row in classifier:
        way, _, level = row.table.partition(".")
        if not level.endswith("tests") or dict(row.arguments)["next"] == _DENY:
            continue
        match = dict(row.match)
        kept = {key: match[key] for key in _OF_EVERY_FRAGMENT if key in match}
        could_be = constants.COULD_BE_ANYTHING  # if its protocol is known, the test has been tried
        if pair(row, "has_ports")[0]:
            could_be = _COULD_BE.get(pair(row, "protocol"), constants.COULD_HAVE_PORTS)
        ways = [kept | {"could_be": (could_be, could_be)}]
        if not pair(row, "has_ports")[0] and match.keys() & {"has_flags", "has_icmp", "state"}:
            ways.append(kept | {"protocol": match["protocol"]})
        for keys in ways:
            key = way, tuple(keys.items())
            if key not in first or row.priority > first[key].priority:
                first[key] = row
    for (way, fields), row in first.items():
        answer = inspected(dict(row.arguments), out)
        yield entry(f"{way}.fragments", dict(fields), "permit", row.priority, **answer)


def denies_fragments(definition: Definition) -> bool:
    return definition.start is Verdict.DROP or any(map(_denies_without_ports, definition.acl))


def inspected(answer: dict[str, int], out: int) -> dict[str, int]:
    """A rule with ports shunts no later fragment, which may be of another rule's datagram."""
    return answer | {"next": out} if answer["next"] == next_code(constants.NEXT_SHUNT) else answer


def _matches_a_family(condition: Condition) -> bool:
    anything = TransportTest((0, 0), (0, 65535), (0, 65535))
    return anything in condition.transport_tests() and any(
        family in condition.sources and family in condition.destinations for family in EVERY_ADDRESS
    )


def _denies_without_ports(rule: AclRule) -> bool:
    return rule.next is Verdict.DROP and not all(
        test.needs_ports for test in rule.condition.transport_tests()
    )

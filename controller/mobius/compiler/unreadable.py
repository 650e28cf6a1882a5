"""What an ACL does with packets that lack the fields it tests: later fragments, and frames that
the switch cannot parse."""

from collections.abc import Iterator, Sequence

from mobius.compiler.entries import Entry, Key, entry, next_code, pair
from mobius.pipeline import constants
from mobius.policy.match import EVERY_ADDRESS, PROTOCOLS, Condition, TransportTest
from mobius.policy.model import AclRule, Definition, Verdict

_COULD_BE = {
    (PROTOCOLS["tcp"], 0xFF): constants.COULD_BE_TCP,
    (PROTOCOLS["udp"], 0xFF): constants.COULD_BE_UDP,
    (PROTOCOLS["sctp"], 0xFF): constants.COULD_BE_SCTP,
}


def final_deny(definition: Definition) -> int | None:
    """The number of the rule that denies all the rest of IPv4 or IPv6; 0 if `start` does."""
    for number, rule in enumerate(definition.acl, 1):
        if rule.next is Verdict.DROP and _matches_a_family(rule.condition):
            return number
    return 0 if definition.start is Verdict.DROP else None


def unreadable_entries(definition: Definition) -> Iterator[Entry]:
    if (rule := final_deny(definition)) is not None:
        yield entry("unreadable_frames", {}, "deny", rule=rule)


def fragment_entries(classifier: Sequence[Entry], out: int) -> Iterator[Entry]:
    """The classifier's tests that permit, without their ports."""
    first: dict[tuple[str, Key, int], Entry] = {}
    for row in classifier:
        way, _, level = row.table.partition(".")
        if level != "tests" or dict(row.arguments)["next"] == next_code(constants.NEXT_DENY):
            continue
        could_be = constants.COULD_BE_ANYTHING  # if its protocol is known, the test has been tried
        if pair(row, "has_ports")[0]:
            could_be = _COULD_BE.get(pair(row, "protocol"), constants.COULD_HAVE_PORTS)
        key = way, dict(row.match)["tests"], could_be
        if key not in first or row.priority > first[key].priority:
            first[key] = row
    for (way, tests, could_be), row in first.items():
        match = {"tests": tests, "could_be": (could_be, could_be)}
        answer = inspected(dict(row.arguments), out)
        yield entry(f"{way}.fragments", match, "permit", row.priority, **answer)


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

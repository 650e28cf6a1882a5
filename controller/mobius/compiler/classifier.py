"""An ACL as the three levels of hierarchical prefix search.

A longest-prefix lookup cannot back up, so each prefix also holds the rules of the prefixes above
it. That copying explodes when wide rules sit above many narrow ones, so the rules are first split
four ways that keep the two apart. Equal lists and equal subtrees are stored once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mobius.compiler.entries import Entry, Key, entry
from mobius.compiler.lists import ListBits
from mobius.compiler.profile import Profile
from mobius.compiler.tna.acl import flat_entries
from mobius.compiler.ways import Pair, Prefixes, by_width, choices
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.addresses import Prefix
from mobius.policy.match import Details, TransportTest
from mobius.policy.model import AclRule

LEVELS = ("sources", "destinations", "tests")
MAX_COMBINATIONS = 500_000
_DETAILED = "detailed_tests"


class _Node(NamedTuple):
    rule: int  # from 1
    test: TransportTest


_Tree = defaultdict[Prefix, dict[Prefix, list[_Node]]]


@dataclass(frozen=True)
class Classifier:
    entries: list[Entry]
    ways: int  # a bit for each way in use
    longest_list: int  # 0 on a target that has no levels

    def level_sizes(self) -> dict[str, int]:
        sizes = Counter(e.table.rpartition(".")[2] for e in self.entries)
        sizes += Counter(tests=sizes.pop(_DETAILED, 0))
        return {level: sizes[level] for level in LEVELS} if self.ways or not sizes else dict(sizes)


def compile_acl(
    rules: Sequence[AclRule], answer: Callable[[AclRule], dict[str, int]], profile: Profile
) -> Classifier:
    """`answer` gives the arguments of a rule's action, other than its number."""
    _check(rules, profile.acl_rules)
    answers = [{"rule": number, **answer(rule)} for number, rule in enumerate(rules, 1)]
    if profile.tna:
        return Classifier(list(flat_entries(rules, answers, profile.capacities)), 0, 0)
    nodes = _nodes(rules)
    refusals = []
    for ways in choices({pair: len(tests) for pair, tests in nodes.items()}):
        try:
            return _build(_split(nodes, ways), rules, answers, profile)
        except MobiusError as error:
            refusals.append(MobiusError(error.message, error.location))  # frees the entries
    raise refusals[0]


def _build(
    trees: Mapping[int, _Tree],
    rules: Sequence[AclRule],
    answers: list[dict[str, int]],
    profile: Profile,
) -> Classifier:
    entries: list[Entry] = []
    ways = longest = 0
    bits = ListBits(rules)
    for number, tree in sorted(trees.items()):
        way = _Way(f"way{number}", rules, answers, profile, bits)
        way.build(tree)
        entries += way.entries
        ways |= 1 << number
        longest = max(longest, *map(len, way.lists))
    return Classifier(entries, ways, longest)


def shadowed(rules: Sequence[AclRule]) -> dict[int, int]:
    """Rules that can never match, each with an earlier rule that hides it. Numbers are from 1.

    It finds a rule whose every combination lies inside one combination of an earlier rule.
    """
    by_pair = _nodes(rules)
    trees = [
        Prefixes({source: Prefixes(under) for source, under in tree.items()})
        for tree in _split(by_pair, by_width(by_pair)).values()
    ]
    hidden = {}
    for number, rule in enumerate(rules, 1):
        hider = 0
        for source, destination in rule.condition.address_pairs():
            wider = [
                nodes
                for tree in trees
                for under in tree.covering(source)
                for nodes in under.covering(destination)
            ]
            hiders = [_hider(wider, number, test) for test in rule.condition.transport_tests()]
            if not all(hiders):
                break
            hider = max(hider, *hiders)
        else:
            hidden[number] = hider
    return hidden


def _hider(lists: Iterable[list[_Node]], number: int, test: TransportTest) -> int:
    """The first rule before `number` that covers `test`, or 0. Each list is in the rules' order."""
    first = number
    for nodes in lists:
        for node in nodes:
            if node.rule >= first:
                break
            if node.test.covers(test):
                first = node.rule
    return first if first < number else 0


def transport_keys(test: TransportTest) -> dict[str, Key]:
    return {
        "protocol": test.protocol,
        "has_ports": (1, 1) if test.needs_ports else (0, 0),
        "source_port": test.source_ports,
        "destination_port": test.destination_ports,
    }


def _detail_keys(details: Details, bits: ListBits) -> dict[str, Key]:
    keys: dict[str, Key] = {
        "ingress_port": details.ingress_ports,
        "egress_port": details.egress_ports,
        "vlan": details.vlans,
        "extensions": details.extensions,
        **bits.keys(details.source_list, details.destination_list),
    }
    if details.tcp_flags[1]:
        keys |= {"has_flags": (1, 1), "tcp_flags": details.tcp_flags}
    if details.icmp:
        keys |= {"has_icmp": (1, 1), "icmp": (details.icmp[0], details.icmp[1])}
    if details.refused_states:
        keys["state"] = 0, details.refused_states | constants.STATE_UNKNOWN
    return keys


def _check(rules: Sequence[AclRule], most: int) -> None:
    names: set[str] = set()
    combinations = 0
    for number, rule in enumerate(rules, 1):
        combinations += rule.condition.combinations
        if number > most:
            problem = f"more than {most:,} ACL rules"
        elif combinations > MAX_COMBINATIONS:
            problem = f"the ACL's lists multiply to more than {MAX_COMBINATIONS:,} combinations"
        elif not 0 <= rule.priority < constants.PRIORITIES:
            problem = f"a priority is from 0 to {constants.PRIORITIES - 1}"
        elif rule.name in names:
            problem = f"another ACL rule is named '{rule.name}'"
        else:
            names.update([rule.name] if rule.name else [])
            continue
        raise MobiusError(problem, rule.location)


def _nodes(rules: Sequence[AclRule]) -> dict[Pair, list[_Node]]:
    by_pair: defaultdict[Pair, list[_Node]] = defaultdict(list)
    for number, rule in enumerate(rules, 1):
        nodes = [_Node(number, test) for test in rule.condition.transport_tests()]
        for source, destination in rule.condition.address_pairs():
            by_pair[Pair(source, destination)] += nodes
    return by_pair


def _split(nodes: Mapping[Pair, list[_Node]], ways: Mapping[Pair, int]) -> dict[int, _Tree]:
    trees: dict[int, _Tree] = defaultdict(lambda: defaultdict(dict))
    for pair, way in ways.items():
        trees[way][pair.source][pair.destination] = nodes[pair]
    return trees


def _reachable(nodes: Iterable[_Node]) -> tuple[_Node, ...]:
    kept: list[_Node] = []
    broad: list[TransportTest] = []  # a test of one protocol and port hides only its equal
    seen: set[TransportTest] = set()
    for node in sorted(nodes):
        test = node.test
        if test in seen or any(earlier.covers(test) for earlier in broad):
            continue
        kept.append(node)
        seen.add(test)
        if test.destination_ports[0] != test.destination_ports[1] and len(broad) < 64:
            broad.append(test)
    return tuple(kept)


class _Way:
    def __init__(
        self,
        name: str,
        rules: Sequence[AclRule],
        answers: list[dict[str, int]],
        profile: Profile,
        bits: ListBits,
    ) -> None:
        self.name = name
        self.rules = rules
        self.answers = answers
        self.bits = bits
        self.room = {t: profile.capacities[f"{name}.{t}"] for t in (*LEVELS, _DETAILED)}
        self.entries: list[Entry] = []
        self.lists: dict[tuple[_Node, ...], int] = {}
        self.subtrees: dict[frozenset[tuple[Prefix, int]], int] = {}
        self.first_rules: dict[int, int] = {}  # of each list

    def build(self, tree: _Tree) -> None:
        sources = Prefixes(tree)
        for source, own in tree.items():
            self.rule = next(iter(own.values()))[0].rule
            inherited: defaultdict[Prefix, list[_Node]] = defaultdict(list)
            for under in sources.covering(source):
                for destination, nodes in under.items():
                    inherited[destination] += nodes
            match: dict[str, Key] = {"ipv6": source.ipv6, "address": (source.value, source.length)}
            first = min(
                nodes[0].rule for under in sources.covering(source) for nodes in under.values()
            )
            self.add("sources", match, "under_source", node=self.subtree(inherited), first=first)

    def subtree(self, under: Mapping[Prefix, list[_Node]]) -> int:
        destinations = Prefixes(under)
        lists = frozenset(
            (prefix, self.test_list(n for nodes in destinations.covering(prefix) for n in nodes))
            for prefix in under
        )
        if lists not in self.subtrees:
            node = self.subtrees[lists] = len(self.subtrees) + 1
            for prefix, tests in sorted(lists):
                match: dict[str, Key] = {"node": node, "address": (prefix.value, prefix.length)}
                self.add(
                    "destinations",
                    match,
                    "under_destination",
                    tests=tests,
                    first=self.first_rules[tests],
                )
        return self.subtrees[lists]

    def test_list(self, candidates: Iterable[_Node]) -> int:
        nodes = _reachable(candidates)
        if nodes not in self.lists:
            is_detailed = any(node.test.details for node in nodes)
            number = self.lists[nodes] = (
                len(self.lists) + 1 + is_detailed * constants.DETAILED_LISTS
            )
            self.first_rules[number] = nodes[0].rule
            level = _DETAILED if is_detailed else "tests"
            for index, (rule, test) in enumerate(nodes):
                match = {"tests": number, **transport_keys(test)}
                for details in test.details:
                    match |= _detail_keys(details, self.bits)
                self.add(level, match, "answer", len(nodes) - index, **self.answers[rule - 1])
        return self.lists[nodes]

    def add(
        self, level: str, match: Mapping[str, Key], action: str, rank: int = 0, /, **arguments: int
    ) -> None:
        self.room[level] -= 1
        if self.room[level] < 0:
            name = level.replace("_", " ")
            message = f"the ACL does not fit: the classifier's table of {name} is full here"
            raise MobiusError(message, self.rules[self.rule - 1].location)
        self.entries.append(entry(f"{self.name}.{level}", match, action, rank, **arguments))

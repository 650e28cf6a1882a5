"""The output of `nft -j list ruleset`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mobius.errors import MobiusError
from mobius.firewalls import netfilter
from mobius.firewalls.model import (
    RATE_LIMIT,
    TRANSLATION,
    Action,
    Chain,
    Firewall,
    Options,
    Origin,
    Step,
    UnsupportedError,
    listed,
    stage,
)
from mobius.firewalls.nftables_matches import Matcher, spell
from mobius.firewalls.packets import (
    EVERYTHING,
    IPV4_PACKETS,
    IPV6_PACKETS,
    Packets,
    in_states,
    one,
    overlaps,
)
from mobius.policy.wellknown import TCP

TEXT_SIGN = re.compile(
    r"^\s*(table (\w+ )?\S+ \{|flush ruleset|add (table|chain|rule) |#!\S*/nft\b)", re.MULTILINE
)

_FAMILIES = {"ip": IPV4_PACKETS, "ip6": IPV6_PACKETS}
_VERDICTS = {
    "accept": Action.PERMIT,
    "drop": Action.DENY,
    "reject": Action.DENY,
    "return": Action.RETURN,
    "jump": Action.JUMP,
    "goto": Action.GOTO,
}
# A listing leaves out the test that each kind of rejection implies.
_REJECTED = {"tcp reset": Packets(protocol=one(TCP)), "icmp": IPV4_PACKETS, "icmpv6": IPV6_PACKETS}
_CONDITIONS = {"limit": RATE_LIMIT, "meter": RATE_LIMIT}
_EFFECTS = {
    "dnat": (Action.UNKNOWN, TRANSLATION),
    "redirect": (Action.UNKNOWN, TRANSLATION),
    "snat": (Action.OTHER, TRANSLATION),
    "masquerade": (Action.OTHER, TRANSLATION),
    "notrack": (Action.UNKNOWN, netfilter.NOT_TRACKED),
    "ct helper": (Action.PERMIT, netfilter.NO_HELPERS),
    "flow": (Action.OTHER, "the switch has no flowtables"),
    "dup": (Action.OTHER, "an ACL makes no copies"),
}
_DECIDING_FIELDS = "saddr", "daddr", "sport", "dport", "protocol", "nexthdr", "flags", "type", "id"

_Key = tuple[str, str]  # a table's family and name
_Json = dict[str, Any]


class _Table:
    def __init__(self) -> None:
        self.is_dormant = False
        self.chains: dict[str, _Json] = {}
        self.rules: defaultdict[str, list[_Json]] = defaultdict(list)
        self.sets: dict[str, _Json] = {}


def read(file: str, document: _Json, options: Options) -> Firewall:
    tables = _tables(document["nftables"])
    firewall = Firewall([], ())
    for chain in _path(file, tables, options.chain or "forward", firewall.notes):
        packets = _FAMILIES.get(chain["family"], EVERYTHING)
        firewall.families = tuple(sorted({*firewall.families, *packets.families}))
        name = f"{chain['family']} {chain['table']} {chain['name']}"
        origin = Origin(file, name, f"policy {chain.get('policy', 'accept')}")
        first = _Reader(file, tables[chain["family"], chain["table"]], chain, options).read()
        try:
            entering = overlaps([packets], _entering(chain, options))
        except UnsupportedError as error:
            step = Step(origin, Action.UNKNOWN, packets, unsupported=str(error))
            firewall.stages.append(Chain(name, [step]))
            continue
        drops = chain.get("policy") == "drop"
        firewall.stages += [stage(first, origin, part, denies_rest=drops) for part in entering]
    return firewall


def _tables(objects: list[_Json]) -> dict[_Key, _Table]:
    tables: dict[_Key, _Table] = {}
    for each in objects:
        ((kind, body),) = each.items()
        if kind in ("add", "insert", "flush", "delete"):
            raise ValueError("it has commands, and not a listing")
        if kind == "table":
            table = tables[body["family"], body["name"]] = _Table()
            table.is_dormant = "dormant" in (body.get("flags") or "")
        elif kind in ("chain", "rule", "set", "map"):
            table = tables.setdefault((body["family"], body["table"]), _Table())
            if kind == "rule":
                table.rules[body["chain"]].append(body)
            else:
                (table.chains if kind == "chain" else table.sets)[body["name"]] = body
    return tables


def _path(file: str, tables: dict[_Key, _Table], wanted: str, notes: list[str]) -> list[_Json]:
    """The base chains that a packet meets, in order, or else the one chain that is named."""
    chains = [
        chain
        for (family, _), table in tables.items()
        for chain in table.chains.values()
        if family != "arp" and not table.is_dormant
    ]
    hook = wanted.lower()
    if hook not in netfilter.PATHS:
        named = [chain for chain in chains if chain["name"] == wanted]
        if not named:
            raise MobiusError(f"{file}: no chain is named {wanted}: {_names(chains)}")
        return named
    hooked = [chain for chain in chains if chain.get("hook") == hook]
    if not hooked:
        raise MobiusError(f"{file}: no chain has the {hook} hook; give --chain: {_names(chains)}")
    is_bridge = all(chain["family"] == "bridge" for chain in hooked)
    if not is_bridge and any(chain["family"] == "bridge" for chain in hooked):
        notes.append(f"{file}: the bridge tables are left out; a routed packet does not meet them")
    hooks = netfilter.PATHS[hook]
    met = [
        chain
        for chain in reversed(chains)  # of equal priorities, the later chain runs first
        if chain.get("hook") in hooks
        and (chain["family"] == "netdev" or (chain["family"] == "bridge") == is_bridge)
    ]
    return sorted(met, key=lambda chain: (hooks.index(chain["hook"]), chain["prio"]))


def _names(chains: list[_Json]) -> str:
    return listed(dict.fromkeys(chain["name"] for chain in chains)) or "it has none"


def _entering(chain: _Json, options: Options) -> list[Packets]:
    if chain.get("type") == "nat":
        return [Packets(state=in_states("new"))]
    if chain.get("hook") not in ("ingress", "egress"):
        return [EVERYTHING]
    if not (devices := chain.get("dev")):
        raise UnsupportedError("the listing does not name the chain's device")
    names = [devices] if isinstance(devices, str) else devices
    return [Packets(**{f"{chain['hook']}_port": options.ports(name)}) for name in names]


class _Reader:
    """Reads the chains of a table that one chain leads to."""

    def __init__(self, file: str, table: _Table, first: _Json, options: Options) -> None:
        self._file, self._table, self._first = file, table, first
        self._chains = {first["name"]: Chain(first["name"])}
        self._waiting = [first["name"]]
        statements = (s for rules in table.rules.values() for r in rules for s in r["expr"])
        updated = {
            body.get("set") or body.get("map")
            for statement in statements
            for kind, body in statement.items()
            if kind in ("set", "map")
        }
        self._matcher = Matcher(table.sets, updated, first, options)

    def read(self) -> Chain:
        while self._waiting:
            name = self._waiting.pop()
            for index, rule in enumerate(self._table.rules[name], 1):
                place = f"{rule['family']} {rule['table']} {name} {index}"
                comment = f" comment {json.dumps(rule['comment'])}" if "comment" in rule else ""
                origin = Origin(self._file, place, spell(rule["expr"]) + comment)
                try:
                    self._chains[name].steps += self._steps(origin, rule["expr"])
                except (ValueError, MobiusError) as error:
                    raise MobiusError(f"{origin}: {error}") from None
        return self._chains[self._first["name"]]

    def _steps(self, origin: Origin, statements: list[_Json]) -> Iterator[Step]:
        parts = [_FAMILIES.get(self._first["family"], EVERYTHING)]
        reasons: list[str] = []

        def steps(
            action: Action, parts: list[Packets], target: Chain | None = None, reason: str = ""
        ) -> list[Step]:
            reason = reason or min(reasons, key=RATE_LIMIT.__eq__, default="")
            return [Step(origin, action, part, target, reason) for part in parts]

        for statement in statements:
            ((kind, body),) = statement.items()
            try:
                if kind == "match":
                    parts = overlaps(parts, self._matcher.match(body, parts))
                elif kind == "vmap":
                    for chosen, verdict in self._matcher.choices(body, parts):
                        if "continue" not in verdict:
                            action, target = self._verdict(verdict)
                            yield from steps(action, overlaps(parts, chosen), target)
                elif kind in _VERDICTS:
                    implied = _REJECTED.get((body or {}).get("type", ""), EVERYTHING)
                    action, target = self._verdict(statement)
                    yield from steps(action, overlaps(parts, [implied]), target)
                elif kind == "log":
                    yield from steps(Action.LOG, parts)
                elif effect := _effect(kind, body):
                    yield from steps(effect[0], parts, reason=effect[1])
                elif kind not in ("counter", "continue", "last") and not _only_updates(kind, body):
                    raise UnsupportedError(_CONDITIONS.get(kind, _lacks(kind)))
            except UnsupportedError as error:
                reasons.append(str(error))
                if kind == "vmap":
                    yield from steps(Action.UNKNOWN, parts)

    def _verdict(self, verdict: _Json) -> tuple[Action, Chain | None]:
        ((kind, body),) = verdict.items()
        if kind not in ("jump", "goto"):
            return _VERDICTS[kind], None
        name = body["target"]
        if name not in self._table.chains:
            raise ValueError(f"the chain {name} is not in the listing")
        if name not in self._chains:
            self._chains[name] = Chain(name)
            self._waiting.append(name)
        return _VERDICTS[kind], self._chains[name]


def _only_updates(kind: str, body: Any) -> bool:
    """A rule that tests such a set is unsupported; one that fills it decides nothing."""
    return kind in ("set", "map") and not body.get("stmt") and "limit" not in str(body)


def _lacks(kind: str) -> str:
    if kind == "xt":
        return "iptables wrote it, and the listing hides its options: import `iptables-save`"
    return f"the switch lacks `{kind}`"


def _effect(kind: str, body: Any) -> tuple[Action, str] | None:
    """For a statement that is no test, and that a policy cannot say."""
    if kind == "mangle":
        key = body["key"]
        if key.get("payload", {}).get("field") in _DECIDING_FIELDS or "base" in str(key):
            return Action.UNKNOWN, netfilter.ALTERS_PACKET
        is_mark = key.keys() & {"meta", "ct"}
        return Action.OTHER, "the switch has no marks" if is_mark else netfilter.ALTERS_PACKET
    if kind == "xt" and (not isinstance(body, dict) or body.get("type") != "match"):
        return Action.UNKNOWN, _lacks(kind)
    if kind in (
        "xt",
        "set",
        "map",
        "counter",
        "continue",
        "last",
        "quota",
        "ct count",
        *_CONDITIONS,
    ):
        return None
    return _EFFECTS.get(kind, (Action.UNKNOWN, _lacks(kind)))

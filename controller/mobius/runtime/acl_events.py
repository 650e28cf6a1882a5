"""The packets that matched an ACL rule with `log`. The switch tells of each in a digest."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mobius._shared.messages import p4i, p4r
from mobius._shared.native import timestamp
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.addresses import IPV6, spell_address
from mobius.policy.model import AclRule, Verdict
from mobius.runtime.connection import Connection

_DIGEST = "acl_event_t"
_PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 47: "GRE", 50: "ESP", 58: "IPv6-ICMP", 132: "SCTP"}
_KEPT_POLICIES = 4
_KEPT_PERIODS = 4096


class Hit(NamedTuple):
    """acl_event_t of p4src/v1model/acl.p4."""

    epoch: int
    rule: int
    time_ns: int
    number: int
    count_in_period: int
    ingress_port: int
    vlan: int
    version: int
    source: int
    destination: int
    protocol: int
    has: int
    source_port: int
    destination_port: int
    icmp: int


class AclEvents:
    def __init__(self, connection: Connection, p4info: p4i.P4Info) -> None:
        self._connection = connection
        self._id = next((d.preamble.id for d in p4info.digests if d.preamble.name == _DIGEST), 0)
        self._rules: OrderedDict[int, Sequence[AclRule]] = OrderedDict()  # by epoch
        self._counts: Counter[tuple[int, int, int]] = Counter()

    def expect(self, epoch: int, rules: Sequence[AclRule]) -> None:
        """Before the policy of this epoch runs."""
        self._rules[epoch] = rules
        if len(self._rules) > _KEPT_POLICIES:
            self._rules.popitem(last=False)
        if any(rule.log for rule in rules):
            try:
                self._configure(p4r.Update.INSERT)
            except MobiusError:  # BMv2 cannot be asked whether it has the digest
                self._configure(p4r.Update.MODIFY)

    def _configure(self, kind: "p4r.Update.Type.ValueType") -> None:
        config = p4r.DigestEntry.Config(max_list_size=1, ack_timeout_ns=10**9)
        entity = p4r.Entity(digest_entry=p4r.DigestEntry(digest_id=self._id, config=config))
        self._connection.write(p4r.WriteRequest(updates=[p4r.Update(type=kind, entity=entity)]))

    def take(self) -> list[Hit]:
        """Those that have come, in no order."""
        return [
            Hit(*(int.from_bytes(member.bitstring) for member in data.struct.members))
            for message in self._connection.take_digests()
            if message.digest_id == self._id
            for data in message.data
        ]

    def describe(self, hits: Iterable[Hit], now_ns: int | None = None) -> Iterator[dict[str, Any]]:
        """As EVE's events, at `now_ns` or else at the time of each packet."""
        for hit in sorted(hits, key=lambda hit: (hit.number, hit.time_ns)):
            # Each worker's switch has counted for itself.
            period = hit.epoch, hit.rule, hit.time_ns >> constants.LOG_PERIOD_BITS
            self._counts[period] += 1
            if self._counts[period] <= constants.LOG_RULE_LIMIT and hit.epoch in self._rules:
                yield _event(hit, self._rules[hit.epoch][hit.rule - 1], now_ns)
            if len(self._counts) > _KEPT_PERIODS:
                del self._counts[next(iter(self._counts))]


def _event(hit: Hit, rule: AclRule, now_ns: int | None) -> dict[str, Any]:
    event: dict[str, Any] = {"timestamp": timestamp(hit.time_ns if now_ns is None else now_ns)}
    if now_ns is None:
        event["pcap_cnt"] = hit.number
    event["event_type"] = "acl"
    if hit.vlan:
        event["vlan"] = [hit.vlan]
    ends = ("src", hit.source, hit.source_port), ("dest", hit.destination, hit.destination_port)
    for end, address, port in ends if hit.version else ():
        event[f"{end}_ip"] = spell_address(IPV6 + address if hit.version == 6 else address >> 96)
        if hit.has & 1:
            event[f"{end}_port"] = port
    if hit.version:
        event["proto"] = _PROTOCOLS.get(hit.protocol, f"{hit.protocol:03}")
    if hit.has & 2:
        event["icmp_type"], event["icmp_code"] = divmod(hit.icmp, 256)
    actions = {Verdict.DROP: "deny", Verdict.SHUNT: "shunt"}
    action = actions.get(rule.next, "permit") if isinstance(rule.next, Verdict) else "permit"
    named = {"rule": rule.label, "number": hit.rule, "action": action}
    return event | {"acl": named | {"ingress_port": hit.ingress_port}}

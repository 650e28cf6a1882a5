"""Security groups and network ACLs, as `aws ec2 describe-...` prints them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from mobius._shared.ranges import Ranges
from mobius.errors import MobiusError
from mobius.firewalls.model import (
    Action,
    Chain,
    Firewall,
    Options,
    Origin,
    Step,
    host_bits,
    listed,
    masked_addresses,
    number,
)
from mobius.firewalls.packets import EVERYTHING, Packets, in_states, one
from mobius.policy.addresses import parse_address
from mobius.policy.fields import port_range
from mobius.policy.wellknown import ICMP, ICMPV6, PROTOCOLS, TCP, UDP

KEYS = "SecurityGroups", "SecurityGroupRules", "NetworkAcls"

_SIDES = {"outside": one(1), "inside": one(2)}
_DIRECTIONS = {False: "inbound", True: "outbound"}
_Json = Mapping[str, Any]


def read(file: str, document: _Json, options: Options) -> Firewall:
    if document.get("NextToken"):
        raise MobiusError(f"{file}: it has a NextToken, so it is only one page of the answer")
    for name in options.interfaces.keys() - _SIDES.keys():
        raise MobiusError(f"{file}: AWS has the interfaces outside and inside, and not {name}")
    sides = _SIDES | dict(options.interfaces)
    reader = _Reader(file, sides["inside"])
    if "NetworkAcls" in document:
        acls = _chosen(file, {(a["NetworkAclId"],): a for a in document["NetworkAcls"]}, options)
        if acls[1:]:
            raise MobiusError(f"{file}: a subnet has one network ACL; give --chain one ID")
        steps = list(reader.network_acl(acls[0]))
    else:
        groups = document.get("SecurityGroups") or _grouped(document.get("SecurityGroupRules", []))
        named: dict[tuple[str, ...], _Json] = {
            (g["GroupId"], g.get("GroupName", g["GroupId"])): g for g in groups
        }
        tracked = Origin(file, "replies", "a security group is stateful")
        steps = [Step(tracked, Action.PERMIT, Packets(state=in_states("established", "related")))]
        steps += [step for group in _chosen(file, named, options) for step in reader.group(group)]
    steps.append(Step(Origin(file, "default", "what no rule allows"), Action.DENY))
    ports = ", ".join(str(low) for low, _ in sides["inside"])
    note = f"outbound rules apply to packets from port {ports}, and inbound rules to all others"
    return Firewall([Chain(file, steps)], EVERYTHING.source, [note])


def _chosen(file: str, items: Mapping[tuple[str, ...], _Json], options: Options) -> list[_Json]:
    known = listed(" ".join(dict.fromkeys(names)) for names in items)
    if not items:
        raise MobiusError(f"{file}: it lists nothing")
    if not options.chain:
        if len(items) > 1:
            raise MobiusError(f"{file}: choose with --chain ID[,ID...] among {known}")
        return list(items.values())
    chosen = []
    for name in options.chain.split(","):
        found = [item for names, item in items.items() if name in names]
        if len(found) != 1:
            raise MobiusError(f"{file}: --chain {name} does not name exactly one of {known}")
        chosen += found
    return chosen


def _grouped(rules: list[_Json]) -> list[_Json]:
    """The rules of `describe-security-group-rules`, as `describe-security-groups` has them."""
    groups: defaultdict[str, defaultdict[str, list[_Json]]] = defaultdict(lambda: defaultdict(list))
    for rule in rules:
        peers = {
            "IpRanges": {"CidrIp": rule.get("CidrIpv4")},
            "Ipv6Ranges": {"CidrIpv6": rule.get("CidrIpv6")},
            "PrefixListIds": {"PrefixListId": rule.get("PrefixListId")},
            "UserIdGroupPairs": {"GroupId": rule.get("ReferencedGroupInfo", {}).get("GroupId")},
        }
        given = {key: [peer] for key, peer in peers.items() if all(peer.values())}
        key = "IpPermissionsEgress" if rule["IsEgress"] else "IpPermissions"
        groups[rule["GroupId"]][key].append({**rule, **given})
    return [{"GroupId": name, **group} for name, group in groups.items()]


class _Reader:
    def __init__(self, file: str, inside: Ranges) -> None:
        self._file = file
        outbound = Packets(ingress_port=inside)
        self._directions = {True: [outbound], False: list(EVERYTHING.without(outbound))}

    def group(self, group: _Json) -> Iterator[Step]:
        for egress, key in ((False, "IpPermissions"), (True, "IpPermissionsEgress")):
            for index, rule in enumerate(group.get(key, ()), 1):
                networks = [each["CidrIp"] for each in rule.get("IpRanges", ())]
                networks += [each["CidrIpv6"] for each in rule.get("Ipv6Ranges", ())]
                others = [each["GroupId"] for each in rule.get("UserIdGroupPairs", ())]
                others += [each["PrefixListId"] for each in rule.get("PrefixListIds", ())]
                numbers = rule.get("FromPort", -1), rule.get("ToPort", -1)
                place = f"{group['GroupId']} {_DIRECTIONS[egress]} {index}"
                for peer in (*networks, *others):
                    step = self._step(
                        place, egress, rule["IpProtocol"], numbers, peer, peer in others
                    )
                    yield from step

    def network_acl(self, acl: _Json) -> Iterator[Step]:
        for entry in sorted(acl["Entries"], key=lambda e: (e["Egress"], int(e["RuleNumber"]))):
            ports, icmp = entry.get("PortRange"), entry.get("IcmpTypeCode") or {}
            numbers = icmp.get("Type", -1), icmp.get("Code", -1)
            if ports and _protocol(entry["Protocol"]) in (TCP, UDP):
                numbers = ports["From"], ports["To"]
            place = f"{acl['NetworkAclId']} {_DIRECTIONS[entry['Egress']]} {entry['RuleNumber']}"
            peer = entry.get("CidrBlock") or entry["Ipv6CidrBlock"]
            action = {"allow": Action.PERMIT, "deny": Action.DENY}[entry["RuleAction"]]
            for step in self._step(place, entry["Egress"], entry["Protocol"], numbers, peer, False):
                yield step._replace(action=action)

    def _step(
        self, place: str, egress: bool, protocol: Any, numbers: Any, peer: str, is_named: bool
    ) -> Iterator[Step]:
        shown = "" if numbers == (-1, -1) else " {} {}".format(*numbers)
        text = f"protocol {protocol}{shown} {'to' if egress else 'from'} {peer}"
        origin = Origin(self._file, place, text)
        try:
            packets = _service(_protocol(protocol), *map(int, numbers))
            if not is_named:
                packets = packets._replace(**{"destination" if egress else "source": _cidr(peer)})
        except (ValueError, MobiusError) as error:
            raise MobiusError(f"{origin}: {error}") from None
        reason = f"the addresses of {peer} are not in this file" if is_named else ""
        for side in self._directions[egress]:
            if part := packets.overlap(side):
                yield Step(origin, Action.PERMIT, part, unsupported=reason)


def _protocol(name: Any) -> int | None:
    if str(name).lower() in ("-1", "all"):
        return None
    return PROTOCOLS.get(str(name).lower()) or number(name, 255, "a protocol")


def _service(protocol: int | None, first: int, second: int) -> Packets:
    """The numbers are a range of ports or an ICMP type and code. Other protocols ignore them."""
    packets = EVERYTHING if protocol is None else Packets(protocol=one(protocol))
    if first == -1:
        return packets
    if protocol in (TCP, UDP):
        return packets._replace(
            destination_port=(port_range(number(first, 65535, "a port"), second),)
        )
    if protocol in (ICMP, ICMPV6):
        kind = number(first, 255, "an ICMP type") << 8
        codes = (0, 255) if second == -1 else (number(second, 255, "an ICMP code"),) * 2
        return packets._replace(icmp_type=((kind | codes[0], kind | codes[1]),))
    return packets


def _cidr(text: str) -> Ranges:
    written, _, length = text.partition("/")
    address = parse_address(written)
    return masked_addresses(address, host_bits(address, number(length, 128, "a prefix's length")))

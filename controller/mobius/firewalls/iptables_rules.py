"""The options of iptables' rules."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.errors import MobiusError
from mobius.firewalls import netfilter
from mobius.firewalls.model import (
    RATE_LIMIT,
    TRANSLATION,
    Action,
    Chain,
    Options,
    Origin,
    Step,
    UnsupportedError,
    host_bits,
    masked_addresses,
    number,
)
from mobius.firewalls.packets import (
    EVERYTHING,
    IPV4_PACKETS,
    IPV6_PACKETS,
    Packets,
    in_states,
    intersect,
    one,
    overlaps,
    with_flags,
)
from mobius.policy.addresses import IPV6, parse_address, parse_span
from mobius.policy.fields import STATES
from mobius.policy.wellknown import ICMP, ICMPV6, TCP, TCP_FLAGS, WITH_PORTS

_FIELDS = {
    option: field
    for field, options in {
        "source": "-s --source --src --src-range --src-type",
        "destination": "-d --destination --dst --dst-range --dst-type",
        "ingress_port": "-i --in-interface --physdev-in",
        "egress_port": "-o --out-interface --physdev-out",
        "protocol": "-p --protocol --proto",
        "source_port": "--sport --source-port --sports --source-ports",
        "destination_port": "--dport --destination-port --dports --destination-ports",
        "either_port": "--ports",
        "tcp_flags": "--tcp-flags --syn",
        "icmp_type": "--icmp-type --icmpv6-type",
        "state": "--state --ctstate",
    }.items()
    for option in options.split()
}
_IGNORED = {"--comment": 1, "-c": 2, "--set-counters": 2, "--physdev-is-bridged": 0}  # and values
_MODULES = {
    "tcp", "udp", "sctp", "icmp", "icmp6", "icmpv6", "multiport", "iprange", "state", "conntrack",
    "comment", "addrtype", "physdev",
}  # fmt: skip
_REASONS = {
    "limit": RATE_LIMIT,
    "hashlimit": RATE_LIMIT,
    "set": "the addresses of an ipset are not in this file",
}
_TARGETS = {
    name: (action, reason)
    for names, action, reason in (
        ("ACCEPT", Action.PERMIT, ""),
        ("DROP REJECT", Action.DENY, ""),
        ("RETURN", Action.RETURN, ""),
        ("LOG NFLOG ULOG", Action.LOG, ""),
        ("DNAT REDIRECT NETMAP", Action.UNKNOWN, TRANSLATION),
        ("SNAT MASQUERADE", Action.OTHER, TRANSLATION),
        ("CT NOTRACK", Action.UNKNOWN, netfilter.NOT_TRACKED),
        ("TCPMSS TCPOPTSTRIP CHECKSUM DSCP TOS ECN TTL HL", Action.OTHER, netfilter.ALTERS_PACKET),
        ("MARK CONNMARK SECMARK CONNSECMARK CLASSIFY", Action.OTHER, "the switch has no marks"),
        ("TRACE AUDIT SET TEE LED IDLETIMER RATEEST", Action.OTHER, "the switch lacks this target"),
    )
    for name in names.split()
}
_TARGET_OPTIONS = "--reject-with", "--log-", "--nflog-", "--ulog-"
_FLAGS = {name: 1 << n for n, name in enumerate(TCP_FLAGS)} | {"all": 0x3F, "none": 0}
_MULTICAST = parse_span("224.0.0.0/4"), parse_span("ff00::/8")


class RuleReader:
    """Reads the chains of a table that one chain leads to."""

    def __init__(
        self, table: str, hook: str, names: Collection[str], family: Packets, options: Options
    ) -> None:
        self.table, self.hook, self.family, self.options = table, hook, family, options
        self.chains = {name: Chain(name) for name in names}

    def read(self, first: str, rules: Mapping[str, Sequence[tuple[Origin, list[str]]]]) -> Chain:
        waiting, seen = [self.chains[first]], {self.chains[first]}
        while waiting:
            chain = waiting.pop()
            for origin, words in rules.get(chain.name, ()):
                try:
                    chain.steps += _Rule(self, words).steps(origin)
                except (ValueError, MobiusError) as error:
                    raise MobiusError(f"{origin}: {error}") from None
            targets = {step.target for step in chain.steps if step.target} - seen
            waiting += sorted(targets, key=lambda target: target.name)
            seen |= targets
        return self.chains[first]


class _Rule:
    def __init__(self, reader: RuleReader, words: list[str]) -> None:
        self._reader = reader
        self._words = deque(words)
        self._has_helper = "--helper" in words
        self._parts = [reader.family]
        self._protocol: int | None = None
        self._reasons: list[str] = []
        self._target, self._goes = "", False
        self._is_foreign = False  # the options that follow are of a module that is not read

    def steps(self, origin: Origin) -> Iterator[Step]:
        while self._words:
            try:
                self._option()
            except UnsupportedError as error:
                self._reasons.append(str(error))
                while self._words and self._words[0][0] not in "-!":
                    self._words.popleft()
        if not self._target:
            return
        chain = self._reader.chains.get(self._target)
        unknown = Action.UNKNOWN, f"the switch lacks the target {self._target}"
        action, reason = _TARGETS.get(self._target, unknown)
        if chain:
            action, reason = Action.GOTO if self._goes else Action.JUMP, ""
        elif self._target == "CT" and self._has_helper:
            action, reason = Action.PERMIT, netfilter.NO_HELPERS
        elif self._target == "NETMAP" and self._reader.hook == "POSTROUTING":
            action = Action.OTHER
        reason = reason or min(self._reasons, key=RATE_LIMIT.__eq__, default="")
        for part in self._parts:
            yield Step(origin, action, part, chain, reason)

    def _value(self, option: str) -> str:
        if not self._words:
            raise ValueError(f"{option} needs a value")
        return self._words.popleft().strip('"')

    def _negation(self) -> bool:
        return bool(self._words and self._words[0] == "!" and self._words.popleft())

    def _option(self) -> None:
        negated, option = self._negation(), self._value("!")
        if option in _FIELDS:
            negated |= option != "--syn" and self._negation()  # as old versions write it
            self._parts = overlaps(self._parts, self._match(option, negated))
        elif option in ("-j", "--jump", "-g", "--goto"):
            if self._target:
                raise ValueError("the rule has two targets")
            self._target, self._goes = self._value(option), option in ("-g", "--goto")
            is_said = self._target in _TARGETS and not _TARGETS[self._target][1]
            self._is_foreign = not is_said and self._target not in self._reader.chains
        elif option in ("-m", "--match"):
            module = self._value(option)
            self._is_foreign = module not in _MODULES
            if self._is_foreign:
                raise UnsupportedError(_REASONS.get(module, f"the switch lacks the match {module}"))
        elif option in ("-4", "-6"):
            self._parts = overlaps(self._parts, [IPV4_PACKETS if option == "-4" else IPV6_PACKETS])
        elif option in _IGNORED:
            for _ in range(_IGNORED[option]):
                self._value(option)
        elif not option.startswith("-"):
            raise ValueError(f"expected an option, and not '{option}'")
        elif option.startswith("--") and (self._is_foreign or option.startswith(_TARGET_OPTIONS)):
            while self._words and self._words[0][0] not in "-!":
                self._words.popleft()
        else:
            raise UnsupportedError(f"the switch lacks the option {option}")

    def _match(self, option: str, negated: bool) -> list[Packets]:
        field = _FIELDS[option]
        values = self._values(field, option, "" if option == "--syn" else self._value(option))
        if field == "protocol":
            is_one = not negated and values != EVERYTHING.protocol
            self._protocol = values[0][0] if is_one else None
        if negated:
            everything = getattr(EVERYTHING, field.replace("either", "source"))
            values = ranges.subtract(everything, values)
        if field != "either_port":
            return [Packets(**{field: values})]
        if negated:
            return [Packets(source_port=values, destination_port=values)]
        return [Packets(source_port=values), Packets(destination_port=values)]

    def _values(self, field: str, option: str, text: str) -> Ranges:
        if field in ("source", "destination"):
            return ranges.union(s for item in text.split(",") for s in self._spans(option, item))
        if field in ("ingress_port", "egress_port"):
            return self._reader.options.ports(text, "+")
        if field == "protocol":
            if text.lower() in ("all", "ip", "0"):
                return EVERYTHING.protocol
            protocols = one(netfilter.protocol_number(text))
            if self._reader.family is not IPV4_PACKETS:
                netfilter.refuse_headers(protocols, netfilter.OPAQUE_HEADERS)
            return protocols
        if field == "state":
            return self._states(text.lower().split(","))
        if field == "tcp_flags":
            self._require(option, [TCP])
            mask, value = (text, self._value(option)) if text else ("FIN,SYN,RST,ACK", "SYN")
            return with_flags(_flags(value), _flags(mask))
        if field == "icmp_type":
            return self._icmp(self._require(option, [ICMPV6 if "v6" in option else ICMP]), text)
        self._require(option, WITH_PORTS)
        return ranges.union(map(_ports, text.split(",")))

    def _require(self, option: str, protocols: Collection[int]) -> int:
        if self._protocol is None or self._protocol not in protocols:
            raise UnsupportedError(f"the switch does not read {option} in this protocol")
        return self._protocol

    def _spans(self, option: str, text: str) -> Ranges:
        if option.endswith("-type"):
            if text.upper() != "MULTICAST":
                raise UnsupportedError(f"only the firewall's routes tell which address is {text}")
            return _MULTICAST
        first, _, second = text.partition("-" if option.endswith("-range") else "/")
        if ":" not in first and first.strip("0123456789."):
            raise UnsupportedError(f"'{text}' is a host's name, whose addresses may change")
        if text == "0/0":
            return EVERYTHING.source
        address = parse_address(first)
        if option.endswith("-range"):
            spans: Ranges = ((address, parse_address(second or first)),)
        elif second.isdigit() or not second:
            free = host_bits(address, int(second)) if second else 0
            spans = masked_addresses(address, free)
        else:
            spans = masked_addresses(address, host_bits(address) & ~parse_address(second))
        is_mixed = (address < IPV6) != (spans[0][1] < IPV6)
        if self._parts and (is_mixed or not intersect(one(address), self._reader.family.source)):
            raise ValueError(f"'{text}' is of the other address family")
        return spans

    def _states(self, names: list[str]) -> Ranges:
        if self._reader.table == "raw":
            raise UnsupportedError(netfilter.BEFORE_CONNTRACK)
        if {"snat", "dnat"} & set(names):
            raise UnsupportedError(TRANSLATION)
        for name in set(names) - set(STATES):
            raise ValueError(f"'{name.upper()}' is not a state")
        return in_states(*names)

    def _icmp(self, protocol: int, text: str) -> Ranges:
        if protocol == ICMP and text.lower() in ("any", "255"):
            return EVERYTHING.icmp_type
        kind, *code = netfilter.icmp_numbers(protocol, text)
        return one(kind << 8 | code[0]) if code else ((kind << 8, kind << 8 | 255),)


def _ports(text: str) -> tuple[int, int]:
    low, colon, high = text.partition(":")
    first = netfilter.port_number(low or "0")
    last = netfilter.port_number(high or "65535") if colon else first
    if first > last:
        raise ValueError(f"the port range {text} is reversed")
    return first, last


def _flags(text: str) -> int:
    if text.startswith("0x"):
        return number(int(text, 16), 255, "a set of TCP flags")
    value = 0
    for name in text.lower().split(","):
        if name not in _FLAGS:
            raise ValueError(f"'{name.upper()}' is not a TCP flag")
        value |= _FLAGS[name]
    return value

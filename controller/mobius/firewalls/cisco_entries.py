"""The packets that an entry of a Cisco access list names."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from mobius._shared import ranges
from mobius._shared.ranges import Ranges
from mobius.errors import MobiusError
from mobius.firewalls import cisco_names
from mobius.firewalls.cisco_config import Config, Line
from mobius.firewalls.model import (
    Action,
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
    joined,
    one,
    overlaps,
    where,
)
from mobius.policy.addresses import parse_address
from mobius.policy.fields import EVERY_PORT, port_range
from mobius.policy.wellknown import ICMP, ICMPV6, TCP, TCP_FLAGS, UDP, WITH_PORTS

_ACTIONS = {"permit": Action.PERMIT, "trust": Action.PERMIT, "deny": Action.DENY}
_OPERATORS = "eq", "neq", "lt", "gt", "range"
_REFERENCES = "object", "object-group", "group-object"
_ANY = {"any": EVERYTHING.source, "any4": IPV4_PACKETS.source, "any6": IPV6_PACKETS.source}
_DOTTED = re.compile(r"\d+\.\d+\.\d+\.\d+")
_LEVELS = "emergencies alerts critical errors warnings notifications informational debugging"
_MOST_DEPTH = 32

_Words = deque[str]
T = TypeVar("T")


def _take(words: _Words, *wanted: str) -> str:
    """The next word if it is one of these, or else nothing."""
    return words.popleft() if words and words[0] in wanted else ""


@contextmanager
def _at(line: Line) -> Iterator[None]:
    try:
        yield
    except IndexError:
        raise MobiusError(f"{line.origin}: the line ends too soon") from None
    except ValueError as error:
        raise MobiusError(f"{line.origin}: {error}") from None


def _address(text: str) -> int:
    try:
        return parse_address(text)
    except MobiusError as error:
        raise ValueError(error.message) from None


class EntryReader:
    def __init__(self, config: Config, ipv6: bool) -> None:
        self._config, self._ipv6 = config, ipv6
        self.family = IPV6_PACKETS if ipv6 else EVERYTHING if config.is_asa else IPV4_PACKETS
        self._resolved: dict[tuple[str, object], Any] = {}
        self._entered: list[str] = []

    def steps(self, line: Line, is_standard: bool) -> list[Step]:
        words = deque(line.words)
        action = _ACTIONS.get(words[0].lower(), Action.PERMIT if words[0] == "evaluate" else None)
        if "inactive" in words and self._config.is_asa:
            return []
        try:
            with _at(line):
                if words.popleft().lower() not in _ACTIONS:
                    raise UnsupportedError(f"the switch lacks `{line.words[0]}`")
                parts = self._standard(words) if is_standard else self._extended(words)
                logs, flags = self._options(words)
        except UnsupportedError as error:
            return [Step(line.origin, action or Action.UNKNOWN, self.family, None, str(error))]
        parts = overlaps(overlaps(parts, [self.family]), [flags])
        actions = [Action.LOG] * logs + [action or Action.UNKNOWN]
        return [Step(line.origin, each, part) for part in parts for each in actions]

    def _standard(self, words: _Words) -> list[Packets]:
        """IOS tests the source, and ASA the destination."""
        end = "destination" if self._config.is_asa else "source"
        return [Packets(**{end: self._addresses(words)})]

    def _extended(self, words: _Words) -> list[Packets]:
        if _take(words, *_REFERENCES):
            parts = self._services(words.popleft())
        else:
            parts = [self._protocol(words.popleft())]
        for end in ("source", "destination"):
            parts = overlaps(parts, [Packets(**{end: self._addresses(words)})])
            if words and (words[0] in _OPERATORS or self._kind(words) == "ports"):
                parts = self._with_ports(parts, f"{end}_port", self._ports(words))
        return [self._with_icmp(parts[0], words)] if len(parts) == 1 else parts

    def _kind(self, words: _Words) -> str:
        """That of the object that the next two words name."""
        named = len(words) > 1 and words[0] in _REFERENCES and self._config.objects.get(words[1])
        return named.kind if named else ""

    def _members(self, name: str, kinds: tuple[str, ...], read: Callable[[_Words], T]) -> list[T]:
        named = self._config.objects.get(name)
        if named is None:
            raise UnsupportedError(f"the object {name} is not in this file")
        if named.kind not in kinds:
            raise UnsupportedError(f"the object {name} is of the kind {named.kind}")
        if name in self._entered or len(self._entered) > _MOST_DEPTH:
            raise ValueError(f"the object {name} contains itself, or is nested too deep")
        self._entered.append(name)
        try:
            values = []
            for line in named.members:
                if line.words[0] not in ("description", "nat"):
                    words = deque(line.words)
                    with _at(line):
                        values.append(read(words))
                    if words:
                        raise UnsupportedError(f"the switch lacks `{words[0]}`, in {name}")
        finally:
            self._entered.pop()
        if not values and not self._config.is_asa:
            raise UnsupportedError(
                f"the group {name} is empty, which IOS versions read differently"
            )
        return values

    def _union(
        self, name: str, kind: str, read: Callable[[_Words], Ranges], key: int = 0
    ) -> Ranges:
        if (name, (kind, key)) not in self._resolved:
            members = self._members(name, (kind,), read)
            self._resolved[name, (kind, key)] = ranges.union(s for each in members for s in each)
        spans: Ranges = self._resolved[name, (kind, key)]
        return spans

    def _addresses(self, words: _Words, in_object: bool = False) -> Ranges:
        """ASA and objects have netmasks, and the entries of IOS have wildcards."""
        if in_object:
            _take(words, "network-object", "subnet")
        word = words.popleft()
        if word in _ANY:
            return _ANY[word]
        if word in _REFERENCES:
            return self._union(words.popleft(), "network", lambda w: self._addresses(w, True))
        if word == "host":
            return one(self._host(words.popleft()))
        if word == "range" and in_object:
            return ranges.union([(self._host(words.popleft()), self._host(words.popleft()))])
        text, _, length = word.partition("/")
        address = self._host(text)
        if not length and words and words[0].startswith("/"):
            length = words.popleft()[1:]
        if length:
            return masked_addresses(address, host_bits(address, number(length, 128, "a length")))
        if not (words and _DOTTED.fullmatch(words[0])):
            return one(address)
        mask = _address(words.popleft())
        is_netmask = in_object or self._config.is_asa
        return masked_addresses(address, mask ^ 0xFFFFFFFF if is_netmask else mask)

    def _host(self, word: str) -> int:
        word = self._config.names.get(word, word)
        if ":" not in word and word.strip("0123456789."):
            raise UnsupportedError(f"the addresses of `{word}` are not in this file")
        return _address(word)

    def _protocol(self, word: str) -> Packets:
        if word in ("ip", "ipv6", "0"):
            return EVERYTHING
        if word == "tcp-udp":
            return Packets(protocol=ranges.of_values([TCP, UDP]))
        if not word.isdigit() and word not in cisco_names.PROTOCOLS:
            raise UnsupportedError(f"the protocol `{word}` is not known")
        value = cisco_names.PROTOCOLS.get(word) or number(word, 255, "a protocol")
        if self._ipv6 and value in (43, 44, 51, 60, 135, 139, 140):
            raise UnsupportedError(f"in IPv6, the switch takes protocol {value} for an extension")
        return Packets(protocol=one(ICMPV6 if self._ipv6 and word == "icmp" else value))

    def _services(self, name: str) -> list[Packets]:
        if (name, "service") not in self._resolved:
            members = self._members(name, ("service", "protocol"), self._service)
            self._resolved[name, "service"] = joined(part for each in members for part in each)
        parts: list[Packets] = self._resolved[name, "service"]
        return parts

    def _service(self, words: _Words) -> list[Packets]:
        _take(words, "service", "service-object", "protocol-object")
        if _take(words, *_REFERENCES):
            return self._services(words.popleft())
        parts = [self._with_icmp(self._protocol(words.popleft()), words)]
        if _take(words, "source"):
            parts = self._with_ports(parts, "source_port", self._ports(words, in_object=True))
        if _take(words, "destination") or words:
            parts = self._with_ports(parts, "destination_port", self._ports(words, in_object=True))
        return parts

    def _with_ports(self, parts: list[Packets], field: str, ports: Ranges) -> list[Packets]:
        if any(ranges.subtract(part.protocol, ranges.of_values(WITH_PORTS)) for part in parts):
            raise ValueError("ports are given, but the protocol has none")
        return overlaps(parts, [Packets(**{field: ports})])

    def _ports(self, words: _Words, in_object: bool = False) -> Ranges:
        _take(words, "port-object")
        if _take(words, *_REFERENCES):
            return self._union(words.popleft(), "ports", lambda w: self._ports(w, True))
        operator, ports = _take(words, *_OPERATORS) or "eq", [_port(words.popleft())]
        if operator == "range":
            try:
                return (port_range(ports[0], _port(words.popleft())),)
            except MobiusError as error:
                raise ValueError(error.message) from None
        if operator in ("lt", "gt"):
            return ranges.union([(0, ports[0] - 1) if operator == "lt" else (ports[0] + 1, 65535)])
        takes_several = not in_object and not self._config.is_asa
        while takes_several and words and (words[0].isdigit() or words[0] in cisco_names.PORTS):
            ports.append(_port(words.popleft()))
        named = ranges.of_values(ports)
        return named if operator == "eq" else ranges.subtract(EVERY_PORT, named)

    def _with_icmp(self, packets: Packets, words: _Words) -> Packets:
        for protocol, names in cisco_names.ICMP_TYPES.items():
            is_given = words and (words[0].isdigit() or words[0] in names or self._kind(words))
            if packets.protocol == one(protocol) and is_given:
                return packets._replace(icmp_type=self._icmp(words, protocol))
        return packets

    def _icmp(self, words: _Words, protocol: int = ICMP) -> Ranges:
        _take(words, "icmp-object")
        if _take(words, *_REFERENCES):
            name = words.popleft()
            return self._union(name, "icmp-type", lambda w: self._icmp(w, protocol), protocol)
        word = words.popleft()
        if not word.isdigit() and word not in cisco_names.ICMP_TYPES[protocol]:
            raise UnsupportedError(f"the ICMP type `{word}` is not known")
        kind, _, code = cisco_names.ICMP_TYPES[protocol].get(word, word).partition("/")
        if not code and words and words[0].isdigit():
            code = words.popleft()
        base = number(kind, 255, "an ICMP type") << 8
        return one(base | number(code, 255, "an ICMP code")) if code else ((base, base | 255),)

    def _options(self, words: _Words) -> tuple[bool, Packets]:
        """Whether it logs, and the TCP flags that it asks for."""
        logs = False
        tests: list[Ranges] = []
        while words:
            word = words.popleft()
            if word in ("log", "log-input"):
                logs = not _take(words, "disable", "default")
                settings = "interval", *_LEVELS.split()
                while words and (words[0].isdigit() or words[0] in settings):
                    words.popleft()
            elif word == "established":
                tests.append(_flags(["+ack", "+rst"], any))
            elif word in TCP_FLAGS:
                tests.append(_flags([f"+{word}"], any))
            elif word in ("match-any", "match-all"):
                signed = []
                while words and words[0][0] in "+-" and words[0][1:] in TCP_FLAGS:
                    signed.append(words.popleft())
                tests.append(_flags(signed, any if word == "match-any" else all))
            else:
                raise UnsupportedError(f"the switch lacks `{word}`")
        if tests[1:]:
            raise UnsupportedError("with several TCP flags, write match-any or match-all")
        return logs, Packets(protocol=one(TCP), tcp_flags=tests[0]) if tests else EVERYTHING


def _port(word: str) -> int:
    if not word.isdigit() and word not in cisco_names.PORTS:
        raise UnsupportedError(f"the port `{word}` is not known")
    return cisco_names.PORTS.get(word) or number(word, 65535, "a port")


def _flags(signed: list[str], combine: Callable[[Iterator[bool]], bool]) -> Ranges:
    tests = [(TCP_FLAGS.index(word[1:]), word[0] == "+") for word in signed]
    return where(lambda flags: combine(flags >> bit & 1 == is_set for bit, is_set in tests))

"""One rule's text, read into a Rule."""

import difflib
import re
import sys

from mobius._shared import native, ranges
from mobius.errors import Location, MobiusError
from mobius.rules import (
    header_keywords,
    list_keywords,
    parsed_keywords,
    payload_keywords,
    protocols,
    requirements,
    state_keywords,
    unsupported,
)
from mobius.rules.draft import Draft, Keyword, Lists
from mobius.rules.model import ICMP, ICMPV6, SCTP, TCP, UDP, Action, Content, Rule, Skipped
from mobius.rules.scopes import scopes_of
from mobius.rules.syntax import (
    U32,
    NotEvaluatedError,
    integer,
    named_arguments,
    one_of,
    readable,
    shown,
    unquoted,
)
from mobius.rules.thresholds import threshold
from mobius.rules.trigger import ANY_PROTOCOL, Ranges
from mobius.rules.variables import Variables

MAX_OPTIONS = 1000

_ACTIONS = {action.value: action for action in Action} | {"sdrop": Action.DROP}
_ACTIONS |= dict.fromkeys(("rejectsrc", "rejectdst", "rejectboth"), Action.REJECT)
_PROTOCOLS: dict[str, Ranges] = {
    **dict.fromkeys(("ip", "pkthdr", "ipv4", "ip4", "ipv6", "ip6"), ANY_PROTOCOL),
    **dict.fromkeys(("tcp", "tcp-pkt", "tcp-stream"), ((TCP, TCP),)),
    "udp": ((UDP, UDP),),
    "sctp": ((SCTP, SCTP),),
    "icmp": ranges.of_values((ICMP, ICMPV6)),
    "icmpv4": ((ICMP, ICMP),),
    "icmpv6": ((ICMPV6, ICMPV6),),
}
_SHAPE = "ACTION PROTOCOL SOURCE PORT -> DESTINATION PORT (OPTIONS)"
_OPTION = re.compile(r"(?:[^;\\]++|\\.?)++")
_QUOTE = re.compile(r'(?<!\\)"')
_NAME = re.compile(r"(?<![^\s,])([\w.-]++)\s*+:")
_END = re.compile(r";\s*+\)\s*+#")


def _identifier(name: str, smallest: int) -> Keyword:
    return lambda draft, value: setattr(draft.rule, name, integer(value.strip('"'), smallest, U32))


def _msg(draft: Draft, value: str) -> None:
    text = unquoted(value)
    # Bare quotes may stand in a msg, but `"a" content:"b"` is two options.
    for between in _QUOTE.split(text)[1::2]:
        names = _NAME.findall(between)
        opens_value = names and between.rstrip("! \t").endswith(":")
        if opens_value and (between[0] in " \t," or names[0].lower() in _KEYWORDS):
            raise MobiusError(f"a ';' is missing before {shown(names[0])}")
    draft.rule.msg = readable(re.sub(r'\\([\\;:"])', r"\1", text) if "\\" in text else text)


def _classtype(draft: Draft, value: str) -> None:
    if not re.fullmatch(r"[\w-]+", value):
        raise MobiusError(f"{shown(value)} is not a name")
    draft.rule.classtype = sys.intern(value.lower())


def _free_text(draft: Draft, value: str) -> None:
    """Refuses text that has swallowed a test, without which the rule would match too much."""
    if ":" in value:
        for name in _NAME.findall(value.partition(" ")[2]):
            if name.lower() in _TESTS:
                raise MobiusError(f"a ';' is missing before {shown(name)}")


def _metadata(draft: Draft, value: str) -> None:
    _free_text(draft, value)
    draft.rule.metadata += (sys.intern(readable(value)),)  # most rules share theirs


def _target(draft: Draft, value: str) -> None:
    draft.rule.target = one_of(value, "src_ip", "dest_ip")


def _limit(*names: str) -> Keyword:
    def read(draft: Draft, value: str) -> None:
        if draft.rule.thresholds:
            raise MobiusError("a rule may have one threshold or detection_filter")
        found = named_arguments(value, {"track", "count", "seconds", *names}, set())
        draft.rule.thresholds = (threshold(found),)

    return read


def _ignore(draft: Draft, value: str) -> None:
    """For keywords that change no verdict."""


_WITH_VALUE: dict[str, Keyword] = {
    "msg": _msg,
    "sid": _identifier("sid", 1),
    "gid": _identifier("gid", 0),
    "rev": _identifier("rev", 0),
    "priority": _identifier("priority", 0),
    "classtype": _classtype,
    "metadata": _metadata,
    "target": _target,
    "requires": _ignore,
    "reference": _free_text,
    "tag": _free_text,
    "threshold": _limit("type"),
    "detection_filter": _limit(),
    **header_keywords.WITH_VALUE,
    **payload_keywords.WITH_VALUE,
    **parsed_keywords.WITH_VALUE,
    **state_keywords.WITH_VALUE,
    **list_keywords.WITH_VALUE,
}
_WITHOUT_VALUE: dict[str, Keyword] = {
    "noalert": lambda draft, value: setattr(draft.rule, "silent", True),
    "alert": lambda draft, value: setattr(draft.rule, "silent", False),
    "bypass": lambda draft, value: setattr(draft.rule, "bypasses", True),
    "prefilter": _ignore,
    **header_keywords.WITHOUT_VALUE,
    **payload_keywords.WITHOUT_VALUE,
    **parsed_keywords.WITHOUT_VALUE,
}
_KEYWORDS = _WITH_VALUE | _WITHOUT_VALUE | payload_keywords.EITHER
_TESTS = {
    name
    for module in (
        header_keywords,
        payload_keywords,
        parsed_keywords,
        state_keywords,
        list_keywords,
    )
    for name in module.WITH_VALUE
}
_MODIFIERS = {"nocase", "offset", "depth", "distance", "within", "startswith", "endswith"}
_MODIFIERS |= {"rawbytes", "fast_pattern", *protocols.MODIFIERS}
_BARE_TESTS = {"sameip", "tls_cert_valid", "tls_cert_expired"}
_LEADING = {*payload_keywords.WITHOUT_VALUE, *parsed_keywords.WITHOUT_VALUE, *native.TRANSFORMS}
_LEADING = {"base64_decode", *_LEADING} - _MODIFIERS - _BARE_TESTS
_ONCE = ("sid", "rev", "msg", "flow")
_READ_WHEN_SKIPPED = ("sid", "gid", "rev", *state_keywords.WITH_VALUE)


def parse_rule(text: str, location: Location, variables: Variables, lists: Lists) -> Rule | Skipped:
    """Raises a MobiusError at `location` if the rule is not valid."""
    try:
        header, options = split_rule(text)
        try:
            return _evaluated(Draft(Rule(location, text), lists), header, options, variables)
        except NotEvaluatedError as reason:
            draft = Draft(Rule(location, text), lists)
            _apply(draft, [option for option in options if option[0] in _READ_WHEN_SKIPPED])
            return skip(draft.rule, str(reason))
    except MobiusError as error:
        raise MobiusError(error.message, location) from None


def skip(rule: Rule, reason: str) -> Skipped:
    return Skipped(rule.gid, rule.sid, rule.rev, rule.location, reason, rule.text, rule.state)


def split_rule(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    header, opened, body = text.partition("(")
    if not opened:
        raise MobiusError(f"expected {_SHAPE}, not {shown(text)}")
    if "#" in body and (comment := _END.search(body)):
        body = body[: comment.start()] + ")"
    if not body.endswith(")"):
        raise MobiusError("the rule does not end with ')'; a continued line ends with '\\'")
    parts = _OPTION.findall(body[:-1]) if "\\;" in body else body[:-1].split(";")
    if len(parts) > MAX_OPTIONS:
        raise MobiusError(f"a rule may have at most {MAX_OPTIONS} options")
    options = []
    for part in parts:
        name, _, value = part.partition(":")
        if (name := name.strip()) or value:
            options.append((name.lower(), value.strip()))
    return _header_words(header), options


def tests_of(options: list[tuple[str, str]]) -> list[list[str]]:
    """Each test of the traffic as it is written, with its sticky buffer and its modifiers."""
    tests: list[list[str]] = []
    leading: list[str] = []
    for name, value in options:
        written = f"{name}:{value}" if value else name
        if name in _MODIFIERS and tests:
            tests[-1].append(written)
        elif name in _LEADING:
            leading.append(written)
        elif name in _TESTS - state_keywords.WITH_VALUE.keys() or name in _BARE_TESTS:
            tests.append([*leading, written])
            leading = []
    return tests


def _header_words(header: str) -> list[str]:
    words: list[list[str]] = []
    depth = 0
    for word in header.split():
        if depth <= 0 and (not words or words[-1][-1] != "!"):
            words.append([])
        words[-1].append(word)
        depth += word.count("[") - word.count("]")
    return [" ".join(word) for word in words]


def _apply(draft: Draft, options: list[tuple[str, str]]) -> None:
    for name, value in options:
        try:
            if name in (_WITHOUT_VALUE if value else _WITH_VALUE):
                raise MobiusError("takes no value" if value else "needs a value")
            _KEYWORDS[name](draft, value)
        except MobiusError as error:
            raise MobiusError(f"{name}: {error.message}") from None
    if not draft.rule.sid:
        raise MobiusError("the rule has no sid")


def _check_supported(header: list[str], options: list[tuple[str, str]]) -> None:
    action = header[0].lower() if header else ""
    if action not in _ACTIONS and action not in unsupported.OTHER_ACTIONS:
        raise MobiusError(f"{shown(action)} is not an action: alert, drop, reject or pass")
    if len(header) == 1:
        raise NotEvaluatedError("Snort preprocessor rule")
    if len(header) != 7:
        raise MobiusError(f"expected {_SHAPE}")
    if header[4] not in ("->", "<>", "=>"):
        raise MobiusError(f"{shown(header[4])} is not a direction: -> or <>")
    # A rule for another engine may use words that neither Mobius nor Suricata 7 knows.
    for name, value in options:
        if name == "requires" and not requirements.are_met(value, _KEYWORDS):
            raise NotEvaluatedError("it requires another version or feature of Suricata")
    reasons = []
    names = [name for name, _ in options]
    protocol = header[1].lower()
    if protocol in protocols.NAMED:
        pass
    elif protocol in unsupported.APPLICATION_PROTOCOLS:
        reasons.append(f"application-layer protocol {protocol}")
    elif protocol in unsupported.OTHER_PROTOCOLS:
        reasons.append(f"unsupported protocol {protocol}")
    elif protocol not in _PROTOCOLS:
        raise MobiusError(f"unknown protocol {shown(protocol)}")
    for name in names:
        if name in _KEYWORDS:
            continue
        if reason := unsupported.keyword_reason(name):
            reasons.append(reason)
        else:
            similar = difflib.get_close_matches(name[:40], _KEYWORDS, 1, 0.75)
            hint = f"; did you mean {similar[0]}?" if similar else ""
            raise MobiusError(f"unknown keyword {shown(name)}{hint}")
    for name in _ONCE:
        if names.count(name) > 1:
            raise MobiusError(f"{name} is given twice")
    if action not in _ACTIONS:
        reasons.append(f"unsupported action {action}")
    if header[4] == "=>":
        reasons.append("application-layer direction =>")
    if reasons:
        raise NotEvaluatedError(reasons[0])


def _evaluated(
    draft: Draft, header: list[str], options: list[tuple[str, str]], variables: Variables
) -> Rule:
    _check_supported(header, options)
    rule = draft.rule
    action, protocol = header[0].lower(), header[1].lower()
    rule.action = _ACTIONS[action]
    rule.rejects_source = action != "rejectdst"
    rule.rejects_destination = action in ("rejectdst", "rejectboth")
    rule.silent = action in ("pass", "sdrop")
    draft.protocols = _PROTOCOLS.get(protocol, ANY_PROTOCOL)
    rule.app_protocols = protocols.NAMED.get(protocol)
    draft.needs_packet = protocol == "tcp-pkt"
    draft.needs_stream = protocol == "tcp-stream"
    if protocol in ("ipv4", "ip4", "ipv6", "ip6"):
        draft.ip_version = int(protocol[-1])
    _apply(draft, options)
    draft.check_tested()
    _settle_protocols(draft)
    if draft.needs_packet and draft.needs_stream:
        raise MobiusError("tcp-stream and only_stream do not mix with keywords that test a packet")
    rule.scopes = scopes_of(draft, header, variables)

    rule.on_stream = (
        bool(rule.tests)
        and not rule.parsed
        and not draft.needs_packet
        and ranges.contains(draft.protocols, TCP)
    )
    rule.on_segments = rule.on_stream and draft.has_position and not draft.needs_stream
    rule.addresses_only = not (
        rule.buffers
        or rule.needs_parser
        or rule.field_tests
        or draft.has_condition
        or (draft.needs_packet and protocol != "tcp-pkt")
    )
    rule.once_per_direction = rule.addresses_only and not any(
        variables.negates_addresses(header[index]) for index in (2, 5)
    )
    rule.once_per_protocol = draft.tests_protocol and not (
        rule.buffers or rule.parsed or rule.field_tests or draft.needs_packet
    )
    return rule


def _settle_protocols(draft: Draft) -> None:
    """Narrows the rule to the protocols that have all of its buffers in one direction."""
    rule = draft.rule
    if rule.parsed:
        ways = frozenset.intersection(*(protocols.BUFFERS[p.buffer].ways for p in rule.parsed))
        fitting = {(name, up) for name, up in ways if draft.to_server in (None, up)}
        draft.narrow(frozenset(name for name, _ in fitting))
        if not rule.app_protocols:
            names = ", ".join(dict.fromkeys(part.buffer for part in rule.parsed))
            raise MobiusError(f"no message of the rule's protocol and direction has {names}")
        if len(directions := {up for name, up in fitting if name in rule.app_protocols}) == 1:
            (draft.to_server,) = directions
    for part in rule.parsed:
        if protocols.BUFFERS[part.buffer].is_lower_case and not part.transforms:
            for test in part.tests:
                if (
                    isinstance(test, Content)
                    and not test.nocase
                    and test.pattern != test.pattern.lower()
                ):
                    raise MobiusError(f"{part.buffer} is in lower case, so its content must be too")
    if rule.app_protocols is not None:
        rule.app_protocols, transports = protocols.with_transports(rule.app_protocols)
        draft.protocols = ranges.intersect(draft.protocols, transports)

"""Keywords that choose a parsed buffer, transform it, or compare what a parser has found."""

import re
from datetime import UTC, datetime
from functools import partial

from mobius._shared import native, ranges
from mobius.errors import MobiusError
from mobius.rules import payload_keywords
from mobius.rules.comparisons import comparison
from mobius.rules.draft import Draft, Keyword
from mobius.rules.model import Content, NumberIn, Pcre, Size, Transform
from mobius.rules.protocols import EVENTS, MODIFIERS, NAMED, PROTOCOLS, STICKY_KEYWORDS
from mobius.rules.syntax import (
    U32,
    U64,
    NotEvaluatedError,
    arguments,
    file_bytes,
    negation,
    one_of,
    shown,
    unquoted,
)
from mobius.rules.trigger import Ranges
from mobius.rules.unsupported import APPLICATION_PROTOCOLS

_TLS_VERSIONS = {"1.0": 0x301, "1.1": 0x302, "1.2": 0x303, "1.3": 0x304}
_SSL_VERSIONS = {"sslv2": 2, "sslv3": 0x300} | {f"tls{n}": v for n, v in _TLS_VERSIONS.items()}
_TLS_STATES = {"client_hello": 1, "server_hello": 2, "client_keyx": 3, "server_keyx": 4}
_FTP_COMMANDS = {"stor": 1, "retr": 2}
_SIZE_UNITS = {"kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}
_DATE = re.compile(r"\d{4}(?:-\d\d(?:-\d\d(?:[ T]\d\d(?::\d\d){0,2})?)?)?(?!\d)")
_TAKE_ARGUMENT = ("xor", "pcrexform")


def _modifier(buffer: str, draft: Draft, _: str) -> None:
    draft.move_content(buffer)


def _uricontent(draft: Draft, value: str) -> None:
    payload_keywords.WITH_VALUE["content"](draft, value)
    draft.move_content("http.uri")


def _transform(kind: str, draft: Draft, value: str) -> None:
    argument = b""
    if kind == "xor":
        if not re.fullmatch(r'"(?:[0-9a-fA-F]{2}){1,255}"', value):
            raise MobiusError("expected a key of 1 to 255 pairs of hex digits, in quotes")
        argument = bytes.fromhex(unquoted(value))
    elif kind == "pcrexform":
        argument = file_bytes(unquoted(value))
        payload_keywords.check_pcre(argument, "")
    draft.transform(Transform(kind, argument))


def _bsize(draft: Draft, value: str) -> None:
    if not draft.is_sticky:
        raise MobiusError("needs a sticky buffer before it")
    draft.tests().insert(0, Size(comparison(value, U64)))


def _urilen(draft: Draft, value: str) -> None:
    lengths, *kind = arguments(value)
    is_raw = bool(kind) and one_of(",".join(kind), "raw", "norm") == "raw"
    draft.tests_of("http.uri.raw" if is_raw else "http.uri").insert(
        0, Size(comparison(lengths, U32))
    )


def _number_in(draft: Draft, buffer: str, values: Ranges) -> None:
    draft.tests_of(buffer, alone=True).append(NumberIn(values))


def _compared(buffer: str, largest: int) -> Keyword:
    return lambda draft, value: _number_in(draft, buffer, comparison(value, largest))


def _filesize(draft: Draft, value: str) -> None:
    def in_bytes(match: re.Match[str]) -> str:
        return str(int(match[1]) * _SIZE_UNITS[match[2]])

    value = re.sub(r"(\d{1,20})\s*([kmg]b)", in_bytes, value.lower())
    _number_in(draft, "file.size", comparison(value, U64))


def _tls_version(draft: Draft, value: str) -> None:
    value = value.strip('"')
    if re.fullmatch(r"0x[0-9a-fA-F]{4}", value):
        number = int(value, 16)
    else:
        number = _TLS_VERSIONS[one_of(value, *_TLS_VERSIONS)]
    _number_in(draft, "tls.version", ((number, number),))


def _ssl_version(draft: Draft, value: str) -> None:
    words = [negation(word) for word in arguments(value)]
    numbers = ranges.of_values(_SSL_VERSIONS[one_of(name, *_SSL_VERSIONS)] for _, name in words)
    negations = {negated for negated, _ in words}
    if len(negations) > 1:
        raise MobiusError("versions with and without '!' do not mix")
    if True in negations:
        numbers = ranges.subtract(ranges.of_values(_SSL_VERSIONS.values()), numbers)
    _number_in(draft, "tls.version", numbers)


def _ssl_state(draft: Draft, value: str) -> None:
    names = [word.strip() for word in re.split(r"[|,]", value)]
    if any(name.startswith("!") or name == "unknown" for name in names):
        raise NotEvaluatedError("ssl_state with '!' or unknown")
    states = ranges.of_values(_TLS_STATES[one_of(name, *_TLS_STATES)] for name in names)
    _number_in(draft, "tls.state", states)


def _certificate_date(buffer: str, draft: Draft, value: str) -> None:
    def in_seconds(match: re.Match[str]) -> str:
        text = match[0] + "0000-01-01"[len(match[0]) :]
        try:
            return str(int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()))
        except ValueError:
            raise MobiusError(f"{shown(match[0])} is not a date") from None

    seconds = re.sub(rf"(?<!\d){_DATE.pattern}", in_seconds, value)
    _number_in(draft, buffer, comparison(seconds, U64))


def _ftpdata_command(draft: Draft, value: str) -> None:
    number = _FTP_COMMANDS[one_of(value, *_FTP_COMMANDS)]
    _number_in(draft, "ftpdata.command", ((number, number),))


def _frame(draft: Draft, value: str) -> None:
    if value != "dns.pdu":
        raise NotEvaluatedError("frame other than dns.pdu")
    draft.select(value)


def _app_layer_event(draft: Draft, value: str) -> None:
    name, _, event = value.lower().partition(".")
    protocol = next(iter(NAMED.get(name, ())), "") if name != "dcerpc" else name
    if protocol not in PROTOCOLS or event not in PROTOCOLS[protocol].events:
        raise NotEvaluatedError("app-layer-event that Mobius does not raise")
    number = PROTOCOLS[protocol].events.index(event)
    draft.narrow(frozenset([protocol]))
    _number_in(draft, EVENTS, ((number, number),))


def _app_layer_protocol(draft: Draft, value: str) -> None:
    negated, name = negation(value.lower())
    if name not in NAMED and name != "failed":
        if name.partition(",")[0].strip() in APPLICATION_PROTOCOLS:
            raise NotEvaluatedError(f"application-layer protocol {name}")
        raise MobiusError(f"unknown protocol {shown(name)}")
    named = NAMED.get(name, frozenset([name]))
    draft.narrow(frozenset([*PROTOCOLS, "failed"]) - named if negated else named)
    draft.tests_protocol = True


def _text_in(buffer: str, *, nocase: bool = False, at_start: bool = False) -> Keyword:
    """For old keywords that are a buffer and a content in one."""

    def read(draft: Draft, value: str) -> None:
        negated, value = negation(value)
        pattern = payload_keywords.pattern_of(value if value.startswith('"') else f'"{value}"')
        content = Content(pattern, negated, nocase, span=len(pattern) if at_start else None)
        draft.tests_of(buffer, alone=True).append(content)

    return read


def _fileext(draft: Draft, value: str) -> None:
    negated, value = negation(value)
    pattern = b"." + payload_keywords.pattern_of(value)
    draft.tests_of("file.name", alone=True).append(Content(pattern, negated, True, at_end=True))


def _ssh_protoversion(draft: Draft, value: str) -> None:
    if value.strip('"') != "2_compat":
        return _text_in("ssh.proto", at_start=True)(draft, value)
    second = Pcre(rb"^(?:2(?:\.|$)|1\.99$)", "", False, False, True, True)
    return draft.tests_of("ssh.proto", alone=True).append(second)


WITH_VALUE: dict[str, Keyword] = {
    **{kind: partial(_transform, kind) for kind in _TAKE_ARGUMENT},
    "uricontent": _uricontent,
    "bsize": _bsize,
    "urilen": _urilen,
    "app-layer-event": _app_layer_event,
    "app-layer-protocol": _app_layer_protocol,
    "dns.opcode": _compared("dns.opcode", 15),
    "filename": _text_in("file.name", nocase=True),
    "fileext": _fileext,
    "filesize": _filesize,
    "frame": _frame,
    "ftpdata_command": _ftpdata_command,
    "ssh.protoversion": _ssh_protoversion,
    "ssh.softwareversion": _text_in("ssh.software", at_start=True),
    "ssl_state": _ssl_state,
    "ssl_version": _ssl_version,
    "tls.version": _tls_version,
    "tls.subject": _text_in("tls.cert_subject"),
    "tls.issuerdn": _text_in("tls.cert_issuer"),
    "tls.fingerprint": _text_in("tls.cert_fingerprint", nocase=True),
    "tls.cert_chain_len": _compared("tls.cert_chain_len", U32),
    "tls_cert_notbefore": partial(_certificate_date, "tls.cert_notbefore"),
    "tls_cert_notafter": partial(_certificate_date, "tls.cert_notafter"),
}
WITHOUT_VALUE: dict[str, Keyword] = {
    **{word: partial(payload_keywords.select, name) for word, name in STICKY_KEYWORDS.items()},
    **{word: partial(_modifier, name) for word, name in MODIFIERS.items()},
    **{k: partial(_transform, k) for k in native.TRANSFORMS if k not in _TAKE_ARGUMENT},
    "tls_cert_valid": lambda draft, value: _number_in(draft, "tls.cert_valid", ((1, 1),)),
    "tls_cert_expired": lambda draft, value: _number_in(draft, "tls.cert_valid", ((0, 0),)),
}

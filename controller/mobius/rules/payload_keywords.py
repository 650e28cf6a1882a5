"""Keywords that inspect a buffer."""

import re
from functools import partial

from mobius._shared import native
from mobius.errors import MobiusError
from mobius.rules.draft import Draft, Keyword
from mobius.rules.model import (
    PAYLOAD,
    Base64Decode,
    ByteExtract,
    ByteJump,
    ByteKeyword,
    ByteTest,
    Content,
    IsDataAt,
    Number,
    Pcre,
    Read,
    Variable,
)
from mobius.rules.protocols import PCRE_FLAGS
from mobius.rules.syntax import (
    U16,
    U32,
    U64,
    NotEvaluatedError,
    arguments,
    file_bytes,
    integer,
    named_arguments,
    negation,
    one_of,
    shown,
    unquoted,
)

MAX_VARIABLES = 32
_FAR = 2**20
_HEADER_BUFFERS: tuple[str, ...] = (
    "ipv4.hdr",
    "ipv6.hdr",
    "tcp.hdr",
    "udp.hdr",
    "icmpv4.hdr",
    "icmpv6.hdr",
)
_HEADER_BUFFERS += ("ip.src", "ip.dst")
_BASES = {"dec": 10, "hex": 16, "oct": 8}
_READ_WORDS = ("relative", "big", "little", "string", "dce", "bitmask", *_BASES)
_ESCAPE = re.compile(r'\\(.?)|"')
_ESCAPE_OR_CLASS = re.compile(r"\\[^AGzZ]|\[\^")


def _number(draft: Draft, text: str, low: int, high: int) -> Number:
    if not text[:1].isalpha():
        return integer(text, low, high, octal=True)
    if text not in draft.variables:
        raise MobiusError(f"no byte_extract or byte_math before it sets {shown(text)}")
    return Variable(draft.variables[text])


def _new_variable(draft: Draft, name: str) -> int:
    if not name[:1].isalpha():
        raise MobiusError(f"{shown(name)} is not a name")
    slot = draft.variables.setdefault(name, len(draft.variables))
    if slot >= MAX_VARIABLES:
        raise MobiusError(f"a rule may have at most {MAX_VARIABLES} variables")
    return slot


def _unescape(match: re.Match[str]) -> str:
    if match[1] is None:
        raise MobiusError("a quote inside it must be written \\\" (or is a ';' missing?)")
    if match[1] not in (":", ";", "\\", '"'):
        raise MobiusError("a backslash must be written \\\\ or |5c|")
    return match[1]


def pattern_of(quoted: str) -> bytes:
    parts = unquoted(quoted).split("|")
    if len(parts) % 2 == 0:
        raise MobiusError("a '|' is not closed; a plain one is written |7c|")
    pattern = b""
    for index, part in enumerate(parts):
        if index % 2 == 0:
            is_plain = "\\" not in part and '"' not in part
            pattern += file_bytes(part if is_plain else _ESCAPE.sub(_unescape, part))
            continue
        try:
            pattern += bytes.fromhex(part.replace(" ", "").replace(",", ""))
        except ValueError:
            raise MobiusError(f"{shown(part)} is not pairs of hex digits") from None
    if not 0 < len(pattern) <= U16:
        raise MobiusError(f"must have 1 to {U16} bytes")
    return pattern


def _content(draft: Draft, value: str) -> None:
    negated, value = negation(value)
    draft.content = Content(pattern_of(value), negated)
    draft.modifiers = set()
    draft.add(draft.content)


def _place(name: str, draft: Draft, value: str) -> None:
    """offset, depth, distance and within."""
    content = draft.last_content()
    relative = name in ("distance", "within")
    if name in draft.modifiers:
        raise MobiusError("is given twice for one content")
    if draft.modifiers and content.relative != relative:
        raise MobiusError("offset, depth and startswith do not mix with distance and within")
    draft.modifiers.add(name)
    content.relative = relative
    draft.has_position |= not relative
    number = _number(draft, value, -_FAR if relative else 0, _FAR if relative else U16)
    if name in ("offset", "distance"):
        content.skip = number
    elif isinstance(number, int) and number < len(content.pattern):
        raise MobiusError(f"{number} is less than the content's {len(content.pattern)} bytes")
    else:
        content.span = number


def _startswith(draft: Draft, _: str) -> None:
    _place("offset", draft, "0")
    _place("depth", draft, str(len(draft.last_content().pattern)))


def _endswith(draft: Draft, _: str) -> None:
    draft.last_content().at_end = True


def _nocase(draft: Draft, _: str) -> None:
    draft.last_content().nocase = True


def _fast_pattern(draft: Draft, value: str) -> None:
    if not re.fullmatch(r"|only|\d+\s*,\s*\d+", value):
        raise MobiusError("takes nothing, 'only' or 'OFFSET,LENGTH'")
    content = draft.last_content()
    content.preferred = True


def _pcre(draft: Draft, value: str) -> None:
    negated, value = negation(value)
    body = value if value.startswith("/") else unquoted(value)
    pattern, slash, flags = body[1:].rpartition("/")
    if not body.startswith("/") or not slash:
        raise MobiusError('expected "/EXPRESSION/FLAGS"')
    if "," in flags or re.search(r"\(\?P<(flow|pkt)_", pattern):
        raise NotEvaluatedError("pcre that captures into variables")
    if unknown := set(flags) - {*"imsxAEGRBO", *PCRE_FLAGS}:
        raise MobiusError(f"unknown flag {shown(min(unknown))}")
    buffers = {PCRE_FLAGS[flag] for flag in flags if flag in PCRE_FLAGS}
    if len(buffers) > 1:
        raise MobiusError("its flags name two buffers")
    options = "".join(sorted(set(flags) & set("imsxAEG")))
    check_pcre(file_bytes(pattern), options)
    bare = _ESCAPE_OR_CLASS.sub("", pattern)
    sees_start = "A" in flags or any(mark in bare for mark in ("^", "\\A", "\\G"))
    sees_end = any(mark in bare for mark in ("$", "\\z", "\\Z"))
    test = Pcre(file_bytes(pattern), options, negated, "R" in flags, sees_start, sees_end)
    draft.add(test, min(buffers - {draft.buffer}, default=None))


def check_pcre(pattern: bytes, options: str) -> None:
    try:
        native.check_pcre(pattern, options)
    except ValueError as error:
        raise MobiusError(str(error)) from None


def _isdataat(draft: Draft, value: str) -> None:
    negated, value = negation(value)
    position, *rest = arguments(value)
    words = [one_of(word, "relative", "rawbytes") for word in rest]
    test = IsDataAt(_number(draft, position, 0, U16), negated, "relative" in words)
    tests = draft.following(test.relative)
    last = tests[-1] if tests else None
    if test == IsDataAt(1, True, True) and isinstance(last, Content):
        last.at_end = True  # the older way to write endswith
    else:
        tests.append(test)


def _add_read(draft: Draft, test: ByteKeyword) -> None:
    draft.following(test.read.relative).append(test)


def _base64_decode(draft: Draft, value: str) -> None:
    words = named_arguments(value, set(), {"bytes", "offset", "relative"}) if value else {}
    size, offset = (integer(words.get(name, "0"), 0, U16) for name in ("bytes", "offset"))
    draft.decoding = Base64Decode(size or U16, offset, "relative" in words, [])
    draft.following(relative=True).append(draft.decoding)


def _base64_data(draft: Draft, _: str) -> None:
    if not draft.decoding:
        raise MobiusError("needs a base64_decode before it")
    draft.select("base64_data", draft.decoding.tests)


def _split(value: str, names: str, *extra: str) -> tuple[list[str], dict[str, str]]:
    """A byte_* keyword's leading arguments, and the words that follow them."""
    parts = arguments(value)
    count = len(names.split(","))
    if len(parts) < count:
        raise MobiusError(f"expected {names}")
    rest = ",".join(parts[count:])
    return parts[:count], named_arguments(rest, set(), {*_READ_WORDS, *extra}) if rest else {}


def _read(draft: Draft, size: str, offset: str, words: dict[str, str], smallest: int = 1) -> Read:
    if "dce" in words:
        raise NotEvaluatedError("application-layer byte order (dce)")
    base = next((_BASES[word] for word in words if word in _BASES), 0)
    is_text = "string" in words
    return Read(
        _number(draft, size, 0 if is_text else smallest, 23 if is_text else 8),
        _number(draft, offset, -(2**31), 2**31 - 1),
        "relative" in words,
        "little" in words,
        base if is_text else None,
        integer(words.get("bitmask", "0"), 0, U32, octal=True),
    )


def _byte_test(draft: Draft, value: str) -> None:
    (size, operator, operand, offset), words = _split(value, "SIZE,OPERATOR,VALUE,OFFSET")
    negated, operator = negation(operator)
    operator = one_of(operator or "=", "<", ">", "=", "&", "^", "<=", ">=")
    read = _read(draft, size, offset, words)
    _add_read(draft, ByteTest(read, operator, _number(draft, operand, 0, U64), negated))


def _byte_jump(draft: Draft, value: str) -> None:
    extra = ("multiplier", "align", "from_beginning", "from_end", "post_offset")
    (size, offset), words = _split(value, "SIZE,OFFSET", *extra)
    if "from_beginning" in words and "from_end" in words:
        raise MobiusError("from_beginning and from_end do not mix")
    _add_read(
        draft,
        ByteJump(
            _read(draft, size, offset, words, smallest=0),
            integer(words.get("multiplier", "1"), 0, U16),
            4 if "align" in words else 1,
            "start" if "from_beginning" in words else "end" if "from_end" in words else "here",
            integer(words.get("post_offset", "0"), -_FAR, _FAR),
        ),
    )


def _byte_extract(draft: Draft, value: str) -> None:
    (size, offset, name), words = _split(value, "SIZE,OFFSET,NAME", "multiplier", "align")
    if "string" in words and not words.keys() & _BASES.keys():
        words["dec"] = ""
    read = _read(draft, size, offset, words)
    multiplier = integer(words.get("multiplier", "1"), 1, U16)
    align = int(one_of(words["align"], "2", "4")) if "align" in words else 1
    _add_read(draft, ByteExtract(read, _new_variable(draft, name), "*", multiplier, align))


def _byte_math(draft: Draft, value: str) -> None:
    words = named_arguments(
        value,
        {"bytes", "offset", "oper", "rvalue", "result"},
        {"relative", "endian", "string", "dce", "bitmask"},
    )
    words[one_of(words.get("endian", "big"), "big", "little", "dce")] = ""
    words[one_of(words.get("string") or "dec", *_BASES)] = ""
    mask = integer(words.pop("bitmask", "0"), 0, U32)
    read = _read(draft, words["bytes"], words["offset"], words)
    operator = one_of(words["oper"], "+", "-", "*", "/", "<<", ">>")
    operand = _number(draft, words["rvalue"], 0, U32)
    slot = _new_variable(draft, words["result"])
    _add_read(draft, ByteExtract(read, slot, operator, operand, result_mask=mask))


def select(name: str, draft: Draft, _: str) -> None:
    draft.select(name)
    draft.needs_packet |= name in _HEADER_BUFFERS


WITH_VALUE: dict[str, Keyword] = {
    "content": _content,
    **{name: partial(_place, name) for name in ("offset", "depth", "distance", "within")},
    "pcre": _pcre,
    "isdataat": _isdataat,
    "byte_test": _byte_test,
    "byte_jump": _byte_jump,
    "byte_extract": _byte_extract,
    "byte_math": _byte_math,
}
WITHOUT_VALUE: dict[str, Keyword] = {
    "nocase": _nocase,
    "startswith": _startswith,
    "endswith": _endswith,
    "rawbytes": lambda draft, value: None,  # the payload is never normalised
    "base64_data": _base64_data,
    "pkt_data": partial(select, PAYLOAD),
    **{name: partial(select, name) for name in _HEADER_BUFFERS},
}
EITHER: dict[str, Keyword] = {"fast_pattern": _fast_pattern, "base64_decode": _base64_decode}

"""Keywords that note something in a flow or of a host, and test it later."""

import re

from mobius.errors import MobiusError
from mobius.rules.draft import Draft, Keyword
from mobius.rules.model import Flowbit, Flowint, HostBit
from mobius.rules.syntax import U32, arguments, integer, named_arguments, one_of, shown

_BIT_COMMANDS = ("set", "unset", "toggle", "isset", "isnotset", "noalert")
_FLOWINT_COMMANDS = {"=": "set", "+": "add", "-": "subtract", "==": "equal", "!=": "unequal"}
_FLOWINT_COMMANDS |= {"<": "less", "<=": "at_most", ">": "greater", ">=": "at_least"}
_FLOWINT_PRESENCE = {"isset": "isset", "notset": "notset", "isnotset": "notset"}
_XBIT_TRACKS = {"ip_src": "by_src", "ip_dst": "by_dst", "ip_pair": "by_both"}
_XBIT_SECONDS, _HOSTBIT_SECONDS = 30, 300
_NAME = re.compile(r"[^\s,]+")


def _bit_command(draft: Draft, value: str) -> tuple[str, list[str]]:
    """The command and its arguments. `noalert` is done here, and gives no command."""
    command, *rest = arguments(value)
    command = one_of(command, *_BIT_COMMANDS)
    if command != "noalert":
        return command, rest
    if rest:
        raise MobiusError("noalert takes no name")
    draft.rule.silent = True
    return "", []


def _flowbits(draft: Draft, value: str) -> None:
    command, rest = _bit_command(draft, value)
    if not command:
        return
    # A third argument is Snort's group name, which changes no verdict.
    if len(rest) not in (1, 2) or not re.fullmatch(r"[^\s|&]+(\s*[|&]\s*[^\s|&]+)*", rest[0]):
        raise MobiusError(f"expected {command},NAME")
    for names in rest[0].split("&"):
        bit = Flowbit(command, tuple(name.strip() for name in names.split("|")))
        if len(bit.names) > 1 and not bit.is_test:
            raise MobiusError(f"{command} takes one name")
        draft.rule.flowbits += (bit,)
    draft.has_condition |= command != "set"


def _xbits(draft: Draft, value: str) -> None:
    command, rest = _bit_command(draft, value)
    if not command:
        return
    if len(rest) < 2 or not _NAME.fullmatch(rest[0]):
        raise MobiusError(f"expected {command},NAME,track ip_src|ip_dst|ip_pair")
    words = named_arguments(",".join(rest[1:]), {"track"}, {"expire"})
    track = _XBIT_TRACKS[one_of(words["track"], *_XBIT_TRACKS)]
    seconds = integer(words.get("expire", str(_XBIT_SECONDS)), 1, U32)
    draft.rule.host_bits += (HostBit(command, rest[0], track, seconds),)


def _hostbits(draft: Draft, value: str) -> None:
    command, rest = _bit_command(draft, value)
    if not command:
        return
    if len(rest) not in (1, 2) or not _NAME.fullmatch(rest[0]):
        raise MobiusError(f"expected {command},NAME, and then perhaps src or dst")
    end = one_of(rest[1], "src", "dst") if rest[1:] else "src"
    draft.rule.host_bits += (HostBit(command, rest[0], f"by_{end}", _HOSTBIT_SECONDS),)


def _flowint(draft: Draft, value: str) -> None:
    name, *rest = arguments(value)
    if not _NAME.fullmatch(name) or len(rest) not in (1, 2):
        raise MobiusError("expected NAME,isset or NAME,notset or NAME,OPERATOR,VALUE")
    if len(rest) == 1:
        step = Flowint(_FLOWINT_PRESENCE[one_of(rest[0], *_FLOWINT_PRESENCE)], name)
    elif not _NAME.fullmatch(operand := rest[1]):
        raise MobiusError(f"{shown(operand)} is not a number or a name")
    else:
        command = _FLOWINT_COMMANDS[one_of(rest[0], *_FLOWINT_COMMANDS)]
        step = Flowint(command, name, operand if operand[0].isalpha() else integer(operand, 0, U32))
    draft.rule.flowints += (step,)
    draft.has_condition = True


WITH_VALUE: dict[str, Keyword] = {
    "flowbits": _flowbits,
    "flowint": _flowint,
    "hostbits": _hostbits,
    "xbits": _xbits,
}

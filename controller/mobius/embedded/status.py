"""Refusals, with P4Runtime's status codes, and its byte strings."""

from mobius._shared.messages import p4r, rpc_code
from mobius.errors import MobiusError


class StatusError(MobiusError):
    """A refused request. `code` is a google.rpc.Code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class WriteError(StatusError):
    """Some updates were refused, and the others applied. `errors` has one for each update."""

    def __init__(self, errors: list[p4r.Error]) -> None:
        failed = [(i, error) for i, error in enumerate(errors, 1) if error.canonical_code]
        number, first = failed[0]
        message = f"{len(failed)} of {len(errors)} updates failed; update {number}: {first.message}"
        super().__init__(rpc_code.UNKNOWN, message)
        self.errors = errors


def require(condition: object, code: int, message: str) -> None:
    if not condition:
        raise StatusError(code, message)


def encode(value: int) -> bytes:
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))


def decode(value: bytes, width: int) -> int:
    number = int.from_bytes(value)
    require(value and not number >> width, rpc_code.OUT_OF_RANGE, "a value is empty or too wide")
    return number

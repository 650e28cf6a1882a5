"""Refusals, with P4Runtime's status codes, and its byte strings."""

from mobius._shared.messages import p4r, rpc_code
from mobius.errors import MobiusError


class StatusError(MobiusError):
    """A refused request. `code` is a google.rpc.Code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class BatchError(StatusError):
    """Some of a request's items were refused, and the others served. `errors` has one for each."""

    _NOUNS = "entities", "entity"

    def __init__(self, refusals: dict[int, StatusError], count: int) -> None:
        (items, item), first = self._NOUNS, min(refusals)
        summary = f"{len(refusals)} of {count} {items} failed"
        super().__init__(rpc_code.UNKNOWN, f"{summary}; {item} {first + 1}: {refusals[first]}")
        self.errors = [p4r.Error() for _ in range(count)]
        for index, refusal in refusals.items():
            self.errors[index] = p4r.Error(canonical_code=refusal.code, message=refusal.message)


class WriteError(BatchError):
    _NOUNS = "updates", "update"


def require(condition: object, code: int, message: str) -> None:
    if not condition:
        raise StatusError(code, message)


def encode(value: int) -> bytes:
    return value.to_bytes(max(1, (value.bit_length() + 7) // 8))


def decode(value: bytes, width: int) -> int:
    number = int.from_bytes(value)
    require(value and not number >> width, rpc_code.OUT_OF_RANGE, "a value is empty or too wide")
    return number

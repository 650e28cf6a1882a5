"""What a daemon or a worker says on standard error."""

import sys
from collections.abc import Mapping
from contextlib import suppress

from mobius._shared.wording import counted
from mobius.errors import printable


def tell(message: object) -> None:
    with suppress(OSError):  # a closed terminal is no reason to stop forwarding
        sys.stderr.write(f"mobius: {printable(str(message))}\n")


def describe_rules(counts: Mapping[str, int]) -> str:
    others = [f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if name != "loaded"]
    return ", ".join([f"{counted(counts['loaded'], 'rule')} loaded", *others])


class Status:
    """Tells only of changes, so that a fault that lasts takes one line."""

    def __init__(self) -> None:
        self.message = ""

    def set(self, message: object) -> None:
        if str(message) not in ("", self.message):
            tell(message)
        self.message = str(message)

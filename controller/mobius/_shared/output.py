"""Text for a terminal or a pipe."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mobius.errors import MobiusError, printable


def say(lines: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(f"{printable(line)}\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again at exit, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise MobiusError("standard output was closed") from None


def warn(message: str) -> None:
    try:
        print(f"mobius: warning: {printable(message)}", file=sys.stderr)
    except BrokenPipeError:
        # That nobody reads the warnings is no reason to leave the output unfinished.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def say_json(value: Any) -> None:
    say([json.dumps(value)])


def columns(rows: Sequence[Sequence[object]], indent: str = "  ") -> Iterator[str]:
    """Numbers are aligned to the right and text to the left."""
    cells = [[f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row, texts in zip(rows, cells, strict=True):
        padded = (
            text.rjust(width) if isinstance(cell, int) else text.ljust(width)
            for cell, text, width in zip(row, texts, widths, strict=True)
        )
        yield indent + "  ".join(padded).rstrip()

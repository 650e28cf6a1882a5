"""Public rules, captures and ClassBench sets, which are not part of the repository."""

import os
import sys
from pathlib import Path

_BESIDE_THE_CHECKOUT = Path(__file__).parents[2] / "shared" / "corpus"


def corpus(name: str) -> Path:
    """A file or folder under $CORPUS. Without it, the benchmark says so and ends."""
    path = Path(os.environ.get("CORPUS") or _BESIDE_THE_CHECKOUT, name)
    if not path.exists():
        print(f"NOT RUN: needs {path}; set CORPUS to the folder that has {name}", file=sys.stderr)
        sys.exit(0)
    return path


def ordinary_captures() -> list[Path]:
    return sorted(c for name in ("captures", "protocols") for c in corpus(name).glob("*.pcap*"))

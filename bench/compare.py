"""Runs Mobius and Suricata on captures, and prints the alerts and records in which they differ.

python -m bench.compare -r CAPTURE [-r CAPTURE]... [-S RULES] [--var NAME=VALUE]... [--midstream]
"""

import argparse
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench import _engines as engines
from mobius._shared.output import columns, say
from mobius.errors import MobiusError
from mobius.rules import load_rules


def differing(ours: Counter[Any], theirs: Counter[Any]) -> list[Any]:
    return sorted((each for each in ours | theirs if ours[each] != theirs[each]), key=str)


def alert_rows(ours: engines.Run, theirs: engines.Run, notes: dict[int, str]) -> Iterator[Any]:
    for alert in differing(ours.alerts, theirs.alerts):
        ends = f"{alert.source} {alert.source_port} {alert.destination} {alert.destination_port}"
        text = f"alert {ends} sid={alert.sid} {notes.get(alert.sid, '')}"
        yield ours.alerts[alert], theirs.alerts[alert], text


def compare(
    captures: Sequence[Path], rules: Path, variables: dict[str, str], midstream: bool
) -> bool:
    loaded = load_rules([rules], variables=variables)
    notes = {rule.sid: f"not evaluated: {rule.reason}" for rule in loaded.skipped}
    notes |= {rule.sid: rule.msg for rule in loaded.rules}
    totals = {"alerts": Counter[str](), "records": Counter[str]()}
    for capture in captures:
        ours = engines.mobius(capture, rules, variables, *["--midstream"] * midstream)
        theirs = engines.suricata(capture, rules, variables, parsers=True, midstream=midstream)
        records = differing(ours.records, theirs.records)
        rows = [*alert_rows(ours, theirs, notes)]
        rows += [(ours.records[each], theirs.records[each], str(each)) for each in records]
        say(columns([("Mobius", "Suricata", str(capture)), *rows]) if rows else [])
        for what, total in totals.items():
            own, other = getattr(ours, what), getattr(theirs, what)
            total.update(ours=own.total(), theirs=other.total(), both=(own & other).total())
    for what, total in totals.items():
        say(
            [
                f"{what}: "
                + "Mobius {ours:,}, Suricata {theirs:,}, in both {both:,}".format_map(total)
            ]
        )
    return all(total["ours"] == total["theirs"] == total["both"] for total in totals.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", dest="captures", type=Path, action="extend", nargs="+", required=True)
    parser.add_argument("-S", dest="rules", type=Path, default=Path(os.devnull))
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--midstream", action="store_true")
    given = parser.parse_args()
    if not shutil.which("suricata"):
        sys.exit("suricata is not on PATH")
    variables = dict(text.partition("=")[::2] for text in given.var)
    try:
        sys.exit(not compare(given.captures, given.rules, variables, given.midstream))
    except MobiusError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

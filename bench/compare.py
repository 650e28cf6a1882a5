"""Runs Mobius and Suricata on one capture, and prints the alerts in which they differ.

python -m bench.compare -r CAPTURE -S RULES [--var NAME=VALUE]... [--midstream]
"""

import argparse
import shutil
import sys
from pathlib import Path

from bench import _engines as engines
from mobius._shared.output import columns, say
from mobius.errors import MobiusError
from mobius.rules import load_rules


def compare(capture: Path, rules: Path, variables: dict[str, str], midstream: bool) -> bool:
    loaded = load_rules([rules], variables=variables)
    notes = {rule.sid: f"not evaluated: {rule.reason}" for rule in loaded.skipped}
    notes |= {rule.sid: rule.msg for rule in loaded.rules}
    ours = engines.mobius(capture, rules, variables, *["--midstream"] * midstream).alerts
    theirs = engines.suricata(capture, rules, variables, parsers=True, midstream=midstream).alerts
    differing = sorted((alert for alert in ours | theirs if ours[alert] != theirs[alert]), key=str)
    rows: list[tuple[object, ...]] = [("sid", "from", "to", "Mobius", "Suricata", "")]
    for alert in differing:
        source = f"{alert.source} {alert.source_port}"
        destination = f"{alert.destination} {alert.destination_port}"
        counts = ours[alert], theirs[alert]
        rows.append((str(alert.sid), source, destination, *counts, notes.get(alert.sid, "")))
    say(columns(rows) if differing else [])
    both = (ours & theirs).total()
    say([f"Mobius {ours.total():,}, Suricata {theirs.total():,}, in both {both:,}"])
    return not differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", dest="capture", type=Path, required=True)
    parser.add_argument("-S", dest="rules", type=Path, required=True)
    parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--midstream", action="store_true")
    given = parser.parse_args()
    if not shutil.which("suricata"):
        sys.exit("suricata is not on PATH")
    variables = dict(text.partition("=")[::2] for text in given.var)
    try:
        sys.exit(not compare(given.capture, given.rules, variables, given.midstream))
    except MobiusError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

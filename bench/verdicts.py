"""`mobius scan` on the public corpus, against the alerts and records that Suricata gives.

python -m bench.verdicts [PART]... runs some parts alone.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

from bench import _engines as engines
from bench._corpus import corpus
from bench._records import FIELDS, Record, records_of
from mobius._shared.output import say
from mobius.compiler.deployment import prepare
from mobius.explain.sightings import Scanner
from mobius.explain.silence import explain_rule
from mobius.host.capture import Capture
from mobius.policy.model import Definition, RuleSources
from mobius.rules import load_rules
from mobius.runtime import offline


def folders(name: str) -> list[Path]:
    return sorted(path for path in corpus(name).iterdir() if path.is_dir())


def compared(folder: Path, rules: Path) -> tuple[int, int, int]:
    """How many alerts are expected, missed and unexpected."""
    listed = json.loads((folder / "expected.json").read_text())
    expected = {engines.Alert.of(each["sid"], each) for each in listed}
    (capture,) = folder.glob("input.*")
    raised = set(engines.alerts_of(engines.scan_here(capture, rules)))
    say(f"{folder.name}: missed {alert}" for alert in sorted(expected - raised))
    say(f"{folder.name}: unexpected {alert}" for alert in sorted(raised - expected))
    return len(expected), len(expected - raised), len(raised - expected)


def cases(name: str, allowed: int = 0) -> bool:
    wrong = [any(compared(folder, folder / "test.rules")[1:]) for folder in folders(name)]
    say([f"{name}: {len(wrong) - sum(wrong)} of {len(wrong)} give the expected alerts"])
    return sum(wrong) <= allowed


def triggers(name: str, rules: str, most_missed: float = 0, most_more: float = 0) -> bool:
    expected, missed, more = compared(corpus(name), corpus(f"rules/{rules}"))
    say([f"{name}: {expected - missed:,} of the {expected:,} expected alerts, and {more} more"])
    return missed <= most_missed * expected and more <= most_more * expected


def faults(name: str) -> bool:
    right = 0
    for folder in folders(name):
        case = json.loads((folder / "case.json").read_text())
        with chdir(folder):
            events = engines.scan_here(Path(case["capture"]), Path("test.rules"), *case["args"])
        raised = Counter(str(alert.sid) for alert in engines.alerts_of(events).elements())
        stats = events[-1]["stats"] if events else {"switch": {"dropped": {}}, "host": {}}
        dropped = sum(each["packets"] for each in stats["switch"]["dropped"].values())
        dropped += stats["host"].get("dropped", 0)
        if raised == +Counter(case["alerts"]) and dropped == case.get("dropped", dropped):
            right += 1
        else:
            say([f"{folder.name}: {dict(raised)} and {dropped} dropped, not {case['alerts']}"])
    say([f"{name}: {right} of {len(folders(name))} give the right counts"])
    return right == len(folders(name))


def straddling() -> bool:
    """Each rule is 16 bytes that lie across two segments of the capture that it is named after."""
    counts = Counter[str]()
    for rules in sorted(corpus("captures/straddle").glob("*.rules")):
        capture = rules.parents[1] / rules.stem
        events = engines.scan_here(capture, rules, "--midstream", "-c", str(engines.UNSHED))
        host = events[-1]["stats"]["host"]["plugins"]["rules"]
        counts["rules"] += len(load_rules([rules]).rules)
        counts["fired"] += len({alert.sid for alert in engines.alerts_of(events)})
        counts.update({cause: host[f"alerts_{cause}"] for cause in ("flagged", "uncertain")})
    line = (
        "straddle: {fired} of {rules} rules fired; alerts: {flagged} flagged, {uncertain} uncertain"
    )
    say([line.format_map(counts)])
    return counts["fired"] == counts["rules"]


def records() -> bool:
    if not shutil.which("suricata"):
        say(["records: NOT RUN: needs suricata on PATH"])
        return True
    ours, theirs = Counter[Record](), Counter[Record]()
    for capture in (c for name in ("protocols", "captures") for c in corpus(name).glob("*.pcap*")):
        try:
            theirs += engines.suricata(capture, Path(os.devnull), {}, parsers=True).records
        except engines.FailedError:
            say([f"records: Suricata cannot read {capture.name}, which is left out"])
            continue
        ours += records_of(engines.scan_here(capture, Path(os.devnull)))
    for kind in (*FIELDS, ""):
        own, other, both = (
            sum(count for record, count in each.items() if kind in ("", record.kind))
            for each in (ours, theirs, ours & theirs)
        )
        say([f"{kind or 'all'} records: {both:,} of Suricata's {other:,}, among our {own:,}"])
    return both >= 0.98 * other and own - both <= 0.05 * other


def near_misses(count: int = 200) -> bool:
    """Whether `trace --sid` says `fired` just when `scan` alerts, for rules that mostly do not."""
    loaded = load_rules([corpus("rules/et-open.rules")]).rules
    rng, causes, wrong = random.Random(1), Counter[str](), 0
    for name, is_parsed in (("triggers", False), ("app-triggers/plain", True)):
        capture = corpus(name) / "input.pcap"
        fired = {each["sid"] for each in json.loads((corpus(name) / "expected.json").read_text())}
        own = [
            rule
            for rule in loaded
            if rule.needs_parser == is_parsed and (rule.tests or rule.parsed)
        ]
        silent, loud = (
            [r for r in own if (r.sid in fired) == is_loud] for is_loud in (False, True)
        )
        for rule in rng.sample(silent, count // 2) + rng.sample(loud, count // 20):
            names = {name for bit in rule.state for name in bit.names}
            peers = (
                r
                for r in loaded
                if r is rule or any(names.intersection(b.names) for b in r.state if not b.is_test)
            )
            with tempfile.NamedTemporaryFile("w", errors="surrogateescape") as file:
                print(*(each.text for each in peers), sep="\n", file=file, flush=True)
                alerts = engines.alerts_of(
                    engines.scan_here(capture, Path(file.name), "--events=alert")
                )
                deployment = prepare(
                    Definition(rules=RuleSources((Path(file.name),))), offline.PROFILE
                )
            found = explain_rule(
                Scanner(partial(Capture, capture), "embedded"), deployment, rule.sid, None
            )
            causes[found["cause"]] += 1
            wrong += (found["cause"] == "fired") != any(alert.sid == rule.sid for alert in alerts)
    say([f"near-misses: trace disagrees on {wrong} of {causes.total()} rules; {dict(causes)}"])
    return not wrong


PARTS: dict[str, Callable[[], bool]] = {
    "cases": partial(cases, "cases"),
    "app-cases": partial(cases, "app-cases", allowed=5),
    "faults": partial(faults, "faults"),
    "app-faults": partial(faults, "app-faults"),
    "triggers": partial(triggers, "triggers", "et-open-raw.rules"),
    "plain": partial(triggers, "app-triggers/plain", "et-open.rules", 0.001, 0.005),
    "dressed": partial(triggers, "app-triggers/dressed", "et-open.rules", 0.001, 0.005),
    "straddle": straddling,
    "records": records,
    "near-misses": near_misses,
}


def main() -> None:
    results = [PARTS[name]() for name in sys.argv[1:] or PARTS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

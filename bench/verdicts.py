"""`mobius scan` on the public corpus, against the alerts that Suricata raised on it."""

import json
import sys
from collections import Counter
from pathlib import Path

from bench import _engines as engines
from bench._corpus import corpus
from mobius._shared.output import say
from mobius.rules import load_rules


def agrees(folder: Path, rules: Path) -> tuple[bool, int]:
    """Whether the alerts are the expected set, and how many that is."""
    listed = json.loads((folder / "expected.json").read_text())
    expected = {engines.Alert.of(each["sid"], each) for each in listed}
    (capture,) = folder.glob("input.*")
    raised = set(engines.mobius(capture, rules, {}).alerts)
    say(f"{folder.name}: missed {alert}" for alert in expected - raised)
    say(f"{folder.name}: unexpected {alert}" for alert in raised - expected)
    return raised == expected, len(expected)


def straddling() -> bool:
    """Each rule is 16 bytes that lie across two segments of the capture that it is named after."""
    counts = Counter[str]()
    for rules in sorted(corpus("captures/straddle").glob("*.rules")):
        run = engines.mobius(rules.parents[1] / rules.stem, rules, {}, "--midstream")
        host = run.stats["host"]["plugins"]["rules"]
        counts["rules"] += len(load_rules([rules]).rules)
        counts["fired"] += len({alert.sid for alert in run.alerts})
        counts.update({cause: host[f"alerts_{cause}"] for cause in ("flagged", "uncertain")})
    line = (
        "straddle: {fired} of {rules} rules fired; alerts: {flagged} flagged, {uncertain} uncertain"
    )
    say([line.format_map(counts)])
    return counts["fired"] == counts["rules"]


def main() -> None:
    folders = sorted(path for path in corpus("cases").iterdir() if path.is_dir())
    cases = [agrees(folder, folder / "test.rules")[0] for folder in folders]
    say([f"cases: {sum(cases)} of {len(cases)} give the expected alerts"])
    exact, count = agrees(corpus("triggers"), corpus("rules/et-open-raw.rules"))
    say([f"triggers: {'exactly' if exact else 'not'} the {count:,} expected alerts"])
    sys.exit(not all([straddling(), exact, *cases]))


if __name__ == "__main__":
    main()

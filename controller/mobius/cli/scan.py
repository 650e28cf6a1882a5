"""`mobius scan`"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared.output import columns, say
from mobius._shared.wording import counted
from mobius.cli import options
from mobius.cli.reading import CaptureOption, reading
from mobius.errors import MobiusError
from mobius.host.capture import CaptureWriter
from mobius.host.eve import EveLog, timestamp
from mobius.host.replay import Replay, replaying
from mobius.pipeline import constants
from mobius.rules import RuleSet
from mobius.runtime import offline

app = typer.Typer()

_SIGNATURES_SHOWN = 20
_REASONS_SHOWN = 5


@app.command()
def scan(
    source: CaptureOption,
    rules: options.RulesOption = None,
    policy: options.PolicyOption = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: options.MidstreamOption = False,
    inline: options.InlineOption = False,
    log_dir: Annotated[
        Path, typer.Option("--log-dir", "-l", metavar="DIR", help="For eve.json and fast.log.")
    ] = Path(),
    write: Annotated[
        Path | None,
        typer.Option(
            "--write",
            "-w",
            metavar="OUT.pcap",
            help="Save what the policy's sensors would get or, if it has none, what is forwarded.",
        ),
    ] = None,
    workers: Annotated[
        int, typer.Option(min=1, max=64, help="Switches to divide the flows among, a core each.")
    ] = 1,
    target: options.TargetOption = options.Software.EMBEDDED,
) -> None:
    """Run a capture through the switch and the plugins, and log the alerts."""
    sources = options.Sources(
        policy, rules, variables, suricata_config, classification, thresholds, midstream, inline
    )
    alerts: Counter[tuple[int, str]] = Counter()

    def emit(event: dict[str, Any]) -> None:
        log.write(event)
        if event.get("event_type") == "alert":
            alert = event.get("alert", {})
            alerts[alert.get("signature_id", 0), alert.get("signature", "")] += 1

    with ExitStack() as stack:
        batches = stack.enter_context(reading(source))
        deployment = sources.deployment(offline.PROFILE)
        log_dir.mkdir(parents=True, exist_ok=True)
        log = stack.enter_context(EveLog(log_dir))
        replay = stack.enter_context(replaying(deployment, target, emit, log_dir, switches=workers))
        if write:
            options.refuse_overwriting(write, source, policy, log_dir / "eve.json", *(rules or ()))
        writer = write and stack.enter_context(CaptureWriter(write))
        sensors = any(service.sensor for service in deployment.program.services.values())
        kept = (
            constants.FLAG_SENSOR | constants.FLAG_TO_CORE if sensors else constants.FLAG_FORWARDED
        )
        try:
            for reports in replay.run(batches):
                if writer:
                    writer.write(reports, kept)
                log.flush()
        except KeyboardInterrupt:
            raise MobiusError(
                f"interrupted; {log_dir / 'eve.json'} has the alerts so far"
            ) from None
        replay.host.finish()
        stats = replay.stats()
        log.write(_stats_event(stats, alerts.total()))
    say(_summary(replay, stats, alerts, log_dir))


def _stats_event(stats: dict[str, Any], alerts: int) -> dict[str, Any]:
    received = stats["switch"]["received"]
    as_suricata = {
        "decoder": {"pkts": received["packets"], "bytes": received["bytes"]},
        "detect": {"alert": alerts},
    }
    now = timestamp(time.time_ns())
    return {"timestamp": now, "event_type": "stats", "stats": as_suricata | stats}


def _summary(
    replay: Replay, stats: dict[str, Any], alerts: Counter[tuple[int, str]], log_dir: Path
) -> Iterator[str]:
    switch = stats["switch"]
    packets, size = switch["received"]["packets"], switch["received"]["bytes"]
    yield from _rule_lines(replay.deployment.rules)
    yield (
        f"{counted(packets, 'packet')}, {counted(size, 'byte')}, "
        f"{switch['passes'] / (packets or 1):.2f} passes per packet"
    )
    for kind in ("dropped", "uncertain", "shed"):
        counts = [f"{c['packets']:,} {why}" for why, c in switch[kind].items() if c["packets"]]
        if counts:
            yield f"{kind}: {', '.join(counts).replace('_', ' ')}"
    if dropped := stats["host"]["dropped"]:
        yield f"dropped by plugins: {dropped:,}"
    if host := replay.confirmation_stats():
        yield (
            f"the switch flagged {counted(switch['flagged']['packets'], 'packet')}; "
            f"the host evaluated {host['evaluated_bytes'] / (size or 1):.1%} of the bytes"
        )
    for name, plugin in stats["host"]["plugins"].items():
        if plugin["errors"]:
            yield f"plugin {name} failed {counted(plugin['errors'], 'time')}"
    yield f"{counted(alerts.total(), 'alert')} in {log_dir / 'eve.json'}"
    common = alerts.most_common(_SIGNATURES_SHOWN)
    yield from columns([(count, f"sid {sid}", text) for (sid, text), count in common])
    if more := len(alerts) - len(common):
        yield f"  and {counted(more, 'more signature')}"


def _rule_lines(rules: RuleSet) -> Iterator[str]:
    if not (rules.rules or rules.skipped):
        return
    left_out = {"skipped": len(rules.skipped), "bad": len(rules.errors)}
    notes = "".join(f", {count:,} {word}" for word, count in left_out.items() if count)
    yield f"{counted(len(rules.rules), 'rule')} loaded{notes}"
    reasons = Counter(rule.reason for rule in rules.skipped)
    yield from columns([(count, why) for why, count in reasons.most_common(_REASONS_SHOWN)])
    if more := len(reasons) - min(len(reasons), _REASONS_SHOWN):
        yield f"  and {counted(more, 'more reason')}; `mobius check` has each rule's"

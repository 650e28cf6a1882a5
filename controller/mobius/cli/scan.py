"""`mobius scan`"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared import native
from mobius._shared.output import columns, say
from mobius._shared.wording import counted
from mobius.cli import options
from mobius.cli.alert_pcap import AlertPcapOption, AlertPcapSizeOption, mebibytes
from mobius.cli.reading import (
    CaptureOption,
    FilterArgument,
    FilterOption,
    WorkersOption,
    follow,
    reading,
)
from mobius.compiler.deployment import Deployment
from mobius.errors import MobiusError
from mobius.explain.losses import describe_losses
from mobius.host.capture import alert_captures
from mobius.host.host import open_log
from mobius.host.scan import scanning
from mobius.pipeline import constants
from mobius.rules import RuleSet
from mobius.rules.source import BadLineError
from mobius.runtime import offline
from mobius.runtime.changed_p4 import compile_p4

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
    events: options.EventsOption = None,
    alert_pcap: AlertPcapOption = False,
    alert_pcap_size: AlertPcapSizeOption = None,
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
    workers: WorkersOption = None,
    target: options.TargetOption = options.Software.EMBEDDED,
    p4: options.P4Option = None,
    bpf: FilterOption = "",
    words: FilterArgument = None,
) -> None:
    """Run a capture through the switch and the plugins, and log the alerts."""
    sources = options.Sources(
        policy,
        rules,
        variables,
        suricata_config,
        classification,
        thresholds,
        midstream,
        inline,
        events,
    )
    room = mebibytes(alert_pcap, alert_pcap_size)
    with reading(source, bpf, *words or ()) as capture:
        deployment = sources.deployment(offline.PROFILE)
        pipeline = compile_p4(p4) if p4 else None
        workers = workers or (1 if p4 else None)  # a changed program may count across flows
        logs = (log_dir / "eve.json", log_dir / "fast.log")
        inputs = options.inputs_of(deployment, policy, capture)
        for output in logs:
            options.refuse_overwriting(output, inputs)
        log = open_log(log_dir)
        captures = alert_captures(log_dir / "alerts", room, inputs=inputs) if room else None
        if write:
            options.refuse_overwriting(write, inputs + [path.stat() for path in logs])
        with scanning(
            capture, deployment, target, log_dir, log, workers=workers, pipeline=pipeline
        ) as run:
            if captures:
                captures.serve(run.host.merger)
            if write:
                run.host.merger.keep_reports(_flags_to_save(deployment), os.fsencode(write))
            try:
                for _ in follow(capture, run.replay.run()):
                    run.gather_acl_events()
            except KeyboardInterrupt:
                raise MobiusError(f"interrupted; {logs[0]} has the alerts so far") from None
            for event in run.acl_events():
                log.write(event)
            stats, rule_stats = run.stats(), run.rule_stats()
        log.write(_stats_event(stats, log.alerts()))
    say(_rule_lines(deployment.rules))
    say(_traffic_lines(stats, rule_stats, capture.reader.packets()))
    say(_alert_lines(log, logs[0]))


def _flags_to_save(deployment: Deployment) -> int:
    if any(service.sensor for service in deployment.program.services.values()):
        return constants.FLAG_SENSOR
    return constants.FLAG_FORWARDED


def _stats_event(stats: dict[str, Any], alerts: int) -> dict[str, Any]:
    received = stats["switch"]["received"]
    as_suricata = {
        "decoder": {"pkts": received["packets"], "bytes": received["bytes"]},
        "detect": {"alert": alerts},
    }
    now = native.timestamp(time.time_ns())
    return {"timestamp": now, "event_type": "stats", "stats": as_suricata | stats}


def _traffic_lines(stats: dict[str, Any], rule_stats: dict[str, Any], read: int) -> Iterator[str]:
    switch = stats["switch"]
    packets, size = switch["received"]["packets"], switch["received"]["bytes"]
    yield (
        f"{counted(packets, 'packet')}, {counted(size, 'byte')}, "
        f"{switch['passes'] / (packets or 1):.2f} passes per packet"
    )
    if read > packets:
        yield f"left out by the filter: {counted(read - packets, 'packet')}"
    for kind in ("dropped", "uncertain", "shed"):
        counts = [f"{c['packets']:,} {why}" for why, c in switch[kind].items() if c["packets"]]
        if counts:
            yield f"{kind}: {', '.join(counts).replace('_', ' ')}"
    if dropped := stats["host"]["dropped"]:
        yield f"dropped by plugins: {dropped:,}"
    if rule_stats:
        yield (
            f"the switch flagged {counted(switch['flagged']['packets'], 'packet')}; "
            f"the host evaluated {rule_stats['evaluated_bytes'] / (size or 1):.1%} of the bytes"
        )
    if 0 < (given := stats["host"]["bytes"]) < size:
        taker = "host" if stats["host"]["plugins"] else "sensors"
        yield f"the {taker} never saw {1 - given / size:.1%} of the bytes"
    for name, plugin in stats["host"]["plugins"].items():
        if plugin["errors"]:
            yield f"plugin {name} failed {counted(plugin['errors'], 'time')}"
    yield from describe_losses(stats["lost"])


def _alert_lines(log: native.EventLog, path: Path) -> Iterator[str]:
    yield f"{counted(log.alerts(), 'alert')} in {path}"
    signatures = sorted(log.signatures(), key=lambda row: -row[0])
    yield from columns([(n, f"sid {sid}", text) for n, sid, text in signatures[:_SIGNATURES_SHOWN]])
    if more := len(signatures[_SIGNATURES_SHOWN:]):
        yield f"  and {counted(more, 'more signature')}"


def _rule_lines(rules: RuleSet) -> Iterator[str]:
    if not (rules.rules or rules.skipped):
        return
    bad = sum(not isinstance(error, BadLineError) for error in rules.errors)
    left_out = {"skipped": len(rules.skipped), "bad": bad}
    notes = "".join(f", {count:,} {word}" for word, count in left_out.items() if count)
    yield f"{counted(len(rules.rules), 'rule')} loaded{notes}"
    reasons = Counter(rule.reason for rule in rules.skipped)
    yield from columns([(count, why) for why, count in reasons.most_common(_REASONS_SHOWN)])
    if more := len(reasons) - min(len(reasons), _REASONS_SHOWN):
        yield f"  and {counted(more, 'more reason')}; `mobius check` has each rule's"

"""`mobius check`"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.output import columns, say, say_json
from mobius._shared.wording import counted
from mobius.cli import options
from mobius.cli.options import Target
from mobius.cli.reading import follow, reading
from mobius.compiler.deployment import Deployment, prepare
from mobius.compiler.signatures import Where
from mobius.compiler.tna import programs, trips
from mobius.errors import printable
from mobius.explain import coverage
from mobius.host.capture import Capture
from mobius.host.scan import scanning
from mobius.pipeline import tna_constants as tna
from mobius.policy.classbench import read_filters
from mobius.runtime import offline

app = typer.Typer()

_SHOWN = 10
_FRAME_SIZES = 64, 512, 1518

LoopPortsOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=tna.MOST_LOOP_PORTS,
        metavar="N",
        help="For Tofino: run the searcher, with a loop of so many ports.",
        show_default="the broker, unless the policy needs the searcher",
    ),
]


@app.command()
def check(
    rules: options.RulesOption = None,
    policy: options.PolicyOption = None,
    acl: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="ClassBench filters, to follow the policy's ACL."),
    ] = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: options.MidstreamOption = False,
    inline: options.InlineOption = False,
    sources: Annotated[
        list[str] | None,
        typer.Option("--read", "-r", metavar="CAPTURE", help="Measure each pattern's hits on it."),
    ] = None,
    remaining: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the rules that a Suricata must still run."),
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the policies: .svg .png .pdf .dot")
    ] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Leave out each sid's line.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    target: Annotated[Target, typer.Option(help="The switch to compile for.")] = Target.EMBEDDED,
    packet_size: Annotated[
        int | None,
        typer.Option(
            min=trips.SMALLEST_FRAME,
            max=16384,
            metavar="BYTES",
            help="For Tofino's recirculation cost.",
            show_default=", ".join(map(str, _FRAME_SIZES)),
        ),
    ] = None,
    loop_ports: LoopPortsOption = None,
) -> None:
    """Find errors, and say where each rule is decided and how full the tables are."""
    if not (rules or policy or acl or suricata_config):
        message = "give rules (-S or --suricata-config), a policy (-c) or filters (--acl)"
        raise typer.BadParameter(message)
    tofino = target is Target.TOFINO
    if tofino and sources:
        raise typer.BadParameter("a capture cannot be run on Tofino", param_hint="--read")
    if packet_size and not tofino:
        raise typer.BadParameter("it needs --target tofino", param_hint="--packet-size")
    if loop_ports and not tofino:
        raise typer.BadParameter("it needs --target tofino", param_hint="--loop-ports")
    configs = suricata_config, classification, thresholds
    definition = options.Sources(
        policy, rules, variables, *configs, midstream, inline or None
    ).definition()
    definition.acl += read_filters(acl) if acl else []
    deployment = prepare(
        definition, programs.choose(definition, loop_ports) if tofino else offline.PROFILE
    )

    with reading(sources) if sources else nullcontext() as capture:
        inputs = options.inputs_of(deployment, policy, capture) + ([acl.stat()] if acl else [])
        for output in filter(None, (remaining, graph)):
            options.refuse_overwriting(output, inputs)
        if remaining:
            remaining.write_bytes(deployment.rules.remaining())
        if graph:
            from mobius.explain.drawing import draw

            draw(deployment.program, graph)
        measured = _measure(deployment, capture, target) if capture else None

    report = coverage.report(deployment, measured)
    if tofino:
        sizes = [packet_size] if packet_size else _FRAME_SIZES
        report |= coverage.on_tofino(deployment, sizes)
    for kind in ("error", "warning"):
        for fault in report[f"{kind}s"]:
            place = f"{fault['file']}:{fault['line']}: " if fault["file"] else ""
            print(printable(f"{place}{kind}: {fault['message']}"), file=sys.stderr)
    if as_json:
        say_json(report)
    else:
        say(_lines(report, each_rule=not summary))
    raise typer.Exit(1 if report["errors"] else 0)


def _measure(deployment: Deployment, capture: Capture, target: str) -> coverage.Measured:
    with (
        tempfile.TemporaryDirectory() as folder,
        scanning(capture, deployment, target, Path(folder), None, profile=True) as scan,
    ):
        for _ in follow(capture, scan.replay.run()):
            pass
        return dict(scan.rule_stats().get("rules", {}))


def _lines(report: coverage.Report, each_rule: bool) -> Iterator[str]:
    if report["rules"]:
        yield from _rule_lines(report, each_rule)
    classifier = report["classifier"]
    if rules := classifier["rules"]:
        entries = sum(classifier["entries"].values())
        longest = classifier["longest_list"]
        yield (
            f"{counted(rules, 'ACL rule')} in {counted(entries, 'entry', 'entries')}, "
            f"{entries / rules:.2f} a rule"
        ) + (f"; the longest list has {longest}" if longest else "")
        yield from columns([(count, level) for level, count in classifier["entries"].items()])
    if report["tables"]:
        yield "Tables"
        uses = report["tables"].items()
        yield from columns([(name, use["used"], "of", use["capacity"]) for name, use in uses])
    passes = report["passes"]
    longest = counted(passes["longest_chain"], "pass", "passes")
    yield f"The longest chain takes {longest}; the budget is {passes['budget']}"
    if "program" in report:
        yield f"Tofino runs the {report['program']}. {report['model']}"
        yield from (_cost_line(cost, report["loop_ports"]) for cost in report["recirculation"])
    yield ", ".join(counted(len(report[f"{kind}s"]), kind) for kind in ("error", "warning"))


def _cost_line(cost: coverage.Report, loop_ports: int) -> str:
    frame = f"A TCP frame of {cost['frame_bytes']:,} bytes"
    if not cost["trips"]:
        return f"{frame} is not recirculated"
    return (
        f"{frame} recirculates up to {cost['trips']:,} times, {cost['ratio']:.1f} bits for each "
        f"of its own: {cost['gbps']:.2f} Gb/s fill the {loop_ports * trips.PORT_GBPS:,} Gb/s loop"
    )


def _rule_lines(report: coverage.Report, each_rule: bool) -> Iterator[str]:
    rules = report["rules"]
    if each_rule:
        yield from columns([(f"sid {r['sid']}", r["where"], r["why"]) for r in rules], indent="")
        yield ""
    yield counted(len(rules), "rule")
    yield from columns([(count, where) for where, count in report["totals"].items()])
    if reasons := Counter(rule["why"] for rule in rules if rule["where"] == Where.NOWHERE):
        yield "Commonest reasons for not evaluating a rule"
        yield from columns([(count, why) for why, count in reasons.most_common(_SHOWN)])
    if missed := report["missed_when_flagged"]:
        yield f"Sids that `mode: flagged` can miss: {' '.join(map(str, missed))}"
    if patterns := report["patterns"][:_SHOWN]:
        measured = "hits" in patterns[0]
        yield f"Patterns that {'flagged' if measured else 'may flag'} the most traffic"
        yield from columns([_pattern_row(pattern) for pattern in patterns])
    if costly := report["costly_rules"][:_SHOWN]:
        yield "Rules that cost the most time"
        yield from columns(
            [
                (
                    f"{r['seconds'] * 1000:9.3f} ms",
                    r["hits"],
                    "hits",
                    r["confirmed"],
                    "confirmed",
                    f"sid {r['sid']}",
                )
                for r in costly
            ]
        )


def _pattern_row(pattern: coverage.Report) -> list[object]:
    first, *others = pattern["sids"]
    counts = (
        [pattern["hits"], "hits", pattern["confirmed"], "confirmed"] if "hits" in pattern else []
    )
    more = f" and {len(others)} more" if others else ""
    return [*counts, f'"{pattern["pattern"]}"', f"sid {first}{more}"]

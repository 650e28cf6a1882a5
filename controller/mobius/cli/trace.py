"""`mobius trace`"""

from typing import Annotated

import typer

from mobius._shared.output import columns, say
from mobius.cli import options
from mobius.cli.reading import CaptureOption, reading
from mobius.explain.trace import trace_packet
from mobius.runtime import offline

app = typer.Typer()


@app.command()
def trace(
    source: CaptureOption,
    packet: Annotated[int, typer.Option(min=1, metavar="N", help="Its number, from 1.")],
    rules: options.RulesOption = None,
    policy: options.PolicyOption = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: options.MidstreamOption = False,
    inline: options.InlineOption = False,
    target: options.TargetOption = options.Software.EMBEDDED,
) -> None:
    """Show one packet's way, after the packets before it have had theirs."""
    configs = suricata_config, classification, thresholds
    sources = options.Sources(policy, rules, variables, *configs, midstream, inline)
    with reading(source) as capture:
        say(columns(trace_packet(capture, sources.deployment(offline.PROFILE), target, packet), ""))

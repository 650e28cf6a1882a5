"""`mobius sim steering`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mobius._shared.output import columns, say, say_json
from mobius.cli.reading import reading
from mobius.pipeline import constants
from mobius.sim import plots
from mobius.sim.cores import CORES
from mobius.sim.steering import SCHEDULERS, Comparison, Experiments
from mobius.sim.traffic import SECONDS, read_flows

PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also draw figures, as PNG, SVG or PDF.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def steering(
    source: Annotated[
        str | None,
        typer.Option("--read", "-r", metavar="CAPTURE", help="Take flows and sizes from this."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the rates' noise, arrivals and flows.")] = 1,
    compression: Annotated[
        int,
        typer.Option(min=100, max=100_000, metavar="FACTOR", help="Of the paper's 60 seconds."),
    ] = 1000,
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drops and reordering on 16 modelled cores, beside simpler schedulers."""
    figure = plots.new_figure(plot) if plot else None
    captured = None
    if source:
        with reading([source]) as batches:
            captured = read_flows(batches)
    experiments = Experiments(seed, compression, captured)
    comparison = experiments.compare()
    if as_json:
        say_json({name: _describe(comparison, name) for name in SCHEDULERS})
    else:
        say(_lines(comparison, compression))
    if figure and plot:
        plots.draw_steering(figure, comparison, experiments.throughput(), experiments.dynamics())
        figure.savefig(plot)


def _describe(comparison: Comparison, name: str) -> dict[str, Any]:
    sets = {"sets": [vars(counts) for counts in comparison.sets[name]]}
    detector = {"top_found": comparison.top_found} if name == "laps" else {}
    return vars(comparison.total(name)) | sets | detector


def _lines(comparison: Comparison, compression: int) -> Iterator[str]:
    yield f"{CORES} modelled cores; {SECONDS} s of each set, compressed {compression:,} times"
    rows: list[list[object]] = [["", "set", *vars(comparison.total("afs"))]]
    for name, tallies in comparison.sets.items():
        rows += [[name, f"{n}", *vars(counts).values()] for n, counts in enumerate(tallies, 1)]
        rows.append([name, "both", *vars(comparison.total(name)).values()])
    yield from ("", *columns(rows), "")
    afs = comparison.total("afs")
    for name in ("laps", "laps-safe"):
        ours = comparison.total(name)
        dropped, reordered = (
            _fewer(ours.dropped, afs.dropped),
            _fewer(ours.reordered, afs.reordered),
        )
        yield f"Against afs, {name} drops {dropped} and reorders {reordered}."
    for name in ("rss", "rss-by-service"):
        dropped = _fewer(comparison.total("laps-safe").dropped, comparison.total(name).dropped)
        yield f"Against {name}, which never reorders, laps-safe drops {dropped}."
    if found := comparison.top_found:
        yield (
            f"The detector held {min(found)} to {max(found)} of the true top "
            f"{constants.TOP_FLOWS} flows, {sum(found) / len(found):.1f} on average."
        )


def _fewer(ours: int, theirs: int) -> str:
    if not ours or not theirs:
        return f"{ours:,}" if ours else "none"
    return f"{abs(1 - ours / theirs):.1%} {'fewer' if ours <= theirs else 'more'}"

"""`mobius sim passes`"""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from mobius._shared.output import columns, say, say_json
from mobius.cli.sim_steering import JsonOption, PlotOption
from mobius.sim import plots
from mobius.sim.passes import PRIORITIES, SIZES, USUAL_SIZE, Experiments, Row, Step
from mobius.sim.processor import Device


def passes(
    clock_mhz: Annotated[float, typer.Option(min=1, max=10_000, help="The processor's.")] = 160,
    chunk_bits: Annotated[int, typer.Option(min=64, max=4096, help="Taken in a clock.")] = 256,
    gbps: Annotated[float, typer.Option(min=0.01, max=10_000, help="The link's rate.")] = 10,
    queue_bytes: Annotated[int, typer.Option(min=1, help="The loop queue's size.")] = 2000,
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Throughput and latency by the number of passes, and the pass budget under load."""
    if math.isnan(clock_mhz + gbps):
        raise typer.BadParameter("nan is not a rate")
    figure = plots.new_figure(plot) if plot else None
    experiments = Experiments(Device(clock_mhz, chunk_bits, gbps, queue_bytes))
    rows, steps = experiments.sweep(), experiments.adapt()
    if as_json:
        tables = {"rows": list(map(_describe, rows)), "adaptation": [s._asdict() for s in steps]}
        say_json(vars(experiments.device) | {"limit": experiments.limit} | tables)
    else:
        say(_lines(experiments, rows, steps))
    if figure and plot:
        plots.draw_passes(figure, rows, steps)
        figure.savefig(plot)


def _describe(row: Row) -> dict[str, Any]:
    designs = {name: figures and figures._asdict() for name, figures in row.designs.items()}
    return {"passes": row.passes, "gbps_by_size": row.gbps_by_size, **designs}


def _lines(experiments: Experiments, rows: list[Row], steps: list[Step]) -> Iterator[str]:
    device = experiments.device
    yield (
        f"Modelled: {device.clock_mhz:g} MHz, {device.chunk_bits} bits, {device.gbps:g} Gb/s, "
        f"a loop queue of {device.queue_bytes} bytes. The formula's limit is {experiments.limit}."
    )
    yield from ("", "Gb/s by packet size")
    by_size = [
        [row.passes, *(f"{gbps:5.2f}" for gbps in row.gbps_by_size.values())] for row in rows
    ]
    yield from columns([["passes", *(f"{size:5}" for size in SIZES)], *by_size])

    yield from ("", f"Gb/s and latency by design, at {USUAL_SIZE} bytes")
    by_design = [
        [row.passes]
        + [f"{f.gbps:5.2f} {f.latency_ns:5.0f} ns" if f else "-" for f in row.designs.values()]
        for row in rows
    ]
    yield from columns([["passes", *rows[0].designs], *by_design])

    order = "/".join(map(str, PRIORITIES))
    yield from ("", f"A chain of {experiments.chain} passes, at priorities {order}")
    head = ["offered Gb/s", "budgets", f"cut of {steps[0].packets:,}", "Gb/s", "with no budget"]
    by_load = [
        [
            f"{step.offered_gbps:5.2f}",
            "/".join(map(str, step.budgets)),
            "/".join(map(str, step.cut)),
            f"{step.gbps:5.2f}",
            f"{step.gbps_unadapted:5.2f}",
        ]
        for step in steps
    ]
    yield from columns([head, *by_load])

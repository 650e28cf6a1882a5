"""Figures of the experiments."""

from pathlib import Path
from typing import TYPE_CHECKING

from mobius.errors import MobiusError
from mobius.sim.passes import PRIORITIES, SIZES, USUAL_SIZE, Row, Step
from mobius.sim.steering import Comparison, Dynamics

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(path: Path) -> "Figure":
    """Call it before the run, so that a figure that cannot be made is refused at once."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise MobiusError("--plot needs matplotlib: pip install 'mobius[plot]'") from None
    figure = Figure(figsize=(14, 8), layout="constrained")
    if path.suffix[1:].lower() not in ("png", "svg", "pdf"):
        raise MobiusError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise MobiusError(f"{path.parent}: no such folder")
    return figure


def draw_steering(
    figure: "Figure",
    comparison: Comparison,
    throughput: dict[str, list[tuple[float, float]]],
    dynamics: Dynamics,
) -> None:
    figure.suptitle("Steering, on modelled cores. The figures are numbered as in the LAPS paper.")
    bars, (swept, offered, allocated) = figure.subplots(2, 3)
    titles = {"dropped": "11a. Dropped", "cold": "11b. Cold caches", "reordered": "11c. Reordered"}
    for axes, (field, title) in zip(bars, titles.items(), strict=True):
        for place, (name, tallies) in enumerate(comparison.sets.items()):
            shares = [
                100 * vars(t)[field] / max(1, t.offered - (0 if field == "dropped" else t.dropped))
                for t in tallies
            ]
            drawn = axes.bar([n + place / 7 for n in range(len(shares))], shares, 1 / 7, label=name)
            axes.bar_label(drawn, fmt="%.1f", fontsize="x-small")
        axes.set_xticks([0.36, 1.36], ["set 1", "set 2"])
        axes.set(title=title, ylabel="% of offered" if field == "dropped" else "% of processed")
        axes.margins(y=0.2)
        axes.legend(ncols=3, fontsize="small")

    for name, curve in throughput.items():
        swept.plot(*zip(*curve, strict=True), marker=".", label=name)
    swept.set(title="12. Throughput", xlabel="offered Mpps", ylabel="Mpps")
    for name, rates in dynamics.mpps.items():
        offered.plot(rates, label=name)
        allocated.step(*zip(*dynamics.cores[name], strict=True), where="post", label=name)
    offered.set(title="14a. Traffic", xlabel="seconds, uncompressed", ylabel="Mpps")
    allocated.set(title="14b. Allocation", xlabel="seconds, uncompressed", ylabel="cores")
    for axes in (swept, offered, allocated):
        axes.legend()


def draw_passes(figure: "Figure", rows: list[Row], steps: list[Step]) -> None:
    figure.suptitle("Policy passes, on a modelled processor")
    (by_size, by_design), (latency, budgets) = figure.subplots(2, 2)
    counts = [row.passes for row in rows]
    for size in SIZES:
        by_size.plot(counts, [row.gbps_by_size[size] for row in rows], ".-", label=f"{size} bytes")
    for name in rows[0].designs:
        able = {row.passes: figures for row in rows if (figures := row.designs[name])}
        by_design.plot(list(able), [each.gbps for each in able.values()], ".-", label=name)
        latency.plot(list(able), [each.latency_ns for each in able.values()], ".-", label=name)
    by_load = sorted(steps)
    for place, priority in enumerate(PRIORITIES):
        passes = [step.budgets[place] for step in by_load]
        budgets.plot([s.offered_gbps for s in by_load], passes, ".-", label=f"priority {priority}")
    by_size.set(title="Throughput", xlabel="passes", ylabel="Gb/s", ylim=(0, None))
    by_design.set(title=f"Throughput at {USUAL_SIZE} bytes", xlabel="passes", ylabel="Gb/s")
    latency.set(title=f"Latency at {USUAL_SIZE} bytes", xlabel="passes", ylabel="ns")
    budgets.set(title="The budget", xlabel="offered Gb/s", ylabel="passes")
    for axes in (by_size, by_design, latency, budgets):
        axes.legend()

"""The picture of `mobius scan` against Suricata."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

_COLOURS = {"Suricata 7": "#999999", "Mobius": "#1f6fb2", "Mobius's host alone": "#7fb8e6"}


def draw(rates: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """`rates` are in Gb/s, by mix and engine."""
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    for axes, (mix, engines) in zip(
        figure.subplots(len(rates), sharex=True), rates.items(), strict=True
    ):
        bars = axes.barh(list(engines), list(engines.values()), color=[*map(_COLOURS.get, engines)])
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_title(mix, loc="left", fontsize="medium")
        axes.invert_yaxis()
        axes.margins(x=0.08)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Gigabits for a CPU-second, with all of ET Open", fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mobius"}):
        figure.savefig(path, metadata={"Date": None})

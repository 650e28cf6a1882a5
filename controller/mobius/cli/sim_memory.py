"""`mobius sim memory`"""

from collections.abc import Callable
from typing import Annotated

import typer

from mobius._shared.output import say, say_json
from mobius.cli.reading import CaptureOption, follow, reading
from mobius.sim.memory import BLOCK_SIZES, TIMEOUTS, Estimate, Peak, Sizing


def _table(title: str, result: Estimate, cell: Callable[[Peak], str]) -> list[str]:
    rows: dict[float, list[str]] = {}
    for peak in result.peaks:
        rows.setdefault(peak.timeout, [f"{peak.timeout:g} s", str(peak.connections)])
        rows[peak.timeout].append(cell(peak))
    sizes = sorted({peak.block_size for peak in result.peaks})
    head = [f"{size // 1024}K" if size % 1024 == 0 else str(size) for size in sizes]
    table = [["timeout", "flows", *head], *rows.values()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["", title, *("  ".join(map(str.rjust, row, widths)) for row in table)]


def memory(
    source: CaptureOption,
    timeout: Annotated[
        list[float] | None, typer.Option(metavar="SECONDS", help="A row, in place of 1 to 256.")
    ] = None,
    block_size: Annotated[
        list[int] | None, typer.Option(metavar="BYTES", help="A column, in place of 1K to 256K.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print sizes in bytes, as JSON.")] = False,
) -> None:
    """The peak memory of TCP reassembly for a capture, by timeout and block size."""
    with reading(source) as capture:
        sizing = Sizing(capture, timeout or TIMEOUTS, block_size or BLOCK_SIZES)
        for _ in follow(capture, sizing.replay.run()):
            pass
    result = sizing.estimate()
    mbps = result.mbps
    if as_json:
        traffic = {"seconds": result.seconds, "wire_bytes": result.wire_bytes, "mbps": mbps}
        say_json(traffic | {"peaks": [peak._asdict() for peak in result.peaks]})
        return
    rate = f", {mbps:.4g} Mb/s" if mbps else ""
    say([f"{result.wire_bytes} bytes in {result.seconds:.1f} s{rate}"])
    if mbps:
        title = "Buffered payload in MB for each Mb/s, by block size"
        say(_table(title, result, lambda peak: f"{peak.buffered / 1e6 / mbps:.4f}"))
    title = "All memory in MiB, as the memory cap counts it"
    say(_table(title, result, lambda peak: f"{peak.memory / 2**20:.3f}"))

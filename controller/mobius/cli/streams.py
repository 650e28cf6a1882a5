"""`mobius streams`"""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.output import say, warn
from mobius._shared.wording import counted
from mobius.cli.reading import (
    CaptureOption,
    FilterArgument,
    FilterOption,
    WorkersOption,
    follow,
    reading,
)
from mobius.explain.losses import describe_losses
from mobius.host.settings import MIB, default_workers
from mobius.host.streams import FOR_FILES, Flaws, Reassembly, Settings, stream_files

app = typer.Typer()

_LOSSES = {
    "evicted": "connections ended early at the memory cap",
    "late_bytes": "bytes left out, as they came before the start or after their gap was given up",
    "beyond_depth_bytes": "bytes left out beyond the depth",
    "malformed": "malformed packets left out",
    "incomplete_datagrams": "datagrams left out for missing fragments",
    "fragment_conflicts": "fragments that conflicted with earlier ones",
}


def _describe(flaws: Flaws) -> str:
    kinds = []
    if flaws.gaps:
        kinds.append(f"{counted(flaws.gap_bytes, 'byte')} missing in {counted(flaws.gaps, 'gap')}")
    if flaws.conflicts:
        kinds.append(
            f"{counted(flaws.conflicts, 'conflicting overlap')} (the first bytes are kept)"
        )
    return f"{flaws.file}: {' and '.join(kinds)}, from offset {flaws.first_offset}"


@app.command()
def streams(
    source: CaptureOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Made if it is missing.")
    ],
    timeout: Annotated[
        float | None, typer.Option(help="End a connection after this many idle seconds.")
    ] = None,
    depth: Annotated[
        int | None, typer.Option(min=1, help="Keep this many bytes of each direction.")
    ] = None,
    memory_cap: Annotated[int, typer.Option(min=1, metavar="MIB", help="For all workers.")] = 256,
    by_vlan: Annotated[
        bool, typer.Option("--by-vlan", help="Tell apart connections on different VLANs.")
    ] = False,
    workers: WorkersOption = None,
    bpf: FilterOption = "",
    words: FilterArgument = None,
) -> None:
    """Write each direction of each TCP connection to a file, named as tcpflow names it."""
    limits = {"timeout": timeout, "depth": depth, "memory_cap": memory_cap * MIB}
    settings = Settings(**FOR_FILES | limits | {"by_vlan": by_vlan})
    with reading(source, bpf, *words or ()) as capture:
        sinks = [stream_files(output) for _ in range(workers or default_workers())]
        reassembly = Reassembly(capture, settings, sinks)
        try:
            for _ in follow(capture, reassembly.replay.run()):
                for flaws in itertools.chain.from_iterable(sink.take_flaws() for sink in sinks):
                    warn(_describe(Flaws(*flaws)))
        finally:
            stats = reassembly.stats()
            for name, loss in _LOSSES.items():
                if stats[name]:
                    warn(f"{loss}: {stats[name]:,}")
            for line in describe_losses(reassembly.lost(), only=("unknown_link", "unknown_tunnel")):
                warn(line)
    files = counted(sum(sink.files() for sink in sinks), "file")
    size = counted(stats["bytes"], "byte")
    say([f"{counted(stats['connections'], 'connection')}, {size} in {files}"])

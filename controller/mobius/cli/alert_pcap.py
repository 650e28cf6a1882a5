"""The options that save the packets behind each alert."""

from typing import Annotated

import typer

_DEFAULT_MIB = 256

AlertPcapOption = Annotated[
    bool, typer.Option("--alert-pcap", help="Save the packets behind each alert, in DIR/alerts.")
]
AlertPcapSizeOption = Annotated[
    int | None,
    typer.Option(
        "--alert-pcap-size",
        metavar="MIB",
        min=1,
        max=2**20,
        help="The most that those files take; the oldest make way.",
        show_default=str(_DEFAULT_MIB),
    ),
]


def mebibytes(is_wanted: bool, size: int | None) -> int:
    """The room for those files; 0 if there are to be none."""
    if size and not is_wanted:
        raise typer.BadParameter("--alert-pcap-size needs --alert-pcap")
    return (size or _DEFAULT_MIB) if is_wanted else 0

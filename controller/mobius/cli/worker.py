"""`mobius worker`"""

from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.sockets import control_socket
from mobius.cli.alert_pcap import AlertPcapOption, AlertPcapSizeOption, mebibytes
from mobius.pipeline import constants

app = typer.Typer()

_PORTS = range(constants.FIRST_HOST_PORT, constants.LOOP_PORT)

SocketOption = Annotated[
    Path | None,
    typer.Option(
        "--socket",
        envvar="MOBIUS_SOCKET",
        metavar="PATH",
        help="The daemon's control socket.",
        show_default="/run/mobius/ctl.sock, or in a folder of the user's own unless root",
    ),
]
LogDirOption = Annotated[
    Path, typer.Option("--log-dir", "-l", metavar="DIR", help="For eve.json and fast.log.")
]


def wiring(text: str, ports: range = _PORTS) -> tuple[int, str]:
    port, _, name = text.partition("@")
    if not (name and port in map(str, ports)):
        message = f"{text!r} is not PORT@INTERFACE, with a port from {ports[0]} to {ports[-1]}"
        raise typer.BadParameter(message)
    return int(port), name


@app.command()
def worker(
    interface: Annotated[
        str,
        typer.Option(
            "--interface", "-i", metavar="PORT@INTERFACE", help="A switch port, and its other end."
        ),
    ],
    log_dir: LogDirOption = Path(),
    socket: SocketOption = None,
    alert_pcap: AlertPcapOption = False,
    alert_pcap_size: AlertPcapSizeOption = None,
) -> None:
    """Run the daemon's plugins behind a switch port, and go on when the daemon stops."""
    from mobius.daemon.worker import work

    room = mebibytes(alert_pcap, alert_pcap_size)
    work(*wiring(interface), socket or control_socket(), log_dir, room)

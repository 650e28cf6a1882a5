"""`mobius switch`"""

import os
import select
import signal
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mobius._shared.links import FOLLOW_SECONDS
from mobius._shared.sockets import switch_socket
from mobius.daemon.notices import tell
from mobius.errors import MobiusError

app = typer.Typer()

_LAST_PORT = 510
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class _WithoutSeparator(TyperCommand):
    """simple_switch_grpc wants `--` before its own options. Here it changes nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [arg for arg in args if arg != "--"])


def _interfaces(items: list[str], cpu_port: int | None) -> dict[int, str]:
    interfaces: dict[int, str] = {}
    for item in items:
        port, _, name = item.partition("@")
        if not (name and port.isdecimal() and len(port) < 9 and int(port) <= _LAST_PORT):
            problem = f"is not PORT@NAME, with a port from 0 to {_LAST_PORT}"
        elif int(port) in (*interfaces, cpu_port) or name in interfaces.values():
            problem = "repeats a port or an interface"
        else:
            interfaces[int(port)] = name
            continue
        raise typer.BadParameter(f"{item!r} {problem}", param_hint="--interface")
    return interfaces


@app.command(cls=_WithoutSeparator)
def switch(
    program: Annotated[
        Path | None, typer.Argument(help="BMv2 JSON to run until a controller sets a program.")
    ] = None,
    interface: Annotated[
        list[str] | None,
        typer.Option("--interface", "-i", metavar="PORT@NAME", help="Attach a Linux interface."),
    ] = None,
    no_p4: Annotated[bool, typer.Option("--no-p4", help="Start with no program.")] = False,
    device_id: Annotated[int, typer.Option(min=0, max=2**64 - 1, help="For P4Runtime.")] = 1,
    grpc_server_addr: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT|unix:PATH", show_default="a socket for this user alone"),
    ] = None,
    cpu_port: Annotated[
        int | None, typer.Option(min=0, max=_LAST_PORT, help="For packet-in and packet-out.")
    ] = None,
    priority_queues: Annotated[int, typer.Option(min=1, max=8)] = 1,
    grpc_server_ssl: Annotated[bool, typer.Option("--grpc-server-ssl", help="Use TLS.")] = False,
    grpc_server_cert: Annotated[Path | None, typer.Option(help="The server's PEM chain.")] = None,
    grpc_server_key: Annotated[Path | None, typer.Option(help="The server's PEM key.")] = None,
    grpc_server_cacert: Annotated[
        Path | None, typer.Option(help="The PEM authority that signs clients' certificates.")
    ] = None,
    grpc_server_with_client_auth: Annotated[
        bool, typer.Option("--grpc-server-with-client-auth", help="Require a client certificate.")
    ] = False,
) -> None:
    """Run the embedded switch on real interfaces, with simple_switch_grpc's main flags."""
    interfaces = _interfaces(interface or [], cpu_port)
    key, cert, authority = grpc_server_key, grpc_server_cert, grpc_server_cacert
    if grpc_server_ssl and not (key and cert):
        raise typer.BadParameter("TLS needs --grpc-server-cert and --grpc-server-key")
    if not grpc_server_ssl and (key or cert or authority or grpc_server_with_client_auth):
        raise typer.BadParameter("the TLS options need --grpc-server-ssl")
    if grpc_server_with_client_auth and not authority:
        raise typer.BadParameter("--grpc-server-with-client-auth needs --grpc-server-cacert")

    if not grpc_server_addr:
        try:
            switch_socket().parent.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}"
            raise MobiusError(f"{cause}; give --grpc-server-addr unix:PATH") from None
        grpc_server_addr = f"unix:{switch_socket()}"

    # gRPC reads this as it is imported; its own log would repeat our errors at length.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from mobius.embedded import EmbeddedSwitch, StatusError
    from mobius.embedded.server import Server, Tls

    tls = None
    if key and cert:
        signer = authority.read_bytes() if authority and grpc_server_with_client_auth else None
        tls = Tls(key.read_bytes(), cert.read_bytes(), signer)
    source = program.read_bytes() if program and not no_p4 else None
    device = EmbeddedSwitch(device_id=device_id, cpu_port=cpu_port, priority_queues=priority_queues)
    try:
        server = Server(device, grpc_server_addr, interfaces=interfaces, program=source, tls=tls)
    except StatusError as error:
        raise MobiusError(f"{program}: {error}") from error

    woken, wake = os.pipe()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)  # whichever thread gets the signal
    bound = f"{grpc_server_addr.rpartition(':')[0]}:{server.port}"
    shown = grpc_server_addr if grpc_server_addr.startswith("unix:") else bound
    typer.echo(f"Serving P4Runtime on {shown}", err=True)
    while not select.select([woken], [], [], FOLLOW_SECONDS)[0]:
        for news in server.links.follow():
            tell(news)
    if lost := [f"{count} {reason}" for reason, count in server.stop().items() if count]:
        typer.echo(f"Lost: {', '.join(lost)}", err=True)

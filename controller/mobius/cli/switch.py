"""`mobius switch`"""

import os
import select
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mobius import cli
from mobius._shared.links import FOLLOW_SECONDS
from mobius._shared.sockets import switch_socket
from mobius.daemon.notices import tell
from mobius.errors import MobiusError, printable

app = typer.Typer()

_LAST_PORT = 510
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class _LikeBmv2(TyperCommand):
    """simple_switch_grpc wants `--` before its own options, and takes `--pcap` with no folder."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = []
        for word, following in zip(args, [*args[1:], "-"], strict=False):
            words += [word, "."] if word == "--pcap" and following.startswith("-") else [word]
        return super().parse_args(ctx, [word for word in words if word != "--"])


def _unused(name: str) -> Any:
    return typer.Option(name, hidden=True)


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


def _log(messages: list[str], path: Path | None) -> None:
    if messages and path:
        try:
            with path.open("a") as file:
                file.writelines(f"{printable(message)}\n" for message in messages)
            return
        except OSError as error:
            tell(f"{path}: {error.strerror}")
    for message in messages:
        tell(message)


@app.command(cls=_LikeBmv2)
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
    pcap: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder for each interface's captures."),
    ] = None,
    log_file: Annotated[
        Path | None, typer.Option(help="Add the program's messages to LOG_FILE.txt.")
    ] = None,
    # Scripts that were written for BMv2 give these.
    thrift_port: Annotated[int | None, _unused("--thrift-port")] = None,
    _nanolog: Annotated[str | None, _unused("--nanolog")] = None,
    _log_console: Annotated[bool, _unused("--log-console")] = False,
    _log_flush: Annotated[bool, _unused("--log-flush")] = False,
    _log_level: Annotated[str | None, typer.Option("--log-level", "-L", hidden=True)] = None,
    _dump_packet_data: Annotated[int, _unused("--dump-packet-data")] = 0,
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
    log = Path(f"{log_file}.txt") if log_file else None
    if log:
        log.touch(0o600)
    device = EmbeddedSwitch(device_id=device_id, cpu_port=cpu_port, priority_queues=priority_queues)
    try:
        server = Server(
            device, grpc_server_addr, interfaces=interfaces, program=source, tls=tls, pcaps=pcap
        )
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
    if thrift_port is not None:
        tell("there is no Thrift server, so simple_switch_CLI cannot connect")
    while not select.select([woken], [], [], FOLLOW_SECONDS)[0]:
        for news in server.follow():
            tell(news)
        _log(device.take_messages(), log)
    losses = server.stop()
    _log(device.take_messages(), log)
    if lost := [f"{count} {reason}" for reason, count in losses.items() if count]:
        typer.echo(f"Lost: {', '.join(lost)}", err=True)


def main() -> None:
    """`mobius_switch_grpc`, for scripts that want one word with "grpc" in it as their switch."""
    sys.argv.insert(1, "switch")
    cli.main()

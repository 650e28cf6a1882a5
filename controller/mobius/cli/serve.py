"""`mobius serve`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from mobius._shared.links import require_interface
from mobius._shared.sockets import BMV2_ADDRESS
from mobius.cli import options
from mobius.cli.alert_pcap import AlertPcapOption, AlertPcapSizeOption, mebibytes
from mobius.cli.check import LoopPortsOption
from mobius.cli.worker import LogDirOption, SocketOption, wiring
from mobius.pipeline import constants

app = typer.Typer()

StateOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For what ctl changes.", show_default="DIR/state/state.json"),
]
MetricsOption = Annotated[
    int, typer.Option(min=0, max=65535, help="For Prometheus, on loopback; 0 for none.")
]


def quieten_grpc() -> None:
    """gRPC reads these as it is imported. It would repeat our errors, and pause at each fork."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


@app.command()
def serve(
    policy: options.PolicyOption = None,
    rules: options.RulesOption = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: options.MidstreamOption = False,
    inline: options.InlineOption = False,
    events: options.EventsOption = None,
    alert_pcap: AlertPcapOption = False,
    alert_pcap_size: AlertPcapSizeOption = None,
    switches: Annotated[
        list[str] | None,
        typer.Option(
            "--switch",
            metavar="[DEVICE@]ADDRESS",
            help="A P4Runtime server, as HOST:PORT or unix:PATH; may repeat.",
            show_default=f"that of `mobius switch`, or else {BMV2_ADDRESS}",
        ),
    ] = None,
    election_id: Annotated[
        int, typer.Option(min=1, max=2**64 - 1, help="Give each of a switch's controllers its own.")
    ] = 1,
    tls_ca: Annotated[
        Path | None, typer.Option(metavar="PEM", help="Use TLS, and trust this authority.")
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="PEM", help="The client's certificate.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="PEM", help="The client's key.")] = None,
    workers: Annotated[
        list[str] | None,
        typer.Option("--worker", metavar="PORT@INTERFACE", help="Keep a worker there; may repeat."),
    ] = None,
    links: Annotated[
        list[str] | None,
        typer.Option(
            "--link",
            metavar="PORT@INTERFACE",
            help="For BMv2 on this machine: watch a port's carrier; may repeat.",
        ),
    ] = None,
    log_dir: LogDirOption = Path(),
    state: StateOption = None,
    socket: SocketOption = None,
    metrics_port: MetricsOption = 9560,
    target: Annotated[
        options.Target | None,
        typer.Option(help="The kind of switch.", show_default="embedded or bmv2, as it answers"),
    ] = None,
    p4: options.P4Option = None,
    build: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For Tofino: the output of bf-p4c.")
    ] = None,
    port_map: Annotated[
        str | None,
        typer.Option(metavar="PORT=DEVICE_PORT,...", help="For Tofino: its ports, and `cpu`."),
    ] = None,
    agent: Annotated[
        options.Agent | None,
        typer.Option(help="For Tofino: its P4Runtime server.", show_default="stratum"),
    ] = None,
    loop_ports: LoopPortsOption = None,
) -> None:
    """Keep a policy installed in running switches, run its plugins, and log the alerts."""
    if not (policy or rules or suricata_config):
        raise typer.BadParameter("give a policy with -c, or rules with -S or --suricata-config")
    if bool(tls_cert) != bool(tls_key) or (tls_cert and not tls_ca):
        raise typer.BadParameter("--tls-cert and --tls-key go together, and need --tls-ca")
    if target is not options.Target.TOFINO and (build or port_map or agent or loop_ports):
        raise typer.BadParameter(
            "--build, --port-map, --agent and --loop-ports need --target tofino"
        )
    if target is options.Target.TOFINO and not (build and port_map):
        raise typer.BadParameter("--target tofino needs --build and --port-map")
    if p4 and target is options.Target.TOFINO:
        raise typer.BadParameter("--p4 is for v1model; give a Tofino its program with --build")
    usual = 0 if agent is options.Agent.BF_SWITCHD else 1
    devices = [_device(text, usual) for text in switches] if switches else [(None, usual)]
    if build and usual and not all(number for _, number in devices):
        message = "Stratum has no device 0, and its pipeline would stop a bf_switchd; give --agent"
        raise typer.BadParameter(message, param_hint="--switch")
    if len({address for address, _ in devices}) < len(devices):
        raise typer.BadParameter("an address is given twice", param_hint="--switch")
    wired = {name: port for port, name in map(wiring, workers or ())}
    watched = dict(wiring(text, range(constants.LOOP_PORT)) for text in links or ())
    if watched and devices[1:]:
        raise typer.BadParameter("it is for one switch", param_hint="--link")
    for name in watched.values():
        require_interface(name)
    room = mebibytes(alert_pcap, alert_pcap_size)

    quieten_grpc()
    from mobius.compiler.profile import V1MODEL
    from mobius.compiler.tna.programs import choose
    from mobius.daemon import serve as daemon
    from mobius.daemon.endpoint import RemoteEndpoint
    from mobius.daemon.plan import Planner
    from mobius.runtime import tofino
    from mobius.runtime.changed_p4 import compile_p4
    from mobius.runtime.pipeline import v1model
    from mobius.runtime.remote import Tls, credentials

    tls = Tls(tls_ca, tls_cert, tls_key) if tls_ca else None
    if tls:
        credentials(tls)  # a bad file is an error now, and not at each attempt to connect
    sources = options.Sources(
        policy,
        rules,
        variables,
        suricata_config,
        classification,
        thresholds,
        midstream,
        inline or None,
        events,
    )
    pipeline, profile = compile_p4(p4) if p4 else v1model(), V1MODEL
    if build and port_map:
        agent = agent or options.Agent.STRATUM
        profile = tofino.profile(port_map, choose(sources.definition(), loop_ports), agent)
        pipeline = tofino.pipeline(build, agent, profile)
    blocks = (
        {options.Target.BMV2: True, options.Target.TOFINO: False}.get(target) if target else None
    )
    endpoints = [RemoteEndpoint(*device, election_id, tls, blocks, watched) for device in devices]
    chosen = daemon.Options(endpoints, wired, log_dir, state, socket, metrics_port, room)
    daemon.serve(Planner(sources, profile), pipeline, chosen)


def _device(text: str, usual: int) -> tuple[str | None, int]:
    number, at, address = text.partition("@")
    if not (at and number.isdecimal()):
        number, address = str(usual), text
    port = address.rpartition(":")[2]
    has_port = ":" in address and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536
    if not (has_port or address.startswith("unix:")) or len(number) > 20 or int(number) >= 2**64:
        message = f"{text!r} is not [DEVICE@]HOST:PORT or [DEVICE@]unix:PATH"
        raise typer.BadParameter(message, param_hint="--switch")
    return address, int(number)

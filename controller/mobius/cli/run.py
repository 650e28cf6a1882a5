"""`mobius run`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from mobius.cli import options
from mobius.cli.alert_pcap import AlertPcapOption, AlertPcapSizeOption, mebibytes
from mobius.cli.reading import WorkersOption
from mobius.cli.serve import MetricsOption, StateOption, quieten_grpc
from mobius.cli.worker import LogDirOption, SocketOption
from mobius.compiler.deployment import Deployment
from mobius.compiler.profile import Profile
from mobius.errors import MobiusError
from mobius.policy.model import Definition, NthPacket

app = typer.Typer()

_MOST_INTERFACES = 64


@dataclass(frozen=True)
class _Sources:
    """Refuses, at the start and at each change, a policy that these workers cannot run."""

    sources: options.Sources
    workers: int

    @property
    def policy(self) -> Path | None:
        return self.sources.policy

    def definition(self, written: Definition) -> Definition:
        if any(service.sensor for service in written.settings.services.values()):
            message = "stock sensors need `mobius serve`, and a switch with ports for them"
            raise MobiusError(message, written.setting_locations.get("services"))
        for cell in written.memory.values():
            if self.workers > 1 and isinstance(cell.test, NthPacket):
                message = f"'{cell.name}' counts all packets, so it needs --workers 1"
                raise MobiusError(message, cell.location)
        return self.sources.definition(written)

    def deployment(self, profile: Profile, written: Definition) -> Deployment:
        self.definition(written)
        return self.sources.deployment(profile, written)


@app.command()
def run(
    interfaces: Annotated[
        list[str],
        typer.Option("--interface", "-i", metavar="NAME", help="An interface; may repeat."),
    ],
    policy: options.PolicyOption = None,
    rules: options.RulesOption = None,
    variables: options.VariablesOption = None,
    suricata_config: options.SuricataConfigOption = None,
    classification: options.ClassificationOption = None,
    thresholds: options.ThresholdsOption = None,
    midstream: Annotated[bool, typer.Option(help="Pick up flows that are open already.")] = True,
    inline: Annotated[
        bool, typer.Option("--inline", help="Forward between the interfaces, and drop.")
    ] = False,
    events: options.EventsOption = None,
    alert_pcap: AlertPcapOption = False,
    alert_pcap_size: AlertPcapSizeOption = None,
    workers: WorkersOption = None,
    log_dir: LogDirOption = Path(),
    state: StateOption = None,
    socket: SocketOption = None,
    metrics_port: MetricsOption = 9560,
) -> None:
    """Inspect the traffic of interfaces, and log the alerts."""
    if not (policy or rules or suricata_config):
        raise typer.BadParameter("give a policy with -c, or rules with -S or --suricata-config")
    if len(set(interfaces)) < len(interfaces) or len(interfaces) > _MOST_INTERFACES:
        raise typer.BadParameter(f"give each once, and at most {_MOST_INTERFACES}", param_hint="-i")
    if inline and (len(interfaces) < 2 or (len(interfaces) > 2 and not policy)):
        raise typer.BadParameter("--inline needs two interfaces, or a policy that pairs more")
    room = mebibytes(alert_pcap, alert_pcap_size)

    quieten_grpc()
    from mobius.daemon import serve as daemon
    from mobius.daemon.interfaces import Interfaces
    from mobius.daemon.plan import Planner
    from mobius.host.settings import default_workers
    from mobius.runtime import offline
    from mobius.runtime.pipeline import v1model

    sources = options.Sources(
        policy,
        rules,
        variables,
        suricata_config,
        classification,
        thresholds,
        midstream,
        inline,
        events,
    )
    if not workers:
        tests = (cell.test for cell in sources.definition().memory.values())
        workers = 1 if any(isinstance(test, NthPacket) for test in tests) else default_workers()
    endpoint = Interfaces(interfaces, workers, inline)
    chosen = daemon.Options([endpoint], {}, log_dir, state, socket, metrics_port, room)
    daemon.serve(Planner(_Sources(sources, workers), offline.PROFILE), v1model(), chosen)

"""The daemon's main thread: starts its parts, takes signals, and stops them in order."""

import os
import re
import socket
import threading
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mobius._shared.files import make_folder
from mobius._shared.native import timestamp
from mobius._shared.sockets import control_socket
from mobius.daemon import commands
from mobius.daemon.channel import Listener
from mobius.daemon.core import Daemon
from mobius.daemon.endpoint import Endpoint
from mobius.daemon.log import LiveLog
from mobius.daemon.metrics import serving_metrics
from mobius.daemon.notices import describe_rules, tell
from mobius.daemon.plan import Planner
from mobius.daemon.rule_changes import count_rules
from mobius.daemon.signals import RELOAD, STOP, Signals
from mobius.daemon.state import find_state, shelter_state
from mobius.daemon.worker import require_link
from mobius.daemon.workers import Child
from mobius.errors import MobiusError
from mobius.runtime.pipeline import Pipeline

_TICK_SECONDS = 0.25
_ACCOUNTS_SECONDS = 1
_STATS_SECONDS = 60


@dataclass(frozen=True)
class Options:
    endpoints: Sequence[Endpoint]
    workers: Mapping[str, int]  # the switch port of each interface
    log_dir: Path
    state: Path | None
    socket: Path | None
    metrics_port: int
    alert_pcap_mib: int


def serve(planner: Planner, pipeline: Pipeline, options: Options) -> None:
    signals = Signals()
    for interface in options.workers:
        require_link(interface)
    control = options.socket or control_socket()
    with ExitStack() as stack:
        listener = stack.enter_context(closing(Listener(control)))
        log = LiveLog(options.log_dir, options.alert_pcap_mib)
        state = options.state or find_state(options.log_dir)
        make_folder(state.parent)
        # Daemons may share a log folder, but never a control socket.
        totals = f"totals-{zlib.crc32(os.fsencode(control.absolute())):08x}.json"
        daemon = Daemon(
            planner, pipeline, options.endpoints, state, options.log_dir / "state" / totals, log
        )
        daemon.state_path = options.state or shelter_state(options.log_dir)
        if daemon.plan.deployment.rules.files:
            tell(describe_rules(count_rules(daemon.plan.deployment.rules)))
        if options.metrics_port:
            stack.enter_context(serving_metrics(options.metrics_port, daemon.stats))
        stack.callback(lambda: _log_stats(log, daemon.stop()))
        daemon.children = [
            Child(port, name, control, log.folder, options.alert_pcap_mib)
            for name, port in options.workers.items()
        ]
        daemon.start()
        stack.enter_context(listener.serving(partial(commands.handle, daemon)))
        _run(daemon, options.endpoints, log, signals)


def _run(daemon: Daemon, endpoints: Sequence[Endpoint], log: LiveLog, signals: Signals) -> None:
    """What may wait for a switch gets a thread, so that a signal is never kept waiting."""
    stopping = threading.Event()
    accountant = threading.Thread(target=_keep_accounts, args=[daemon, log, stopping], daemon=True)
    accountant.start()
    threading.Thread(target=_expire_blocks, args=[daemon, stopping], daemon=True).start()
    while not (taken := signals.wait(_TICK_SECONDS)) & STOP:
        _feed_watchdog()
        log.tend()
        if taken & RELOAD:
            threading.Thread(target=_reload, args=[daemon], daemon=True).start()
        for endpoint in endpoints:
            endpoint.tend()
        for child in daemon.children:
            child.tend()
        for session in daemon.sessions:
            if session.failed:
                raise MobiusError(f"{session.address}: the session has failed")
        if not accountant.is_alive():
            raise MobiusError("the statistics cannot be kept")
    stopping.set()


def _keep_accounts(daemon: Daemon, log: LiveLog, stopping: threading.Event) -> None:
    next_event = time.monotonic() + _STATS_SECONDS
    while not stopping.wait(_ACCOUNTS_SECONDS):
        stats = daemon.stats()
        if time.monotonic() >= next_event and not stopping.is_set():
            next_event += _STATS_SECONDS
            _log_stats(log, stats)


def _expire_blocks(daemon: Daemon, stopping: threading.Event) -> None:
    while not stopping.wait(_TICK_SECONDS):
        daemon.expire_blocks()


def _feed_watchdog() -> None:
    """systemd restarts a daemon that stalls, and thereby frees the switch for a standby."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, re.sub("^@", "\0", address))


def _reload(daemon: Daemon) -> None:
    try:
        counts = daemon.reload()
    except MobiusError as error:
        tell(f"{error}; the old policy still runs")
    else:
        tell(f"reloaded: {describe_rules(counts)}")


def _log_stats(log: LiveLog, stats: dict[str, Any]) -> None:
    log.events.write(
        {"timestamp": timestamp(time.time_ns()), "event_type": "stats", "stats": stats}
    )

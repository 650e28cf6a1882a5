"""The daemon's side of its workers: those that it starts, and those that come by themselves."""

import secrets
import select
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mobius.daemon.channel import Channel, result_of
from mobius.daemon.notices import tell
from mobius.daemon.plugin_host import PluginVersion
from mobius.errors import MobiusError

_LOAD_SECONDS = 180
_ANSWER_SECONDS = 30  # well over what the host allows a plugin that hangs
_STOP_SECONDS = 20
_LONGEST_PAUSE = 30


def life_of(pid: int) -> str | None:
    """Tells a running process from any other that has had its ID."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (OSError, ValueError):
        return None
    return None if state in b"ZX" else f"{pid}:{int(fields[18])}"


class Attached:
    """A worker at the other end of a channel. It is given up once `gone` is set."""

    def __init__(self, channel: Channel, port: int, interface: str) -> None:
        self.port, self.interface, self.pid = port, interface, channel.peer_pid
        self.life = life_of(self.pid) or f"0:{secrets.token_hex(8)}"
        self.gone = threading.Event()
        self.silent = False
        self.stats: dict[str, Any] = {}
        self.alerts_by_rule: dict[str, int] = {}
        self._channel = channel
        self._lock = threading.RLock()
        self._loaded: list[str] | None = None
        self._is_loading = False  # which can take minutes

    @property
    def has_link(self) -> bool:
        return self.stats.get("link") == "up"

    def load(self, plugins: Sequence[PluginVersion]) -> None:
        digests = [plugin.spec.name + plugin.digest for plugin in plugins]
        if digests != self._loaded:  # a rule set is large
            self._loaded, self._is_loading = None, True
            try:
                self._call(_LOAD_SECONDS, "load", plugins)
            finally:
                self._is_loading = False
            self._loaded = digests

    def keep(self, names: Sequence[str]) -> None:
        self._call(_LOAD_SECONDS, "keep", names)

    def refresh(self) -> bool:
        """Waits its turn, so that `stats` is no older than the call. False if it is busy."""
        if self._is_loading:
            return False
        with self._lock:
            self._take(self._call(_ANSWER_SECONDS, "stats"))
        return True

    def await_end(self, seconds: float) -> bool:
        if not self.gone.is_set():
            hangup = select.poll()
            hangup.register(self._channel.socket, select.POLLHUP)
            if hangup.poll(seconds * 1000):
                self._take(self._call(_ANSWER_SECONDS, "stats"))
        return self.gone.is_set()

    def _take(self, counts: dict[str, Any] | None) -> None:
        if counts:
            self.stats, self.alerts_by_rule = counts["stats"], counts["rules"]

    def _call(self, seconds: float, *order: Any) -> Any:
        """A worker that has gone holds up no change: it is given the plan when it comes back."""
        with self._lock:
            if self.gone.is_set():
                return None
            try:
                self._channel.socket.settimeout(seconds)
                with suppress(BrokenPipeError):  # one that stops has sent its last counts
                    self._channel.send_order(order)
                reply = self._channel.receive()
                if "last_stats" not in reply:
                    return result_of(reply)
                self._take(reply["last_stats"])
            except MobiusError as error:
                raise MobiusError(f"worker {self.interface}: {error}") from None
            except OSError as error:
                self.silent = isinstance(error, TimeoutError)
            self.gone.set()
            return None


class Child:
    """A worker that the daemon keeps running. The kernel ends it with the thread that tends it."""

    def __init__(
        self, port: int, interface: str, socket: Path, log_dir: Path, alert_pcap_mib: int
    ) -> None:
        self.port, self.interface = port, interface
        self.restarts = 0
        self._command = [
            *("setpriv", "--pdeathsig", "TERM", sys.executable, "-P", "-m", "mobius", "worker"),
            *(f"--interface={port}@{interface}", f"--socket={socket}", f"--log-dir={log_dir}"),
            *(("--alert-pcap", f"--alert-pcap-size={alert_pcap_mib}") if alert_pcap_mib else ()),
        ]
        self._pause = 0.0
        self._due: float | None = None
        self._start()

    def _start(self) -> None:
        # Ctrl-C is for the daemon, which stops its workers in order.
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, start_new_session=True
        )
        self._started, self._due = time.monotonic(), None

    def tend(self) -> None:
        now, status = time.monotonic(), self.process.poll()
        if status is not None and self._due is None:
            lasted = now - self._started > _LONGEST_PAUSE
            self._due = now + (0 if lasted else self._pause)
            self._pause = 0 if lasted else min(2 * self._pause + 1, _LONGEST_PAUSE)
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            tell(f"worker {self.interface} ended with {cause}; starting it again")
        if self._due is not None and now >= self._due:
            self.restarts += 1
            self._start()

    def await_end(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)
        self.process.kill()
        self.process.wait()

"""The EVE log of a process that must go on when the log cannot be written."""

import threading
from pathlib import Path

from mobius.daemon.notices import Status
from mobius.host.capture import alert_captures
from mobius.host.host import open_log


class LiveLog:
    def __init__(self, folder: Path, alert_pcap_mib: int, captures_name: str = "alerts") -> None:
        self.folder = folder
        self.events = open_log(folder, live=True)
        self.captures = None
        if alert_pcap_mib:
            self.captures = alert_captures(folder / captures_name, alert_pcap_mib, live=True)
        self._status, self._captures_status = Status(), Status()
        self._lock = threading.Lock()

    def tend(self) -> None:
        """Open new files if the old ones were moved away, and tell of a failure once."""
        self.events.follow_rotation()
        self._tell_failure()

    def _tell_failure(self) -> None:
        with self._lock:
            failure = self.events.failure()
            self._status.set(failure and f"{failure}; events are being lost")
            failure = self.captures.failure() if self.captures else ""
            self._captures_status.set(failure and f"{failure}; alerts' packets are being lost")

    def stats(self) -> dict[str, int]:
        failures = self.events.lost_events() + (self.captures.lost_files() if self.captures else 0)
        stats = {"alerts": self.events.alerts(), "log_failures": failures}
        self._tell_failure()
        return stats

"""The EVE log of a process that must go on when the log cannot be written."""

import threading
from pathlib import Path

from mobius.daemon.notices import Status
from mobius.host.host import open_log


class LiveLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.events = open_log(folder, live=True)
        self._status = Status()
        self._lock = threading.Lock()

    def tend(self) -> None:
        """Open new files if the old ones were moved away, and tell of a failure once."""
        self.events.follow_rotation()
        self._tell_failure()

    def _tell_failure(self) -> None:
        with self._lock:
            failure = self.events.failure()
            self._status.set(failure and f"{failure}; events are being lost")

    def stats(self) -> dict[str, int]:
        stats = {"alerts": self.events.alerts(), "log_failures": self.events.lost_events()}
        self._tell_failure()
        return stats

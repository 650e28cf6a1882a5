"""Signals, taken when the main thread is ready for them."""

import os
import select
import signal

STOP = frozenset({signal.SIGINT, signal.SIGTERM})
RELOAD = frozenset({signal.SIGHUP, signal.SIGUSR2})  # the second is Suricata's


class Signals:
    def __init__(self) -> None:
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)  # whichever thread gets the signal
        for number in STOP | RELOAD:
            signal.signal(number, lambda *_: None)

    def wait(self, seconds: float) -> set[int]:
        ready, _, _ = select.select([self._woken], [], [], seconds)
        return set(os.read(self._woken, 256)) if ready else set()

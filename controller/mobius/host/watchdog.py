"""Runs foreign code in a thread that can be given up."""

import ctypes
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

_T = TypeVar("_T")


class Hung(Exception):
    pass


class Watchdog:
    def __init__(self, name: str) -> None:
        self.progress = 0  # long work adds to this to show that it is alive
        self.stopped = False
        self._work: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._work = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def call(self, work: Callable[[], _T], timeout: float) -> _T:
        """Raises Hung, and stops for good, if `work` makes no progress for `timeout` seconds."""
        result: Future[_T] = Future()
        seen = self.progress
        self._work.put((work, result))
        while not wait([result], timeout).done:
            if seen == self.progress:
                self._interrupt()
                raise Hung(f"no answer in {timeout:g} s")
            seen = self.progress
        return result.result()

    def stop(self) -> None:
        self.stopped = True
        self._work.put(None)

    def _interrupt(self) -> None:
        """Break an endless loop, which would otherwise keep taking the GIL."""
        self.stop()
        thread_id = ctypes.c_ulong(self._thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(SystemExit))

    def _serve(self) -> None:
        while job := self._work.get():
            work, result = job
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

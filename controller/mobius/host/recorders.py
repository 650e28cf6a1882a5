"""The built-in plugins that write traffic to disk."""

import re
from collections import deque
from collections.abc import Mapping
from typing import Any

from mobius._shared.batch import unpack
from mobius.errors import MobiusError
from mobius.host import _native
from mobius.host.batch_plugin import BatchPlugin
from mobius.host.capture import CaptureWriter
from mobius.host.streams import FOR_FILES, MIB, Flaws, Settings, native_settings, stream_files
from mobius.plugin import Context, Verdict, _event


class StreamRecorder(BatchPlugin):
    """`streams`: a file for each direction of each TCP connection."""

    def __init__(self, context: Context, folder: str | None = None, **settings: Any) -> None:
        super().__init__(context)
        native = native_settings(Settings(**FOR_FILES | {"timeout": 600} | settings))
        self._files = stream_files(context.log_dir / (folder or context.name))
        self._reassembler = _native.Reassembler(native, self._files, 0, 1)
        self._time_ns = 0

    def feed(self, batch: bytes) -> Mapping[int, Verdict]:
        self._time_ns = next(unpack(batch)).time_ns
        self._reassembler.add_reports([batch])
        self._report_flaws()
        return {}

    def tick(self, time_ns: int) -> None:
        self._time_ns = time_ns
        self._reassembler.expire(time_ns)
        self._report_flaws()

    def close(self) -> None:
        self._reassembler.finish()
        self._report_flaws()

    def stats(self) -> Mapping[str, Any]:
        return {"files": self._files.files(), **self._reassembler.stats()}

    def _report_flaws(self) -> None:
        for flaws in self._files.take_flaws():
            event = _event("stream_file", self._time_ns, self.context.name)
            self.context.emit(event | {"stream_file": Flaws(*flaws)._asdict()})


class CaptureRecorder(BatchPlugin):
    """`capture`: numbered pcap files of a bounded size, of which the newest are kept."""

    def __init__(
        self, context: Context, folder: str | None = None, size: int = 100 * MIB, keep: int = 10
    ) -> None:
        super().__init__(context)
        for name, value in {"size": size, "keep": keep}.items():
            if type(value) is not int or not 0 < value < 2**60:
                raise MobiusError(f"{name}: {value!r} is not a positive whole number")
        self._size, self._keep = size, keep
        self._folder = context.log_dir / (folder or context.name)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._writer: CaptureWriter | None = None
        self._files = 0

    def feed(self, batch: bytes) -> Mapping[int, Verdict]:
        writer = self._writer or self._rotate()
        try:
            while batch := writer.write(batch, 0, size_limit=self._size):
                writer = self._rotate()
        except MobiusError:
            self._writer = None  # its file may end in mid-packet
            raise
        return {}

    def tick(self, time_ns: int) -> None:
        if self._writer:
            self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def stats(self) -> Mapping[str, Any]:
        return {"files": self._files}

    def _rotate(self) -> CaptureWriter:
        self.close()
        # Earlier runs and other workers may have files here too.
        found = (re.fullmatch(r"capture-(\d{8})\.pcap", f.name) for f in self._folder.iterdir())
        numbers = deque(sorted(int(match[1]) for match in found if match))
        number = numbers[-1] + 1 if numbers else 1
        while len(numbers) >= self._keep:
            (self._folder / f"capture-{numbers.popleft():08}.pcap").unlink(missing_ok=True)
        while True:
            path = self._folder / f"capture-{number:08}.pcap"
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                number += 1
            else:
                self._writer = CaptureWriter(path)
                self._files += 1
                return self._writer

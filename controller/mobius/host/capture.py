"""Capture files, and their way through workers."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from mobius._shared import native
from mobius._shared.files import make_folder
from mobius.errors import MobiusError

StrPath = str | os.PathLike[str]
NO_LIMIT = 2**63
_WAIT_SECONDS = 0.05


class Capture:
    """Capture files, folders of them, or `-` for standard input, merged by time.

    Iterating gives batches of from_host_t and an Ethernet frame, for the CPU port.
    """

    def __init__(self, *paths: StrPath, bpf: str = "", ingress_port: int = 1) -> None:
        self._skipped: list[str] = []
        self.files: list[os.stat_result] = []
        sources = [self._source(path) for path in paths]
        identities = [(file.st_dev, file.st_ino) for file in self.files]
        if len(paths) > 1 and len(set(identities)) < len(identities):
            raise MobiusError("a capture is given twice")
        self.reader = native.CaptureReader(sources, bpf, ingress_port)

    def _source(self, path: StrPath) -> tuple[bytes, list[bytes] | None]:
        is_stdin = os.fspath(path) == "-"
        if is_stdin or not Path(path).is_dir():
            if is_stdin or Path(path).exists():
                self.files.append(os.fstat(0) if is_stdin else Path(path).stat())
            return os.fsencode(path), None
        entries = sorted(entry for entry in Path(path).iterdir() if entry.name[0] != ".")
        files = [entry for entry in entries if entry.is_file()]
        self._skipped += [f"skipped {e}: it is not a file" for e in entries if not e.is_file()]
        self.files += map(Path.stat, files)
        return os.fsencode(path), [*map(os.fsencode, files)]

    @property
    def size(self) -> int | None:
        """None for a pipe."""
        return sum(file.st_size for file in self.files) or None

    @property
    def warnings(self) -> list[str]:
        return self._skipped + self.reader.warnings()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.reader.next_batch, b"")


def alert_captures(
    folder: Path, mebibytes: int, *, live: bool = False, inputs: Sequence[os.stat_result] = ()
) -> native.AlertCaptures:
    read = {(file.st_dev, file.st_ino) for file in inputs}
    for path in make_folder(folder).glob("alert-*.pcap") if read else ():
        if (path.lstat().st_dev, path.lstat().st_ino) in read:
            raise MobiusError(f"{path} is an input, and could be deleted; give another log folder")
    return native.AlertCaptures(os.fsencode(folder.absolute()), mebibytes << 20, live)


class Replay:
    """A capture on its way through workers, which have a thread each."""

    def __init__(
        self, capture: Capture, workers: Sequence[native.Worker], share_flows: bool = True
    ) -> None:
        self._scan = native.Scan(capture.reader, workers, share_flows)
        self.is_finished = False

    def run(self, last_packet: int = NO_LIMIT) -> Iterator[None]:
        """Up to the packet with that number. It pauses now and then, while the workers go on.

        If the reading fails, what came before is still handled.
        """
        self._scan.read_up_to(last_packet)
        try:
            while not self._scan.wait(_WAIT_SECONDS):
                yield
            self.is_finished = self._scan.is_finished()
        except MobiusError:
            yield
            raise
        yield

    def traffic(self) -> dict[str, int]:
        """Once it is finished: `wire_bytes`, `first_ns` and `last_ns`."""
        return self._scan.traffic()

    def close(self) -> None:
        """Handle what has been read, and end every flow."""
        del self._scan

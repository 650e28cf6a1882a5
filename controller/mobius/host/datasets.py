"""The datasets that the workers of a process share, and the files in which they are saved."""

import tempfile
from pathlib import Path

from mobius._shared import native
from mobius._shared.files import make_folder
from mobius.errors import MobiusError, printable
from mobius.rules.datasets import KINDS, read_values
from mobius.rules.model import Dataset


class DatasetStore:
    """What rules have added to a dataset outlasts a reload."""

    def __init__(self, log_dir: Path) -> None:
        self._log_dir = log_dir
        self._changing: dict[tuple[str, str], native.Dataset] = {}
        # By file: the dataset, its values, and those that the file had at the start.
        self._saved: dict[Path, tuple[Dataset, native.Dataset, set[bytes]]] = {}

    def open(self, dataset: Dataset) -> native.Dataset:
        path = self._path(dataset.saved_as) if dataset.saved_as else None
        # Reading it also shows that it is a dataset's file, and so may be replaced.
        stored = dict(read_values(path, dataset.kind)) if path and path.exists() else {}
        values = self._changing.get((dataset.name, dataset.kind)) if dataset.changes else None
        if not values:
            values = native.Dataset(KINDS[dataset.kind].width, dataset.kind == "ip")
            for value in stored if dataset.is_restored else ():
                values.load(value, 0)
        if dataset.changes:
            values.allow_changes()
            self._changing[dataset.name, dataset.kind] = values
        for value, reputation in dataset.values.items():
            values.load(value, reputation)
        if path:
            self._saved[path] = dataset, values, set(stored)
        return values

    def _path(self, name: str) -> Path:
        path = self._log_dir / name
        if path.is_symlink() or not path.resolve().is_relative_to(self._log_dir.resolve()):
            raise MobiusError(printable(f"{path} leads out of the log folder"))
        return path

    def save(self) -> None:
        for path, (dataset, values, before) in self._saved.items():
            # Another worker's process may have saved its own since.
            now = (
                {value for value, _ in read_values(path, dataset.kind)} if path.exists() else set()
            )
            lines = map(KINDS[dataset.kind].write, sorted((now - before).union(values.values())))
            try:
                folder = make_folder(path.parent)
                with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                    file.writelines(f"{line}\n" for line in lines)
                Path(file.name).replace(path)
            except OSError as error:
                raise MobiusError(printable(f"{path}: {error.strerror}")) from None

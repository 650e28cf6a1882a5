"""Parsed rules, kept between runs under a hash of everything that parsing reads."""

import hashlib
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from mobius._shared import native
from mobius._shared.cache import cache_folder, prune

Parsed = TypeVar("Parsed")
_PACKAGE = Path(__file__).parents[1]
_CODE = ("rules/*.py", "_shared/ranges.py", "pipeline/constants.py", "errors.py")


def _name(inputs: Iterable[str]) -> str:
    digest = hashlib.sha256(sys.version.encode())
    worker = Path(native.__file__).stat()  # which declares the buffers, and checks each pcre
    digest.update(f"{worker.st_size} {worker.st_mtime_ns}".encode())
    for path in (path for pattern in _CODE for path in sorted(_PACKAGE.glob(pattern))):
        digest.update(path.read_bytes())
    for text in inputs:
        digest.update(text.encode(errors="surrogateescape") + b"\0")
    return digest.hexdigest()


def remembered(inputs: Iterable[str], parse: Callable[[], Parsed]) -> Parsed:
    folder = cache_folder("rules")
    if not folder:
        return parse()
    path = folder / _name(inputs)
    with suppress(OSError):
        stored = memoryview(path.read_bytes())
        if stored[:4] == zlib.crc32(stored[4:]).to_bytes(4) and stored[4:]:
            path.touch()
            parsed: Parsed = pickle.loads(stored[4:])
            return parsed
    parsed = parse()
    data = pickle.dumps(parsed, pickle.HIGHEST_PROTOCOL)
    with suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
        with Path(scratch, "new").open("wb") as file:
            file.writelines((zlib.crc32(data).to_bytes(4), data))
        Path(file.name).replace(path)
    prune(folder)
    return parsed

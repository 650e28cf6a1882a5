"""Finds the class that a plugin's `use` names."""

import importlib.metadata
import sys
import types
import zlib
from collections.abc import Sequence
from pathlib import Path

from mobius.errors import MobiusError
from mobius.plugin import Plugin

_GROUP = "mobius.plugins"


def find_class(use: str, built_in: Sequence[str]) -> type[Plugin]:
    file, _, class_name = use.rpartition(":")
    if file.endswith(".py"):
        found = getattr(_run(Path(file)), class_name, None)
    elif use in (installed := importlib.metadata.entry_points(group=_GROUP)).names:
        found = installed[use].load()
    else:
        known = ", ".join(sorted({*built_in, *installed.names}))
        raise MobiusError(f"there is no plugin '{use}'; use {known} or FILE.py:CLASS")
    if not (isinstance(found, type) and issubclass(found, Plugin)):
        raise MobiusError(f"'{use}' is not a subclass of mobius.plugin.Plugin")
    return found


def _run(path: Path) -> types.ModuleType:
    """Run the file anew, past Python's caches, so that loading it again picks up an edit."""
    module = types.ModuleType(f"mobius_plugin_{zlib.crc32(bytes(path.resolve())):08x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module

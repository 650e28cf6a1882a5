"""Finds a program's native code: in the package, in the user's cache, or by compiling it."""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from mobius._shared.messages import rpc_code
from mobius.embedded import _native
from mobius.embedded.status import StatusError
from mobius.embedded.translate import build
from mobius.embedded.translate.checks import ProgramError
from mobius.embedded.translate.manifest import Manifest

_INSTALLED = Path(_native.__file__).parent
_DEVICE_DATA = 3


@dataclass(frozen=True)
class Compiled:
    library: Path
    manifest: Manifest


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mobius", "programs")


def _unwrapped(config: bytes) -> bytes:
    """The JSON itself, which older controllers put in a P4DeviceConfig, as its `device_data`."""
    with contextlib.suppress(DecodeError):
        fields: Any = UnknownFieldSet(Empty.FromString(config))
        found = [each.data for each in fields if each.field_number == _DEVICE_DATA]
        if found and isinstance(found[-1], bytes):
            return found[-1]
    return config


def compile_program(config: bytes) -> Compiled:
    source = config if config.lstrip().startswith(b"{") else _unwrapped(config)
    include = _INSTALLED / "include"
    name = build.fingerprint(source, include)
    directory = _INSTALLED / "programs" / name
    if not directory.exists():
        directory = _cache() / name
    if not directory.exists():
        try:
            build.build(source, include, directory)
        except ProgramError as error:
            message = f"the embedded switch cannot run this program: {error}"
            raise StatusError(rpc_code.INVALID_ARGUMENT, message) from error
    return Compiled(directory / build.LIBRARY, json.loads((directory / build.MANIFEST).read_text()))

"""A plugin's name, where it names a folder."""

from pathlib import PurePosixPath
from urllib.parse import quote


def folder_name(name: str) -> str:
    """A path that stays inside the log folder. A name that would lead out is percent-encoded."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        return quote(name, safe="").replace(".", "%2E")
    return name

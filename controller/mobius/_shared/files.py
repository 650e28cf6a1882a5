"""What Mobius writes is closed to other users."""

from pathlib import Path

_FOLDER_MODE = 0o750


def make_folder(path: Path) -> Path:
    path.mkdir(_FOLDER_MODE, parents=True, exist_ok=True)
    return path

"""What is costly to make and can be made again. Deleting it, even in mid-run, loses nothing."""

import os
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 256 << 20


def cache_folder(name: str) -> Path | None:
    """None if there is none that is this user's alone, as what is in it is trusted like code."""
    try:
        top = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = top / "mobius" / name
        # Under sudo, HOME may still be another user's.
        if next(filter(Path.exists, (top, *top.parents))).stat().st_uid not in (0, os.geteuid()):
            return None
        folder.mkdir(0o700, parents=True, exist_ok=True)
        owned = [each.lstat() for each in (folder, folder.parent)]
    except (OSError, RuntimeError):
        return None
    is_own = all(each.st_uid == os.geteuid() and not each.st_mode & 0o022 for each in owned)
    return folder if is_own else None


def prune(folder: Path) -> None:
    """The files that were used longest ago go first."""
    with suppress(OSError):  # another process may be pruning too
        size = 0
        for file in sorted(folder.iterdir(), key=lambda each: -each.stat().st_mtime):
            size += file.stat().st_size
            if size > _MOST_BYTES:
                file.unlink()

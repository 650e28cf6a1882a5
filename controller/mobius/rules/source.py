"""Rule and configuration files, as logical lines."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from mobius.errors import Location, MobiusError, printable

MAX_LINE = 1_000_000  # characters, continued lines together


class BadLineError(MobiusError):
    """A line of a threshold.config or classification.config that is left out."""


def rule_files(paths: Sequence[Path]) -> list[Path]:
    """The files that `paths` name, each once. A folder stands for its *.rules files."""
    files: dict[Path, Path] = {}
    for path in paths:
        try:
            found = [path]
            if path.is_dir():
                found = sorted(file for file in path.iterdir() if _is_rule_file(file))
            if not found:
                raise MobiusError(f"{printable(str(path))}: this folder has no *.rules file")
            for file in found:
                files.setdefault(file.resolve(), file)
        except (OSError, RuntimeError) as error:  # RuntimeError: a loop of symbolic links
            raise unreadable(path, error) from error
    return list(files.values())


def _is_rule_file(path: Path) -> bool:
    return path.suffix.lower() == ".rules" and not path.name.startswith(".")


def unreadable(path: Path, error: Exception) -> MobiusError:
    return MobiusError(printable(f"{path}: {getattr(error, 'strerror', None) or error}"))


def logical_lines(path: Path) -> Iterator[tuple[Location, str]]:
    """Lines without comments and outer spaces, and with continued lines joined."""
    name = printable(str(path))
    start, text = 0, ""
    try:
        with path.open(encoding="utf-8", errors="surrogateescape") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 2), ""), 1):
                if "\0" in line:
                    message = "this is not plain text; unpack it, or save it as UTF-8"
                    raise MobiusError(message, Location(name, number))
                if len(text) + len(line.rstrip("\n")) > MAX_LINE:
                    message = f"a line may have at most {MAX_LINE:,} characters"
                    raise MobiusError(message, Location(name, start or number))
                # Files that were joined with cat have a byte-order mark on any line.
                line = line.lstrip("\ufeff").rstrip()
                if line.lstrip().startswith("#"):
                    continue
                start = start or number
                text += line.removesuffix("\\")
                if not line.endswith("\\"):
                    if text := text.strip():
                        yield Location(name, start), text
                    start, text = 0, ""
    except OSError as error:
        raise unreadable(path, error) from error
    if text := text.strip():
        yield Location(name, start), text

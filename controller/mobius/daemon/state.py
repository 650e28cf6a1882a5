"""The state file: what `mobius ctl` has changed, kept apart from the operator's policy file."""

import json
import os
import shutil
import stat
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from mobius._shared.files import make_folder
from mobius.errors import MobiusError
from mobius.policy.document import MAX_DEPTH
from mobius.policy.settings import Core, Model

FORMAT_VERSION = 1
_MODE = 0o640
_MAX_DEPTH = MAX_DEPTH + 2  # an item, under its section and its name
_SCALARS = str, int, float, type(None)

Item = dict[str, Any]
"""A classifier rule, a policy or a plugin, with the keys of the policy file."""


def _core(text: str) -> str:
    try:
        return str(Core.parse(text))
    except MobiusError as error:
        raise ValueError(error.message) from None


def _name(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the name is not UTF-8") from None
    return text


_Address = Annotated[str, AfterValidator(lambda text: str(ip_address(text)))]
_Core = Annotated[str, AfterValidator(_core)]
_Name = Annotated[str, AfterValidator(_name)]
_Port = Annotated[int, Field(ge=0, le=65535)]


class Flow(Model):
    protocol: Literal["tcp", "udp"]
    source: _Address
    source_port: _Port
    destination: _Address
    destination_port: _Port

    @model_validator(mode="after")
    def _one_family(self) -> Self:
        if ip_address(self.source).version != ip_address(self.destination).version:
            raise ValueError("one end is IPv4 and the other IPv6")
        return self

    def same_as(self, other: "Flow") -> bool:
        return self.protocol == other.protocol and self._ends() == other._ends()

    def _ends(self) -> set[tuple[str, int]]:
        return {(self.source, self.source_port), (self.destination, self.destination_port)}


class State(Model):
    version: int = FORMAT_VERSION
    first_rules: tuple[Item, ...] = ()  # before the file's classifier rules, and after them
    last_rules: tuple[Item, ...] = ()
    deleted_rules: tuple[Item, ...] = ()  # by content, which outlasts edits around them
    policies: dict[str, Item | None] = Field(default_factory=dict)  # None deletes the file's
    plugins: dict[_Name, Item | None] = Field(default_factory=dict)
    drained: tuple[_Core, ...] = ()
    shunted: tuple[Flow, ...] = ()

    @property
    def drained_cores(self) -> frozenset[Core]:
        return frozenset(map(Core.parse, self.drained))

    def but(self, **changes: Any) -> "State":
        return self.model_copy(update=changes)


def explain(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), message]))


def _is_too_deep(stored: Any) -> bool:
    level = [stored]
    for _ in range(_MAX_DEPTH + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in holders if not isinstance(each, _SCALARS) for item in each]
    return bool(level)


def read_state(path: Path) -> State:
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError:
        return State()
    except OSError as error:
        raise MobiusError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise MobiusError(f"{path}: not a state file: {error}") from None
    if _is_too_deep(stored):
        raise MobiusError(f"{path}: not a state file: nested more than {_MAX_DEPTH} deep")
    if not isinstance(stored, dict) or "version" not in stored:
        raise MobiusError(f"{path}: not a state file: it has no format version")
    if stored["version"] != FORMAT_VERSION:
        versions = f"{FORMAT_VERSION}, not {stored['version']}"
        raise MobiusError(f"{path}: this Mobius reads format version {versions}")
    try:
        return State.model_validate(stored)
    except ValidationError as error:
        raise MobiusError(f"{path}: {explain(error)}") from None


def _places(log_dir: Path) -> tuple[Path, Path]:
    return log_dir / "state" / "state.json", log_dir / "state.json"


def find_state(log_dir: Path) -> Path:
    sheltered, among_logs = _places(log_dir)
    return among_logs if among_logs.exists() and not sheltered.exists() else sheltered


def shelter_state(log_dir: Path) -> Path:
    """Moves a state file that lies among the logs to a subfolder, which rotation leaves alone."""
    sheltered, among_logs = _places(log_dir)
    if find_state(log_dir) == among_logs:
        make_folder(sheltered.parent)
        if among_logs.is_symlink():
            sheltered.symlink_to(among_logs.resolve())
            among_logs.unlink()
        else:
            shutil.move(among_logs, sheltered)
    return sheltered


def write_state(path: Path, state: State) -> None:
    """Whenever the machine stops, the file holds the old state or the new one."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    try:
        make_folder(path.parent)
        with open(draft, "w", opener=partial(os.open, mode=0o600)) as file:
            draft.chmod(stat.S_IMODE(path.stat().st_mode) if path.exists() else _MODE)
            file.write(json.dumps(state.model_dump(), indent=1) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise MobiusError(f"{path}: {error.strerror}") from None

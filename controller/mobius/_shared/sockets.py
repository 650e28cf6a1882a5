"""Where a machine's own daemon and switch listen, closed to other users."""

import os
import pwd
import socket
from contextlib import suppress
from pathlib import Path

from mobius.errors import MobiusError

BMV2_ADDRESS = "127.0.0.1:9559"
EMBEDDED_MARK = ("mobius-target", "embedded")  # gRPC metadata, on its answer to Capabilities
INTERFACES_CALL = "Interfaces"  # which the embedded switch adds to the P4Runtime service


def _runtime_folder(name: str) -> Path:
    """A user with no login session has no $XDG_RUNTIME_DIR, and a service may have no home."""
    user, system = os.geteuid(), Path("/run", name)
    if user and (session := os.environ.get("XDG_RUNTIME_DIR")) and os.access(session, os.W_OK):
        return Path(session, name)
    if not user or os.access(system, os.W_OK):
        return system
    with suppress(KeyError, OSError):
        home = Path(pwd.getpwuid(user).pw_dir)
        if home.stat().st_uid == user and os.access(home, os.W_OK):
            return home / ".cache" / name
    shared = Path("/tmp", f"{name}-{user}")
    shared.mkdir(0o700, exist_ok=True)
    if (status := shared.lstat()).st_uid != user or status.st_mode & 0o077:
        raise MobiusError(f"{shared} is open to another user; remove it, or set $XDG_RUNTIME_DIR")
    return shared


def control_socket() -> Path:
    return _runtime_folder("mobius") / "ctl.sock"


def switch_socket() -> Path:
    """In a folder of its own, as systemd removes the daemon's when that stops."""
    return _runtime_folder("mobius-switch") / "p4runtime.sock"


def has_listener(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(os.fspath(path))
        except OSError as error:
            return isinstance(error, BlockingIOError | TimeoutError)
    return True


def local_switch() -> str:
    """The address of this user's `mobius switch` if one runs, and otherwise BMv2's."""
    path = switch_socket()
    return f"unix:{path}" if has_listener(path) else BMV2_ADDRESS

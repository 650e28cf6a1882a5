"""Where a machine's own daemon and switch listen, closed to other users."""

import os
import socket
from pathlib import Path

BMV2_ADDRESS = "127.0.0.1:9559"
EMBEDDED_MARK = ("mobius-target", "embedded")  # gRPC metadata, on its answer to Capabilities


def _runtime_folder() -> Path:
    return Path((os.environ.get("XDG_RUNTIME_DIR") if os.geteuid() else None) or "/run")


def control_socket() -> Path:
    return _runtime_folder() / "mobius" / "ctl.sock"


def switch_socket() -> Path:
    """In a folder of its own, as systemd removes the daemon's when that stops."""
    return _runtime_folder() / "mobius-switch" / "p4runtime.sock"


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

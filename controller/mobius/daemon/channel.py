"""The control socket, which `mobius ctl` and the workers connect to. Its protocol is private."""

import fcntl
import json
import os
import pickle
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mobius.errors import MobiusError

_LONGEST_REQUEST = 1 << 20
_LONGEST_TRUSTED_REQUEST = 1 << 28  # it may list two million addresses
_REQUEST_SECONDS = 30
_MOST_DESCRIPTORS = 16
_CREDENTIALS = struct.Struct("iII")


def result_of(reply: Any) -> Any:
    if "error" in reply:
        raise MobiusError(reply["error"])
    return reply["result"]


class Channel:
    """Messages are lines of JSON. Only a daemon's orders to its workers are pickles."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self._incoming = connected.makefile("rb")
        peer = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        self.peer_pid, self._peer_uid, _ = _CREDENTIALS.unpack(peer)

    @property
    def trusted(self) -> bool:
        return self._peer_uid in (0, os.geteuid())

    def send(self, message: Any) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, limit: int = -1) -> Any:
        line = self._incoming.readline(limit)
        if not line.endswith(b"\n"):
            raise ConnectionError("the connection was closed")
        return json.loads(line)

    def receive_result(self) -> Any:
        return result_of(self.receive())

    def send_descriptors(self, descriptors: list[int]) -> None:
        socket.send_fds(self.socket, [b'{"result": null}\n'], descriptors)

    def receive_descriptors(self) -> list[int]:
        """This must be the first message. They are the caller's to close."""
        room = socket.CMSG_SPACE(_MOST_DESCRIPTORS * 4)
        _, parts, _, _ = self.socket.recvmsg(1, room, socket.MSG_PEEK | socket.MSG_CMSG_CLOEXEC)
        descriptors = [number for _, _, data in parts for number in memoryview(data).cast("i")]
        self.receive_result()
        return descriptors

    def send_order(self, order: Any) -> None:
        self.socket.sendall(pickle.dumps(order))

    def receive_order(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError):
            raise ConnectionError("the connection was closed") from None

    def close(self) -> None:
        self._incoming.close()
        self.socket.close()


def connect(path: Path) -> Channel:
    client = socket.socket(socket.AF_UNIX)
    try:
        client.connect(os.fspath(path))
    except OSError as error:
        client.close()
        absent = isinstance(error, FileNotFoundError | ConnectionRefusedError)
        cause = "no `mobius serve` listens here" if absent else error.strerror or error
        raise MobiusError(f"{path}: {cause}") from None
    return Channel(client)


def ask(path: Path, command: str, **arguments: Any) -> Any:
    with closing(connect(path)) as channel:
        try:
            channel.send({"command": command, "arguments": arguments})
            return channel.receive_result()
        except OSError:
            raise MobiusError(f"{path}: the daemon closed the connection") from None


Handler = Callable[[Channel, str, dict[str, Any]], None]


class Listener:
    """Owns the path from the moment it is made. Callers wait until `serving` begins."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists() and not path.is_socket():
            raise MobiusError(f"{path} is there already, and is not a socket")
        with ExitStack() as stack:
            lock = stack.enter_context(path.with_name(path.name + ".lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise MobiusError(f"{path}: another `mobius serve` listens here") from None
            path.unlink(missing_ok=True)  # of a daemon that was killed
            self._socket = stack.enter_context(socket.socket(socket.AF_UNIX))
            os.fchmod(self._socket.fileno(), 0o600)  # the file takes this mode as it is made
            try:
                self._socket.bind(os.fspath(path))
            except OSError as error:
                raise MobiusError(f"{path}: {error.strerror or error}") from None
            stack.callback(path.unlink, missing_ok=True)
            self._socket.listen()
            self.close = stack.pop_all().close

    @contextmanager
    def serving(self, handle: Handler) -> Iterator[None]:
        """`handle` is called in a thread of its own for each connection."""
        threading.Thread(target=self._accept, args=[handle], daemon=True).start()
        try:
            yield
        finally:
            self._socket.shutdown(socket.SHUT_RD)

    def _accept(self, handle: Handler) -> None:
        with suppress(OSError):
            while True:
                channel = Channel(self._socket.accept()[0])
                threading.Thread(target=_greet, args=[channel, handle], daemon=True).start()


def _greet(channel: Channel, handle: Handler) -> None:
    with closing(channel), suppress(OSError):
        channel.socket.settimeout(_REQUEST_SECONDS)
        try:
            longest = _LONGEST_TRUSTED_REQUEST if channel.trusted else _LONGEST_REQUEST
            request = channel.receive(longest)
            command, arguments = str(request["command"]), dict(request["arguments"])
        except (ValueError, LookupError, TypeError, RecursionError):
            channel.send({"error": "this is not a request of `mobius ctl`"})
            return
        if channel.trusted:
            handle(channel, command, arguments)
        else:
            channel.send({"error": "only the daemon's owner may use its socket"})

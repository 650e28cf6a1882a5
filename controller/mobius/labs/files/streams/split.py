"""split.py [--watch] SERVER PIECE...: asks for a path, with each piece in a TCP segment of its own.

With --watch, it shows the flow's registers after each piece.
"""

import fcntl
import socket
import subprocess
import sys
import termios
import time

PATIENCE = 3


def acknowledged(connection: socket.socket) -> bool:
    deadline = time.monotonic() + PATIENCE
    while any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4))):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def show_registers(connection: socket.socket, piece: str) -> None:
    print(f"after {piece!r}:", flush=True)
    ends = ("{}:{}".format(*end) for end in (connection.getsockname(), connection.getpeername()))
    subprocess.run(["mobius", "ctl", "flow", *ends], check=True)


def main(server: str, *pieces: str, watches: bool) -> None:
    with socket.create_connection((server, 80)) as connection:
        for piece in ("GET ", *pieces, " HTTP/1.0\r\n\r\n"):
            connection.sendall(piece.encode())
            has_arrived = acknowledged(connection)
            if watches and piece in pieces:
                show_registers(connection, piece)
            if not has_arrived:
                sys.exit(f"{piece!r} did not get through")
        print(connection.makefile().read().splitlines()[-1])


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if word != "--watch"), watches="--watch" in sys.argv)

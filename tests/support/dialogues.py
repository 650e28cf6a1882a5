"""Dialogues, which are lists of (UP or DOWN, bytes), and what a scan makes of them."""

from typing import NamedTuple

from support.policies import udp
from support.rules import Session

UP, DOWN = 0, 1


class Lost(NamedTuple):
    """In place of bytes: so many were sent, and not captured."""

    count: int


def counted(width, *parts):
    """The parts, behind their length."""
    body = b"".join(parts)
    return len(body).to_bytes(width) + body


def ends(port, client_port):
    return ("10.0.0.1", client_port), ("10.0.0.2", port)


def over_tcp(dialogue, port, client_port=40000, cut=None):
    """The frames of a whole connection. `cut` makes segments of bytes."""
    session = Session(*ends(port, client_port))
    for side, data in dialogue:
        if isinstance(data, Lost):
            session.next[side] += data.count
            continue
        pieces = cut(data) if cut else [data[at : at + 1400] for at in range(0, len(data), 1400)]
        session.frames += [session.send(side, piece) for piece in pieces]
        session.frames.append(session.send(1 - side))
    return session.closed()


def over_udp(dialogue, port, client_port=40000):
    both = ends(port, client_port)
    return [udp(data, both[side], both[1 - side]) for side, data in dialogue]

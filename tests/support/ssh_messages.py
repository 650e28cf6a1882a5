"""SSH's transport layer (RFC 4253)."""

from support.dialogues import DOWN, UP, counted

NEW_KEYS = b"\x15"


def packet(payload):
    padding = 4 + -(len(payload) + 9) % 8
    return counted(4, bytes([padding]), payload, bytes(padding))


def key_exchange_init(mark):
    """Each list names its place, its direction if it has one, and `mark`."""
    kinds = ["kex", "key"] + [
        k + d for k in ("enc", "mac", "zip", "lang") for d in ("-up", "-down")
    ]
    lists = (counted(4, f"{kind},{mark}".encode()) for kind in kinds)
    return packet(b"\x14" + bytes(16) + b"".join(lists) + bytes(5))


def handshake(client=b"SSH-2.0-Client_1.0 a comment\r\n", server=b"SSH-1.99-Server_2\n"):
    return [
        (DOWN, server),
        (UP, client + key_exchange_init("c")),
        (DOWN, key_exchange_init("s")),
        (UP, packet(b"\x1e" + bytes(36))),
        (DOWN, packet(b"\x1f" + bytes(200)) + packet(NEW_KEYS) + b"\xee" * 60),
        (UP, packet(NEW_KEYS)),
        (UP, b"\xee" * 60),
        (DOWN, b"\xee" * 60),
    ]

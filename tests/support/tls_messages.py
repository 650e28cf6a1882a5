"""TLS records, handshake messages and certificates."""

import struct

from support.dialogues import DOWN, UP, counted

CHANGE_CIPHER, ALERT, HANDSHAKE, DATA, HEARTBEAT = range(20, 25)
CLIENT_RANDOM, SERVER_RANDOM = bytes(range(32)), bytes(range(100, 132))
RETRY_RANDOM = bytes.fromhex("cf21ad74e59a6111be1d8c021e65b891c2a211167abb8c5e079e09e2c8a8339c")
GREASE, EARLY_DATA, TICKET, PRE_SHARED_KEY = 0x3A3A, 42, 35, 41
COMMON_NAME, COUNTRY, ORGANISATION = b"\x55\x04\x03", b"\x55\x04\x06", b"\x55\x04\x0a"


def der(tag, *parts):
    body = b"".join(parts)
    if len(body) < 128:
        return bytes([tag, len(body)]) + body
    return bytes([tag]) + counted_width(len(body)) + body


def counted_width(length):
    width = (length.bit_length() + 7) // 8
    return bytes([0x80 | width]) + length.to_bytes(width)


def attribute(oid, value, tag=12):
    return der(0x30, der(6, oid), der(tag, value))


def distinguished(*attributes):
    return der(0x30, *(der(0x31, each) for each in attributes))


def named(common_name):
    return distinguished(attribute(COUNTRY, b"NL", 19), attribute(COMMON_NAME, common_name))


def certificate(subject=None, issuer=None, serial=b"\0\x9a\x01", dates=None):
    """Its key and signature are made up."""
    algorithm = der(0x30, der(6, b"\x2b\x65\x70"))
    dates = dates or (b"691231000000Z", b"20510203040506Z")
    signed = der(
        0x30,
        der(0xA0, der(2, b"\2")),
        der(2, serial),
        algorithm,
        issuer or named(b"Example CA"),
        der(0x30, *(der(23 if len(date) == 13 else 24, date) for date in dates)),
        subject or named(b"cert.example.com"),
        der(0x30, algorithm, der(3, bytes(33))),
    )
    return der(0x30, signed, algorithm, der(3, bytes(65)))


def record(kind, *parts, version=0x0303):
    return struct.pack("!BH", kind, version) + counted(2, *parts)


def message(kind, *parts):
    return bytes([kind]) + counted(3, *parts)


def numbers(*values):
    return struct.pack(f"!{len(values)}H", *values)


def extension(kind, data=b""):
    return numbers(kind) + counted(2, data)


def server_name(name):
    return extension(0, counted(2, b"\0", counted(2, name)))


def client_hello(name=b"www.example.com", *more, session=b"", version=0x0303):
    extensions = [
        extension(GREASE),
        server_name(name) if name else b"",
        extension(10, counted(2, numbers(GREASE, 29, 23))),
        extension(11, counted(1, b"\0")),
        extension(13, counted(2, numbers(0x0804, 0x0403))),
        extension(16, counted(2, counted(1, b"h2"), counted(1, b"http/1.1"))),
        extension(43, counted(1, numbers(GREASE, 0x0304, 0x0303))),
        *more,
    ]
    ciphers = counted(2, numbers(GREASE, 0xC02F, 0x1301))
    start = numbers(version) + CLIENT_RANDOM + counted(1, session)
    return message(1, start, ciphers, counted(1, b"\0"), counted(2, *extensions))


def server_hello(*extensions, cipher=0xC02F, session=b"", version=0x0303, random=SERVER_RANDOM):
    start = numbers(version) + random + counted(1, session)
    return message(2, start, numbers(cipher), b"\0", counted(2, *extensions))


def server_hello_13(*more, **fields):
    return server_hello(extension(43, numbers(0x0304)), *more, cipher=0x1301, **fields)


def chain(*certificates):
    return message(11, counted(3, *(counted(3, each) for each in certificates)))


CHANGE = record(CHANGE_CIPHER, b"\1")
FINISH = CHANGE + record(HANDSHAKE, b"\xee" * 40)
CIPHERTEXT = record(DATA, b"\xee" * 53)


def handshake_12(name=b"www.example.com", served=None, presented=()):
    flight = server_hello(extension(65281, b"\0")), chain(*(served or [certificate()]))
    own = chain(*presented) if presented else b""
    return [
        (UP, record(HANDSHAKE, client_hello(name), version=0x0301)),
        (DOWN, record(HANDSHAKE, *flight, message(12, bytes(40)), message(14))),
        (UP, record(HANDSHAKE, own, message(16, bytes(33))) + FINISH),
        (DOWN, FINISH),
        (UP, CIPHERTEXT),
        (DOWN, CIPHERTEXT),
    ]


def resumed_12(session=b"s" * 32):
    return [
        (UP, record(HANDSHAKE, client_hello(session=session))),
        (DOWN, record(HANDSHAKE, server_hello(session=session)) + FINISH),
        (UP, FINISH),
        (UP, CIPHERTEXT),
        (DOWN, CIPHERTEXT),
    ]


def handshake_13(name=b"www.example.com"):
    return [
        (UP, record(HANDSHAKE, client_hello(name), version=0x0301)),
        (DOWN, record(HANDSHAKE, server_hello_13()) + CHANGE + CIPHERTEXT),
        (UP, CHANGE + CIPHERTEXT),
        (DOWN, CIPHERTEXT),
    ]


def hello_of_ssl2(version=0x0301):
    body = b"\1" + numbers(version, 3, 0, 16) + b"\0\0\x2f" + bytes(16)
    return numbers(0x8000 | len(body)) + body

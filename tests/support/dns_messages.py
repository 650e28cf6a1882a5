"""DNS messages (RFC 1035)."""

import struct

from support.dialogues import DOWN, UP, counted

A, NS, CNAME, SOA, NULL, PTR, MX, TXT, AAAA, SRV, OPT, SSHFP = (
    1,
    2,
    5,
    6,
    10,
    12,
    15,
    16,
    28,
    33,
    41,
    44,
)
ASKED = b"\xc0\x0c"  # points to the first question's name


def name(text):
    return b"".join(counted(1, label.encode()) for label in text.split(".") if label) + b"\0"


def question(owner, kind=A):
    return (name(owner) if isinstance(owner, str) else owner) + struct.pack("!HH", kind, 1)


def record(kind, data, owner=ASKED, ttl=60):
    return question(owner, kind) + ttl.to_bytes(4) + counted(2, data)


def message(questions, answers=(), authorities=(), additionals=(), *, flags=0x0100, number=7):
    sections = (questions, answers, authorities, additionals)
    header = struct.pack("!6H", number, flags, *map(len, sections))
    return header + b"".join(each for section in sections for each in section)


def query(owner, kind=A, **fields):
    return message([question(owner, kind)], **fields)


def response(owner, answers=(), authorities=(), kind=A, flags=0x8180):
    return message([question(owner, kind)], answers, authorities, flags=flags)


def framed(dialogue):
    """As TCP carries it."""
    return [(side, counted(2, data)) for side, data in dialogue]


def lookup(owner="www.example.com"):
    """With an answer of each type whose data is logged."""
    answers = [
        record(CNAME, b"\x03cdn" + ASKED),
        record(A, bytes([192, 0, 2, 1])),
        record(AAAA, bytes.fromhex("20010db8" + "00" * 11 + "01")),
        record(MX, b"\0\x0a" + name("mail.example.com")),
        record(TXT, counted(1, b"one") + counted(1, b"two")),
        record(SRV, struct.pack("!3H", 1, 2, 5060) + name("sip.example.com")),
        record(SSHFP, b"\x01\x02\xab\xcd"),
    ]
    zone = name("ns.example.com") + name("admin.example.com") + struct.pack("!5I", 1, 2, 3, 4, 5)
    return [(UP, query(owner)), (DOWN, response(owner, answers, [record(SOA, zone)]))]

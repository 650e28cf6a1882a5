"""QUIC's packets, with their Initial protection (RFC 9001, RFC 9369)."""

import hmac
import struct
from dataclasses import dataclass

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support import tls_messages as tls
from support.dialogues import DOWN, UP, counted

V1, V2, DRAFT_29 = 1, 0x6B3343CF, 0xFF00001D
INITIAL, EARLY, HANDSHAKE, RETRY = range(4)
PING, ACK = b"\1", b"\2\0\0\0\0"
_SALTS = {
    V1: "38762cf7f55934b34d179ae6a4c80cadccbb7f0a",
    V2: "0dede3def700a6db819381be6e269dcbf9bd2ed9",
    DRAFT_29: "afbfec289993d24c9e9786f19c6111e04390a899",
}


def number(value):
    return (0x4000 | value).to_bytes(2) if value < 0x4000 else (2 << 30 | value).to_bytes(4)


def crypto(data, offset=0):
    return b"\6" + number(offset) + number(len(data)) + data


def _expand(secret, label, length):
    info = length.to_bytes(2) + counted(1, b"tls13 ", label) + b"\0"
    return hmac.digest(secret, info + b"\1", "sha256")[:length]


@dataclass
class Connection:
    first_id: bytes = b"original"  # which the keys come from
    version: int = V1
    ids: tuple = (b"cli", b"server")

    def header(self, side, kind, destination=None):
        kind = (kind + (self.version == V2)) % 4
        names = counted(1, destination or self.ids[1 - side]) + counted(1, self.ids[side])
        return struct.pack("!BI", 0xC0 | kind << 4, self.version) + names

    def initial(self, side, *frames, packet_number=0, destination=None):
        secret = hmac.digest(bytes.fromhex(_SALTS[self.version]), self.first_id, "sha256")
        secret = _expand(secret, (b"client in", b"server in")[side], 32)
        prefix = b"quicv2 " if self.version == V2 else b"quic "
        key, iv, mask_key = (
            _expand(secret, prefix + label, size)
            for label, size in ((b"key", 16), (b"iv", 12), (b"hp", 16))
        )
        payload = b"".join(frames).ljust(40 if side else 1162, b"\0")
        destination = destination or (None if side else self.first_id)
        header = self.header(side, INITIAL, destination) + b"\0" + number(len(payload) + 17)
        nonce = (int.from_bytes(iv) ^ packet_number).to_bytes(12)
        sealed = AESGCM(key).encrypt(nonce, payload, header + bytes([packet_number]))
        mask = Cipher(algorithms.AES(mask_key), modes.ECB()).encryptor().update(sealed[3:19])
        first, last = header[0] ^ mask[0] & 15, packet_number ^ mask[1]
        return bytes([first]) + header[1:] + bytes([last]) + sealed

    def sealed(self, side, kind=HANDSHAKE):
        return self.header(side, kind) + number(60) + b"\xee" * 60

    def retry(self):
        return self.header(DOWN, RETRY) + b"token" + bytes(16)

    def short(self, side):
        return b"\x41" + self.ids[1 - side] + b"\xee" * 40

    def handshake(self, name=b"www.example.com"):
        answer = self.initial(DOWN, ACK, crypto(tls.server_hello_13()))
        acknowledgment = self.initial(UP, ACK, packet_number=1, destination=self.ids[DOWN])
        return [
            (UP, self.initial(UP, crypto(tls.client_hello(name)))),
            (DOWN, answer + self.sealed(DOWN)),
            (UP, acknowledgment + self.sealed(UP)),
            (UP, self.short(UP)),
            (DOWN, self.short(DOWN)),
        ]


def google_hello(**tags):
    """A client's first packet in Google's Q046, which is not encrypted."""
    index, values = b"", b""
    for tag, value in tags.items():
        values += value
        index += tag.encode().ljust(4, b"\0") + struct.pack("<I", len(values))
    hello = b"CHLO" + struct.pack("<HH", len(tags), 0) + index + values
    header = b"\xc3Q046\x50" + b"original" + (1).to_bytes(4) + bytes(12)
    return (header + b"\xa0\x01" + counted(2, hello)).ljust(1350, b"\0")

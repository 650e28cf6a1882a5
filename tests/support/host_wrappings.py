"""Tunnels, labels and the marks of offload, each as a function of a plain frame."""

import struct

from support.host_traffic import ethernet, ip


def outer(protocol, payload):
    return ethernet(0x0800, ip("192.0.2.1", "192.0.2.2", protocol, payload))


def gre(flags, kind, payload):
    return outer(47, struct.pack("!H", flags) + kind + payload)


def udp(port, payload):
    return outer(17, struct.pack("!HHHH", 5555, port, 8 + len(payload), 0) + payload)


def vxlan(frame):
    return udp(4789, b"\x08" + bytes(7) + frame)


def is_v4(frame):
    return frame[12] == 0x08


def offloaded(frame):
    at = 16 if is_v4(frame) else 18
    return frame[:at] + bytes(2) + frame[at + 2 :]


def bad_checksums(frame):
    if is_v4(frame):
        return frame[:24] + b"no" + frame[26:50] + b"no" + frame[52:]
    return frame[:70] + b"no" + frame[72:]


def with_options(frame):
    if is_v4(frame):
        length = struct.pack("!H", len(frame) - 10)
        return frame[:14] + b"\x46\0" + length + frame[18:34] + b"\1\1\1\0" + frame[34:]
    extensions = b"\x3c\0\1\4\0\0\0\0" + b"\6\0\1\4\0\0\0\0"
    return (
        frame[:18] + struct.pack("!HB", len(frame) - 38, 0) + frame[21:54] + extensions + frame[54:]
    )


LABEL, LAST_LABEL = b"\0\1\0\x40", b"\0\2\1\x40"
WRAPPINGS = {
    "IP length 0": offloaded,
    "bad checksums": bad_checksums,
    "IP options": with_options,
    "two VLAN tags": lambda f: f[:12] + b"\x88\xa8\0\5\x81\0\0\6" + f[12:],
    "MPLS": lambda f: ethernet(0x8847, LABEL + LAST_LABEL + f[14:]),
    "MPLS pseudowire": lambda f: ethernet(0x8847, LAST_LABEL + bytes(4) + f),
    "PPPoE": lambda f: ethernet(0x8864, bytes(7) + (b"\x21" if is_v4(f) else b"\x57") + f[14:]),
    "NSH": lambda f: ethernet(0x894F, b"\0\2\2\3" + bytes(4) + f),
    "IP in IP": lambda f: outer(4 if is_v4(f) else 41, f[14:]),
    "GRE": lambda f: gre(0, f[12:14], f[14:]),
    "GRE with every option": lambda f: gre(0xB000, f[12:14], bytes(12) + f[14:]),
    "Ethernet in GRE": lambda f: gre(0x2000, b"\x65\x58", bytes(4) + f),
    "ERSPAN I": lambda f: gre(0, b"\x88\xbe", f),
    "ERSPAN II": lambda f: gre(0x1000, b"\x88\xbe", bytes(4) + b"\x10" + bytes(7) + f),
    "ERSPAN III": lambda f: gre(0x1000, b"\x22\xeb", bytes(4) + b"\x20" + bytes(11) + f),
    "ERSPAN III, long": lambda f: gre(0, b"\x22\xeb", b"\x20" + bytes(10) + b"\1" + bytes(8) + f),
    "VXLAN": vxlan,
    "Geneve": lambda f: udp(6081, b"\1\0\x65\x58" + bytes(8) + f),
    "Teredo": lambda f: f if is_v4(f) else udp(3544, bytes(8) + f[14:]),
    "VN-Tag": lambda f: f[:12] + b"\x89\x26" + bytes(4) + f[12:],
    "Cisco's timestamp": lambda f: f[:12] + b"\x89\x88" + bytes(6) + f[12:],
    "FabricPath": lambda f: ethernet(0x8903, bytes(2) + f),
    "802.1ah": lambda f: ethernet(0x88E7, bytes(4) + f, vlans=[9]),
    "SNAP": lambda f: ethernet(len(f) - 6, b"\xaa\xaa\3\0\0\0" + f[12:], vlans=[9]),
    "GTP-U": lambda f: udp(2152, b"\x30\xff" + bytes(6) + f[14:]),
    "GTP-U with an extension": lambda f: udp(
        2152, b"\x34\xff" + bytes(9) + b"\x85\1\0\0\0" + f[14:]
    ),
    "TZSP": lambda f: udp(37008, b"\1\0\0\1" + b"\0\x0a\1\xc8\1" + f),
    "VXLAN in ERSPAN": lambda f: gre(0, b"\x88\xbe", vxlan(f)),
}

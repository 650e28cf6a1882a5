"""Links, tunnels, fragments and handshakes for the switch's tests and the PTF suite."""

import struct

from mobius.pipeline import constants as c
from mobius.pipeline.host_headers import Spared
from support.host_traffic import ACK, SYN, ethernet, ip, tcp
from support.host_wrappings import WRAPPINGS

LABEL, LAST_LABEL = b"\0\1\0\x40", b"\0\2\1\x40"


def tagged(frame, *vlans):
    return frame[:12] + b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans) + frame[12:]


def labelled(frame, labels=1, ether_type=0x8847):
    return ethernet(ether_type, LABEL * (labels - 1) + LAST_LABEL + frame[14:])


def pppoe(frame, leading_zero=b"\0"):
    ppp = leading_zero + (b"\x21" if frame[12] == 0x08 else b"\x57") + frame[14:]
    return ethernet(0x8864, struct.pack("!HHH", 0x1100, 1, len(ppp)) + ppp)


def llc(header, payload=bytes(40)):
    return ethernet(len(header + payload), header + payload)


# Each is a function of a plain frame. The switch finds the IP under these,
PARSED = {
    "three tags": lambda f: tagged(f, 1, 2, 3),
    "twelve tags": lambda f: tagged(f, *range(1, 13)),
    "a label": labelled,
    "five multicast labels": lambda f: labelled(f, 5, 0x8848),
    "tags and labels": lambda f: tagged(labelled(f, 2), 7, 8),
    "PPPoE": pppoe,
    "compressed PPPoE in a VLAN": lambda f: tagged(pppoe(f, b""), 7),
}
# takes these for Ethernet,
PSEUDOWIRES = {
    "with a control word": lambda f: ethernet(0x8847, LAST_LABEL + bytes(4) + f),
    "without one": lambda f: ethernet(0x8847, LAST_LABEL + b"\x12" + tagged(f, 5)[1:]),
}
# and does not find it under these.
UNPARSED = {
    "VN-Tag": lambda f: ethernet(0x8926, bytes(4) + f[12:]),
    "FabricPath": lambda f: ethernet(0x8903, bytes(2) + f),
    "802.1ah": lambda f: tagged(ethernet(0x88E7, bytes(4) + f), 9),
    "a timestamp tag": lambda f: ethernet(0x8988, bytes(6) + f[12:]),
    "SNAP": lambda f: llc(b"\xaa\xaa\3\0\0\0", f[12:]),
    "SNAP in a VLAN": lambda f: tagged(llc(b"\xaa\xaa\3\0\0\0", f[12:]), 9),
    "LLC": lambda f: llc(b"\6\6\3", f[14:]),
    "NSH": lambda f: ethernet(0x894F, b"\0\2\2\3" + bytes(4) + f),
    "an unknown EtherType": lambda f: ethernet(0x9999, f[14:]),
    "thirteen tags": lambda f: tagged(f, *range(1, 14)),
    "thirteen labels": lambda f: labelled(f, 13),
    "MPLS in PPPoE": lambda f: ethernet(0x8864, bytes(6) + b"\2\x81" + labelled(f)[14:]),
}
_LINK_CONTROL = [
    *(ethernet(kind, b"\1" + bytes(45)) for kind in (0x0806, 0x88CC, 0x8809, 0x888E)),
    llc(b"\x42\x42\3"),
    llc(b"\xaa\xaa\3\0\0\x0c\1\x0b"),
]
LINK_CONTROL = [*_LINK_CONTROL, *(tagged(frame, 4) for frame in _LINK_CONTROL)]


def fragments(source, destination, port, options=False):
    """A UDP datagram in three. In IPv6, `options` puts an extension header before the ports."""
    data, protocol = struct.pack("!HHHH", 9, port, 72, 0) + b"." * 64, 17
    if options:
        data, protocol = bytes([17, 0, 1, 4]) + bytes(4) + data, 60
    frames = []
    for start, end in ((0, 24), (24, 48), (48, None)):
        more, part = end is not None, data[start:end]
        if ":" in source:
            header = struct.pack("!BxHI", protocol, start | more, port)
            frames.append(ethernet(0x86DD, ip(source, destination, 44, header + part)))
        else:
            packet = ip(source, destination, protocol, part)
            place = struct.pack("!HH", port, more << 13 | start // 8)
            frames.append(ethernet(0x0800, packet[:4] + place + packet[8:]))
    return frames


def handshake(talk):
    """With a SYN-ACK that acknowledges the SYN."""
    return [talk.up(-1, flags=SYN), talk.down(-1, flags=SYN | ACK, acknowledged=0), talk.up(0)]


def syn_ack_from_client(talk):
    """What the client would send to pass for the server."""
    return tcp(talk.client, talk.server, talk.isn[0], flags=SYN | ACK, vlans=talk.vlans)


MIRRORS = {
    name: wrap
    for name, wrap in WRAPPINGS.items()
    if any(kind in name for kind in ("GRE", "ERSPAN", "VXLAN", "Geneve"))
}


def record(kind, body=bytes(40)):
    """Of TLS."""
    return bytes([kind, 3, 3]) + len(body).to_bytes(2) + body


CLIENT_HELLO, SERVER_HELLO = record(22, b"\1" + bytes(99)), record(22, b"\2" + bytes(69))


def quic_initial(version=1, size=1200):
    return (b"\xc0" + version.to_bytes(4)).ljust(size, b"\0")


def spared(report):
    """Packets and bytes of the report's sender, and then of its receiver."""
    assert report.flags & c.FLAG_RELEASED
    counts = Spared.read(report.history)
    return (
        counts.sender_packets,
        counts.sender_bytes,
        counts.receiver_packets,
        counts.receiver_bytes,
    )

"""Packet-in and packet-out: metadata travels in the program's @controller_header, if it has one."""

from mobius._shared.messages import p4i, p4r, rpc_code
from mobius.embedded.status import decode, encode, require

_WIDEST_FIELD = 1 << 14


class ControllerHeader:
    def __init__(self, p4info: p4i.P4Info, name: str) -> None:
        headers = (h for h in p4info.controller_packet_metadata if h.preamble.name == name)
        self._widths = {field.id: field.bitwidth for h in headers for field in h.metadata}
        sound = all(0 < width <= _WIDEST_FIELD for width in self._widths.values())
        require(sound, rpc_code.INVALID_ARGUMENT, f"a field of {name} has a bad width")
        self._bits = sum(self._widths.values())
        self._size = (self._bits + 7) // 8

    def to_frame(self, packet: p4r.PacketOut) -> bytes:
        given = {each.metadata_id: each.value for each in packet.metadata}
        whole = given.keys() == self._widths.keys() and len(given) == len(packet.metadata)
        require(whole, rpc_code.INVALID_ARGUMENT, "a packet-out needs each metadata field once")
        bits = 0
        for number, width in self._widths.items():
            bits = bits << width | decode(given[number], width)
        return (bits << -self._bits % 8).to_bytes(self._size) + packet.payload

    def to_packet(self, frame: bytes) -> p4r.PacketIn | None:
        """None if the frame is too short to have the header."""
        if len(frame) < self._size:
            return None
        packet = p4r.PacketIn(payload=frame[self._size :])
        bits, below = int.from_bytes(frame[: self._size]), 8 * self._size
        for number, width in self._widths.items():
            below -= width
            packet.metadata.add(metadata_id=number, value=encode(bits >> below & (1 << width) - 1))
        return packet

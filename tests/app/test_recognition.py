"""The protocols that are only recognised, and the openings that resemble others."""

from support.app_examples import DCERPC_BIND, RDP_REQUEST, SMB_NEGOTIATION
from support.dialogues import DOWN, UP, Seen, assert_matches, counted, over_tcp, over_udp

NETBIOS_REQUEST = b"\x81\0" + counted(2, (b"\x20" + b"CA" * 16 + b"\0") * 2)
ISO_REQUEST = bytes.fromhex("03000016 11e00000000100 c0010a c1020100 c2020102")
CASES = [
    ("smb", over_tcp, 4450, SMB_NEGOTIATION),
    ("smb", over_tcp, 445, [(UP, counted(4, b"\xffSMBr", bytes(30)))]),
    ("smb", over_tcp, 139, [(UP, NETBIOS_REQUEST)]),
    ("dcerpc", over_tcp, 49152, DCERPC_BIND),
    ("dcerpc", over_udp, 135, [(UP, b"\4\0\0\0\x10" + bytes(75))]),
    ("rdp", over_tcp, 3390, RDP_REQUEST),
    ("smtp", over_tcp, 25, [(DOWN, b"220 ready\r\n")]),
    ("ftp", over_tcp, 21, [(DOWN, b"220 ready\r\n")]),
    (None, over_tcp, 102, [(UP, ISO_REQUEST)]),
    (None, over_tcp, 110, [(DOWN, b"+OK\r\n"), (UP, b"USER me\r\n")]),
    (None, over_tcp, 1080, [(UP, b"\5\1\0"), (DOWN, b"\5\0"), (DOWN, b"\5\0\0\1" + bytes(20))]),
]


def test_each_opening_is_taken_for_what_it_is():
    frames = [
        frame
        for own, (_, transport, port, dialogue) in enumerate(CASES, 60000)
        for frame in transport(dialogue, port, own)
    ]
    protocols = [None if each == "failed" else each for each in Seen(frames).protocols]
    assert protocols == [case[0] for case in CASES]


def test_a_rule_reads_the_raw_bytes_of_its_protocol_alone():
    frames = over_tcp(SMB_NEGOTIATION, 445) + over_tcp([(UP, b"not SMB")], 445, 40001)
    assert_matches(frames, {'smb content:"SMB";': [UP, DOWN], 'ftp content:"SMB";': []})


def test_an_opening_that_two_protocols_could_claim_is_read_alike_however_it_is_cut():
    dialogue = [(UP, b"SSH-X / HTTP/1.1\r\n\r\n")]
    bytewise = over_tcp(dialogue, 80, 40001, lambda data: [bytes([byte]) for byte in data])
    assert Seen(over_tcp(dialogue, 80) + bytewise).protocols == ["http", "http"]

import hashlib
import random

import pytest

from support import quic_messages as quic
from support import tls_messages as tls
from support.dialogues import DOWN, UP, Seen, assert_matches, exactly, over_udp

NAME = "www.example.com"
JA3, JA3S = "771,49199-4865,0-10-11-13-16-43,29-23,0", "771,4865,43"


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def names(seen):
    return [record["sni"] for record in seen.records("quic") if "sni" in record]


@pytest.mark.parametrize(
    ("version", "spelled"), [(quic.V1, "1"), (quic.V2, "v2"), (quic.DRAFT_29, "ff00001d")]
)
def test_the_buffers_and_the_records(version, spelled):
    expected = {
        "quic " + exactly("quic.version", version.to_bytes(4)): [UP, DOWN],
        "quic " + exactly("quic.sni", NAME): [UP],
        "quic " + exactly("ja3.hash", md5(JA3)): [UP],
        "quic " + exactly("ja3s.string", JA3S): [DOWN],
        'quic ja4.hash; content:"q13d0206h2_"; startswith;': [UP],
        "tls " + exactly("ja3.hash", md5(JA3)): [],
    }
    seen = assert_matches(over_udp(quic.Connection(version=version).handshake(), 8443), expected)
    versions = ["TlsVersion(14906 / 0x3a3a)", "Tls13", "Tls12"]
    assert seen.records("quic") == [
        {
            "version": spelled,
            "sni": NAME,
            "ja3": {"hash": md5(JA3), "string": JA3},
            "extensions": [
                {"type": tls.GREASE},
                {"name": "server_name", "type": 0, "values": [NAME]},
                {"name": "supported_groups", "type": 10},
                {"name": "ec_point_formats", "type": 11},
                {"name": "signature_algorithms", "type": 13, "values": ["2052", "1027"]},
                {"name": "alpn", "type": 16, "values": ["h2", "http/1.1"]},
                {"name": "supported_versions", "type": 43, "values": versions},
            ],
        },
        {
            "version": spelled,
            "ja3s": {"hash": md5(JA3S), "string": JA3S},
            "extensions": [{"name": "supported_versions", "type": 43, "values": ["Tls13"]}],
        },
    ]
    assert [event["src_port"] for event in seen.of_type("quic")] == [40000, 8443]
    assert not seen.lost


def test_a_hello_is_put_together_from_frames_in_any_order():
    hello = tls.client_hello(NAME.encode(), tls.extension(21, bytes(2000)))
    frames = [quic.crypto(hello[at : at + 70], at) for at in range(0, len(hello), 50)]
    random.Random(1).shuffle(frames)
    connection, other = quic.Connection(), quic.Connection(b"another!")
    packets = [
        (
            UP,
            connection.initial(
                UP, quic.PING, b"\0\0".join(frames[number::4]), packet_number=number
            ),
        )
        for number in range(4)
    ]
    packets.insert(2, other.handshake(b"between")[0])
    assert names(Seen(over_udp(packets, 443))) == ["between", NAME]


def test_a_retry_and_a_later_connection_are_read_but_a_repeated_hello_is_not():
    first = quic.Connection()
    retried = [first.handshake()[0], first.handshake()[0], (DOWN, first.retry())]
    later = quic.Connection(b"server").handshake() + quic.Connection(b"another!").handshake(
        b"later"
    )
    seen = Seen(over_udp(retried + later, 443))
    assert names(seen) == [NAME, NAME, "later"]
    assert sum("ja3s" in record for record in seen.records("quic")) == 2
    assert not seen.lost


def test_googles_hello():
    packet = quic.google_hello(SNI=NAME.encode(), PAD=b"--", UAID=b"Chrome")
    cyu = "46,SNI-PAD-UAID"
    contents = {"sni": NAME, "ua": "Chrome", "cyu.string": cyu, "cyu.hash": md5(cyu)}
    expected = {"quic " + exactly(f"quic.{name}", value): [UP] for name, value in contents.items()}
    assert assert_matches(over_udp([(UP, packet)], 443), expected).records("quic") == [
        {"version": "Q046", "sni": NAME, "ua": "Chrome", "cyu": [{"hash": md5(cyu), "string": cyu}]}
    ]


def test_a_datagram_of_many_packets_is_cut_off():
    packet = quic.Connection().sealed(UP, quic.EARLY)
    seen = Seen(over_udp([(UP, packet * 15)], 443))
    assert (len(seen.records("quic")), seen.lost) == (8, {"parser_limit": 7 * len(packet)})


def test_what_cannot_be_read_is_counted():
    connection = quic.Connection()
    damaged = connection.handshake()[0][1][:-1] + b"?"
    far = connection.initial(UP, quic.crypto(b"\1" * 100, 1 << 20))
    frames = over_udp([(UP, damaged), (UP, far), *connection.handshake()], 443)
    seen = assert_matches(frames, {"quic app-layer-event:quic.failed_decrypt;": [UP]})
    assert names(seen) == [NAME]
    assert seen.lost == {"unparsed": 1179, "parser_limit": 100}

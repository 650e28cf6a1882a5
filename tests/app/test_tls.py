import hashlib

import pytest

from support import tls_messages as tls
from support.app_examples import RDP_REQUEST
from support.dialogues import DOWN, UP, Lost, Seen, assert_matches, each_over, exactly, over_tcp

NAME = "www.example.com"
JA3, JA3S = "771,49199-4865,0-10-11-13-16-43,29-23,0", "771,49199,65281"
SERVED, PRESENTED = tls.certificate(), tls.certificate(tls.named(b"me"), serial=b"\7")
FINGERPRINT = hashlib.sha1(SERVED).digest().hex(":")


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def fields(seen, *names):
    events = sorted(seen.of_type("tls"), key=lambda event: event["src_port"])
    return [tuple(event["tls"].get(name) for name in names) for event in events]


def test_a_handshake_is_logged_as_suricata_logs_it():
    seen = Seen(over_tcp(tls.handshake_12(presented=[PRESENTED]), 8443))
    shared = {
        "issuerdn": "C=NL, CN=Example CA",
        "notbefore": "1969-12-31T00:00:00",
        "notafter": "2051-02-03T04:05:06",
    }
    client = {"subject": "C=NL, CN=me", "serial": "07"}
    assert seen.records("tls") == [
        {
            **shared,
            "subject": "C=NL, CN=cert.example.com",
            "serial": "00:9A:01",
            "fingerprint": FINGERPRINT,
            "sni": NAME,
            "version": "TLS 1.2",
            "ja3": {"hash": md5(JA3), "string": JA3},
            "ja3s": {"hash": md5(JA3S), "string": JA3S},
            "client": shared | client | {"fingerprint": hashlib.sha1(PRESENTED).digest().hex(":")},
        }
    ]
    assert not seen.lost


def test_the_buffers():
    issuer = tls.certificate(tls.named(b"Example CA"))
    lists = (b"1301,c02f", b"000a,000b,000d,002b_0804,0403")
    ja4 = "_".join(["t13d0206h2", *(hashlib.sha256(each).hexdigest()[:12] for each in lists)])
    contents = [
        ("tls.sni", NAME, [UP]),
        ("tls.certs", issuer, [DOWN]),
        ("tls.certs", PRESENTED, [UP]),
        ("tls.cert_subject", "C=NL, CN=cert.example.com", [DOWN]),
        ("tls_cert_subject", "C=NL, CN=me", [UP]),
        ("tls.cert_subject", "C=NL, CN=Example CA", []),
        ("tls.cert_issuer", "C=NL, CN=Example CA", [UP, DOWN]),
        ("tls.cert_serial", "00:9A:01", [DOWN]),
        ("tls.cert_fingerprint", FINGERPRINT, [DOWN]),
        ("tls.random", tls.CLIENT_RANDOM, [UP]),
        ("tls.random_time", tls.SERVER_RANDOM[:4], [DOWN]),
        ("tls.random_bytes", tls.SERVER_RANDOM[4:], [DOWN]),
        ("ja3.string", JA3, [UP]),
        ("ja3_hash", md5(JA3), [UP]),
        ("ja3s.string", JA3S, [DOWN]),
        ("ja3s.hash", md5(JA3S), [DOWN]),
        ("ja4.hash", ja4, [UP]),
    ]
    numbers = {
        "tls.version:1.3;": [UP],
        "tls.version:1.2;": [DOWN],
        "ssl_state:client_hello;": [UP],
        "ssl_state:server_hello;": [DOWN],
        "ssl_state:client_keyx;": [UP],
        "ssl_state:server_keyx;": [DOWN],
        "tls.cert_chain_len:2;": [DOWN],
        "tls_cert_notafter:>2051-02-03;": [DOWN],
        "tls_cert_notafter:>2051-02-04;": [],
        "tls_cert_notbefore:<1971-01-01;": [DOWN],
        "tls_cert_valid;": [DOWN],
        "tls_cert_expired;": [],
    }
    expected = {exactly(buffer, value): senders for buffer, value, senders in contents} | numbers
    frames = over_tcp(tls.handshake_12(served=[SERVED, issuer], presented=[PRESENTED]), 443)
    assert_matches(frames, {f"tls {options}": senders for options, senders in expected.items()})


def test_names_are_spelled_as_suricata_spells_them():
    email = bytes.fromhex("2a864886f70d010901")
    subjects = {
        "Email=a@b": [tls.attribute(email, b"a@b", 22)],
        "OID(2.5.4.97)=x": [tls.attribute(b"\x55\x04\x61", b"x")],
        "CN=é": [tls.attribute(tls.COMMON_NAME, b"\0\xe9", 30)],
        "CN=AB01": [tls.attribute(tls.COMMON_NAME, b"\xab\1", 4)],
        "CN=a\0b": [tls.attribute(tls.COMMON_NAME, b"a\0b")],
        "C=x + O=y": [tls.attribute(tls.COUNTRY, b"x") + tls.attribute(tls.ORGANISATION, b"y")],
        "": [],
    }
    chains = [[tls.certificate(tls.distinguished(*each))] for each in subjects.values()]
    dialogues = [tls.handshake_12(served=chain) for chain in [*chains, [b"junk"]]]
    seen = Seen(each_over(over_tcp, 443, dialogues))
    assert fields(seen, "subject") == [(each,) for each in [*subjects, None]]


def test_each_kind_of_handshake_has_its_records():
    hello = tls.handshake_13()[0]
    retry = tls.record(tls.HANDSHAKE, tls.server_hello_13(random=tls.RETRY_RANDOM)) + tls.CHANGE
    dialogues = [
        tls.resumed_12(),
        tls.handshake_13(),
        [hello, *tls.handshake_13()],
        [hello, (DOWN, retry), *tls.handshake_13()],
        [hello, (DOWN, retry), *tls.handshake_13(b"changed")],
        [(UP, tls.hello_of_ssl2()), *tls.handshake_12()[1:]],
        tls.handshake_12() + tls.handshake_13(b"second"),
        [hello],
    ]
    seen = Seen(each_over(over_tcp, 443, dialogues))
    assert fields(seen, "sni", "version", "session_resumed") == [
        (NAME, "TLS 1.2", True),
        *[(NAME, "TLS 1.3", None)] * 4,
        ("changed", "TLS 1.3", None),
        (None, "TLS 1.2", None),
        (NAME, "TLS 1.2", None),
        ("second", "TLS 1.3", None),
    ]
    assert not seen.lost


def test_a_hello_in_records_of_one_byte_is_read_even_with_no_answer():
    records = b"".join(tls.record(tls.HANDSHAKE, bytes([byte])) for byte in tls.client_hello())
    seen = assert_matches(over_tcp([(UP, records)], 443), {"tls " + exactly("tls.sni", NAME): [UP]})
    assert seen.of_type("alert")[0]["tls"]["sni"] == NAME


def test_a_hello_is_read_in_a_record_of_an_odd_version_and_empty_ones_are_counted():
    hellos = tls.record(tls.HANDSHAKE, tls.client_hello(), tls.message(1) * 9, version=0x03FF)
    seen = Seen(over_tcp([(UP, hellos), *tls.handshake_13()[1:]], 443))
    assert fields(seen, "sni") == [(NAME,)]
    assert seen.lost == {"unparsed": 36}


def test_tls_follows_rdp():
    seen = Seen(over_tcp(RDP_REQUEST + tls.handshake_12(), 13389))
    assert fields(seen, "sni", "serial", "from_proto") == [(NAME, "00:9A:01", "rdp")]


@pytest.mark.parametrize("lost", [slice(20, 30), slice(0, 30)])
def test_the_certificate_is_read_after_a_gap_in_the_hello(lost):
    flight = tls.record(tls.HANDSHAKE, tls.server_hello()) + tls.record(
        tls.HANDSHAKE, tls.chain(SERVED)
    )
    broken = [
        (DOWN, flight[: lost.start]),
        (DOWN, Lost(lost.stop - lost.start)),
        (DOWN, flight[lost.stop :]),
    ]
    dialogue = tls.handshake_12()
    seen = Seen(over_tcp([dialogue[0], *broken, *dialogue[2:]], 443))
    assert fields(seen, "sni", "fingerprint") == [(NAME, FINGERPRINT)]


def test_a_gap_in_ciphertext_is_not_a_fault_of_parsing():
    after = [(DOWN, Lost(5000)), (DOWN, b"\xee" * 999 + tls.CIPHERTEXT)]
    assert "unparsed" not in Seen(over_tcp(tls.handshake_13() + after, 443)).lost


def test_what_is_not_a_record_is_counted_and_passed():
    dialogue = tls.handshake_12()
    seen = Seen(over_tcp([dialogue[0], (DOWN, b"not \3 a record"), *dialogue[1:]], 443))
    assert fields(seen, "fingerprint") == [(FINGERPRINT,)]
    assert seen.lost == {"unparsed": 14}


def test_a_huge_chain_is_cut_off_and_counted():
    chain = tls.chain(SERVED, bytes(200_000))
    pieces = (chain[at : at + 16000] for at in range(0, len(chain), 16000))
    flight = b"".join(tls.record(tls.HANDSHAKE, each) for each in (tls.server_hello(), *pieces))
    seen = Seen(over_tcp([tls.handshake_12()[0], (DOWN, flight)], 443))
    assert fields(seen, "fingerprint") == [(FINGERPRINT,)]
    assert seen.lost == {"parser_limit": 200_003}

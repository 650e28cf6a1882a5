"""What examples/front-suricata.yaml gives a sensor."""

import random
import shutil
from ssl import TLSVersion

import pytest

from bench import sensor
from bench._connections import FIN, RST, SYN, as_pcap, connection, ssh, tls
from mobius._shared.batch import unpack
from mobius.host.capture import Capture
from mobius.pipeline import constants
from support.commands import events
from support.host_traffic import CLIENT, SERVER
from support.policies import EXAMPLES, udp
from switch.packets import CLIENT_HELLO, SERVER_HELLO, quic_initial, record

POLICY = (EXAMPLES / "front-suricata.yaml").read_text()
NOISE = random.Random(1).randbytes(30_000)
SSL2_HELLO = bytes.fromhex("802e 01 0300 0015 0000 0010") + bytes(37)
FLAGS, PAYLOAD = 47, 54

BODY = [(True, record(23, NOISE[:99])), (False, record(23, NOISE[:16_000]) + NOISE)]


@pytest.fixture
def given(mobius, tmp_path):
    """The frames that reach a sensor, and the packets that are shed, by reason."""

    def scan(frames, policy=POLICY, *options):
        (tmp_path / "in.pcap").write_bytes(as_pcap(frames))
        (tmp_path / "policy.yaml").write_text(policy)
        assert (
            mobius("scan", "-r", "in.pcap", "-c", "policy.yaml", "-w", "out.pcap", *options).status
            == 0
        )
        whole, kept = (
            [
                (r.time_ns, r.frame[constants.FROM_HOST_BYTES :])
                for b in Capture(tmp_path / name)
                for r in unpack(b)
            ]
            for name in ("in.pcap", "out.pcap")
        )
        assert kept == [packet for packet in whole if packet in kept]
        switch = events(tmp_path, "stats")[-1]["stats"]["switch"]
        assert switch["forwarded"]["packets"] == len(frames)
        spared = sum(len(frame) for _, frame in whole) - sum(len(frame) for _, frame in kept)
        assert sum(count["bytes"] for count in switch["shed"].values()) == spared
        return [frame for _, frame in kept], {
            why for why, n in switch["shed"].items() if n["packets"]
        }

    return scan


def payload(frames):
    return b"".join(frame[PAYLOAD:] for frame in frames)


@pytest.mark.parametrize("version", [TLSVersion.TLSv1_2, TLSVersion.TLSv1_3])
@pytest.mark.parametrize("sizes", [(300, 60_000), (60_000, 300), (0, 60_000)])
def test_tls_keeps_its_handshake_and_its_ends_on_any_port(given, version, sizes):
    turns = list(tls(version, *sizes))
    frames = connection(turns, port=25)
    kept, reasons = given(frames)
    assert reasons == {"tls"}
    readable = (
        turns[:4] if version == TLSVersion.TLSv1_2 else [turns[0], (False, turns[1][1][:200])]
    )
    handshake = b"".join(data for _, data in readable)
    assert payload(kept).startswith(handshake)
    assert len(payload(kept)) - len(handshake) < 6000
    assert all(frame in kept for frame in frames if frame[FLAGS] & (SYN | FIN))


@pytest.mark.parametrize(
    ("turns", "reasons"),
    [
        ([(True, SSL2_HELLO), (False, SERVER_HELLO), *BODY], {"tls"}),
        (
            [
                (False, b"+OK\r\n"),
                (True, b"STLS\r\n"),
                (True, CLIENT_HELLO),
                (False, SERVER_HELLO),
                *BODY,
            ],
            {"tls"},
        ),
        ([(False, CLIENT_HELLO), (True, SERVER_HELLO), *BODY], {"tls"}),  # as active FTP does
        (ssh(30_000), {"ssh"}),
        ([(True, b"GET / HTTP/1.0\r\n\r\n"), (False, NOISE)], set()),
        (BODY, set()),
        ([(True, CLIENT_HELLO), (False, b"HTTP/1.0 400 No\r\n"), *BODY], set()),
        ([(True, CLIENT_HELLO), (True, SERVER_HELLO), *BODY], set()),
        ([(True, data) for _, data in ssh(30_000)], set()),
        ([(True, CLIENT_HELLO), (False, SERVER_HELLO), (False, NOISE)], set()),
    ],
    ids=[
        "sslv2",
        "starttls",
        "reversed",
        "ssh",
        "plain",
        "no hello",
        "no answer",
        "own answer",
        "own banner",
        "no data",
    ],
)
def test_only_a_handshake_of_both_ends_starts_the_shedding(given, turns, reasons):
    frames = connection(turns, port=443)
    kept, found = given(frames)
    assert found == reasons
    assert len(payload(kept)) < 3000 if reasons else kept == frames


@pytest.mark.parametrize(
    ("first", "answer", "is_shed"),
    [
        (quic_initial(), quic_initial(size=60), True),
        (quic_initial(0x6B3343CF), quic_initial(0x6B3343CF), True),
        (quic_initial(), b"\x40 no long header", False),
        (quic_initial(), quic_initial(0), False),
        (quic_initial(size=300), quic_initial(size=300), False),
    ],
    ids=["v1", "v2", "no answer", "version negotiation", "too short"],
)
def test_quic_is_shed_after_long_headers_from_both_ends(given, first, answer, is_shed):
    opening = [udp(first), udp(first), udp(answer, SERVER, CLIENT)]
    body = [udp(b"\x41" + NOISE[:1000]), udp(b"\x41" + NOISE[:1000], SERVER, CLIENT)]
    kept, _ = given([*opening, *body, *opening])
    assert kept == [*opening, *body * (not is_shed), *opening]


def test_heartbeats_alerts_and_resets_still_pass(given):
    late = [(True, record(24, b"\1\x40\0")), (False, record(21, bytes(26)))]
    frames = connection([(True, CLIENT_HELLO), (False, SERVER_HELLO), *BODY, *late])[:-2]
    frames[-1] = frames[-1][:FLAGS] + bytes([RST]) + frames[-1][FLAGS + 1 :]
    kept, _ = given(frames)
    assert kept[-3:] == frames[-3:]
    assert len(kept) < 15


def test_a_new_connection_on_the_same_ports_is_seen_whole(given):
    again = connection([(True, b"GET / HTTP/1.0\r\n\r\n"), (False, NOISE)])
    kept, _ = given(connection([(True, CLIENT_HELLO), (False, SERVER_HELLO), *BODY]) + again)
    assert kept[-len(again) :] == again


def test_the_byte_limit_is_off_unless_asked_for(given):
    frames = connection([(True, b"GET / HTTP/1.0\r\n\r\n"), (False, NOISE)])
    kept, reasons = given(frames, POLICY.replace("# after_bytes: 1048576", "after_bytes: 10000"))
    assert reasons == {"byte_limit"}
    assert len(payload(kept)) == 18 + 7 * 1460
    assert kept[-2:] == frames[-3:-1]


def test_bmv2_sheds_the_same(given, bmv2):
    frames = connection([(True, SSL2_HELLO), (False, SERVER_HELLO), *BODY]) + connection(
        ssh(9000), 2
    )
    assert given(frames, POLICY, "--target", "bmv2") == given(frames)


def generated():
    talks = [
        tls(version, upload, download)
        for version in (TLSVersion.TLSv1_2, TLSVersion.TLSv1_3)
        for upload, download in ((300, 200_000), (200_000, 300), (0, 200_000), (300, 300))
    ]
    talks += [
        ssh(200_000),
        [(True, b"GET / HTTP/1.0\r\n\r\n"), (False, b"HTTP/1.0 200 OK\r\n\r\n")],
    ]
    return [frame for n, talk in enumerate(talks, 1) for frame in connection(talk, n, 7000)]


@pytest.mark.skipif(not shutil.which("suricata"), reason="NOT RUN: needs suricata")
def test_suricata_logs_the_same_behind_the_switch(tmp_path):
    (tmp_path / "in.pcap").write_bytes(as_pcap(generated()))
    whole, kept = sensor.compare([tmp_path / "in.pcap"], None, tmp_path)
    assert kept == whole
    assert [kind for kind, _ in whole].count("tls") == 8
    assert all(any(field in text for _, text in whole) for field in ("tls.certs", "hassh.server"))
    sizes = [(tmp_path / name / "0000.pcap").stat().st_size for name in ("kept", "whole")]
    assert sizes[0] < sizes[1] / 20

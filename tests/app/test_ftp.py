import pytest

from support import tls_messages as tls
from support.app_examples import AUTH_TLS, DATA_PORT, FTP_LOGIN
from support.dialogues import DOWN, UP, Seen, assert_matches, exactly, over_tcp
from support.host_traffic import SECOND
from support.rules import Session

PASSIVE = (DOWN, b"227 Entering Passive Mode (10,0,0,2,4,1).\r\n")
CLIENT, SERVER = "10.0.0.1", "10.0.0.2"


@pytest.mark.parametrize(
    ("setup", "listener"),
    [
        ([(UP, b"PASV\r\n"), PASSIVE, (UP, b"%s a b.exe\r\n")], SERVER),
        ([(UP, b"epsv\r\n%s a b.exe\r\n"), (DOWN, b"229 Extended (|||1025|)\r\n")], SERVER),
        ([(UP, b"PORT 10,0,0,1,4,1\r\n%s a b.exe\r\n")], CLIENT),
        ([(UP, b"EPRT !1!10.0.0.1!1025!\r\n%s a b.exe\r\n")], CLIENT),
    ],
)
def test_a_data_connection_carries_the_file_that_was_asked_for(setup, listener):
    frames, opener = [], SERVER if listener == CLIENT else CLIENT
    for port, command, sender in ((40000, b"RETR", SERVER), (40001, b"STOR", CLIENT)):
        dialogue = [(side, data.replace(b"%s", command)) for side, data in FTP_LOGIN + setup]
        data = Session((opener, port + 10), (listener, DATA_PORT))
        (data.up if sender == opener else data.down)(b"GET ", command)
        frames += over_tcp(dialogue, 2121, port) + data.closed()
    expected = {
        "ftp-data ftpdata_command:retr; " + exactly("file.data", "GET RETR"): [DOWN],
        "ftp-data ftpdata_command:stor; " + exactly("file.data", "GET STOR"): [UP],
        'ftp-data ftpdata_command:stor; file.data; content:"RETR";': [],
        "ftp-data " + exactly("file.name", "a b.exe"): [UP, DOWN],
        'ftp content:"USER me";': [UP, UP],
    }
    assert not assert_matches(frames, expected).lost


def test_only_the_announced_connection_is_data():
    control = over_tcp([*FTP_LOGIN, PASSIVE, (UP, b"RETR a\r\n")], 21)
    ends = [(("10.0.0.9", 40001), (SERVER, DATA_PORT)), ((CLIENT, 40002), (SERVER, DATA_PORT + 1))]
    ends += [((CLIENT, port), (SERVER, DATA_PORT)) for port in (40003, 40004)]
    others = [frame for pair in ends for frame in Session(*pair).down(b"data").closed()]
    protocols = Seen(control + others).protocols
    assert [each == "ftp-data" for each in protocols] == [False, False, False, True, False]


def test_a_transfer_is_read_after_a_long_pause():
    data = Session((CLIENT, 40001), (SERVER, DATA_PORT)).down(b"before")
    early = over_tcp([*FTP_LOGIN, PASSIVE, (UP, b"RETR a\r\n")], 21) + data.frames
    late = (700 * SECOND, data.send(1, b"after"))
    assert_matches([*early, late], {'ftp-data file.data; content:"after";': [DOWN]})


def test_tls_follows_auth_tls():
    seen = Seen(over_tcp(AUTH_TLS + tls.handshake_13(), 21))
    assert [(each["sni"], each["from_proto"]) for each in seen.records("tls")] == [
        ("www.example.com", "ftp")
    ]

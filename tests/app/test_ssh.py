import hashlib

from support import ssh_messages as ssh
from support.dialogues import DOWN, UP, Lost, Seen, assert_matches, each_over, exactly, over_tcp

HASSH, SERVER_HASSH = "kex,c;enc-up,c;mac-up,c;zip-up,c", "kex,s;enc-down,s;mac-down,s;zip-down,s"


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


RECORD = {
    "client": {
        "proto_version": "2.0",
        "software_version": "Client_1.0",
        "hassh": {"hash": md5(HASSH), "string": HASSH},
    },
    "server": {
        "proto_version": "1.99",
        "software_version": "Server_2",
        "hassh": {"hash": md5(SERVER_HASSH), "string": SERVER_HASSH},
    },
}


def test_the_buffers_and_the_record():
    contents = [
        ("ssh.proto", "2.0", [UP]),
        ("ssh_proto", "1.99", [DOWN]),
        ("ssh.software", "Client_1.0", [UP]),
        ("ssh_software", "Server_2", [DOWN]),
        ("ssh.hassh", md5(HASSH), [UP]),
        ("ssh.hassh", md5(SERVER_HASSH), []),
        ("ssh.hassh.string", HASSH, [UP]),
        ("ssh.hassh.server", md5(SERVER_HASSH), [DOWN]),
        ("ssh.hassh.server.string", SERVER_HASSH, [DOWN]),
    ]
    expected = {"ssh " + exactly(buffer, value): senders for buffer, value, senders in contents}
    seen = assert_matches(over_tcp(ssh.handshake(), 443), expected)
    assert seen.records("ssh") == [RECORD]
    assert not seen.lost


def test_a_server_may_send_text_before_its_version():
    seen = Seen(over_tcp([(DOWN, b"Keep out\r\n" + b"-" * 80 + b"\n"), *ssh.handshake()], 22))
    assert seen.records("ssh") == [RECORD]
    assert not seen.lost


def test_in_midstream_the_lower_port_is_the_server():
    frames = over_tcp(ssh.handshake(), 22)[3:]
    assert Seen(frames, midstream=True).records("ssh") == [RECORD]


def test_version_1_is_logged_and_its_packets_are_left_alone():
    lines = [(DOWN, b"SSH-1.99-New\n"), (UP, b"SSH-1.5-Old\n")]
    seen = Seen(over_tcp([*lines, (DOWN, b"\xee" * 99), (UP, b"\xee" * 99)], 22))
    assert seen.records("ssh") == [
        {
            "client": {"proto_version": "1.5", "software_version": "Old"},
            "server": {"proto_version": "1.99", "software_version": "New"},
        }
    ]
    assert not seen.lost


def test_the_offer_is_read_after_a_gap():
    dialogue = ssh.handshake()
    seen = Seen(over_tcp([dialogue[1], (DOWN, Lost(18)), *dialogue[2:]], 22))
    assert seen.records("ssh") == [RECORD | {"server": {"hassh": RECORD["server"]["hassh"]}}]
    assert "unparsed" not in seen.lost


def test_bad_lines_and_packets_are_flagged_and_counted():
    long_line = b"SSH-2.0-" + b"x" * 300 + b"\n"
    dialogues = [
        ssh.handshake(long_line),
        ssh.handshake(b"SSH-2\n"),
        [(UP, b"SSH-2.0-a\n" + b"\xee" * 50)],
    ]
    events = {
        f"ssh app-layer-event:ssh.{name};": [UP, DOWN] for name in ("long_banner", "invalid_banner")
    }
    seen = assert_matches(each_over(over_tcp, 22, dialogues), events)
    assert seen.lost == {"parser_limit": len(long_line) - 255, "unparsed": 50}

import pytest

from support import mail_messages as mail
from support import tls_messages as tls
from support.app_examples import MAIL, STARTTLS
from support.dialogues import DOWN, UP, Lost, Seen, assert_matches, exactly, over_tcp

FOUND = {'smtp file.data; content:"marker";': [UP]}
SIMPLE = mail.multipart(mail.attachment(b"a marker"))


def sent(*parts, port=25):
    return over_tcp(mail.GREETING + [turn for part in parts for turn in part], port)


@pytest.mark.parametrize("delivery", [mail.delivery(MAIL), mail.delivery_in_chunks(MAIL, 50)])
def test_attachments_are_decoded(delivery):
    expected = {
        "smtp " + exactly("file.data", b"first marker " * 9): [UP],
        "smtp " + exactly("file.data", b"second marker\r\n."): [UP],
        "smtp " + exactly("file.data", b"third marker\r\n"): [UP],
        "smtp " + exactly("file.name", "b.txt"): [UP],
        'smtp file.data; content:"the text";': [],
    }
    seen = assert_matches(sent(delivery, port=2525), expected)
    envelope = {
        "helo": "client",
        "mail_from": "<from@example.com>",
        "rcpt_to": ["<to@example.com>"],
    }
    assert seen.of_type("alert")[0]["smtp"] == envelope
    assert not seen.lost


def test_a_name_is_found_however_it_is_given():
    parts = {
        "plain.exe": mail.attachment(b"a", b"size=1; FileName = plain.exe "),
        'a;"b".exe': mail.attachment(b"a", rb'filename="a;\"b\".exe"'),
        "é 2.exe": mail.attachment(b"a", b"filename*1=\" 2.exe\"; filename*0*=utf-8'en'%C3%A9"),
        "encoded.eml": b"Content-Type: message/rfc822\r\n"
        + mail.attachment(SIMPLE, b"filename=encoded.eml"),
        "mislabelled.exe": mail.part(
            mail.attachment(b"a", b"filename=mislabelled.exe"),
            b"Content-Type: message/rfc822",
            b"Content-Transfer-Encoding: base64",
        ),
        "typed.exe": mail.part(b"a", b"content-type: application/x; name=typed.exe"),
        "inner.exe": mail.part(
            mail.multipart(mail.attachment(b"a", b"filename=inner.exe"), boundary=b"cut2"),
            b"Content-Type: message/rfc822",
        ),
    }
    frames = sent(mail.delivery(mail.multipart(*parts.values())))
    assert_matches(frames, {"smtp " + exactly("file.name", name): [UP] for name in parts})


def test_long_lines_and_stray_bytes_do_not_hide_content():
    base64 = mail.attachment(b"", b"filename=a") + b"QUFB" * 3000 + b"bWF y!a2Vy"
    quoted = [
        mail.attachment(b"a" * size + b"=6Darker", encoding=b"quoted-printable")
        for size in (4094, 4095)
    ]
    deliveries = [mail.delivery(mail.multipart(part)) for part in (base64, *quoted)]
    assert_matches(sent(*deliveries), {'smtp file.data; content:"marker"; endswith;': [UP] * 3})


def test_a_refusal_does_not_hide_the_next_mail():
    data = [*mail.ENVELOPE, (UP, b"DATA\r\n"), (DOWN, b"554 no\r\n")]
    starttls = [
        (UP, b"STARTTLS\r\n"),
        (DOWN, b"454 no\r\n"),
        (UP, b"\x16\3\1\0\1\1\r\n"),
        (DOWN, b"500 no\r\n"),
    ]
    seen = assert_matches(sent(data, starttls, mail.delivery(SIMPLE)), FOUND)
    assert seen.of_type("alert")[0]["tx_id"] == 1


def test_tls_follows_starttls():
    seen = Seen(over_tcp(STARTTLS + tls.handshake_12(), 587))
    assert [(each["sni"], each["from_proto"]) for each in seen.records("tls")] == [
        ("www.example.com", "smtp")
    ]
    assert not seen.lost


def test_reading_goes_on_after_a_gap():
    *start, (_, data), reply = mail.delivery(
        mail.multipart(mail.attachment(bytes(900) + b"marker"))
    )
    within = [*start, (UP, data[:400]), (UP, Lost(101)), (UP, data[501:]), reply]
    over_the_end = [*start, (UP, data[:400]), (UP, Lost(len(data) - 400)), reply]
    frames = sent(within, over_the_end, mail.delivery(SIMPLE))
    assert_matches(frames, {'smtp file.data; content:"marker";': [UP, UP]})


def test_floods_of_parts_and_of_nesting_are_cut_off_and_counted():
    nested = mail.attachment(b"too deep")
    for depth in range(40):
        nested = mail.multipart(nested, boundary=b"%d." % depth)
    flood = mail.multipart(*[mail.attachment(b"a")] * 300)
    seen = assert_matches(sent(*map(mail.delivery, (nested, flood, SIMPLE))), FOUND)
    assert list(seen.lost) == ["parser_limit"]

"""SMTP dialogues, and mails with attachments."""

import base64

from support.dialogues import DOWN, UP

GREETING = [
    (DOWN, b"220 mail.example.com\r\n"),
    (UP, b"EHLO client\r\n"),
    (DOWN, b"250-a\r\n250 b\r\n"),
]
ENVELOPE = [
    (UP, b"MAIL FROM:<from@example.com> SIZE=9\r\nRCPT TO:<to@example.com>\r\n"),
    (DOWN, b"250 ok\r\n250 ok\r\n"),
]


def part(content, *headers):
    return b"".join(header + b"\r\n" for header in headers) + b"\r\n" + content


def attachment(content, name=b'filename="a.txt"', encoding=b"base64"):
    """Only Base64 is encoded here."""
    if encoding == b"base64":
        content = base64.encodebytes(content).replace(b"\n", b"\r\n")
    disposition = b"Content-Disposition: attachment;\r\n\t" + name
    return part(content, disposition, b"Content-Transfer-Encoding: " + encoding)


def multipart(*parts, boundary=b"cut"):
    body = b"".join(b"--%s\r\n%s\r\n" % (boundary, each) for each in parts)
    kind = b'Content-Type: multipart/mixed; boundary="%s"' % boundary
    return part(b"preamble\r\n%s--%s--\r\n" % (body, boundary), kind)


def delivery(mail):
    data = mail.replace(b"\n.", b"\n..") + b".\r\n"
    return [*ENVELOPE, (UP, b"DATA\r\n"), (DOWN, b"354 go\r\n"), (UP, data), (DOWN, b"250 ok\r\n")]


def delivery_in_chunks(mail, size):
    chunks = [mail[at : at + size] for at in range(0, len(mail), size)]
    sent = b"".join(b"BDAT %d\r\n%s" % (len(chunk), chunk) for chunk in chunks)
    return [*ENVELOPE, (UP, sent + b"BDAT 0 LAST\r\n"), (DOWN, b"250 ok\r\n" * (len(chunks) + 1))]

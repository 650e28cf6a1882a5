"""A few dialogues of each protocol: the fuzzer's seeds, and what the test of cuts sends."""

import gzip
import zlib

from support import dns_messages as dns
from support import mail_messages as mail
from support import quic_messages as quic
from support import ssh_messages as ssh
from support import tls_messages as tls
from support.dialogues import DOWN, UP, counted

MAIL = mail.multipart(
    mail.part(b"the text"),
    mail.attachment(b"first marker " * 9),
    mail.multipart(
        mail.attachment(
            b"second=20mar=\r\nker\r\n.", b"filename*0*=''b%2E; filename*1=txt", b"quoted-printable"
        ),
        mail.attachment(b"third marker\r\n", encoding=b"7bit"),
        boundary=b"inner",
    ),
)
STARTTLS = [*mail.GREETING, (UP, b"STARTTLS\r\n"), (DOWN, b"220 go\r\n")]
FTP_LOGIN = [(DOWN, b"220 ready\r\n"), (UP, b"USER me\r\n"), (DOWN, b"230-a\r\n230 b\r\n")]
AUTH_TLS = [FTP_LOGIN[0], (UP, b"AUTH TLS\r\n"), (DOWN, b"234 go\r\n")]
RDP_REQUEST = [
    (UP, bytes.fromhex("03000013 0ee00000000000 0100080003000000")),
    (DOWN, bytes.fromhex("03000013 0ed00000123400 0200080001000000")),
]
SMB_NEGOTIATION = [(side, counted(4, b"\xfeSMB", bytes(60))) for side in (UP, DOWN)]
DCERPC_BIND = [(UP, bytes.fromhex("05000b03 10000000 4800") + bytes(62))]
DATA_PORT = 1025  # 4,1


def _chunked(body):
    return b"Transfer-Encoding: chunked\r\n\r\n%x;a\r\n%s\r\n0\r\nLast: 1\r\n\r\n" % (
        len(body),
        body,
    )


def _sized(body):
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


_FORM = b"Content-Type: multipart/form-data; boundary=cut\r\n" + _sized(
    b'--cut\r\nContent-Disposition: form-data; filename="a"\r\n\r\nmarker\r\n--cut--\r\n'
)
_OK = b"HTTP/1.1 200 OK\r\n"
_WEB = [
    (UP, b"GET /a/../%62?c HTTP/1.1\r\nHost: Example.com:80\r\nCookie: a\r\n\r\n"),
    (UP, b"HEAD / HTTP/1.1\r\n\r\n"),
    (DOWN, _OK + b"Content-Encoding: gzip\r\n" + _chunked(gzip.compress(b"marker" * 9, mtime=0))),
    (DOWN, _OK + b"Content-Length: 5\r\n\r\n"),
    (UP, b"POST http://u:p@example.com/ HTTP/1.1\r\nExpect: 100-continue\r\n" + _FORM),
    (DOWN, b"HTTP/1.1 100 Continue\r\n\r\n" + _OK + b"Content-Encoding: deflate\r\n"),
    (DOWN, _sized(zlib.compress(b"marker"))),
    (UP, b"GET / HTTP/1.0\r\n\r\n"),
    (DOWN, _OK + b"Content-Encoding: br\r\n\r\n\x8b\x02\x80marker\x03"),
]
_TUNNEL = [(UP, b"CONNECT example.com:443 HTTP/1.1\r\n\r\n"), (DOWN, _OK + b"\r\n")]
_WIDE_NAME = tls.distinguished(
    tls.attribute(b"\x2a\x03", b"\0a", 30) + tls.attribute(tls.COUNTRY, b"b", 4)
)

# By protocol: the server's port, and the dialogue.
OVER_TCP = {
    "http": [(80, _WEB), (3128, _TUNNEL + tls.handshake_13())],
    "dns": [(port, dns.framed(dns.lookup() * 2)) for port in (53, 8053)],
    "tls": [
        (443, tls.handshake_12(presented=[tls.certificate(_WIDE_NAME)])),
        (443, tls.resumed_12() + tls.handshake_13(b"second.example.com")),
        (8443, [(UP, tls.hello_of_ssl2()), *tls.handshake_12()[1:]]),
        (3389, RDP_REQUEST + tls.handshake_12()),
    ],
    "ssh": [
        (22, [(DOWN, b"Welcome\r\n"), *ssh.handshake()]),
        (2222, ssh.handshake(b"SSH-1.5-Old\n")),
    ],
    "smtp": [
        (25, mail.GREETING + mail.delivery(MAIL) + mail.delivery_in_chunks(MAIL, 99)),
        (2525, STARTTLS + tls.handshake_12()),
    ],
    "ftp": [
        (
            21,
            [*FTP_LOGIN, (UP, b"PASV\r\n"), (DOWN, b"227 (10,0,0,2,4,1)\r\n"), (UP, b"RETR a\r\n")],
        ),
        (
            2121,
            [
                *FTP_LOGIN,
                (UP, b"EPRT |1|10.0.0.1|9|\r\nEPSV\r\nSTOR a\r\n"),
                (DOWN, b"229 (|||1025|)\r\n"),
            ],
        ),
        (21, AUTH_TLS + tls.handshake_13()),
    ],
    "smb": [(445, SMB_NEGOTIATION), (135, DCERPC_BIND)],
}
OVER_UDP = {
    "dns": [(53, dns.lookup()), (8053, dns.lookup())],
    "quic": [
        (443, quic.Connection().handshake() + quic.Connection(b"another!", quic.V2).handshake()),
        (443, [(UP, quic.google_hello(SNI=b"www.example.com", UAID=b"Chrome"))]),
    ],
}

"""Words that Snort or Suricata know and Mobius does not evaluate. Any other word is a mistake."""

import re

APPLICATION_PROTOCOLS = frozenset(
    """bittorrent-dht dcerpc dhcp dnp3 dns doh2 enip ftp ftp-data http http1 http2 ike ikev2 imap
    krb5 ldap mdns modbus mqtt nfs ntp pgsql pop3 quic rdp rfb sip smb smtp snmp ssh ssl telnet
    tftp tls websocket""".split()  # noqa: SIM905
)
OTHER_PROTOCOLS = frozenset(("arp", "ether"))
OTHER_ACTIONS = frozenset(("log", "activate", "dynamic", "config"))

_APPLICATION_KEYWORD = re.compile(
    r"(app-layer|cip|dce|dcerpc|dhcp|dnp3|dns|email|enip|file|ftp|ftpdata|gtp|http|http2|ike|ja3"
    r"|ja3s|ja4|krb5|ldap|mdns|modbus|mqtt|nfs|pgsql|quic|rfb|sdp|sip|smb|smtp|snmp|ssh|ssl|tls"
    r"|websocket)[._-][\w.-]+"
    r"|file(magic|store)|modbus|ftpbounce",
    re.ASCII,
)
_OTHER_KEYWORDS = frozenset(
    """absent activated_by activates appid asn1 config count cvs decode-event domain engine-event
    entropy flow.bytes flow.bytes_toclient flow.bytes_toserver flow.pkts flow.pkts_toclient
    flow.pkts_toserver flowvar from_base64 geoip hash icmpv4-csum icmpv6-csum icmpv6.mtu
    ipv4-csum length logto lua luajit luaxform nfq_set_mark pktvar protected_content react
    replace resp rpc sd_pattern session soid stream-event stream_reassemble tcp.wscale
    tcpv4-csum tcpv6-csum tld udpv4-csum udpv6-csum vlan.id vlan.layers""".split()  # noqa: SIM905
)


def keyword_reason(keyword: str) -> str | None:
    """Why a rule with this keyword is not evaluated; None if no engine knows the keyword."""
    if _APPLICATION_KEYWORD.fullmatch(keyword):
        return f"application-layer keyword {keyword}"
    return f"unsupported keyword {keyword}" if keyword in _OTHER_KEYWORDS else None

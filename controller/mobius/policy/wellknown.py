"""The names that people use for protocols, ports and ICMP messages."""

PROTOCOLS = {
    "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ah": 51,
    "icmpv6": 58, "icmp6": 58, "ipv6-icmp": 58, "eigrp": 88, "ospf": 89, "pim": 103,
    "vrrp": 112, "sctp": 132,
}  # fmt: skip
ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
WITH_PORTS = TCP, UDP, SCTP

TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr")

# Not the system's list, so that a policy means the same on every machine.
SERVICES = {
    "echo": 7, "discard": 9, "daytime": 13, "chargen": 19, "ftp-data": 20, "ftp": 21, "ssh": 22,
    "telnet": 23, "smtp": 25, "time": 37, "whois": 43, "tacacs": 49, "domain": 53, "dns": 53,
    "bootps": 67, "bootpc": 68, "tftp": 69, "gopher": 70, "finger": 79, "http": 80, "www": 80,
    "kerberos": 88, "pop3": 110, "sunrpc": 111, "auth": 113, "ident": 113, "nntp": 119, "ntp": 123,
    "epmap": 135, "netbios-ns": 137, "netbios-dgm": 138, "netbios-ssn": 139, "imap": 143,
    "imap2": 143, "snmp": 161, "snmptrap": 162, "snmp-trap": 162, "xdmcp": 177, "bgp": 179,
    "irc": 194, "ldap": 389, "https": 443, "microsoft-ds": 445, "smb": 445, "kpasswd": 464,
    "submissions": 465, "smtps": 465, "isakmp": 500, "modbus": 502, "exec": 512, "login": 513,
    "shell": 514, "syslog": 514, "printer": 515, "rip": 520, "dhcpv6-client": 546,
    "dhcpv6-server": 547, "rtsp": 554, "nntps": 563, "submission": 587, "ipp": 631, "ldaps": 636,
    "ldp": 646, "domain-s": 853, "rsync": 873, "ftps-data": 989, "ftps": 990, "telnets": 992,
    "imaps": 993, "pop3s": 995, "socks": 1080, "openvpn": 1194, "ms-sql-s": 1433, "ms-sql-m": 1434,
    "l2tp": 1701, "pptp": 1723, "radius": 1812, "radius-acct": 1813, "mqtt": 1883, "ssdp": 1900,
    "nfs": 2049, "iscsi-target": 3260, "mysql": 3306, "ms-wbt-server": 3389, "rdp": 3389,
    "stun": 3478, "svn": 3690, "ipsec-nat-t": 4500, "vxlan": 4789, "sip": 5060, "sips": 5061,
    "sip-tls": 5061, "xmpp-client": 5222, "xmpp-server": 5269, "mdns": 5353, "llmnr": 5355,
    "postgresql": 5432, "postgres": 5432, "amqps": 5671, "amqp": 5672, "vnc": 5900, "x11": 6000,
    "geneve": 6081, "redis": 6379, "syslog-tls": 6514, "http-alt": 8080, "git": 9418,
    "memcache": 11211, "mongodb": 27017,
}  # fmt: skip

# A type, or a type and its code, under the names of iptables and of nftables.
ICMP_TYPES = {
    ICMP: {
        "echo-reply": "0", "destination-unreachable": "3", "network-unreachable": "3/0",
        "host-unreachable": "3/1", "protocol-unreachable": "3/2", "port-unreachable": "3/3",
        "fragmentation-needed": "3/4", "source-route-failed": "3/5", "network-unknown": "3/6",
        "host-unknown": "3/7", "network-prohibited": "3/9", "host-prohibited": "3/10",
        "communication-prohibited": "3/13", "source-quench": "4", "redirect": "5",
        "network-redirect": "5/0", "host-redirect": "5/1", "echo-request": "8",
        "router-advertisement": "9", "router-solicitation": "10", "time-exceeded": "11",
        "ttl-zero-during-transit": "11/0", "ttl-zero-during-reassembly": "11/1",
        "parameter-problem": "12", "timestamp-request": "13", "timestamp-reply": "14",
        "info-request": "15", "info-reply": "16", "address-mask-request": "17",
        "address-mask-reply": "18", "ping": "8", "pong": "0", "ttl-exceeded": "11",
    },
    ICMPV6: {
        "destination-unreachable": "1", "no-route": "1/0", "communication-prohibited": "1/1",
        "beyond-scope": "1/2", "address-unreachable": "1/3", "port-unreachable": "1/4",
        "failed-policy": "1/5", "reject-route": "1/6", "packet-too-big": "2", "time-exceeded": "3",
        "ttl-zero-during-transit": "3/0", "ttl-zero-during-reassembly": "3/1",
        "parameter-problem": "4", "echo-request": "128", "echo-reply": "129",
        "mld-listener-query": "130", "mld-listener-report": "131", "mld-listener-done": "132",
        "router-solicitation": "133", "router-advertisement": "134",
        "neighbor-solicitation": "135", "neighbor-advertisement": "136", "redirect": "137",
        "router-renumbering": "138", "ind-neighbor-solicit": "141", "ind-neighbor-advert": "142",
        "mld2-listener-report": "143", "ping": "128", "pong": "129", "ttl-exceeded": "3",
        "mld-listener-reduction": "132", "nd-router-solicit": "133", "nd-router-advert": "134",
        "nd-neighbor-solicit": "135", "nd-neighbor-advert": "136", "nd-redirect": "137",
        "neighbour-solicitation": "135", "neighbour-advertisement": "136",
    },
}  # fmt: skip

"""The names that IOS and ASA give to numbers."""

from mobius.policy import wellknown

PROTOCOLS = wellknown.PROTOCOLS | {
    "ipinip": 4, "igrp": 9, "ahp": 51, "nos": 94, "pcp": 108, "snp": 109, "ipsec": 50, "pptp": 47,
}  # fmt: skip

PORTS = wellknown.SERVICES | {
    "aol": 5190, "biff": 512, "cifs": 3020, "citrix-ica": 1494, "cmd": 514, "ctiqbe": 2748,
    "dnsix": 195, "drip": 3949, "h323": 1720, "hostname": 101, "imap4": 143, "kerberos": 750,
    "klogin": 543, "kshell": 544, "lotusnotes": 1352, "lpd": 515, "mobile-ip": 434, "msrpc": 135,
    "nameserver": 42, "netbios-ss": 139, "non500-isakmp": 4500, "onep-plain": 15001,
    "onep-tls": 15002, "pcanywhere-data": 5631, "pcanywhere-status": 5632, "pim-auto-rp": 496,
    "pop2": 109, "radius": 1645, "radius-acct": 1646, "ripv6": 521, "rsh": 514,
    "secureid-udp": 5510, "sqlnet": 1521, "tacacs-ds": 65, "talk": 517, "uucp": 540, "who": 513,
}  # fmt: skip

ICMP_TYPES = {
    wellknown.ICMP: {
        "echo-reply": "0", "unreachable": "3", "net-unreachable": "3/0", "host-unreachable": "3/1",
        "protocol-unreachable": "3/2", "port-unreachable": "3/3", "packet-too-big": "3/4",
        "source-route-failed": "3/5", "network-unknown": "3/6", "host-unknown": "3/7",
        "host-isolated": "3/8", "dod-net-prohibited": "3/9", "dod-host-prohibited": "3/10",
        "net-tos-unreachable": "3/11", "host-tos-unreachable": "3/12",
        "administratively-prohibited": "3/13", "host-precedence-unreachable": "3/14",
        "precedence-unreachable": "3/15", "source-quench": "4", "redirect": "5",
        "net-redirect": "5/0", "host-redirect": "5/1", "net-tos-redirect": "5/2",
        "host-tos-redirect": "5/3", "alternate-address": "6", "echo": "8",
        "router-advertisement": "9", "router-solicitation": "10", "time-exceeded": "11",
        "ttl-exceeded": "11/0", "reassembly-timeout": "11/1", "parameter-problem": "12",
        "general-parameter-problem": "12/0", "option-missing": "12/1", "no-room-for-option": "12/2",
        "timestamp-request": "13", "timestamp-reply": "14", "information-request": "15",
        "information-reply": "16", "mask-request": "17", "mask-reply": "18", "traceroute": "30",
        "conversion-error": "31", "mobile-redirect": "32",
    },
    wellknown.ICMPV6: {
        "unreachable": "1", "no-route": "1/0", "no-admin": "1/1", "beyond-scope": "1/2",
        "destination-unreachable": "1/3", "port-unreachable": "1/4", "packet-too-big": "2",
        "time-exceeded": "3", "hop-limit": "3/0", "reassembly-timeout": "3/1",
        "parameter-problem": "4", "header": "4/0", "next-header": "4/1", "parameter-option": "4/2",
        "echo": "128", "echo-request": "128", "echo-reply": "129", "mld-query": "130",
        "membership-query": "130", "mld-report": "131", "membership-report": "131",
        "mld-reduction": "132", "membership-reduction": "132", "router-solicitation": "133",
        "router-advertisement": "134", "nd-ns": "135", "neighbor-solicitation": "135",
        "nd-na": "136", "neighbor-advertisement": "136", "redirect": "137",
        "neighbor-redirect": "137", "router-renumbering": "138",
    },
}  # fmt: skip

"""Random rule sets and connections, from few enough values that they meet."""

from dataclasses import replace

from mobius import DROP, OUT, SHUNT, Match, Policy
from support.acl_packets import GRE, ICMP, ICMPV6, Packet, connection, datagram, echo, segment
from support.host_traffic import ACK, FIN, RST, SYN

PORTS = 22, 53, 80, 81, 443, 1024
CHAINS = "a", "b", "c"
_STATES = "new", "established", "related", "invalid", "untracked"


def host(rng, ipv6, side=None):
    side, network, number = side or rng.choice([1, 2]), rng.randrange(2), rng.randint(1, 6)
    return f"fd00:{side}:{network}::{number}" if ipv6 else f"10.{side}.{network}.{number}"


def network(rng, ipv6):
    side, subnet = rng.choice([1, 2]), rng.randrange(2)
    if ipv6:
        networks = [f"fd00:{side}::/32", f"fd00:{side}:{subnet}::/48", f"fd00:{side}::4/126"]
    else:
        networks = [f"10.{side}.0.0/16", f"10.{side}.{subnet}.0/24", f"10.{side}.0.4/30"]
    return rng.choice([*networks, host(rng, ipv6)])


def address_range(rng, ipv6):
    return "-".join(sorted([host(rng, ipv6, 1), host(rng, ipv6, 2)]))


def ports(rng, joint):
    low, high = sorted(rng.sample([*PORTS, 40010, 65535], 2))
    return rng.choice([str(rng.choice(PORTS)), f"{low}{joint}{high}"])


def states(rng):
    return ",".join(rng.sample(_STATES, rng.randint(1, 3)))


def traffic(rng, count=40, vlans=(0,)):
    """Connections of both families, shuffled together with each one's order kept."""
    talks = [_talk(rng, 40000 + number) for number in range(count)]
    tags = rng.choices(vlans, k=count)
    talks = [[_tagged(packet, tag) for packet in t] for t, tag in zip(talks, tags, strict=True)]
    turns = [talk for talk in talks for _ in talk]
    rng.shuffle(turns)
    return [talk.pop(0) for talk in turns]


def _tagged(packet, vlan):
    return replace(packet, vlan=vlan, quoted=packet.quoted and replace(packet.quoted, vlan=vlan))


def _talk(rng, number):
    ipv6, side = rng.random() < 0.4, rng.choice([1, 2])
    ends = host(rng, ipv6, side), host(rng, ipv6, 3 - side)
    more = {"port": side, "extension": ipv6 and rng.random() < 0.2}
    syn = segment(*ends, rng.choice(PORTS), source_port=number, numbers=(1000, 0), **more)
    query = datagram(*ends, rng.choice(PORTS), number, **more)
    request, reply = echo(*ends, number, **more)
    router = host(rng, ipv6, 3 - side)
    whole, tunnel = connection(syn), Packet(*ends, GRE + 3, port=side)
    kind = rng.choice([(135, 0), (200, 1)] if ipv6 else [(9, 0), (13, 0), (14, 0)])
    return list(
        rng.choice(
            [
                whole,
                whole,
                whole,
                whole[rng.randint(1, 5) :],
                [syn, syn, syn.reply(flags=RST | ACK, numbers=(0, 1001)), whole[2]],
                [*whole[:4], replace(syn, flags=RST, numbers=(1005, 0))],
                [syn, syn.error(router), whole[1]],
                [replace(syn, flags=rng.choice([0, FIN, SYN | FIN, 0x29, SYN | RST])), whole[1]],
                [query, query, query.reply(), query, query.reply()],
                [query, query.error(), query.reply().error()],
                [
                    query.error(router),
                    query,
                    replace(query.error(), destination=ends[0][:-1] + "9"),
                ],
                [request, reply, request, replace(reply, identifier=7), request.error(router)],
                [reply, request, request.reply(), reply.reply(), reply],
                [Packet(*ends, ICMPV6 if ipv6 else ICMP, icmp=kind, identifier=number, port=side)],
                [tunnel, tunnel, tunnel.reply(), tunnel],
            ]
        )
    )


def _verdict(rng, later, accept, drop, others, jumps):
    return rng.choice(
        [accept] * 4 + [drop] * 2 + others + [f"{jump} {name}" for name in later for jump in jumps]
    )


def iptables(rng, ipv6):
    lines = []
    for table in ("filter", *rng.choice([[], ["mangle"]])):
        policy = rng.choice(["ACCEPT", "DROP"]) if table == "filter" else "ACCEPT"
        lines += [f"*{table}", f":FORWARD {policy}", *(f":{name} -" for name in CHAINS)]
        if table == "filter" and rng.random() < 0.6:
            lines.append("-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT")
        others = ["-j RETURN", "-j RETURN", '-j LOG --log-prefix "-j DROP "', ""]
        others += ["-j REJECT"] * (table == "filter")
        for index, chain in enumerate(("FORWARD", *CHAINS)):
            for _ in range(rng.randint(2, 8) if table == "filter" else 1):
                jumps = ["-j", "-j", "-g"]
                target = _verdict(rng, CHAINS[index:], "-j ACCEPT", "-j DROP", others, jumps)
                lines.append(f"-A {chain} {_iptables_tests(rng, ipv6)} {target}")
        lines.append("COMMIT")
    return "\n".join(lines) + "\n"


def _iptables_tests(rng, ipv6):
    def maybe():
        return rng.choice(["", "", "! "])

    icmp = ["echo-request", "echo-reply", "destination-unreachable", "port-unreachable"]
    several = ",".join(map(str, rng.sample(PORTS, 2))) + ",40005:40020"
    transport = rng.choice(["tcp", "udp"])
    flags = rng.choice(["SYN,ACK SYN,ACK", "ALL NONE", "FIN,RST FIN", "ACK,PSH ACK", "RST RST"])
    scattered = (
        "fd00:1::1/ffff:fffc:fffe:ffff:ffff:ffff:ffff:fff9" if ipv6 else "10.0.0.1/255.252.254.249"
    )
    choices = [
        [f"{maybe()}-s {network(rng, ipv6)}"] * 3 + [f"{maybe()}-s {scattered}"],
        [f"{maybe()}-d {network(rng, ipv6)}"],
        [f"-m iprange {maybe()}--{rng.choice(['src', 'dst'])}-range {address_range(rng, ipv6)}"],
        [f"{maybe()}{rng.choice(['-i', '-o'])} {rng.choice(['eth1', 'eth2', 'eth+', 'lo'])}"],
        [
            f"-m conntrack {maybe()}--ctstate {states(rng)}",
            f"-m state {maybe()}--state {states(rng)}",
        ],
        ['-m comment --comment "it\'s -j ACCEPT # \\"so\\""'],
    ]
    services = [
        f"{maybe()}-p {rng.choice(['tcp', 'udp', 'icmpv6' if ipv6 else 'icmp', '50'])}",
        f"-p {transport} {maybe()}--dport {ports(rng, ':')}",
        f"-p {transport} {maybe()}--sport {ports(rng, ':')} --dport {ports(rng, ':')}",
        f"-p {transport} -m multiport {maybe()}--{rng.choice(['', 's', 'd'])}ports {several}",
        f"-p tcp {maybe()}{rng.choice(['--syn', f'--tcp-flags {flags}'])}",
        "-p {0} {1}--{0}-type {2}".format("icmpv6" if ipv6 else "icmp", maybe(), rng.choice(icmp)),
    ]
    chosen = [rng.choice(each) for each in rng.sample(choices, rng.randint(0, 2))]
    return " ".join([rng.choice(services)] * (not chosen or rng.random() < 0.6) + chosen)


def nftables(rng):
    lines = []
    for number, family in enumerate(
        rng.choice([["inet"], ["inet"], ["ip", "ip6"], ["inet", "ip"]])
    ):
        lines.append(f"table {family} t{number} {{")
        for name, ipv6 in (("ipv4", False), ("ipv6", True)):
            items = f"{network(rng, ipv6)}, {host(rng, ipv6)}, {host(rng, ipv6)}"
            kind = f"type {name}_addr; flags interval; auto-merge"
            lines.append(f"set {name} {{ {kind}; elements = {{ {items} }} }}")
        lines.append('set services { type inet_service; elements = { 22, 443 comment "web" } }')
        for index, chain in reversed(list(enumerate(("forward", *CHAINS)))):
            lines.append(f"chain {chain} {{")
            if chain == "forward":
                policy = rng.choice(["accept", "drop"])
                lines.append(f"type filter hook forward priority {-number}; policy {policy};")
                if rng.random() < 0.6:
                    lines.append("ct state vmap { established : accept, related : accept }")
            lines += [_nft_rule(rng, family, CHAINS[index:]) for _ in range(rng.randint(2, 7))]
            lines.append("}")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _nft_rule(rng, family, later):
    def maybe():
        return rng.choice(["", "", "!= "])

    def verdict(*others):
        return _verdict(rng, later, "accept", "drop", ["return", *others], ["jump", "jump", "goto"])

    ipv6 = family == "ip6" or (family == "inet" and rng.random() < 0.4)
    ip, icmp, version = ("ip6", "icmpv6", "ipv6") if ipv6 else ("ip", "icmp", "ipv4")
    transport, end = rng.choice(["tcp", "udp"]), rng.choice(["sport", "dport", "dport"])
    addresses = [network(rng, ipv6), address_range(rng, ipv6), f"@{version}"]
    pairs = ", ".join(f"{host(rng, ipv6, side)} . {rng.choice(PORTS)}" for side in (1, 2))
    flags = ["syn", "! ack", "!= syn", "& (syn|ack) == syn", "& (fin|rst) != 0", "{ syn, syn|ack }"]
    flags += ["fin,psh", "& (syn|ack) == syn|ack", "!= ack / ack,psh"]
    choices = [
        f"{ip} saddr {maybe()}{rng.choice(addresses)}",
        f"{ip} daddr {maybe()}{rng.choice(addresses)}",
        f"{rng.choice(['iif', 'iifname', 'oifname'])} {maybe()}eth{rng.choice('12')}",
        "ct state " + rng.choice([states(rng), f"{maybe()}{{ {states(rng)} }}", "!= new", "! new"]),
        f"meta nfproto {version}" if family == "inet" else "counter",
    ]
    services = [
        f"meta l4proto {maybe()}{rng.choice(['tcp', '{ udp, esp }', icmp])}",
        f"{ip} {'nexthdr' if ipv6 else 'protocol'} {maybe()}{rng.choice([transport, icmp])}",
        f"{transport} {end} {maybe()}{rng.choice([ports(rng, '-'), '@services', '{ 53, 80-81 }'])}",
        f"{transport} {end} {rng.choice(['<', '<=', '>', '>='])} {rng.choice(PORTS)}",
        f"meta l4proto {{ tcp, udp }} th {end} {maybe()}{ports(rng, '-')}",
        f"{ip} daddr . {transport} dport {maybe()}{{ {pairs} }}",
        f"tcp flags {rng.choice(flags)}",
        f"{icmp} type {maybe()}{rng.choice(['echo-request', '{ echo-reply, 1, 3 }'])}",
        f"{icmp} code {maybe()}port-unreachable",
    ]
    tests = rng.sample(choices, rng.randint(0, 2))
    if rng.random() < 0.1:
        choice = f"{transport} dport vmap {{ 22 : {verdict()}, 53-80 : {verdict('continue')} }}"
        return " ".join([*tests, choice])
    tests += [rng.choice(services)] * (not tests or rng.random() < 0.6)
    narrows = any(test.startswith(f"{ip} ") for test in tests) or family != "inet"
    rejections = ["reject", f"reject with {icmp} type admin-prohibited"][: 2 if narrows else 1]
    return " ".join([*tests, verdict("return", "log", "counter log drop", *rejections)])


def policy(rng, folder, rules=30):
    """With every field that an ACL rule has."""
    for name in ("one", "two"):
        items = (rng.choice([host, host, network])(rng, ipv6) for ipv6 in (False, True) * 3)
        (folder / name).write_text("\n".join(items))
    made = Policy()
    for _ in range(rules):
        made.set_init(
            _match(rng, folder), rng.choice([OUT, OUT, DROP, SHUNT]), log=rng.random() < 0.2
        )
    return made


def _match(rng, folder):
    def maybe():
        return rng.choice(["", "", "!"])

    def addresses():
        listed = {"file": folder / rng.choice(["one", "two"]), "negate": bool(maybe())}
        both = ([each(rng, False), each(rng, True)] for each in (network, address_range))
        return rng.choice(
            [listed, *([sign + each for each in pair] for pair in both for sign in ["", "!"])]
        )

    choices = {
        "source": addresses(),
        "destination": addresses(),
        "ingress_port": maybe() + rng.choice("12"),
        "egress_port": maybe() + rng.choice("12"),
        "vlan": maybe() + rng.choice(["none", "5", "6-9"]),
        "state": rng.choice([maybe() + rng.choice(_STATES), "established, !related"]),
        "ipv6_extensions": rng.random() < 0.5,
    }
    services = [
        {"protocol": maybe() + rng.choice(["tcp", "udp", "icmp", "esp"])},
        {"destination_port": maybe() + rng.choice([ports(rng, "-"), "https"])},
        {"protocol": "!tcp", "source_port": maybe() + ports(rng, "-")},
        {"tcp_flags": rng.choice(["syn, !ack", "fin | rst", "!syn, psh | syn, ack"])},
        {"icmp_type": maybe() + rng.choice(["echo-request", "port-unreachable", "0-3", "200/1"])},
    ]
    return Match(**rng.choice(services), **dict(rng.sample(sorted(choices.items()), 2)))

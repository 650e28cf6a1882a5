import random

from support import dns_messages as dns
from support.dialogues import (
    DOWN,
    UP,
    Lost,
    Seen,
    assert_matches,
    each_over,
    exactly,
    over_tcp,
    over_udp,
)

NAME = "www.example.com"


def names(seen):
    return [record["rrname"] for record in seen.records("dns")]


def test_a_lookup_is_logged_as_suricata_logs_it():
    seen = Seen(over_udp(dns.lookup(), 53) + over_tcp(dns.framed(dns.lookup()), 53))
    service = {"priority": 1, "weight": 2, "port": 5060, "name": "sip.example.com"}
    data = [
        ("CNAME", "rdata", "cdn.www.example.com"),
        ("A", "rdata", "192.0.2.1"),
        ("AAAA", "rdata", "2001:0db8:0000:0000:0000:0000:0000:0001"),
        ("MX", "rdata", "mail.example.com"),
        ("TXT", "rdata", "one"),
        ("TXT", "rdata", "two"),
        ("SRV", "srv", service),
        ("SSHFP", "sshfp", {"fingerprint": "ab:cd", "algo": 1, "type": 2}),
    ]
    zone = {"mname": "ns.example.com", "rname": "admin.example.com"}
    zone |= {"serial": 1, "refresh": 2, "retry": 3, "expire": 4, "minimum": 5}
    shared = {"version": 2, "id": 7, "rrname": NAME, "rrtype": "A", "opcode": 0}
    response = shared | {"type": "answer", "flags": "8180", "rcode": "NOERROR"}
    response |= {
        "qr": True,
        "rd": True,
        "ra": True,
        "answers": [{"rrname": NAME, "rrtype": kind, "ttl": 60, key: v} for kind, key, v in data],
        "grouped": {kind: [v for own, _, v in data if own == kind] for kind, _, _ in data},
        "authorities": [{"rrname": NAME, "rrtype": "SOA", "ttl": 60, "soa": zone}],
    }
    assert seen.records("dns") == [shared | {"type": "query", "tx_id": 0}, response] * 2
    assert {event["dest_port"] for event in seen.of_type("dns")} == {53}
    assert not seen.lost


def test_rules_read_every_question():
    questions = [dns.question("One.example"), dns.question(b"\3two\xc0\x10", 65280)]
    dialogue = [
        (UP, dns.message(questions, flags=0x2040)),
        (DOWN, dns.message(questions, flags=0xA003)),
    ]
    seen = assert_matches(
        over_udp(dialogue, 53),
        {
            "dns " + exactly("dns.query", "One.example"): [UP],
            "dns " + exactly("dns_query", "two.example"): [UP],
            'dns dns.query; content:"One"; dns.query; content:"two";': [UP],
            'dns dns.query; content:"one";': [],
            "udp " + exactly("frame:dns.pdu", dialogue[1][1]): [DOWN],
            "dns dns.opcode:4;": [UP, DOWN],
            "dns dns.opcode:!4;": [],
            "dns app-layer-event:dns.z_flag_set;": [UP],
            "dns app-layer-event:dns.invalid_opcode;": [],
        },
    )
    assert [each["rrtype"] for each in seen.of_type("alert")[0]["dns"]["query"]] == ["A", "65280"]
    assert [each.get("rcode") for each in seen.records("dns")] == [None, None, "NXDOMAIN"]


def test_dns_is_known_on_any_port_but_its_relatives_and_noise_are_not():
    rng = random.Random(1)
    ports = (8053, 5353, 5355, 137)
    frames = [f for own, port in enumerate(ports, 30000) for f in over_udp(dns.lookup(), port, own)]
    noise = [[(UP, rng.randbytes(rng.randrange(12, 1400)))] for _ in range(500)]
    protocols = Seen(frames + each_over(over_udp, 443, noise)).protocols
    assert protocols[0] == "dns"
    assert set(protocols[1:]) == {"failed"}


def test_a_response_alone_is_read_only_in_midstream():
    frames = over_udp(dns.lookup()[1:], 53)
    assert not Seen(frames).records("dns")
    assert [event["dest_port"] for event in Seen(frames, midstream=True).of_type("dns")] == [53]


def test_a_stream_goes_on_after_gaps():
    first, broken, second, third = (
        data for _, data in dns.framed([(UP, dns.query(f"{n}.example")) for n in "abcd"])
    )
    within = [(UP, first + broken[:-4]), (UP, Lost(2)), (UP, broken[-2:] + second)]
    across = [(UP, Lost(30)), (UP, broken[5:] + third)]
    assert names(Seen(over_tcp(within + across, 53))) == ["a.example", "c.example", "d.example"]


def test_loops_and_broken_messages_are_cut_off_and_counted():
    broken = dns.query(NAME)[:-1]
    queries = [dns.query(NAME), dns.query(b"\1a\xc0\x0c"), broken, b"abc", dns.query("last")]
    seen = assert_matches(
        over_udp([(UP, each) for each in queries], 53),
        {"dns app-layer-event:dns.too_many_labels;": [UP]},
    )
    assert names(seen) == [NAME, ".".join("a" * 128), "last"]
    assert seen.records("dns")[1]["rrname_truncated"]
    assert seen.lost == {"unparsed": len(broken) - 12 + 3}


def test_a_message_cannot_grow_without_bound_in_the_log():
    long_name = ".".join(["x" * 60] * 16)
    questions = dns.message([dns.question(long_name)] + [dns.question(dns.ASKED)] * 5000)
    strings = dns.response(long_name, [dns.record(dns.TXT, bytes(30000))])
    seen = Seen(over_tcp(dns.framed([(UP, questions), (DOWN, strings)]), 53))
    assert len(names(seen)) == 32 + 1
    assert list(seen.lost) == ["parser_limit"]
    assert len(str(seen.records("dns"))) < 1 << 20

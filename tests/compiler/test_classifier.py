import ipaddress
import random

import pytest

from mobius import OUT, Match, Policy
from mobius.compiler.classifier import shadowed
from mobius.compiler.program import compile_policy
from support.commands import save


def acl(*matches):
    policy = Policy()
    for match in matches:
        policy.set_init(match, OUT)
    return policy._definition


def test_shadowed_rules_are_found_with_what_hides_them():
    rules = acl(
        Match(source="10.0.0.0/8", protocol="tcp", destination_port="1-100"),
        Match(source="10.1.0.0/16", destination="192.0.2.1", protocol="tcp", destination_port=80),
        Match(source="10.1.0.0/16", protocol="tcp", destination_port="80, 443"),
        Match(),
        Match(source="::1"),
    ).acl
    assert shadowed(rules) == {2: 1, 5: 4}


def test_wide_rules_are_not_copied_under_every_narrow_one():
    rng = random.Random(1)
    hosts = [f"10.{rng.randrange(256)}.{n // 256}.{n % 256}" for n in range(1000)]
    matches = [Match(source=host, destination="0.0.0.0/0") for host in hosts[:500]]
    matches += [Match(source="0.0.0.0/0", destination=host) for host in hosts[500:]]
    sizes = compile_policy(acl(*matches)).classifier.level_sizes()
    assert sum(sizes.values()) <= 3 * len(matches)


def test_a_port_range_is_one_entry():
    match = Match(source="10.0.0.1", source_port="1-65534", destination_port="1025-50000")
    assert compile_policy(acl(match)).classifier.level_sizes()["tests"] == 1


def crossing(rng, site, lengths, count):
    """Rules of source, destination and port: half from a host to a network, half the other way."""
    site = ipaddress.ip_network(site)

    def network(length):
        return ipaddress.ip_network((site[rng.randrange(site.num_addresses)], length), False)

    pairs = [(network(site.max_prefixlen), network(rng.choice(lengths))) for _ in range(count)]
    return [(*pair[:: rng.choice([1, -1])], rng.randrange(1, 500)) for pair in pairs]


@pytest.mark.parametrize(
    ("site", "lengths"),
    [
        ("10.0.0.0/16", [16]),
        ("10.0.0.0/22", [24]),
        ("10.0.0.0/12", range(32)),
        ("2001:db8::/46", [48]),
        ("2001:db8::/48", range(17, 128)),
    ],
)
def test_hosts_and_networks_that_cross_fit_and_classify_exactly(mobius, tmp_path, site, lengths):
    rng = random.Random(1)
    rules = crossing(rng, site, lengths, 5000)
    lines = (
        f"- {{source: '{source}', destination: '{destination}', destination_port: {port}}}\n"
        for source, destination, port in rules
    )
    acl = save(tmp_path / "acl.yaml", "version: 1\nacl:\n" + "".join(lines))
    headers = [
        (source[rng.choice([0, -1])], destination[rng.choice([0, -1])], port + rng.randrange(2))
        for source, destination, port in rng.sample(rules, 300)
    ]
    trace = save(tmp_path / "trace", "".join(f"{s} {d} 1 {port} 6\n" for s, d, port in headers))
    expected = [
        next((n for n, r in enumerate(rules, 1) if r[2] == port and s in r[0] and d in r[1]), 0)
        for s, d, port in headers
    ]
    result = mobius("classify", "--acl", acl, "--trace", trace)
    assert (result.err, list(map(int, result.out.split()))) == ("", expected)
    assert len(set(expected)) > 100

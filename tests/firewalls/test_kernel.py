"""Random rule sets give the same verdicts in the kernel as they do, imported, in the switch."""

import os
import random
import shutil
import subprocess

import pytest

from firewalls import generated, kernel
from mobius import load_policy, start
from support.acl_model import Model
from support.commands import save

SEEDS = range(int(os.environ.get("FIREWALL_SEEDS", "8")))


@pytest.fixture(scope="module", autouse=True)
def netfilter(root):
    if not all(map(shutil.which, ("iptables", "nft", "ip"))):
        pytest.skip("NOT RUN: needs iptables, nftables and iproute2")
    probe = "nft list ruleset && iptables -S && ip tuntap add mode tun"
    if subprocess.run(["unshare", "--net", "sh", "-c", probe], capture_output=True).returncode:
        pytest.skip("NOT RUN: needs a kernel with netfilter, TUN and network namespaces")


def compare(mobius, tmp_path, rng, load):
    packets = generated.traffic(rng)
    listing, forwarded = kernel.route(load, packets)
    interfaces = "--interface", "eth1=1", "--interface", "eth2=2"
    result = mobius("acl", "import", save(tmp_path / "rules", listing), "-o", "p.yaml", *interfaces)
    assert result.status == 0, result.err
    policy = load_policy(tmp_path / "p.yaml")
    model = Model(policy)
    with start() as switch:
        switch.install(policy)
        for packet, expected in zip(packets, forwarded, strict=True):
            (outcome,) = switch.send([packet], port=packet.port)
            verdict = outcome.rule, outcome.out_port is not None
            assert (verdict[1], verdict) == (expected, model.judge(packet)), packet


@pytest.mark.parametrize("seed", SEEDS)
def test_iptables(mobius, tmp_path, seed):
    rng = random.Random(seed)

    def load():
        kernel.run("iptables-restore", generated.iptables(rng, ipv6=False))
        kernel.run("ip6tables-restore", generated.iptables(rng, ipv6=True))
        return kernel.run("iptables-save -c") + kernel.run("ip6tables-save")

    compare(mobius, tmp_path, rng, load)


@pytest.mark.parametrize("seed", SEEDS)
def test_nftables(mobius, tmp_path, seed):
    rng = random.Random(seed)

    def load():
        kernel.run("nft -f -", generated.nftables(rng))
        return kernel.run("nft -j list ruleset")

    compare(mobius, tmp_path, rng, load)

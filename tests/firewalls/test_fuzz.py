"""A mutated firewall is refused, or gives a policy that compiles."""

import json

import pytest

from firewalls import samples
from mobius import MobiusError
from mobius.compiler.program import compile_policy
from mobius.firewalls.conversion import convert
from mobius.firewalls.model import Options
from mobius.policy import document
from mobius.policy.file import define
from support import mutation

PORTS = {"outside": ((1, 1),), "inside": ((2, 2),)}
SEEDS = {
    "iptables": (samples.IPTABLES, Options(None, {})),
    "nftables": (json.dumps(samples.NFTABLES), Options(None, {})),
    "ios": (samples.IOS.replace("0.0.255.0", "0.0.1.0"), Options("EDGE,EDGE6", {})),
    "asa": (samples.ASA, Options(None, PORTS)),
    "groups": (json.dumps({"SecurityGroups": [samples.WEB_GROUP]}), Options(None, {})),
    "acls": (json.dumps({"NetworkAcls": [samples.NETWORK_ACL]}), Options(None, {})),
}


@pytest.mark.timeout(0)
@pytest.mark.parametrize("kind", SEEDS)
def test_a_mutated_firewall_is_imported_or_refused(tmp_path, kind):
    seed, options = SEEDS[kind]

    def use(path):
        made = convert([path], options, "policy")
        for name, text in made.lists.items():
            (tmp_path / name).write_text(text)
        try:
            compile_policy(define(document.parse(made.text.encode(), "policy"), tmp_path))
        except MobiusError as error:
            pytest.fail(f"{error}\n{made.text}")

    mutation.use_or_refuse(tmp_path / "file", [seed.encode()], use, least=100)

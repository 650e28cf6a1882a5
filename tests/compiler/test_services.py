"""Workers beside sensors, and what Tofino refuses of that and of `fail`."""

import pytest

from mobius import MobiusError
from mobius.compiler.deployment import prepare
from mobius.compiler.profile import TOFINO, V1MODEL
from support.policies import with_rules

RULE = 'alert udp any any -> any any (content:"odd"; sid:1;)'


def services_of(folder, profile=V1MODEL, **settings):
    policy = with_rules(folder, RULE, **settings)
    return list(prepare(policy._definition, profile).program.services)


def test_rules_beside_sensors_get_a_service_whose_name_is_free(tmp_path):
    sensors = {"default": {"cores": [10]}}
    assert services_of(tmp_path, services=sensors) == ["default", "default2"]
    assert services_of(tmp_path, services=sensors | {"w": {"cores": [256]}}) == ["default", "w"]
    with pytest.raises(MobiusError, match="all 16 services are sensors"):
        services_of(tmp_path, services={f"s{n}": {"cores": [10 + n]} for n in range(16)})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fail": "closed"}, "`fail`"),
        ({"services": {"ids": {"cores": [10]}}}, "the sensors of 'ids' and to rules"),
        ({"services": {"ids": {"cores": [10], "mode": "flagged"}}, "inline": True}, "'ids'"),
    ],
)
def test_tofino_refuses_by_name(tmp_path, settings, message):
    with pytest.raises(MobiusError, match=message):
        services_of(tmp_path, TOFINO, **settings)

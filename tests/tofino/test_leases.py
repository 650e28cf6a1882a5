"""An absent host loses no packet, on either program."""

import pytest

from mobius.pipeline import constants as c
from mobius.runtime.frames import from_host
from support.host_traffic import SECOND
from support.policies import udp, with_rules
from tofino.bench import BROKER, PROFILE, Bench


@pytest.mark.parametrize("profile", [BROKER, PROFILE], ids=["broker", "searcher"])
@pytest.mark.parametrize(("core", "port"), [("cpu", c.CPU_PORT), (256, 256)])
def test_packets_are_held_only_while_the_lease_lasts(tmp_path, profile, core, port):
    bench, frame = Bench(profile), udp(b"maybe")
    rule = 'drop udp any any -> any any (content:"maybe"; depth:5; sid:1;)'
    bench.install(with_rules(tmp_path, rule, inline=True, services={"s": {"cores": [core]}}))
    for _ in range(2):
        assert bench.run([from_host(c.OP_LEASE, argument=10_000)], port=port).frames == {}
        bench.chip.time_ns += 9 * SECOND
        assert list(bench.run([frame]).frames) == [port]
        bench.chip.time_ns += 2 * SECOND
        assert bench.run([frame]).frames == {2: [frame]}
    bench.chip.time_ns = SECOND  # the clock has wrapped
    assert bench.run([frame]).frames == {2: [frame]}
    assert (bench.balancer.unserved(), bench.controller.counters.totals().refused) == (3, 0)

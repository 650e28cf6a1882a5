"""Under `mobius run`, a flow is found in whichever worker's switch has it."""

from bench._live import tap, until
from support.live import ctl
from support.rules import Session, rule


def test_ctl_flow_asks_every_workers_switch(run):
    sensor = run([rule('content:"attack";')], "-i", "s1", "--workers", "3")
    with tap(1) as wire:
        for n in range(9):
            for frame in Session((f"10.0.{n}.1", 9)).up(b"client %d" % n).frames:
                wire.send(frame)
    until(lambda: sensor.ask("stats")["decoder"]["pkts"] == 36)
    for n in range(9):
        (flow,) = ctl(sensor, f"flow 10.0.{n}.1:9 10.0.0.2:80 --json")
        assert bytes.fromhex(flow["to_server"]["history"]) == b"client %d" % n
        assert 500 < flow["expires_in"] <= 600
    assert "'attack'" in ctl(sensor, "tables lane0.patterns")

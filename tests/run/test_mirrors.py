"""`mobius run` shares a mirror tunnel's flows among its workers."""

from bench._live import tap, until
from run.test_passive import EXCHANGE, WHO
from support.host_streams import fragment
from support.host_wrappings import vxlan
from support.live import events
from support.rules import Session
from switch.packets import MIRRORS, tagged


def start(run, folder):
    (folder / "who.py").write_text(WHO)
    (folder / "p.yaml").write_text(
        "version: 1\nplugins: {rules: {use: rules, next: who}, who: {use: 'who.py:Who'}}"
    )
    return run(EXCHANGE, "-i", "s1", "--workers", "2", "-c", folder / "p.yaml")


def exchange(client):
    ends = [(f"10.0.{client}.1", 9)] if client % 2 else [(f"fd00::{client}:1", 9), ("fd00::2", 80)]
    return Session(*ends).up(b"ask").down(b"answer".ljust(200)).frames


def test_a_flow_meets_one_worker_whichever_tunnels_bring_it(run, folder):
    sensor = start(run, folder)
    plain = [wrap for name, wrap in MIRRORS.items() if name != "VXLAN in ERSPAN"]
    with tap(1) as wire:
        for client in range(90):
            for step, frame in enumerate(exchange(client)):
                wire.send(tagged(plain[(client + step) % len(plain)](frame), 5))
        until(lambda: len(events(sensor)) == 90, "the alerts")
    assert sensor.stop() == 0
    shares = [event["packets"] for event in events(sensor, "share")]
    assert sum(shares) == 450 and all(n > 150 and not n % 5 for n in shares)


def test_a_tunnel_that_comes_in_fragments_stays_whole(run, folder):
    sensor = start(run, folder)
    with tap(1) as wire:
        for client in range(21):
            *whole, last = map(vxlan, exchange(client))
            for frame in (
                *whole,
                fragment(last, 0, 160, client),
                fragment(last, 160, None, client),
            ):
                wire.send(frame)
            until(lambda n=client: sensor.ask("stats")["decoder"]["pkts"] == 6 * (n + 1))
        until(lambda: sum(e["src_ip"] == "10.0.0.2" for e in events(sensor)) == 10, "the alerts")

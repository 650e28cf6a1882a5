"""Traffic in a mirror tunnel is inspected, and shared among workers, as if it were bare."""

import pytest

from mobius.host.capture import Capture
from mobius.host.host import open_log
from mobius.host.scan import scanning
from mobius.pipeline import constants as c
from support.commands import save
from support.host_streams import fragment
from support.host_traffic import ethernet
from support.host_wrappings import vxlan
from support.policies import udp
from support.rules import Session, deploy, rule, run
from switch.packets import MIRRORS, tagged

RULES = [
    rule('flow:established,to_server; content:"attack";'),
    rule('content:"attack";', "alert udp any any -> any 80", 2),
    rule("flags:F+;", sid=3),
]


def traffic(clients=12):
    frames = []
    for n in range(clients):
        ends = (
            [(f"10.0.{n}.1", 4000), ("10.9.9.9", 80)] if n % 3 else [(f"::{n}:1", 9), ("::2", 80)]
        )
        session = Session(*ends).up(b"an att", b"ack", b"lost", b"more").down(b"attack")
        del session.frames[5]
        datagram = udp(b"....attack", *ends)
        frames += [*session.closed(), datagram, fragment(datagram, 0, 16), fragment(datagram, 16)]
    return frames


def alerts(outcome):
    return [(e["pcap_cnt"], e["alert"]["signature_id"], e["src_ip"]) for e in outcome.events]


def decisions(outcome):
    return [(each.flags, each.uncertain) for each in outcome.reports]


@pytest.mark.parametrize("tunnel", MIRRORS)
def test_the_alerts_and_the_switchs_decisions_are_those_of_bare_traffic(tunnel):
    bare, deployment = traffic(), deploy(RULES)
    if "GRE" not in tunnel:
        bare += [ethernet(0x0806, bytes(46)), tagged(udp(b"attack"), 5)]
    expected, found = run(deployment, bare), run(deployment, [*map(MIRRORS[tunnel], bare)])
    assert (alerts(found), decisions(found)) == (alerts(expected), decisions(expected))
    assert set(found.sids) == {1, 2, 3}
    assert found.stats["evaluated_bytes"] == expected.stats["evaluated_bytes"]


@pytest.mark.parametrize("tunnel", ["VXLAN", "Geneve", "ERSPAN III", "GRE"])
def test_two_workers_share_one_tunnel_evenly_and_log_the_same(tmp_path, tunnel):
    frames, deployment = [*map(MIRRORS[tunnel], traffic(40))], deploy(RULES)
    capture = Capture(save(tmp_path / "c", frames))
    with scanning(capture, deployment, "embedded", tmp_path, open_log(tmp_path), workers=2) as scan:
        list(scan.replay.run())
        shares = [worker.stats()["host"]["packets"] for worker in scan.host.workers]
    assert sum(shares) == len(frames) and min(shares) >= 0.45 * len(frames)
    assert run(deployment, frames, workers=2).logged == run(deployment, frames).logged


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "backwards"])
def test_a_tunnels_fragments_go_to_the_worker_of_the_flow_inside(step):
    frames = []
    for n in range(20):
        *start, last = map(vxlan, Session((f"10.0.{n}.1", 9)).up(b"att", b"ack".ljust(99)).frames)
        frames += [*start, *[fragment(last, 0, 96), fragment(last, 96)][::step]]
        frames[-2:] = [frame[:18] + n.to_bytes(2) + frame[20:] for frame in frames[-2:]]
    assert run(deploy(RULES), frames, workers=3).sids == [1] * 20


def test_a_rule_on_the_tunnels_own_headers_still_alerts():
    outer = rule("", "alert udp 192.0.2.1 any -> any 4789", 9)
    assert run(deploy(outer), [vxlan(Session().frames[0])]).sids == [9]


def test_inline_the_hosts_drop_of_an_inner_flow_is_kept_by_the_switch():
    bad = Session().up(b"attack", b"more")
    other = Session(("10.0.0.7", 9)).up(b"fine")
    deployment = deploy(
        rule('content:"attack"; depth:6;', "drop tcp any any -> any any"), inline=True
    )
    reports = run(deployment, [*map(vxlan, bad.frames + other.frames)]).reports
    assert [each.dropped for each in reports if each.op == c.OP_PACKET] == [0] * 4 + [
        c.DROPPED_FLOW
    ] + [0] * 4

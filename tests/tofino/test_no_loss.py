"""Tofino's shorter keys, fewer classes and smaller tables lose no alert."""

import random
from dataclasses import replace
from ssl import TLSVersion

import pytest

from bench._connections import connection, tls
from mobius import DROP, OUT, Match, Policy
from mobius._shared.batch import Record, pack, unpack
from mobius.compiler.deployment import prepare
from mobius.compiler.entries import LANES
from mobius.compiler.profile import TOFINO
from mobius.compiler.tna import searches
from mobius.host.capture import Capture
from mobius.host.host import Host, open_log
from mobius.host.plugins import Starter
from mobius.pipeline import constants as c
from mobius.pipeline import tna_constants as tna
from mobius.runtime import offline
from mobius.runtime.frames import Report
from support.commands import save
from support.host_traffic import SECOND, Talk
from support.policies import udp, with_rules
from support.rules import logged, run

RULES = 60


@pytest.fixture
def case(tmp_path):
    """Each rule has a flow that holds its content, cut anywhere, and a flow that nearly does."""
    noise, rules, frames = random.Random(8), [], []
    for sid in range(1, RULES + 1):
        content = "".join(noise.choices("abcdefgh", k=noise.randrange(3, 45)))
        nocase, port = "nocase;" * (sid % 2), 1000 + sid * 3
        flow = "flow:established,to_server;" * (sid % 3 == 0)
        header = f"alert tcp 10.{sid % 5}.0.0/16 any -> any {port}:{port + 1}"
        rules.append(f'{header} ({flow} content:"{content}"; {nocase} sid:{sid};)')
        for miss, text in enumerate((content.upper() if nocase else content, content[:-1] + "?")):
            stream = b"." * noise.randrange(20) + text.encode() + b"."
            cut = noise.randrange(1, len(stream))
            talk = Talk((f"10.{sid % 5}.0.{1 + miss}", 2000 + sid), ("192.0.2.1", port + sid % 2))
            frames += [*talk.handshake(), talk.up(0, stream[:cut]), talk.up(cut, stream[cut:])]
    return with_rules(tmp_path, *rules), frames


def sids(events):
    return sorted(e["alert"]["signature_id"] for e in events if e["event_type"] == "alert")


@pytest.mark.parametrize(
    ("key_bytes", "lane_rows"), [(tna.LONG_KEY_BYTES, 1024), (tna.LANE_KEY_BYTES, 1024), (9, 40)]
)
def test_entries_of_tofinos_key_lengths_lose_none_in_v1model(case, key_bytes, lane_rows):
    capacities = {**offline.PROFILE.capacities, LANES: lane_rows}
    narrow = replace(
        offline.PROFILE, key_bytes=key_bytes, class_bits=TOFINO.class_bits, capacities=capacities
    )
    policy, frames = case
    assert sids(run(prepare(policy._definition, narrow), frames).events) == [*range(1, RULES + 1)]


def test_the_interpreted_tna_program_loses_none_and_spares_the_host(case, bench):
    policy, frames = case
    outcome = run(bench.install(policy), frames, target=bench.controller)
    assert sids(outcome.events) == list(range(1, RULES + 1))
    reports = outcome.reports
    assert sum(bool(r.flags & c.FLAG_FLAGGED or r.uncertain) for r in reports) < RULES * 1.3


def test_patterns_that_share_rows_are_all_found(case, bench, monkeypatch):
    monkeypatch.setattr(tna, "PATTERN_ROWS", 2 * 20)
    monkeypatch.setattr(searches, "_pattern_entries", searches._pattern_entries.__wrapped__)
    policy, frames = case
    outcome = run(bench.install(policy), frames, target=bench.controller)
    assert [len(bench.checker.rows[name]) for name in ("lane0.patterns", "long_patterns")] == [
        20,
        20,
    ]
    assert sids(outcome.events) == list(range(1, RULES + 1))


def test_the_flat_classifier_answers_as_the_three_levels_do(bench, tmp_path):
    noise, policy = random.Random(3), Policy()
    sides = {"10.0.0.": ("any", "10.0.0.0/30", "10.0.0.5"), "::": ("any", "::/126", "::5")}
    ports = ("any", "1024-65535", "0-1023", "1000-1030", 1024)
    for _ in range(25):
        choices = sides[noise.choice(list(sides))]
        match = Match(
            source=noise.choice(choices[1:]),
            destination=noise.choice(choices),
            protocol=noise.choice(["any", "udp", "tcp"]),
            source_port=noise.choice(ports),
            destination_port=noise.choice(ports),
        )
        policy.set_init(match, noise.choice([DROP, OUT]))

    def end(family):
        return f"{family}{noise.randrange(1, 7)}", noise.choice([999, 1000, 1023, 1024, 1030, 1031])

    frames = [udp(b"", end(family), end(family)) for family in sides for _ in range(100)]
    (batch,) = Capture(save(tmp_path / "headers.pcap", frames))
    bench.install(policy)
    with offline.offline_switch("embedded") as v1model:
        v1model.install(prepare(policy._definition).program)
        expected, found = (
            [Report.read(answer.frame).rule for answer in unpack(switch.exchange(batch))]
            for switch in (v1model.connection, bench)
        )
    assert found == expected
    assert len(set(found)) > 8


def behind(broker, deployment, frames, folder):
    """The events of a worker on the CPU port, whose orders take effect before the next frame."""
    host = Host(open_log(folder), Starter(folder))
    for spec in deployment.plugin_specs():
        host.load(spec)
    for frame in frames:
        given = broker.run([frame]).frames.get(c.CPU_PORT, ())
        orders = host.worker.feed(pack(Record(c.CPU_PORT, each, SECOND) for each in given))
        broker.run([order.frame for order in unpack(orders)], c.CPU_PORT)
    host.worker.finish()
    return logged(folder)


def test_behind_the_broker_a_worker_finds_every_rule(case, broker, tmp_path):
    policy, frames = case
    assert sids(behind(broker, broker.install(policy), frames, tmp_path)) == [*range(1, RULES + 1)]


def test_behind_the_broker_a_worker_reads_a_handshake_and_releases_the_rest(broker, tmp_path):
    rule = "alert tls any any -> any any (tls.certs; bsize:>0; sid:1;)"
    deployment = broker.install(with_rules(tmp_path, rule))
    events = behind(broker, deployment, connection(tls(TLSVersion.TLSv1_2, 300, 60_000)), tmp_path)
    assert sids(events) == [1]
    assert [e["flow"]["state"] for e in events if e["event_type"] == "flow"] == ["closed"]
    assert broker.controller.counters.totals().shed["tls"].bytes > 0.9 * 60_000

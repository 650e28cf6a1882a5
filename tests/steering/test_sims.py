import json

import pytest

from mobius.sim.cores import Cores, Counts
from mobius.sim.processor import Device, looping
from mobius.sim.traffic import Packet
from support.host_streams import mobius
from support.host_traffic import ethernet, pcap
from support.steering import mice


@pytest.fixture
def sim(monkeypatch, capsys):
    def run(*arguments):
        return mobius(monkeypatch, "sim", *arguments) or capsys.readouterr().out

    return run


def test_the_modelled_cores_have_the_papers_times_and_queues():
    cores = Cores()
    assert cores.run(0, Packet(0, 0, 1, 128), 0) == pytest.approx(3.7 + 2 * 0.23)
    assert cores.run(0, Packet(0, 2, 1, 64), 5) == pytest.approx(5 + 3.53 + 10)
    assert cores.run(1, Packet(0, 2, 1, 64), 0) == pytest.approx(3.53 + 0.8)
    assert cores.counts == Counts(offered=3, dropped=0, reordered=1, migrated=1, cold=1)
    for _ in range(40):
        cores.offer(2, Packet(0, 1, 1, 64))
    assert (cores.counts.dropped, cores.backlog(2, 1)) == (8, 30)


def test_laps_beats_the_baselines_and_safe_mode_reorders_nothing(sim):
    result = json.loads(sim("steering", "--json", "--compression", 8000))
    assert list(result) == ["fcfs", "afs", "rss", "rss-by-service", "laps", "laps-safe"]
    fcfs, afs, rss, by_service, laps, safe = result.values()
    assert fcfs["offered"] == afs["offered"] == laps["offered"] == safe["offered"] > 50_000
    assert max(laps["dropped"], safe["dropped"]) < afs["dropped"] / 2
    assert safe["reordered"] == 0 < laps["reordered"] < afs["reordered"]
    assert rss["reordered"] == by_service["migrated"] == by_service["cold"] == 0
    assert safe["dropped"] < by_service["dropped"] < rss["dropped"]
    assert safe["migrated"] > 100
    assert min(laps["top_found"]) >= 12


def test_a_capture_is_replayed_alike_each_time_and_plotted(sim, tmp_path):
    (tmp_path / "in").write_bytes(pcap(mice(300) + mice(5) * 40))
    options = "steering", "-r", tmp_path / "in", "--compression", 100_000
    table = sim(*options, "--plot", tmp_path / "out.svg")
    assert "compressed 100,000 times" in table
    assert table == sim(*options) != sim(*options, "--seed", 2)
    assert "14b. Allocation" in (tmp_path / "out.svg").read_text()


def test_bad_input_is_refused_before_the_run(sim, tmp_path):
    (tmp_path / "arp").write_bytes(pcap([ethernet(0x0806, bytes(28))]))
    assert sim("steering", "-r", tmp_path / "arp") == "mobius: the capture has no IP packet"
    assert "must end in .png" in sim("steering", "--plot", tmp_path / "out.txt")
    assert "no such folder" in sim("passes", "--plot", tmp_path / "none" / "out.png")
    assert "1514-byte packet" in sim("passes", "--queue-bytes", 1500)
    assert "at most 512 chunks" in sim("passes", "--queue-bytes", 10**9)


def test_the_papers_device_keeps_line_rate_to_four_passes(sim, tmp_path):
    result = json.loads(sim("passes", "--json", "--plot", tmp_path / "out.svg"))
    rows = {row["passes"]: row for row in result["rows"]}
    assert result["limit"] == 4
    for passes in (1, 2, 3, 4):
        assert set(rows[passes]["gbps_by_size"].values()) == {10}
        assert rows[passes]["mobius"]["latency_ns"] <= rows[4]["pipelined"]["latency_ns"] * 1.05
    assert 10 > rows[5]["mobius"]["gbps"] > rows[6]["mobius"]["gbps"] > rows[8]["mobius"]["gbps"]
    assert rows[4]["naive"]["gbps"] < 3
    assert rows[4]["extended"] == rows[1]["extended"] != rows[5]["extended"]

    steps = result["adaptation"]
    assert all(step["gbps"] == step["offered_gbps"] for step in steps)
    assert all(step["budgets"] == sorted(step["budgets"], reverse=True) for step in steps)
    busiest = max(steps, key=lambda step: step["offered_gbps"])
    assert busiest["gbps_unadapted"] < 6
    assert busiest["cut"] == [0, busiest["packets"] // 3, busiest["packets"] // 3]
    assert steps[0]["cut"] == steps[-1]["cut"] == [0, 0, 0]
    assert "The budget" in (tmp_path / "out.svg").read_text()


def test_loss_comes_from_the_queue_and_not_from_the_formula():
    def lost(size, passes, queue_bytes):
        return looping(Device(160, 256, 10, queue_bytes), size, [passes] * 400).count(None)

    assert lost(256, 5, 2000) > lost(256, 5, 8000) > lost(256, 5, 200_000) == 0
    assert lost(65, 4, 2000) > lost(64, 5, 2000) == 0

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mobius._shared.batch import pack, unpack
from mobius.compiler.plugins import PluginSpec
from mobius.errors import MobiusError
from mobius.host.capture import Capture
from mobius.pipeline import constants as c
from support.commands import save
from support.host_traffic import SECOND, SYN, Talk, ethernet, from_host, ip, report, reports
from support.hosts import LiveHost, answers

HELD = c.FLAG_TO_CORE | c.FLAG_HELD
TALK, OTHER = Talk(), Talk(("10.0.0.9", 50000))
PLUGINS = """
import sys
from mobius.plugin import Plugin, Verdict

class Packets(Plugin):
    def __init__(self, context, seen=None, obey=True, release=None):
        super().__init__(context)
        self.seen, self.obey, self.release = [] if seen is None else seen, obey, release

    def on_packet(self, packet):
        self.seen.append(packet)
        return self.act(packet, packet.payload) if self.obey else None

    def act(self, about, word):
        if word == b"raise": raise ValueError("boom")
        if word == b"exit": sys.exit(1)
        if word == b"nonsense": return 7
        if word == b"bytes": self.context.emit({"not json": b""})
        if word == b"wait": self.release.wait()
        while word == b"spin": pass
        if verdict := Verdict.__members__.get(word.decode()):
            self.alert(about, verdict.name, sid=5)
            return verdict

class Blocks(Packets):
    on_packet = Plugin.on_packet

    def on_block(self, block):
        self.seen.append(block)
        return self.act(block, b"".join(part.data for part in block.parts)) if self.obey else None

class Neither(Plugin): pass
"""


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)

    def make(name="a", id=1, kind="Packets", next=(), **options):
        return PluginSpec(name, id, f"{tmp_path}/mine.py:{kind}", options, next)

    return make


@pytest.fixture
def events():
    return []


@pytest.fixture
def host_of(tmp_path, events):
    return lambda *specs, **options: LiveHost(tmp_path, specs, events, **options)


def say(*words, talk=TALK):
    return reports([talk.up(0, word) for word in words], flags=HELD)


def back(*numbers):
    return [(c.OP_HAND_BACK, number) for number in numbers]


def test_reports_go_to_the_plugin_that_the_switch_named(host_of, spec):
    first, second = [], []
    host = host_of(spec(seen=first), spec("b", 2, seen=second))
    frame = Talk(vlans=[7]).up(0, b"hello")
    batch = [
        report(frame, plugin=2, number=1, flags=HELD | c.FLAG_FLAGGED, wire_length=200),
        report(frame, plugin=1, number=2),
        report(frame, plugin=1, number=3, flags=c.FLAG_FORWARDED),
        report(frame, plugin=9, number=4, flags=HELD),
    ]
    result = host.feed(pack(batch))
    assert answers(result) == back(1, 4)
    expected = {"ingress_port": 3, "time_ns": SECOND, "wire_length": 200, "frame": frame}
    assert from_host(next(unpack(result))).items() >= expected.items()
    assert [packet.number for packet in first] == [2]
    [packet] = second
    assert packet.flow == (6, "10.0.0.1", 40000, "10.0.0.2", 80, (7,))
    assert (packet.payload, packet.held, packet.flagged) == (b"hello", True, True)
    assert host.stats()["unclaimed"] == 1


def test_verdicts_become_frames_and_end_the_way_through_the_graph(host_of, spec, events):
    later = []
    host = host_of(spec(next=["b"]), spec("b", 2, seen=later, obey=False))
    result = host.feed(say(b"x", b"DROP", b"HAND_BACK", b"SHUNT", b"PASS", b"DROP_FLOW", b"y"))
    assert answers(result) == [*back(1, 3, 4), (c.OP_SHUNT, 4), *back(5), (c.OP_DROP_FLOW, 6)]
    assert [packet.number for packet in later] == [1, 5, 7]
    assert host.stats().items() >= {"held": 7, "handed_back": 4, "dropped": 3}.items()
    assert [e["alert"]["action"][0] for e in events] == list("baaab")
    expected = {"timestamp": "1970-01-01T00:00:01.000000+0000", "pcap_cnt": 2, "dest_port": 80}
    assert events[0].items() >= expected.items()


def test_a_dropped_flow_stays_dropped_until_its_ports_are_reused(host_of, spec):
    host = host_of(spec())
    host.feed(say(b"DROP_FLOW"))
    frames = [TALK.down(0, b"x"), OTHER.up(0, b"x"), TALK.up(-1, flags=SYN), TALK.up(0, b"x")]
    assert answers(host.feed(reports(frames, flags=HELD))) == back(2, 3, 4)


def test_a_verdict_inside_a_tunnel_spares_the_tunnel(host_of, spec):
    inner = [TALK.up(0, b"DROP_FLOW"), OTHER.up(0, b"SHUNT"), TALK.up(9, b"x")]
    frames = [ethernet(0x0800, ip("1.1.1.1", "2.2.2.2", 4, frame[14:])) for frame in inner]
    assert answers(host_of(spec()).feed(reports(frames, flags=HELD))) == back(2)


def test_paths_that_join_show_a_packet_once_and_in_order(host_of, spec):
    seen = []
    specs = [
        spec("d", 4, seen=seen),
        spec(next="bc"),
        spec("b", 2, next="d"),
        spec("c", 3, next="d"),
    ]
    batch = [report(TALK.up(0), plugin=plugin, number=n) for n, plugin in enumerate([1, 4, 3], 1)]
    host_of(*specs).feed(pack(batch))
    assert [packet.number for packet in seen] == [1, 2, 3]


def test_blocks_pass_along_the_graph_and_packets_pass_by(host_of, spec):
    blocks, packets = [], []
    host = host_of(
        spec(kind="Blocks", next="bc"),
        spec("b", 2, "Blocks", seen=blocks),
        spec("c", 3, seen=packets),
    )
    host.feed(reports([TALK.up(0, b"HAND_"), TALK.up(5, b"BACK"), OTHER.up(0, b"more")]))
    host.finish()
    assert [(block.parts[0].data, block.reason) for block in blocks] == [(b"more", "end")]
    assert len(packets) == 3


@pytest.mark.parametrize("talk", [Talk(vlans=[3, 4]), Talk(("::1", 40000), ("::2", 80))])
def test_a_verdict_on_a_block_names_its_flow(host_of, spec, talk):
    host = host_of(spec(kind="Blocks", reassembly={"block_size": 4}))
    result = host.feed(reports([*talk.handshake(), talk.up(0, b"DROP"), OTHER.up(0)], flags=HELD))
    assert answers(result) == [(c.OP_DROP_FLOW, 0), *back(5)]
    enclosed, real = from_host(next(unpack(result)))["frame"], talk.up(0)
    assert (enclosed[:-16], len(enclosed)) == (real[:-16], len(real))


def test_a_tick_releases_idle_connections(host_of, spec):
    host = host_of(spec(kind="Blocks", reassembly={"timeout": 10}))
    host.feed(reports([TALK.up(0, b"SHUNT")]))
    assert host.tick(11 * SECOND) == b""
    assert answers(host.tick(12 * SECOND)) == [(c.OP_SHUNT, 0)]


@pytest.mark.parametrize("word", [b"raise", b"exit", b"nonsense", b"bytes"])
def test_a_plugin_that_fails_is_counted_and_loses_nothing(host_of, spec, events, word):
    later = []
    host = host_of(spec(next="b"), spec("b", 2, seen=later, obey=False))
    assert answers(host.feed(say(*[word] * 100, b"DROP"))) == back(*range(1, 101))
    assert len(later) == host.stats()["plugins"]["a"]["errors"] == 100
    counts = [event["plugin_error"]["count"] for event in events if "plugin_error" in event]
    assert counts == [1, 2, 4, 8, 16, 32, 64]


@pytest.mark.parametrize("word", [b"wait", b"spin"])
def test_a_plugin_that_hangs_is_bypassed_until_it_is_loaded_again(host_of, spec, word):
    release = threading.Event()
    host = host_of(spec("stuck", release=release), timeout=0.5)
    [thread] = [t for t in threading.enumerate() if t.name == "plugin stuck"]
    assert answers(host.feed(say(word, b"DROP"))) == back(1, 2)
    assert answers(host.feed(say(b"DROP"))) == back(1)
    assert host.stats()["plugins"]["stuck"].items() >= {"state": "hung", "bypassed": 3}.items()
    release.set()
    thread.join(60)
    assert not thread.is_alive()
    host.load(spec("stuck"))
    assert host.stats()["plugins"]["stuck"]["state"] == "running"
    host.finish()


def test_plugins_come_and_go_while_traffic_flows(host_of, spec):
    host = host_of()

    def change():
        for _ in range(30):
            host.load(spec())
            host.unload("a")

    changes = threading.Thread(target=change)
    changes.start()
    while changes.is_alive():
        assert answers(host.feed(say(b"x", b"y"))) == back(1, 2)
    assert host.plugins() == []


def test_unloading_hands_over_what_was_waiting(host_of, spec):
    seen = []
    host = host_of(spec(kind="Blocks", seen=seen))
    host.feed(say(b"unfinished"))
    host.unload("a")
    assert seen[0].parts[0].data == b"unfinished"


def test_a_bad_change_is_refused_and_changes_nothing(host_of, spec, tmp_path):
    host = host_of(spec(next="b"), spec("b", 2))
    before = host.plugins()
    (tmp_path / "broken.py").write_text("def")
    for bad, cause in [
        (spec("c", 2), "b and c both have ID 2"),
        (spec("c", 70000), "ID must be"),
        (spec("b", 2, next="a"), "cycle"),
        (spec("c", 3, next="z"), "leads to z"),
        (spec("b", 2, colour="red"), "colour"),
        (spec("b", 2, "Neither"), "exactly one of"),
        (spec("b", 2, "Absent"), "not a subclass"),
        (spec("b", 2, "Blocks", reassembly={"block_size": 0}), "block_size"),
        (PluginSpec("b", 2, "stream"), "no plugin 'stream'; use capture, "),
        (PluginSpec("b", 2, "capture", {"keep": 0}), "keep: 0"),
        (PluginSpec("b", 2, f"{tmp_path}/broken.py:X"), "SyntaxError"),
        (PluginSpec("b", 2, f"{tmp_path}/absent.py:X"), "No such file"),
    ]:
        with pytest.raises(MobiusError, match=cause):
            host.load(bad)
    for name, cause in [("b", "a leads to b"), ("z", "no plugin is named z")]:
        with pytest.raises(MobiusError, match=cause):
            host.unload(name)
    assert host.plugins() == before


def test_the_streams_plugin_writes_files_and_reports_gaps(host_of, tmp_path, events):
    host = host_of(PluginSpec("s", 1, "streams"))
    host.feed(pack([report(TALK.up(0, b"ab")), report(TALK.up(2, b"no"), plugin=2)]))
    host.feed(reports([TALK.up(4, b"ef")]))
    host.finish()
    name = "010.000.000.001.40000-010.000.000.002.00080"
    assert (tmp_path / "s" / name).read_bytes() == b"ab\0\0ef"
    assert events[0]["stream_file"].items() >= {"file": name, "gap_bytes": 2}.items()


def test_a_built_in_plugins_failure_is_counted_live(host_of, tmp_path):
    host = host_of(PluginSpec("s", 1, "streams"))
    (tmp_path / "s").rmdir()
    assert answers(host.feed(reports(TALK.exchange(b"a", b"b"), flags=HELD))) == back(*range(1, 9))
    assert "No such file" in host.stats()["plugins"]["s"]["error"]


def test_a_built_in_plugins_failure_ends_a_scan(mobius, tmp_path):
    policy = "version: 1\nplugins: {s: {use: streams, options: {folder: /proc/self}}}"
    capture = save(tmp_path / "c", TALK.exchange(b"a", b"b"))
    result = mobius("scan", "-r", capture, "-c", save(tmp_path / "p.yaml", policy))
    assert (result.status, result.err.count("\n")) == (1, 1) and "No such file" in result.err


def test_failed_writes_leave_reassembly_sound(host_of, tmp_path):
    host = host_of(PluginSpec("s", 1, "streams", {"block_size": 2}))
    (tmp_path / "s").rmdir()
    host.feed(reports([*TALK.handshake(), TALK.up(2, b"cd"), TALK.up(4, b"ef"), TALK.up(0, b"ab")]))
    (tmp_path / "s").mkdir()
    host.feed(reports([TALK.up(6, b"gh")]))
    host.finish()
    assert [file.read_bytes() for file in (tmp_path / "s").iterdir()] == [bytes(6) + b"gh"]
    counts = {"failed_blocks": 3, "errors": 1, "evicted": 0}
    assert host.stats()["plugins"]["s"].items() >= counts.items()


def test_an_alert_spells_ipv6_as_those_of_rules_do(host_of, spec, events):
    host_of(spec()).feed(say(b"DROP", talk=Talk(("2001:db8::1", 40000), ("::2", 80))))
    assert events[0]["src_ip"] == "2001:0db8:0000:0000:0000:0000:0000:0001"


def test_the_capture_plugin_rotates_and_goes_on_after_a_restart(host_of, tmp_path):
    frames = [TALK.up(offset, bytes(30)) for offset in range(20)]
    for half in (frames[:10], frames[10:]):
        host = host_of(PluginSpec("c", 1, "capture", {"size": 24 + 4 * 100, "keep": 4}))
        host.feed(reports(half))
        host.finish()
    files = sorted((tmp_path / "c").iterdir())
    assert [file.name for file in files] == [f"capture-0000000{n}.pcap" for n in (3, 4, 5, 6)]
    kept = [from_host(r)["frame"] for file in files for b in Capture(file) for r in unpack(b)]
    assert kept == frames[8:]


def test_the_example_plugin_installs_and_runs(host_of, tmp_path, monkeypatch, events):
    source = shutil.copytree(Path(__file__).parents[2] / "examples/plugin", tmp_path / "source")
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *install, tmp_path / "site", source], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    host = host_of(PluginSpec("logins", 1, "cleartext", {"drop": True}))
    result = host.feed(
        reports(TALK.exchange(b"USER me\r\nPASS secret\r\n", b"230\r\n"), flags=HELD)
    )
    assert answers(result) == [*back(1, 2, 3), (c.OP_DROP_FLOW, 4)]
    assert [event["alert"]["signature"] for event in events] == ["Password in the clear"]

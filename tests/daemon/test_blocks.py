"""`mobius ctl block`, and the ACL's further fields through `ctl`."""

import signal
import sqlite3
import stat
from contextlib import closing

import pytest

from bench._live import datagram, until
from mobius import MobiusError
from mobius.daemon.blocks import BlockStore
from mobius.policy.addresses import parse_span, spell_span
from support.collisions import neighbours
from support.host_traffic import Talk
from support.live import ctl, events, faults


def passing(taps, *clients):
    """Which of the hosts 10.0.0.N get through. The last must."""
    for client in clients:
        taps[1].send(datagram(bytes([client]), client=client))
    seen = []
    while clients[-1] not in seen:
        seen.append(taps[2].recv(2048)[42])
    return seen


def test_blocks_are_added_expire_and_outlast_a_restart(folder, serve, switch, taps):
    feed = folder / "feed.txt"
    feed.write_bytes(
        b"\xef\xbb\xbf; a feed\r\n10.0.0.2\r\n10.0.0.8-10.0.0.11 # four\r\n2001:db8::/32\r\n"
    )
    daemon = serve(switch).wait()
    assert ctl(daemon, f"block add 10.0.0.1 --file {feed}") == "added 4; the list has 4 entries\n"
    assert ctl(daemon, f"block add --file {feed} --json")["added"] == 0
    ctl(daemon, "block add 10.0.0.3 --ttl 1h")
    assert passing(taps, 1, 2, 3, 7, 8, 11, 12) == [7, 12]

    daemon.stop(signal.SIGKILL)
    daemon.start()
    daemon.wait()
    ctl(daemon, "block delete 10.0.0.1")
    ctl(daemon, "acl add destination_port 1 action deny")
    assert passing(taps, 1, 2, 3, 9, 12) == [1, 12]
    listed = {item["address"]: item["ttl"] for item in ctl(daemon, "block list --json")}
    assert 3000 < listed.pop("10.0.0.3") <= 3600
    assert listed == dict.fromkeys(["10.0.0.2", "10.0.0.8/30", "2001:db8::/32"])

    ctl(daemon, "block add 10.0.0.3 --ttl 0.2")
    until(lambda: "10.0.0.3" not in ctl(daemon, "block list"))
    assert passing(taps, 2, 3, 12) == [3, 12]

    feed.write_text("10.0.0.12\nnonsense\n")
    with pytest.raises(MobiusError, match=r"feed\.txt:2: 'nonsense'"):
        ctl(daemon, f"block add --file {feed}")
    with pytest.raises(
        MobiusError, match=r"10\.0\.0\.9 is not on the list; it lies in 10\.0\.0\.8/30"
    ):
        ctl(daemon, "block delete 10.0.0.2 10.0.0.9")
    assert passing(taps, 2, 12) == [12]
    ctl(daemon, "reset")
    assert passing(taps, 2, 9, 12) == [2, 9, 12]


def test_a_rule_with_a_list_logs_and_keeps_its_list_until_a_good_reload(
    folder, serve, switch, taps
):
    feed = folder / "feed.txt"
    feed.write_text("10.0.0.21\n")
    daemon = serve(switch).wait()
    words = f"name feed source file:{feed} ingress_port 1 action deny log true"
    ctl(daemon, f"acl add {words}")
    assert words in ctl(daemon, "acl list")
    assert passing(taps, 21, 22) == [22]
    (event,) = until(lambda: events(daemon, "acl"))
    assert (event["src_ip"], event["acl"]["rule"]) == ("10.0.0.21", "feed")

    feed.write_text("10.0.0.22\n<html>\n")
    with pytest.raises(MobiusError, match=r"feed\.txt:2: "):
        ctl(daemon, "reload")
    ctl(daemon, "acl add vlan 9 action deny")
    assert passing(taps, 21, 22) == [22]
    feed.write_text("10.0.0.22\n")
    ctl(daemon, "reload")
    assert passing(taps, 21, 22, 23) == [21, 23]


def test_health_tells_of_connections_that_got_no_state(write_policy, serve, switch, taps):
    write_policy("acl: [{state: established}]")
    daemon = serve(switch).wait()
    *held, late = neighbours(Talk(("10.77.0.1", 7777)), 5)
    for frame in (frame for talk in held for frame in talk.handshake()):
        taps[1].send(frame)
        taps[2].recv(2048)
    assert faults(daemon) == []
    taps[1].send(late.handshake()[0])
    taps[2].recv(2048)
    assert faults(daemon) == ["the flow table is full: 1 permitted connection got no state, in all"]


@pytest.fixture
def store(tmp_path):
    return BlockStore(tmp_path / "state.json", lambda _: None)


def spans(*texts):
    return list(map(parse_span, texts))


def held(store):
    return [spell_span(*span) for span in store.addresses.spans()]


@pytest.mark.parametrize("padding", [0, 40], ids=["a few", "many"])
def test_deleting_a_prefix_leaves_what_others_cover(store, padding):
    more = spans(*(f"2001:db8::{n}" for n in range(padding)))
    store.add(spans("10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "11.0.0.0") + more, None)
    store.delete(spans("10.1.0.0/16") + more, must_exist=True)
    assert held(store) == ["10.0.0.0-11.0.0.0"]
    store.delete(spans("10.0.0.0/8", "9.9.9.9") + more, must_exist=False)
    assert (held(store), store.count) == (["10.1.2.3", "11.0.0.0"], 2)
    assert stat.S_IMODE(store.path.stat().st_mode) & 0o007 == 0


def test_a_change_that_a_switch_refuses_is_not_stored(store, tmp_path):
    def refuse(_):
        raise MobiusError("full")

    store.add(spans("10.0.0.1"), None)
    refusing = BlockStore(tmp_path / "state.json", refuse)
    with pytest.raises(MobiusError):
        refusing.add(spans("10.0.0.5"), None)
    store.load()
    assert (held(store), store.listing()) == (["10.0.0.1"], [("10.0.0.1", None)])


def test_a_file_that_is_moved_away_undoes_nothing_and_a_strange_one_is_refused(store):
    store.add(spans("10.0.0.1"), None)
    store.path.unlink()
    store.add(spans("10.0.0.5"), None)
    assert [text for text, _ in store.listing()] == held(store) == ["10.0.0.1", "10.0.0.5"]
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(MobiusError, match="format version 1, not 2"):
        store.listing()
    store.path.write_text("not a database, and long enough to be read as one")
    with pytest.raises(MobiusError, match=r"state\.blocks: file is not a database"):
        store.load()

"""The cache of parsed rules and prefilters is never stale, and may be damaged or deleted."""

import os

import pytest

from support.commands import events, save
from support.policies import udp
from support.rules import rule

HEADER = "alert udp $HOME_NET any -> any any"


@pytest.fixture
def sids(mobius, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("mobius.rules.ruleset._FEWEST_CACHED", 100)
    save(tmp_path / "c", [udp(b"word7 other")])
    lines = [rule(f'content:"word{sid} ";', HEADER, sid) for sid in range(1, 120)]
    lines.append(rule("ip.src; dataset:isset,bad,type ip,load bad;", HEADER, 500))
    save(tmp_path / "r", "\n".join(lines))
    save(tmp_path / "bad", "")

    def scan(*words):
        (tmp_path / "eve.json").unlink(missing_ok=True)
        assert mobius("scan", "-r", "c", "-S", "r", *words).status == 0
        return sorted(event["alert"]["signature_id"] for event in events(tmp_path, "alert"))

    assert scan() == [7]
    return scan


def cached(tmp_path):
    return sorted(tmp_path.glob("cache/mobius/*/*"))


def test_it_is_used(sids, tmp_path, monkeypatch):
    before = [(file, file.stat().st_ino) for file in cached(tmp_path)]
    assert [file.parent.name for file, _ in before] == ["prefilters", "rules"]
    assert sids() == [7]
    assert [(file, file.stat().st_ino) for file in cached(tmp_path)] == before


def test_whatever_changes_is_read(sids, tmp_path):
    assert sids("--var", "HOME_NET=192.0.2.1") == []
    assert sids("--thresholds", save(tmp_path / "t", "suppress gen_id 1, sig_id 7")) == []
    save(tmp_path / "bad", "10.0.0.1")
    assert sids() == [7, 500]
    times = (tmp_path / "r").stat()
    save(tmp_path / "r", (tmp_path / "r").read_text().replace("word8 ", " other"))
    os.utime(tmp_path / "r", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert sids() == [7, 8, 500]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + bytes(99) + b[198:]]
)
def test_damage_costs_only_time(sids, tmp_path, damage):
    for file in cached(tmp_path):
        file.write_bytes(damage(file.read_bytes()))
    assert sids() == [7]


def test_a_cache_that_others_can_write_is_left_alone(sids, tmp_path):
    for file in cached(tmp_path):
        file.unlink()
        file.parent.chmod(0o777)
    assert (sids(), cached(tmp_path)) == ([7], [])

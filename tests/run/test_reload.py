"""A reload says what it did to the rules, and refuses what looks like an accident."""

import json
import signal
import stat

import pytest

from bench._live import datagram, tap, until
from mobius.errors import MobiusError
from support.live import ctl
from support.rules import rule

ONE, TWO, THREE = (rule('content:"x";', "drop tcp any any -> any any", sid) for sid in (1, 2, 3))


def test_accidents_are_refused_and_the_rest_is_counted(run, folder):
    sensor = run([ONE, TWO, "alert nonsense"], "-i", "s1")
    accidents = {
        "": "now hold no rule",
        f"# {ONE}\n# {TWO}": "now hold no rule",
        f"{ONE}\n{TWO.replace('content', 'contnet')}": "running has turned bad: .*rules:2: ",
        f"{ONE}\n{TWO.replace('drop', 'dorp')}": "running has turned bad",
        f"{ONE}\n{TWO.replace('sid:', 'sid')}": "running has turned bad",
    }
    for text, message in accidents.items():
        (folder / "rules").write_text(text)
        with pytest.raises(MobiusError, match=message):
            ctl(sensor, "reload")

    new_and_bad = rule("contnet;", sid=4)
    (folder / "rules").write_text("\n".join([ONE, THREE, "alert nonsense", new_and_bad]))
    assert ctl(sensor, "reload") == "2 rules loaded, 0 not evaluated, 2 bad, 1 added, 1 removed\n"

    (folder / "rules").write_text(ONE)
    sensor.process.send_signal(signal.SIGUSR2)
    until(
        lambda: "reloaded: 1 rule loaded, 0 not evaluated, 0 bad, 0 added, 1 removed" in sensor.said
    )


def test_ctl_rules_counts_each_signature_through_a_reload(run, folder):
    one, two, silent = (
        rule(f'msg:"{word}"; content:"{word}";', "alert udp any any -> any any", sid)
        for sid, word in enumerate(("one", "two", "silent"), 1)
    )
    sensor = run([one, two, silent], "-i", "s1", "--workers", "3")
    assert ctl(sensor, "rules") == "no rule has alerted\n"
    with tap(1) as wire:
        for client in range(10):
            wire.send(datagram(b"one two" if client < 3 else b"two", client=client))
    until(lambda: sensor.ask("stats")["detect"]["alert"] == 13)
    (folder / "rules").write_text(f"{two}\n{silent}")
    ctl(sensor, "reload")
    assert [line.split(None, 2) for line in ctl(sensor, "rules").splitlines()[1:]] == [
        ["10", "1:2", "two"],
        ["3", "1:1", "(no longer loaded)"],
    ]
    last = ctl(sensor, "rules --all --json")[-1]
    assert last == {"gid": 1, "sid": 3, "alerts": 0, "signature": "silent"}


def test_a_state_file_among_the_logs_is_carried_over_with_its_mode(run, folder):
    stored = {"version": 1, "first_rules": [{"name": "old", "action": "deny"}]}
    old, new = folder / "log/state.json", folder / "log/state/state.json"
    old.parent.mkdir()
    old.write_text(json.dumps(stored))
    old.chmod(0o604)
    sensor = run([ONE], "-i", "s1")
    ctl(sensor, "acl add name new protocol udp action deny")
    assert [each["name"] for each in json.loads(new.read_text())["first_rules"]] == ["new", "old"]
    assert stat.S_IMODE(new.stat().st_mode) == 0o604 and not old.exists()

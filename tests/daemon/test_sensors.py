"""Under `serve`: rules beside stock sensors, and flows that a worker releases."""

import pytest

from bench._connections import connection, ssh
from bench._live import datagram, until
from support.commands import events as logged
from support.commands import save
from support.live import events, new_client, waiting

RULES = """
alert udp any any -> any any (content:"odd"; sid:1;)
drop udp any any -> any any (content:"evil"; sid:2;)
drop udp any any -> any any (content:"maybe"; depth:5; sid:3;)
"""


def outcomes(alerts):
    return sorted((each["alert"]["signature_id"], each["alert"]["action"]) for each in alerts)


@pytest.mark.parametrize("inline", [False, True])
def test_rules_beside_sensors_do_live_what_scan_says(
    folder, write_policy, serve, switch, taps, mobius, tmp_path, inline
):
    (folder / "r").write_text(RULES)
    write_policy(f"rules: {{files: r}}\ninline: {inline}\nservices: {{s: {{cores: [10, 11]}}}}")
    frames = [datagram(text, client=new_client()) for text in (b"ok", b"evil", b"maybe", b"odd")]
    files = "-r", save(tmp_path / "c", frames), "-c", folder / "policy.yaml"
    mobius("scan", *files, *["--inline"] * inline)
    daemon = serve(switch).wait()
    for frame in frames:
        taps[1].send(frame)
    until(lambda: len(events(daemon)) == 3, "the alerts")
    assert daemon.stop() == 0
    assert outcomes(events(daemon)) == outcomes(logged(tmp_path, "alert"))
    assert [action for _, action in outcomes(events(daemon))].count("blocked") == 2 * inline
    assert waiting(taps[2]) == (frames[::3] if inline else frames)
    assert sorted(waiting(taps[10]) + waiting(taps[11])) == sorted(frames)


def test_a_switch_elsewhere_gives_a_released_flows_counts(
    folder, write_policy, serve, switch, taps
):
    (folder / "r").write_text(RULES)
    write_policy("rules: {files: r}")
    frames = connection(ssh(60_000), new_client())[:-3]
    daemon = serve(switch).wait()
    for frame in frames[:11]:
        taps[1].send(frame)
    until(lambda: events(daemon, "ssh"), "the handshake")
    for frame in frames[11:]:
        taps[1].send(frame)
        until(lambda frame=frame: frame in waiting(taps[2]))
    assert daemon.stop() == 0
    (counts,) = [each["flow"] for each in events(daemon, "flow")]
    assert counts["pkts_toserver"] + counts["pkts_toclient"] == len(frames)
    assert counts["bytes_toserver"] + counts["bytes_toclient"] == sum(map(len, frames))
    stats = events(daemon, "stats")[-1]["stats"]
    assert stats["switches"][0]["host"]["packets"] < len(frames) / 2
    assert not any(count["packets"] for count in stats["lost"].values())

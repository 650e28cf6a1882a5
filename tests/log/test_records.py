"""Which events are written, and what flow records and alerts say of a flow."""

import base64
import json

import pytest

from support.commands import events, save
from support.host_traffic import SECOND
from support.policies import udp
from support.rules import Session, deploy, icmp, rule, run, scan

REQUEST, RESPONSE = b"GET /\x01 HTTP/1.1\r\nHost: h\r\n\r\n", b"HTTP/1.1 204 OK\r\n\r\n"
FRAMES = Session().up(REQUEST).down(RESPONSE).closed()
RULE = rule('http.host; content:"h";')


def test_a_flow_s_record():
    (event,) = scan(RULE, FRAMES).of_type("flow")
    sizes = [sum(len(FRAMES[n]) for n in own) for own in ((0, 2, 3, 5, 7), (1, 4, 6))]
    assert event["flow"] == {
        **{"pkts_toserver": 5, "pkts_toclient": 3},
        **{"bytes_toserver": sizes[0], "bytes_toclient": sizes[1]},
        **{"start": "1970-01-01T00:00:01.000000+0000", "end": "1970-01-01T00:00:01.000007+0000"},
        **{"age": 0, "state": "closed", "reason": "shutdown", "alerted": True},
    }
    assert event["tcp"] == {
        **{"tcp_flags": "13", "tcp_flags_ts": "13", "tcp_flags_tc": "13", "state": "closed"},
        **{"syn": True, "fin": True, "ack": True},
    }
    assert (event["app_proto"], event["src_ip"]) == ("http", "10.0.0.1")


def test_an_idle_connection_is_logged_and_may_go_on():
    talk = Session().up(REQUEST).down(RESPONSE)
    later = [(700 * SECOND, talk.send(0, REQUEST)), (701 * SECOND, talk.send(1, RESPONSE))]
    outcome = scan(RULE, [*talk.frames, icmp(8), *later])
    flows = [
        (e["proto"], e["flow"]["reason"], e["flow"]["pkts_toserver"])
        for e in outcome.of_type("flow")
    ]
    assert flows == [("ICMP", "timeout", 1), ("TCP", "timeout", 3), ("TCP", "shutdown", 1)]
    assert [(e["tx_id"], e["http"]["status"]) for e in outcome.of_type("http")] == [
        (0, 204),
        (1, 204),
    ]


def test_the_count_of_workers_changes_no_event():
    frames = []
    for number in range(300):
        talk = Session((f"10.1.{number % 7}.{number % 31}", 1000 + number)).up(REQUEST)
        own = talk.down(RESPONSE).closed() if number % 3 else talk.frames
        own.append(udp(b"x", (f"10.2.0.{number % 50}", 5)))
        frames += [(5 * number * SECOND + at, frame) for at, frame in enumerate(own)]
    one, three = (run(deploy(RULE), frames, workers=count).logged for count in (1, 3))
    assert one == three and len(one) > 900


@pytest.fixture
def logged(mobius, tmp_path):
    def scan(*words):
        result = mobius("scan", "-r", save(tmp_path / "c", FRAMES), *words)
        assert (result.status, result.err) == (0, "")
        lines = (tmp_path / "eve.json").read_text().splitlines()
        return [json.loads(line)["event_type"] for line in lines]

    save(tmp_path / "r", RULE)
    return scan


@pytest.mark.parametrize(
    ("words", "types"),
    [
        (["-S", "r"], ["alert", "http", "flow"]),
        ([], ["http", "flow"]),
        (["-S", "r", "--events", "flow, HTTP"], ["http", "flow"]),
        (["-S", "r", "--events", "alert"], ["alert"]),
    ],
)
def test_events_are_chosen_and_stats_come_last(logged, tmp_path, words, types):
    assert logged(*words) == [*types, "stats"]
    assert (tmp_path / "fast.log").read_text().count("\n") == bool(words)


def test_an_unknown_type_is_wrong_usage(mobius, tmp_path):
    result = mobius("scan", "-r", save(tmp_path / "c", FRAMES), "--events", "alert,htp")
    assert (result.status, "'htp' is not one of" in result.err) == (2, True)


CONFIG = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: no, types: [dns]}
  - eve-log:
      enabled: yes
      types:
        - alert: {payload: yes, payload-printable: yes, packet: yes}
        - http:
        - anomaly
        - flow: {enabled: no}
"""


def test_suricata_s_configuration_chooses_them_too(logged, tmp_path):
    assert logged("-S", "r", "--suricata-config", save(tmp_path / "s", CONFIG)) == [
        "alert",
        "http",
        "stats",
    ]
    (alert,), (record,) = events(tmp_path, "alert"), events(tmp_path, "http")
    assert [base64.b64decode(alert[key]) for key in ("payload", "packet")] == [REQUEST, FRAMES[3]]
    assert (alert["payload_printable"], alert["stream"]) == (REQUEST.decode().replace("\1", "."), 1)
    assert record["http"] == {"hostname": "h", "url": "/\1"}


def test_the_limit_on_bodies_is_obeyed(logged, mobius, tmp_path):
    frames = (
        Session().up(REQUEST).down(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(1020) + b"late!").closed()
    )
    config = "app-layer.protocols.http.libhtp.default-config.response-body-limit: 1kb\n"
    rules = save(
        tmp_path / "r",
        rule('file.data; content:"late";') + "\n" + rule('file.data; content:"late!";', sid=2),
    )
    mobius(
        "scan",
        "-r",
        save(tmp_path / "c", frames),
        "-S",
        rules,
        "--suricata-config",
        save(tmp_path / "s", config),
    )
    assert [event["alert"]["signature_id"] for event in events(tmp_path, "alert")] == [1]
    assert events(tmp_path, "stats")[0]["stats"]["lost"]["body_limit"] == {"packets": 1, "bytes": 1}

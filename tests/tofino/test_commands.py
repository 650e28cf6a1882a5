"""What `check` and `serve` say of Tofino."""

import json

import pytest

from support.commands import save
from support.policies import EXAMPLES


@pytest.fixture
def check(mobius):
    return lambda *words: mobius("check", "--target", "tofino", *words)


@pytest.fixture
def serve(mobius):
    policy = EXAMPLES / "protocol-tree.yaml"
    nowhere = "--switch", "unix:absent", "--socket", "socket", "--metrics-port", 0
    return lambda *words: mobius("serve", "-c", policy, *nowhere, "--target", "tofino", *words)


def test_check_gives_the_cost_of_a_packet_size(check):
    report = json.loads(
        check("-c", EXAMPLES / "chain-400.yaml", "--packet-size", 118, "--json").out
    )
    (cost,) = report["recirculation"]
    assert (report["program"], cost["trips"]) == ("searcher", 4 + 4 * (2 + 5))
    assert cost["gbps"] == pytest.approx(100 * 138 / (32 * 238))
    text = check("-c", EXAMPLES / "chain-400.yaml", "--loop-ports", 2).out
    assert "Gb/s fill the 200 Gb/s loop" in text
    assert "Tofino runs the searcher. Rates are modelled, for a loop of 2 ports" in text


def test_the_broker_fronts_a_sensor_or_leaves_the_rules_to_the_host(check, tmp_path):
    rules = save(tmp_path / "a.rules", 'alert tcp any any -> any any (content:"evil"; sid:1;)')
    for source in (("-c", EXAMPLES / "front-suricata.yaml"), ("-S", rules)):
        report = json.loads(check(*source, "--packet-size", 1500, "--json").out)
        assert (report["program"], report["recirculation"][0]["trips"]) == ("broker", 0)
    assert report["rules"][0]["where"] == "host only"


def test_sixteen_loop_ports_search_for_one_rule_at_40_gbps(check, tmp_path):
    rules = save(tmp_path / "a.rules", 'alert tcp any any -> any any (content:"evil"; sid:1;)')
    report = json.loads(check("-S", rules, "--loop-ports", 16, "--packet-size", 1500, "--json").out)
    assert report["recirculation"][0]["gbps"] >= 40


def test_check_says_which_rules_fit_and_where_each_is_decided(check, tmp_path):
    networks = ",".join(f"9.{n // 100}.{n % 100 * 2}.0/24" for n in range(1100))
    rules = [f'drop tcp any any -> any any (content:"{"x" * n}"; sid:{n};)' for n in (28, 29)]
    rules += [f"drop ip [{networks}] any -> any any (sid:30;)"]
    rules += [f'alert tcp any any -> any 80 (content:"r{n}"; sid:{n};)' for n in range(1000, 2100)]
    result = check(
        "-S", save(tmp_path / "a.rules", "\n".join(rules)), "--inline", "--json", "--loop-ports", 1
    )
    report = json.loads(result.out)
    exact, cut, listed, *others = report["rules"]
    assert exact["where"] == "switch"
    assert "longer than 28 bytes" in cut["why"]
    assert (listed["where"], "class tables are full" in listed["why"]) == ("host only", True)
    assert {rule["where"] for rule in others} == {"switch, then host"}
    assert report["tables"]["lanes"] == {"used": 1024, "capacity": 1024}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("shed: {after_bytes: 9}", "does not follow `after_bytes`"),
        ("shed: {tls: true}\nuncertain: drop", "`shed`, and its broker does not follow `uncertain"),
        ("timeouts: {open: 100000}", "at most 70,368 seconds"),
        ("services: {s: {cores: 256, shunt_elephants: true}}", "`shunt_elephants`"),
        ("policies: {p: {id: 4096, patterns: [a], match: drop}}", "IDs end at 4,095"),
        ("policies: {p: {patterns: [{hex: 00 01}], match: drop}}", "starts with a zero byte"),
        ("policies: {p: {patterns: [%s], match: drop}}" % ("x" * 29), "longer than the 28 bytes"),
    ],
)
def test_what_tofino_cannot_do_is_refused_by_file_and_line(check, tmp_path, text, complaint):
    result = check("-c", save(tmp_path / "p.yaml", f"version: 1\n{text}\n"))
    assert result.status == 1
    assert "p.yaml:2: " in result.err
    assert complaint in result.err


@pytest.mark.parametrize(
    ("port_map", "complaint"),
    [
        ("1=128,2=136", "needs cpu="),
        ("1=128,cpu=192", "does not have port 2"),
        ("1=128,2=128,cpu=192", "repeats a port"),
        ("1=128,2=196,cpu=192", "196 is not a front or CPU port"),
        ("1:128", "is not PORT=DEVICE_PORT"),
    ],
)
def test_serve_refuses_a_bad_port_map(serve, build, port_map, complaint):
    result = serve("--build", build, "--port-map", port_map)
    assert (result.status, complaint in result.err) == (1, True)


def test_serve_refuses_a_build_that_is_not_whole_or_not_of_this_program(serve, build):
    words = "--build", build, "--port-map", "1=128, 2=136, cpu=192"
    assert (
        "for --loop-ports 1; run `make tofino LOOP_PORTS=4`" in serve(*words, "--loop-ports", 4).err
    )
    (build / "searcher/pipe/context.json").write_text("{")
    assert "context.json has changed since it was built" in serve(*words).err
    manifest = build / "searcher/build.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"source": "0"}))
    assert "not built from this release" in serve(*words).err
    manifest.write_bytes(b"\xff\xfe[")
    assert "build.json is damaged" in serve(*words).err
    (build / "searcher/pipe/tofino.bin").unlink()
    assert "has no pipe/tofino.bin" in serve(*words).err
    assert "Stratum has no device 0" in serve(*words, "--switch", "0@unix:other").err
    in_loop = "--build", build, "--port-map", "1=128,2=13,cpu=192", "--loop-ports", 4
    assert "13 in the port map is taken by the loop" in serve(*in_loop).err
    assert serve("--build", build).status == 2

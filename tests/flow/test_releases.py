"""A released flow is kept from the host, and its events are as if it had not been."""

from dataclasses import replace
from ssl import TLSVersion

import pytest

from bench._connections import connection, ssh, tls
from mobius.compiler.deployment import prepare
from mobius.pipeline import constants as c
from mobius.policy.settings import Shedding
from mobius.runtime import offline
from support.commands import save
from support.host_traffic import ACK, RST, SECOND, tcp
from support.host_wrappings import WRAPPINGS, offloaded
from support.rules import Session, deploy, rule, run
from switch.packets import record

RULES = [
    rule('tls.sni; content:"server";', "alert tls any any -> any any"),
    rule('content:"|18 03 03|"; depth:3;', sid=2),
    rule("flags:F+;", sid=3),
]
IN_CIPHERTEXT = rule('content:"planted";', sid=4)
HANDSHAKE = list(tls(TLSVersion.TLSv1_3, 0, 0))
BODY = record(23, b"planted".rjust(1400))


def searching(deployment):
    settings = deployment.definition.settings
    settings = settings.model_copy(update={"shed": Shedding(tls=False, ssh=False)})
    definition = replace(deployment.definition, settings=settings)
    return prepare(definition, offline.PROFILE, deployment.rules)


def given(outcome):
    return sum(len(each.frame) for each in outcome.reports if each.flags & c.FLAG_TO_CORE)


def share_given(frames, rules=RULES, workers=1, target="embedded", **options):
    """Also checks that the release has changed no event, and lost nothing."""
    deployment = deploy(rules, **options)
    released = run(deployment, frames, workers=workers, target=target)
    searched = run(searching(deployment), frames)
    assert sorted(released.logged, key=str) == sorted(searched.logged, key=str)
    assert released.lost == {} and released.of_type("flow")
    return given(released) / given(searched)


def encrypted():
    session = Session()
    for is_up, data in HANDSHAKE:
        (session.up if is_up else session.down)(*[data] * bool(data))
    return session


@pytest.mark.parametrize(
    "turns",
    [tls(TLSVersion.TLSv1_2, 300, 200_000), tls(TLSVersion.TLSv1_3, 200_000, 0), ssh(200_000)],
    ids=["TLS 1.2", "TLS 1.3", "SSH"],
)
def test_the_host_gets_a_twentieth(turns):
    assert share_given(connection(turns)) < 0.05


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("tunnel", ["VXLAN", "ERSPAN II"])
def test_in_a_tunnel_its_own_flow_is_counted_too(tunnel, workers):
    frames = [f for client in (1, 2, 3) for f in connection(ssh(60_000), client)]
    assert share_given([*map(WRAPPINGS[tunnel], frames)], workers=workers) < 0.1


def test_bmv2_gives_the_same_records(bmv2):
    assert share_given(encrypted().down(*[BODY] * 9).frames, target="bmv2") < 0.5


@pytest.mark.parametrize("ending", ["none", "reset", "reused"])
def test_the_record_is_exact_however_the_flow_ends(ending):
    session = encrypted().down(*[BODY] * 50).up(BODY, b"")
    if ending == "reset":
        session.frames += [session.send(0, flags=RST | ACK), session.send(1, BODY)]
    if ending == "reused":
        session.frames += Session(isn=(9**9, 8**9)).up(b"GET / HTTP/1.0\r\n\r\n").closed()
    assert share_given(session.frames) < 0.2


@pytest.mark.parametrize("pause", [3, 15, 45, 500])
def test_a_slow_flow_keeps_its_one_record(pause):
    opening = encrypted().frames
    frames = encrypted().down(*[BODY] * 60).closed()[len(opening) :]
    timed = [(SECOND * (2 + pause * n), frame) for n, frame in enumerate(frames[:-3])]
    timed += [(timed[-1][0] + 1000, frame) for frame in frames[-3:]]
    assert share_given([*opening, *timed]) <= (0.2 if pause < 10 else 1)


def test_asking_for_counts_does_not_put_off_another_flow_s_end():
    lossy = Session(("10.9.9.9", 999)).up(b"GET / HTTP/1.1\r\n")
    lossy.send(0, b"lost")
    lossy.up(b"Host: a\r\n").down(b"")
    later = [(SECOND * at, Session(("10.9.9.9", at)).frames[0]) for at in (20, 21, 607, 608)]
    frames = [*encrypted().down(*[BODY] * 9).frames, *lossy.frames, *later]
    flows = run(deploy(RULES), frames).of_type("flow")
    assert [each["flow"]["reason"] for each in flows if each["src_port"] == 999] == ["timeout"]


@pytest.mark.parametrize("midstream", [False, True])
def test_a_flow_is_followed_after_more_than_any_window(midstream):
    session = encrypted()
    for _ in range(100):
        header = tcp(*session.ends[::-1], session.next[1], acknowledged=session.next[0])
        session.frames.append(offloaded(header) + bytes(200_000))
        session.next[1] += 200_000
    opening = len(encrypted().frames)
    frames = [(SECOND * max(1, n - opening), frame) for n, frame in enumerate(session.closed())]
    assert share_given(frames, midstream=midstream) < 0.02


def test_a_heartbeat_and_a_new_handshake_are_still_read():
    session = encrypted().down(*[BODY] * 50).up(record(24, b"\1\x40\0")).down(*[BODY] * 5)
    for is_up, data in HANDSHAKE:
        (session.up if is_up else session.down)(*[data] * bool(data))
    frames = session.down(*[BODY] * 50).closed()
    assert run(deploy(RULES), frames).sids.count(2) == 1
    assert share_given(frames) < 0.1


def test_ciphertext_is_searched_only_on_request():
    frames, deployment = encrypted().down(BODY).frames, deploy(IN_CIPHERTEXT)
    assert (run(deployment, frames).sids, run(searching(deployment), frames).sids) == ([], [4])


def test_one_end_alone_gets_nothing_released():
    session = Session().up(*(data for _, data in HANDSHAKE if data), BODY)
    assert run(deploy(IN_CIPHERTEXT), session.frames).sids == [4]


def test_a_rule_that_reads_payloads_does_not_call_ciphertext_back():
    rules = [
        rule('pcre:"/^absent/";', sid=5),
        rule('http.uri; content:"x";', "drop http any any -> any any", 6),
    ]
    assert share_given(encrypted().down(*[BODY] * 99).frames, rules, inline=True) < 0.05


def test_many_short_address_lists_flag_no_other_traffic():
    rules = [
        rule("", f"alert {kind} {ends}", 1000 * number + n)
        for n in range(200)
        for number, (kind, ends) in enumerate(
            [
                ("tcp", f"198.51.100.{n} any -> $HOME_NET any"),
                ("tcp", f"$EXTERNAL_NET any -> $HOME_NET {n % 5 + 1}"),
                ("ip", f"$HOME_NET any -> 203.0.113.{n} any"),
            ],
            1,
        )
    ]
    scopes = [rule('content:"a";', f"alert tcp any any -> any {n}", n) for n in range(1, 300)]
    assert share_given(connection(ssh(99_000), port=2222), rules + scopes) < 0.05


def test_the_summary_gives_the_share_that_the_host_never_saw(mobius, tmp_path):
    frames = connection(ssh(200_000))
    share = 1 - given(run(deploy(RULES), frames)) / sum(map(len, frames))
    files = "-r", save(tmp_path / "c", frames), "-S", save(tmp_path / "r", "\n".join(RULES))
    assert f"the host never saw {share:.1%} of the bytes\n" in mobius("scan", *files).out

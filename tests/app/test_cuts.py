"""Alerts and records do not depend on how a stream is cut into segments."""

import json
import random

import pytest

from mobius.policy.settings import Shedding
from support.app_examples import OVER_TCP
from support.dialogues import Seen, over_tcp
from support.rules import cut

RULES = [
    'http http.uri; content:"/b";',
    'http file.data; content:"marker";',
    'http http.stat_code; content:"200";',
    'dns dns.query; content:"example.com"; endswith;',
    'tls tls.sni; content:"example.com"; endswith;',
    'tls tls.cert_issuer; content:"Example CA";',
    'tls ja3s.string; content:"771,";',
    "tls ssl_state:client_keyx;",
    'ssh ssh.software; content:"Server_2";',
    'ssh ssh.hassh.string; content:"zip-up";',
    'smtp file.data; content:"second marker";',
    'smtp file.name; content:"b.txt";',
    'ftp content:"USER me";',
    'smb content:"|fe|SMB";',
]
MEAN_SIZES = (1, 2, 3, 5, 9, 20, 50, 200)


def summary(events, port):
    """Without what tells of packets, or of how much of a body had come when an alert fired."""
    for event in events:
        if event["event_type"] == "alert":
            event.get("http", {}).pop("length", None)
    kept = ("event_type", "src_ip", "app_proto", "tx_id", "alert", "http", "dns", "tls", "ssh")
    own = (each for each in events if port in (each.get("src_port"), each.get("dest_port")))
    return sorted(json.dumps({key: each.get(key) for key in kept}) for each in own)


@pytest.mark.parametrize("protocol", OVER_TCP)
def test_cuts_change_nothing(protocol):
    rng, frames, groups = random.Random(1), [], []
    for number, (port, dialogue) in enumerate(OVER_TCP[protocol]):
        first = 40000 + 100 * number
        frames += over_tcp(dialogue, port, first)
        for own, mean in enumerate(MEAN_SIZES, first + 1):
            frames += over_tcp(dialogue, port, own, lambda data, mean=mean: cut(rng, data, mean))
        groups.append(range(first, own + 1))
    # In a released flow, the switch knows a second hello only by a whole record header.
    seen = Seen(frames, *RULES, shed=Shedding(tls=False))
    assert all(senders for rule, senders in seen.matches.items() if rule.startswith(protocol))
    assert not seen.lost
    for whole, *others in groups:
        for other in others:
            assert summary(seen.events, other) == summary(seen.events, whole)

"""Dialogues, which are lists of (UP or DOWN, bytes), and what a scan makes of them."""

from typing import NamedTuple

from support.policies import udp
from support.rules import Session, load, rule, scan

UP, DOWN = 0, 1


class Lost(NamedTuple):
    """In place of bytes: so many were sent, and not captured."""

    count: int


def counted(width, *parts):
    """The parts, behind their length."""
    body = b"".join(parts)
    return len(body).to_bytes(width) + body


def ends(port, client_port):
    return ("10.0.0.1", client_port), ("10.0.0.2", port)


def over_tcp(dialogue, port, client_port=40000, cut=None):
    """The frames of a whole connection. `cut` makes segments of bytes."""
    session = Session(*ends(port, client_port))
    for side, data in dialogue:
        if isinstance(data, Lost):
            session.next[side] += data.count
            continue
        pieces = cut(data) if cut else [data[at : at + 1400] for at in range(0, len(data), 1400)]
        session.frames += [session.send(side, piece) for piece in pieces]
        session.frames.append(session.send(1 - side))
    return session.closed()


def over_udp(dialogue, port, client_port=40000):
    both = ends(port, client_port)
    return [udp(data, both[side], both[1 - side]) for side, data in dialogue]


def exactly(buffer, value):
    """The options that match if a buffer holds just this."""
    value = value.encode() if isinstance(value, str) else value
    return f'{buffer}; content:"|{value.hex(" ")}|"; bsize:{len(value)};'


class Seen:
    """A scan of frames. Each rule is its protocol, a space and its options."""

    def __init__(self, frames, *rules, **options):
        parts = (each.split(" ", 1) for each in rules or ['ip content:"never sent";'])
        lines = [
            rule(options, f"alert {protocol} any any -> any any", sid)
            for sid, (protocol, options) in enumerate(parts, 1)
        ]
        loaded = load(*lines)
        assert len(loaded.rules) == len(lines)
        outcome = scan(loaded, frames, **options)
        self.rules, self.events = rules, outcome.logged
        self.of_type, self.records = outcome.of_type, outcome.records
        self.lost = {reason: amount["bytes"] for reason, amount in outcome.lost.items()}

    @property
    def protocols(self):
        """Of the flows, by their clients' ports."""
        flows = sorted(self.of_type("flow"), key=lambda flow: flow["src_port"])
        return [flow.get("app_proto") for flow in flows]

    @property
    def matches(self):
        """For each rule, who sent what its alerts matched."""
        senders = {each: [] for each in self.rules}
        for event in self.of_type("alert"):
            side = DOWN if event["src_ip"] == "10.0.0.2" else UP
            senders[self.rules[event["alert"]["signature_id"] - 1]].append(side)
        return {each: sorted(sides) for each, sides in senders.items()}


def assert_matches(frames, expected, **options):
    seen = Seen(frames, *expected, **options)
    unexpected = {each: found for each, found in seen.matches.items() if found != expected[each]}
    assert not unexpected, unexpected
    return seen


def each_over(transport, port, dialogues):
    """One flow for each dialogue."""
    numbered = enumerate(dialogues, 40000)
    return [frame for own, dialogue in numbered for frame in transport(dialogue, port, own)]

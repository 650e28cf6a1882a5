"""EVE's protocol and flow records, cut down to the fields by which two engines are compared."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

FIELDS = {
    "http": ("hostname", "url", "status", "http_user_agent", "http_method"),
    "dns": ("type", "id", "rrname", "rrtype", "rcode"),
    "tls": ("sni", "subject", "issuerdn", "fingerprint", "version"),
    "ssh": (
        "client.proto_version",
        "client.software_version",
        "server.proto_version",
        "server.software_version",
    ),
    "quic": ("version", "sni"),
    "flow": ("pkts_toserver", "pkts_toclient"),
}


class Record(NamedTuple):
    kind: str
    ends: str
    values: tuple[object, ...]

    def __str__(self) -> str:
        named = zip(FIELDS[self.kind], self.values, strict=True)
        return f"{self.kind} {self.ends} " + " ".join(f"{k}={v}" for k, v in named if v is not None)


def _field(record: Any, name: str) -> object:
    for step in name.split("."):
        record = (record or {}).get(step)
    return record


def records_of(events: Iterable[Mapping[str, Any]]) -> Counter[Record]:
    ends = ("src_ip", "src_port", "dest_ip", "dest_port")
    return Counter(
        Record(
            kind,
            " ".join(str(event.get(end, "-")) for end in ends),
            tuple(_field(event[kind], name) for name in FIELDS[kind]),
        )
        for event in events
        if (kind := event["event_type"]) in FIELDS
    )

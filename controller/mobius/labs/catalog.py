"""The labs. Each has the hosts h1 and h2 on ports 1 and 2, and its files under files/NAME."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Lab:
    summary: str
    things_to_try: tuple[tuple[str, ...], ...]  # what each shows, and then its commands
    programs: tuple[str, ...] = ()  # that must be installed
    servers: Mapping[int, str] = field(default_factory=lambda: {80: "python3 web.py"})  # on h2
    workers: tuple[int, ...] = ()  # ports
    sensors: tuple[int, ...] = ()
    uses_run: bool = False  # where its switch is the embedded one, with Mobius's own P4
    is_exercise: bool = False  # it runs the student's own P4


LABS = {
    "chains": Lab(
        "A chain of policies inline: one request passes, one is dropped, and an edit swaps them.",
        (
            ("A request passes two policies.", "h1 curl -sS 10.0.0.2/admin"),
            (
                "The switch drops this one.",
                "h1 curl -sS -m 3 10.0.0.2/etc/passwd",
                "mobius ctl policy list",
            ),
            (
                "Change the pattern while the switch runs, and try both again.",
                "mobius ctl policy replace attacks pattern /admin match drop",
            ),
        ),
        programs=("curl",),
    ),
    "streams": Lab(
        "A signature that is cut across TCP segments, and caught.",
        (
            (
                "Cut a signature in two, and watch the flow's registers.",
                "h1 python3 split.py --watch h2 /etc/pa sswd",
                "alerts 1",
            ),
            (
                "Give each byte a segment.",
                "h1 python3 split.py h2 / e t c / p a s s w d",
                "alerts 2",
            ),
            (
                "The switch drops the segment that completes this one.",
                "h1 python3 split.py --watch h2 /cmd. exe",
                "mobius ctl stats",
            ),
        ),
    ),
    "steering": Lab(
        "An iperf3 elephant among mice, over three slow workers.",
        (
            ("Mice spread by their hash.", "h1 python3 mice.py h2 60", "mobius ctl cores"),
            (
                "An elephant overloads its core, is found, and is moved.",
                "h1 python3 mice.py h2 60 & iperf3 -c h2 -n 2M; wait",
                "mobius ctl flows",
                "mobius ctl cores",
            ),
            ("Take a core out of service.", "mobius ctl drain 256"),
        ),
        programs=("iperf3",),
        servers={80: "python3 web.py", 5201: "iperf3 --server"},
        workers=(256, 257, 258),
    ),
    "cluster": Lab(
        "Two Suricata processes behind the switch, which shares out flows and sheds TLS.",
        (
            (
                "Each flow goes to one of the sensors.",
                "h1 for p in {4001..4006}; do curl -sS --local-port $p 10.0.0.2/etc/passwd; done",
                "alerts 6",
            ),
            (
                "A sensor sees the TLS handshake, and is spared the rest.",
                "h1 curl -sSk -o /dev/null --resolve shady.example:443:10.0.0.2 https://shady.example/large",
                "alerts 7",
                "mobius ctl stats",
            ),
            ("Take a sensor out of service.", "mobius ctl drain 3", "mobius ctl cores"),
        ),
        programs=("curl", "openssl", "suricata"),
        servers={80: "python3 web.py", 443: "python3 web.py --tls"},
        sensors=(3, 4),
    ),
    "sensor": Lab(
        "`mobius run` inline: rules on HTTP, and a TLS flow that is released after its handshake.",
        (
            (
                "A rule sees the URI as the server does, decoded.",
                "h1 curl -sS 10.0.0.2/etc/pa%73swd",
                "alerts 1",
            ),
            (
                "A rule drops by a header.",
                "h1 curl -sS -m 2 -A sqlmap 10.0.0.2/",
                "mobius ctl rules",
            ),
            (
                "The host reads a TLS handshake, and leaves the rest to the switch.",
                "h1 curl -sSk -o /dev/null --resolve shady.example:443:10.0.0.2 https://shady.example/large",
                "alerts 3",
                "mobius ctl stats",
            ),
        ),
        programs=("curl", "openssl"),
        servers={80: "python3 web.py", 443: "python3 web.py --tls"},
        uses_run=True,
    ),
    "policy": Lab(
        "Write a new kind of policy in P4: a limit on each source's SYNs.",
        (
            (
                "Three connections are let through.",
                "h1 for n in 1 2 3; do curl -sS 10.0.0.2/$n; done",
            ),
            (
                "Your policy drops the fourth one's SYN.",
                "h1 curl -sS -m 2 10.0.0.2/4",
                "mobius ctl policy list",
            ),
            (
                "A change of policy starts the counts afresh.",
                "sh sed -i 's/most: 3/most: 1/' policy.yaml",
                "mobius ctl reload",
                "h1 curl -sS 10.0.0.2/5",
            ),
        ),
        programs=("curl",),
        is_exercise=True,
    ),
}

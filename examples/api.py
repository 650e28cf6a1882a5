"""The paper's set_init and set_memory, on a switch of this program's own."""

from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

import mobius
from mobius import DROP, OUT, Match, NthPacket, Patterns

policy = mobius.Policy()
policy.set_init(Match(protocol="udp", destination_port=53), 1, name="dns")
policy.set_memory(1, Patterns(["version.bind"], nocase=True), next_match=2, next_mismatch=OUT)
policy.set_memory(2, NthPacket(2), next_match=DROP, next_mismatch=OUT)  # tolerate one probe

link = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
query = link / IP(src="192.0.2.1", dst="192.0.2.53") / UDP(dport=53)

with mobius.start() as switch:  # or mobius.connect()
    switch.install(policy)
    for outcome in switch.send(
        query / name for name in ("example", "VERSION.BIND", "version.bind")
    ):
        print(f"passes: {outcome.passes}, out port: {outcome.out_port}, dropped: {outcome.dropped}")
    print(switch.branches())

"""A million concurrent connections with a signature late in each, on default settings."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench import _stream_traffic as traffic
from mobius._shared.output import say

CONNECTIONS, MOST_MEMORY = 10**6, 2 * 10**9
_RULES = """
alert tcp any any -> any any (flow:established,to_server; content:"PURPLE-OTTER"; sid:1;)
alert tcp any any -> any any (flow:established,to_server; content:"GREEN-HERON"; sid:2;)
"""
_SEGMENTS = [b"hello " * 30, b"a PURPLE-OTTER, whole", b"and a GREEN-", b"HERON in two"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        capture, rules = Path(folder, "capture"), Path(folder, "rules")
        traffic.uploads(_SEGMENTS, CONNECTIONS).write(capture)
        rules.write_text(_RULES)
        files = ["-r", str(capture), "-S", str(rules), "-l", folder]
        scan = subprocess.Popen([sys.executable, "-m", "mobius", "scan", *files])
        _, scan.returncode, used = os.wait4(scan.pid, 0)
        with Path(folder, "fast.log").open() as lines:
            clients = {(line.split()[2], line.split()[-3]) for line in lines}
    alerted, memory = Counter(rule for rule, _ in clients), used.ru_maxrss * 1024
    whole, cut = alerted["[1:1:0]"], alerted["[1:2:0]"]
    say([f"Of {CONNECTIONS:,} connections, in {memory // 10**6:,} MB:"])
    say([f"  {whole:,} alert on a whole signature, and {cut:,} on one that is cut in two"])
    if scan.returncode or (whole, cut) != (CONNECTIONS, CONNECTIONS) or memory > MOST_MEMORY:
        sys.exit("An alert is missing, or the scan took more than 2 GB")


if __name__ == "__main__":
    main()

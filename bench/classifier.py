"""The embedded switch's classifier: against a first-match scan, and without each of its tunings."""

import ctypes
import json
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from bench._corpus import corpus
from mobius._shared.batch import unpack
from mobius._shared.output import columns, say
from mobius.cli.classify import batches
from mobius.compiler.program import Program, compile_policy
from mobius.embedded.programs import Compiled
from mobius.embedded.translate import build
from mobius.policy.classbench import Header, read_filters, read_trace
from mobius.policy.model import AclRule, Definition
from mobius.runtime import frames, offline
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.pipeline import v1model

RUNS = 21
KINDS = ("acl1", "fw1", "ipc1")
INCLUDE = Path(__file__).parents[1] / "native" / "switch" / "include"

# Each tuning, with the text of lookup.hpp that has it and the plain text that undoes it.
TUNINGS = {
    "a search loop with no branch": (
        "return node[intervals + last_at_most(node, first, count, key)];",
        """for (size_t last = first + count - 1; first < last;) {
          const size_t middle = (first + last + 1) / 2;
          if (key < node[middle]) last = middle - 1;
          else if (middle == last || key < node[middle + 1]) return node[intervals + middle];
          else first = middle + 1;
        }
        return node[intervals + first];""",
    ),
    "an indexed first level": ("if (intervals > kMostIntervalsWithoutBuckets) {", "if (false) {"),
    "a list node tested at once": (
        "if (!((~unborrowed & kSpareBits) | ((*key ^ node[0]) & node[1] & kMaskedBits)))",
        """bool holds = !((*key ^ node[0]) & node[1] & kMaskedBits);
        for (Word spare = kSpareBits; holds && spare; spare &= spare - 1) {
          asm volatile("");
          holds = unborrowed & spare & -spare;
        }
        if (holds)""",
    ),
}


def medians(runs: list[Callable[[], object]]) -> list[float]:
    """CPU seconds. The runs take turns, each after one of its own that fills the caches."""

    def seconds(run: Callable[[], object]) -> float:
        run()
        start = time.thread_time()
        run()
        return time.thread_time() - start

    times = [[seconds(run) for run in runs] for _ in range(RUNS)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def packed(rule: AclRule) -> bytes:
    match = rule.condition
    (addresses,), (test,) = match.address_pairs(), match.transport_tests()
    words = (x for p in addresses for x in (p.value >> 96, -1 << 32 - p.length & 0xFFFFFFFF))
    return struct.pack("4I6H", *words, *test.source_ports, *test.destination_ports, *test.protocol)


class Set:
    """A ClassBench set and its trace."""

    def __init__(self, name: str, library: ctypes.CDLL) -> None:
        rules = read_filters(corpus(f"classbench/{name}"))
        self.headers: list[Header] = list(read_trace(corpus(f"classbench/{name}_trace")))
        self.program: Program = compile_policy(Definition(acl=rules), profile=offline.PROFILE)
        self._batches = list(batches(self.headers))
        self._answers = (ctypes.c_uint32 * len(self.headers))()
        headers = (struct.pack("IIHHI", *map(int, header)) for header in self.headers)
        arguments = b"".join(map(packed, rules)), len(rules), b"".join(headers), len(self.headers)
        self.scan: Callable[[], object] = lambda: library.classify(*arguments, self._answers)
        self.scan()

    def without_rules(self) -> Callable[[], object]:
        """All else that the program does for a packet: parsing, the verdict and the report."""
        connection = InProcess()
        Controller(connection).install(compile_policy(Definition(), profile=offline.PROFILE))
        return lambda: [connection.exchange(batch) for batch in self._batches]

    def switch(self, compiled: Compiled | None = None) -> Callable[[], object]:
        connection = InProcess()
        if compiled:
            with mock.patch("mobius.embedded.switch.compile_program", return_value=compiled):
                connection.set_pipeline(v1model())
        Controller(connection).install(self.program)

        def run() -> list[bytes]:
            return [connection.exchange(batch) for batch in self._batches]

        rules = [frames.Report.read(each.frame).rule for batch in run() for each in unpack(batch)]
        if rules != list(self._answers):
            sys.exit("the switch and the scan disagree")
        return run


def less_tuned(folder: Path) -> Iterator[Compiled]:
    """The program with none of the tunings, then with the first, and so on up to all but one."""
    for kept in range(len(TUNINGS)):
        include = shutil.copytree(INCLUDE, folder / f"include{kept}")
        text = (include / "lookup.hpp").read_text()
        for tuned, plain in list(TUNINGS.values())[kept:]:
            if text.count(tuned) != 1:
                sys.exit(f"lookup.hpp no longer has {tuned!r}")
            text = text.replace(tuned, plain)
        (include / "lookup.hpp").write_text(text)
        made = folder / f"program{kept}"
        build.build(v1model().device_config, include, made)
        yield Compiled(made / build.LIBRARY, json.loads((made / build.MANIFEST).read_text()))


def main() -> None:
    corpus("classbench")
    rates: list[tuple[str, ...]] = [("set", "scan", "whole program", "its classifier", "10K / 1K")]
    gains = [["speed with", "no tuning", *(f"and {name}" for name in TUNINGS)]]
    with tempfile.TemporaryDirectory() as scratch:
        peer = Path(scratch, "first_match.so")
        source = Path(__file__).with_name("first_match.cpp")
        subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", peer], check=True)
        library, variants = ctypes.CDLL(str(peer)), list(less_tuned(Path(scratch)))
        for kind in KINDS:
            small, large = Set(f"{kind}_1K", library), Set(f"{kind}_10K", library)
            runs = [small.switch(), large.scan, large.without_rules()]
            runs += [*map(large.switch, variants), large.switch()]
            few, scan, rest, *switches = medians(runs)
            whole, ns = switches[-1], 1e9 / len(large.headers)
            growth = whole / len(large.headers) / (few / len(small.headers))
            times = (f"{t * ns:,.0f} ns, {scan / t:.1f}x" for t in (whole, whole - rest))
            rates.append((f"{kind}_10K", f"{scan * ns:,.0f} ns", *times, f"{growth:.2f}"))
            gains.append([f"{kind}_10K", *(f"{switches[0] / each:.2f}" for each in switches)])
    say(["CPU time for a header, and the switch's rate against the scan's:"])
    say(columns(rates))
    say(columns(list(zip(*gains, strict=True))))


if __name__ == "__main__":
    main()

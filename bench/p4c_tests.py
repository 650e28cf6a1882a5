"""p4c's v1model packet tests on the embedded switch: P4C_SOURCE=TREE python -m bench.p4c_tests

They are the .stf files of testdata/p4_16_samples. With names as arguments, it runs only those.
"""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from mobius._shared.batch import Record, pack, unpack
from mobius._shared.messages import p4i, p4r
from mobius.embedded import EmbeddedSwitch, StatusError
from mobius.embedded.status import encode

COMPILED = Path(__file__).parents[1] / "build" / "p4c_tests"
ADD = re.compile(r"add\s+(\S+)\s+(?:(\d+)\s+)?(.*?)\s*(\S+)\((.*)\)")


def named(items: Iterable[Any], name: str) -> Any:
    """A test gives any dotted end of a name, and writes a stack's [0] as $0."""
    name = re.sub(r"\$(\d+)", r"[\1]", name)
    (item,) = (x for x in items if f".{getattr(x, 'preamble', x).name}".endswith(f".{name}"))
    return item


def table_entry(p4info: p4i.P4Info, line: str) -> p4r.TableEntry:
    parts = ADD.fullmatch(line)
    assert parts, line
    table_name, priority, key, action_name, arguments = parts.groups()
    table = named(p4info.tables, table_name)
    entry = p4r.TableEntry(table_id=table.preamble.id)
    for name, text in (item.split(":") for item in key.split()):
        field, value = named(table.match_fields, name), encode(int(text.replace("*", "0"), 0))
        match = entry.match.add(field_id=field.id)
        if field.match_type == field.TERNARY:
            unknown = int(re.sub(r"[^*]", "0", text).replace("*", "f"), 16)
            match.ternary.value = value
            match.ternary.mask = encode((1 << field.bitwidth) - 1 & ~unknown)
            entry.priority = 1 + int(priority or 0)
        elif field.match_type == field.LPM:
            match.lpm.value, match.lpm.prefix_len = value, field.bitwidth - 4 * text.count("*")
        else:
            match.exact.value = value
    allowed = {ref.id for ref in table.action_refs}
    action = named((a for a in p4info.actions if a.preamble.id in allowed), action_name)
    entry.action.action.action_id = action.preamble.id
    for name, text in re.findall(r"(\w+):\s*(\w+)", arguments):
        number = named(action.params, name).id
        entry.action.action.params.add(param_id=number, value=encode(int(text, 0)))
    return entry


class Script:
    """Carries out one .stf file."""

    def __init__(self, p4info: p4i.P4Info, program: bytes) -> None:
        self._p4info, self._switch = p4info, EmbeddedSwitch()
        self._switch.set_pipeline(p4info, program)
        self._nodes: list[list[p4r.Replica]] = []
        self._groups: dict[int, list[p4r.Replica]] = {}
        self.expected: dict[int, list[str]] = defaultdict(list)
        self.sent: dict[int, list[str]] = defaultdict(list)

    def _write(self, kind: str, **entity: Any) -> None:
        request = p4r.WriteRequest()
        request.updates.add(type=kind, entity=entity)
        self._switch.write(request)

    def _write_group(self, kind: str, number: int) -> None:
        group = {"multicast_group_id": number, "replicas": self._groups[number]}
        self._write(kind, packet_replication_engine_entry={"multicast_group_entry": group})

    def obey(self, line: str) -> None:
        match line.lower().split():
            case [] | ["wait"]:
                pass
            case ["packet", port, *digits]:
                frame = Record(int(port), bytes.fromhex("".join(digits)))
                for record in unpack(self._switch.process(pack([frame]))):
                    self.sent[record.port].append(record.frame.hex())
            case ["expect", port, *digits]:
                self.expected[int(port)].append("".join(digits).replace("*", "."))
            case ["add", *_]:
                self._write("INSERT", table_entry=table_entry(self._p4info, line))
            case ["mirroring_add", number, port]:
                session = {"session_id": int(number), "replicas": [{"egress_port": int(port)}]}
                self._write(
                    "INSERT", packet_replication_engine_entry={"clone_session_entry": session}
                )
            case ["mc_mgrp_create", number]:
                self._groups[int(number)] = []
                self._write_group("INSERT", int(number))
            case ["mc_node_create", instance, *ports]:
                node = [p4r.Replica(egress_port=int(p), instance=int(instance)) for p in ports]
                self._nodes.append(node)
            case ["mc_node_associate", number, handle]:
                self._groups[int(number)] += self._nodes[int(handle)]
                self._write_group("MODIFY", int(number))
            case _:
                raise ValueError(f"unknown command: {line}")

    def faults(self) -> list[str]:
        """As p4c judges: a frame may go on past what is expected, unless that ends in $."""
        return [
            f"port {port} expects {self.expected[port]}, and got {self.sent[port]}"
            for port in sorted({*self.expected, *self.sent})
            if len(self.expected[port]) != len(self.sent[port])
            or not all(map(re.match, self.expected[port], self.sent[port]))
        ]


def run(source: Path) -> tuple[str, str]:
    program, info = (COMPILED / f"{source.stem}.{kind}" for kind in ("json", "txtpb"))
    if not program.exists():
        command = ["p4c-bm2-ss", str(source), "-o", str(program), "--p4runtime-files", str(info)]
        if subprocess.run(command, capture_output=True).returncode:
            program.unlink(missing_ok=True)
            return "not compiled", "p4c refuses it"
    try:
        script = Script(text_format.Parse(info.read_text(), p4i.P4Info()), program.read_bytes())
        for line in source.with_suffix(".stf").read_text().splitlines():
            script.obey(line.partition("#")[0].strip())
    except StatusError as error:
        return "refused", error.message
    return ("wrong", faults[0]) if (faults := script.faults()) else ("passed", "")


def main() -> None:
    if not (tree := os.environ.get("P4C_SOURCE")):
        return print("Skipped: set P4C_SOURCE to a checkout of p4c.")
    COMPILED.mkdir(parents=True, exist_ok=True)
    outcomes: Counter[str] = Counter()
    for test in sorted(Path(tree, "testdata", "p4_16_samples").glob("*.stf")):
        source = test.with_suffix(".p4")
        is_wanted = source.exists() and test.stem in (sys.argv[1:] or [test.stem])
        if is_wanted and "v1model.p4" in source.read_text():
            outcome, detail = run(source)
            outcomes[outcome] += 1
            if detail:
                print(f"{test.stem}: {outcome}: {detail}")
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    sys.exit(bool(outcomes["wrong"] or not outcomes))


if __name__ == "__main__":
    main()

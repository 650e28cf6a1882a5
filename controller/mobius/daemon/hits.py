"""Hit counters that outlast changes. The switch starts each bank's counters from zero."""

from collections import Counter
from typing import Any

from mobius.daemon.plan import Plan
from mobius.runtime.controller import Controller
from mobius.runtime.counters import branch_cells, rule_cells

Hits = Counter[tuple[str, str]]
"""By a rule's key and `packets` or `bytes`, or a policy's name and `matched` or `mismatched`."""


def read_hits(controller: Controller, plan: Plan, bank: int) -> Hits:
    program, total = plan.deployment.program, Hits()
    counts = controller.counters.read("rule_hits", rule_cells(bank, len(program.acl)))
    for key, count in zip(plan.rule_keys, counts[1:], strict=True):
        total[key, "packets"] += count.packets
        total[key, "bytes"] += count.bytes

    memory = plan.deployment.definition.memory
    owners = {number: part.owner for number, part in program.passes.items() if part.owner}
    counts = controller.counters.read("branches", branch_cells(bank, list(owners)))
    pairs = zip(counts[::2], counts[1::2], strict=True)
    for (number, owner), (matched, mismatched) in zip(owners.items(), pairs, strict=True):
        name = memory[owner].name
        total[name, "matched"] += matched.packets
        # A policy that was cut into parts goes on to the next part when one does not match.
        total[name, "mismatched"] += mismatched.packets if number == owner else -matched.packets
    return total


def still_listed(total: Hits, plan: Plan) -> Hits:
    listed = {*plan.rule_keys, *plan.document.value["policies"]}
    return Hits({key: count for key, count in total.items() if key[0] in listed})


def list_rules(plan: Plan, total: Hits) -> list[dict[str, Any]]:
    unclaimed = total.copy()  # of two equal rules, the first has all the hits
    return [
        {
            "number": index + 1,
            "rule": rule,
            "origin": _origin(plan, "acl", index),
            "packets": unclaimed.pop((plan.rule_keys[index], "packets"), 0),
            "bytes": unclaimed.pop((plan.rule_keys[index], "bytes"), 0),
        }
        for index, rule in enumerate(plan.document.value["acl"])
    ]


def list_policies(plan: Plan, total: Hits) -> list[dict[str, Any]]:
    return [
        {
            "name": cell.name,
            "id": number,
            "policy": plan.document.value["policies"][cell.name],
            "origin": _origin(plan, "policies", cell.name),
            "matched": total[cell.name, "matched"],
            "mismatched": total[cell.name, "mismatched"],
        }
        for number, cell in plan.deployment.definition.memory.items()
    ]


def _origin(plan: Plan, *path: str | int) -> str:
    location = plan.document.locate(path)
    return str(location) if location.line else location.file

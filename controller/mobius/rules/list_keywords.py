"""Keywords that look a value or an address up in a list."""

from functools import partial
from pathlib import Path

from mobius.errors import MobiusError
from mobius.rules.comparisons import comparison
from mobius.rules.datasets import KINDS, name_in_log_folder
from mobius.rules.draft import Draft, Keyword
from mobius.rules.model import Dataset, Lookup
from mobius.rules.reputation import MAX_SCORE
from mobius.rules.syntax import (
    U16,
    NotEvaluatedError,
    arguments,
    named_arguments,
    negation,
    one_of,
    shown,
)

_TYPES = [kind for kind in KINDS if kind != "sha1"] + ["ipv6"]
_SIZING = {"memcap", "hashsize"}  # these size Suricata's tables, and change no verdict


def _file(draft: Draft, name: str) -> Path:
    found = draft.lists.datasets.find(name, draft.folder)
    if not found:
        raise MobiusError(f"there is no file {shown(name)} beside the rule's")
    return found


def _declared(draft: Draft, name: str, rest: list[str], allowed: set[str]) -> Dataset:
    if not draft.is_sticky:
        raise MobiusError("needs a sticky buffer before it")
    words = named_arguments(",".join(rest), set(), {"type", *allowed, *_SIZING}) if rest else {}
    datasets = draft.lists.datasets
    if "type" not in words:
        if name not in datasets.by_name:
            raise MobiusError(f"{shown(name)} needs a type, here or in suricata.yaml")
        words["type"] = datasets.by_name[name].kind
    if "state" in words and words.keys() & {"load", "save"}:
        raise MobiusError("state does not mix with load and save")
    kind = one_of(words["type"], *_TYPES).replace("ipv6", "ip")
    saved = words.get("state", words.get("save"))
    saved = None if saved is None else name_in_log_folder(saved)
    dataset = datasets.declare(name, kind, _file(draft, words["load"]) if "load" in words else None)
    if saved:
        dataset.saved_as, dataset.is_restored = saved, "state" in words
    return dataset


def _dataset(draft: Draft, value: str) -> None:
    command, *rest = arguments(value)
    command = one_of(command, "isset", "isnotset", "set", "unset")
    if not rest or not rest[0]:
        raise MobiusError(f"expected {command},NAME")
    dataset = _declared(draft, rest[0], rest[1:], {"load", "save", "state"})
    dataset.changes |= command in ("set", "unset")
    draft.add(Lookup(dataset, command))


def _datarep(draft: Draft, value: str) -> None:
    name, *rest = arguments(value)
    if len(rest) < 2:
        raise MobiusError("expected NAME,OPERATOR,VALUE")
    passing = comparison(one_of(rest[0], "<", ">", "==")[0] + rest[1], U16)
    draft.add(Lookup(_declared(draft, name, rest[2:], {"load"}), "reputation", passing))


def _file_hash(kind: str, draft: Draft, value: str) -> None:
    negated, name = negation(value)
    path = _file(draft, name.strip('"'))
    dataset = draft.lists.datasets.declare(f"{kind} hashes in {path}", kind, path)
    test = Lookup(dataset, "isnotset" if negated else "isset")
    draft.tests_of(f"file.{kind}", alone=True).append(test)


def _iprep(draft: Draft, value: str) -> None:
    parts = arguments(value)
    if len(parts) != 4:
        raise MobiusError("expected SIDE,CATEGORY,OPERATOR,SCORE")
    side = one_of(parts[0], "src", "dst", "any", "both")
    scores = comparison(one_of(parts[2], "<", ">", "=", "<=", ">=", "!=") + parts[3], MAX_SCORE)
    if not draft.lists.reputation:
        raise NotEvaluatedError("iprep, with no reputation-categories-file in a suricata.yaml")
    draft.reputations.append((side, draft.lists.reputation.addresses(parts[1], scores)))


WITH_VALUE: dict[str, Keyword] = {
    "dataset": _dataset,
    "datarep": _datarep,
    "iprep": _iprep,
    **{f"file{kind}": partial(_file_hash, kind) for kind in ("md5", "sha1", "sha256")},
}

"""The words of `mobius ctl`: keys of the policy file, each followed by its value."""

import os
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

Item = dict[str, Any]

_ADDRESSING = ("source", "destination", "protocol", "source_port", "destination_port")
_HEADERS = (*_ADDRESSING, "tcp_flags")
_FURTHER = ("icmp_type", "ingress_port", "egress_port", "vlan", "state", "ipv6_extensions")
_ACTIONS = ("action", "policy", "service", "plugin")
_PLUGIN, _FILE = "plugin:", "file:"

RULE_KEYS = ("name", *_HEADERS, *_FURTHER, *_ACTIONS, "priority", "log")
POLICY_KEYS = ("pattern", "hex", "nocase", *_HEADERS, "nth_packet", "match", "mismatch", "id")
PLUGIN_KEYS = ("use", "id", "next", "option")
_REPEATED = ("pattern", "hex", "next", "option")


def checked(word: str) -> str:
    """Bytes that are not UTF-8 can stand in an argument, but not in a policy."""
    try:
        word.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{os.fsencode(word)!r} is not UTF-8".removeprefix("b")) from None
    return word


def _pairs(words: Sequence[str], keys: Collection[str]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    remaining = iter(words)
    for word in remaining:
        key = word.replace("-", "_")
        if key not in keys:
            raise ValueError(f"{word!r} is not one of {', '.join(keys)}")
        if key not in _REPEATED and key in dict(pairs):
            raise ValueError(f"{key} is given twice")
        if (value := next(remaining, None)) is None:
            raise ValueError(f"{key} needs a value")
        pairs.append((key, checked(value)))
    return pairs


def rule(words: Sequence[str]) -> Item:
    item: Item = dict(_pairs(words, RULE_KEYS))
    for end in item.keys() & {"source", "destination"}:
        sign, is_list, name = item[end].partition(_FILE)
        if is_list and sign in ("", "!"):  # the daemon has another working folder
            item[end] = {"file": str(Path(name).absolute())} | ({"negate": "true"} if sign else {})
    if not item.keys() & _ACTIONS:
        raise ValueError(
            "say what becomes of its packets: give an action, policy, service or plugin"
        )
    return item


def policy(words: Sequence[str]) -> Item:
    item: Item = {}
    for key, value in _pairs(words, POLICY_KEYS):
        if key in ("pattern", "hex"):
            item.setdefault("patterns", []).append({"hex": value} if key == "hex" else value)
        elif key in _HEADERS:
            item.setdefault("headers", {})[key] = value
        elif key in ("match", "mismatch") and value.startswith(_PLUGIN):
            item[key] = {"plugin": value.removeprefix(_PLUGIN)}
        else:
            item[key] = value
    return item


def plugin(name: str, words: Sequence[str]) -> Item:
    item: Item = {"use": checked(name)}
    for key, value in _pairs(words, PLUGIN_KEYS):
        if key == "next":
            item.setdefault("next", []).append(value)
        elif key == "option":
            option, equals, text = value.partition("=")
            if not equals:
                raise ValueError(f"the option {value!r} is not NAME=VALUE")
            item.setdefault("options", {})[option] = text
        else:
            item[key] = value
    if item["use"].rpartition(":")[0].endswith(".py"):  # the daemon has another working folder
        item["use"] = str(Path(item["use"]).absolute())
    return item


def end(text: str) -> tuple[str, int]:
    address, _, port = text.rpartition(":")
    if not address or not port.isdecimal() or (":" in address and not address.startswith("[")):
        raise ValueError(f"{text!r} is not ADDRESS:PORT, or [ADDRESS]:PORT for IPv6")
    return address.strip("[]"), int(port)


def flow(protocol: str, source: str, destination: str) -> Item:
    item: Item = {"protocol": protocol.lower()}
    for side, text in (("source", source), ("destination", destination)):
        item[side], item[f"{side}_port"] = end(text)
    return item


def endpoint(address: str, port: int | None) -> str:
    if port is None:
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def spell(item: Item) -> str:
    """A rule or a policy, in the words that would add it."""
    return shlex.join(word for pair in _spelled(item) for word in pair)


def _spelled(item: Item) -> Iterator[tuple[str, str]]:
    for key, value in item.items():
        values = value if isinstance(value, list) else [value]
        if key in ("patterns", "headers"):
            for each in values:
                yield from _spelled(each if isinstance(each, dict) else {"text": each})
        elif key == "custom":
            arguments = (f"{name}={each}" for name, each in value.items() if name != "action")
            yield key, " ".join([value["action"], *arguments])
        elif isinstance(value, dict) and "file" in value:
            is_negated = value.get("negate", "").lower() in ("true", "yes")
            yield key, "!" * is_negated + _FILE + value["file"]
        elif isinstance(value, dict):
            yield key, _PLUGIN + value["plugin"]
        else:
            yield "pattern" if key == "text" else key, ",".join(values)

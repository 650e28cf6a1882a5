"""Tells a firewall's format by its content."""

import json
from pathlib import Path

from mobius.errors import Location, MobiusError
from mobius.firewalls import aws, cisco, cisco_config, iptables, nftables
from mobius.firewalls.model import Firewall, Options

MAX_BYTES = 64 << 20


def read_firewall(path: Path, options: Options) -> Firewall:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise MobiusError(f"{path}: a firewall's file may be at most {MAX_BYTES >> 20} MB")
    if b"\0" in data:
        raise MobiusError(f"{path}: not UTF-8 text")
    text = "\n".join(line.decode("utf-8-sig", "replace") for line in data.splitlines())
    if text.lstrip().startswith("{"):
        return _read_json(str(path), text, options)
    if iptables.SIGN.search(text):
        return iptables.read(str(path), text, options)
    if cisco_config.SIGN.search(text):
        return cisco.read(str(path), text, options)
    if nftables.TEXT_SIGN.search(text):
        raise MobiusError(f"{path}: this is nft's text; import the output of `nft -j list ruleset`")
    raise _unknown(str(path))


def _read_json(file: str, text: str, options: Options) -> Firewall:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise MobiusError(f"JSON: {error.msg}", Location(file, error.lineno)) from None
    except (RecursionError, ValueError):
        raise MobiusError(f"{file}: the JSON is nested too deep, or has a huge number") from None
    if "nftables" not in document and not document.keys() & aws.KEYS:
        raise _unknown(file)
    read, tool = (nftables.read, "nft") if "nftables" in document else (aws.read, "aws")
    try:
        return read(file, document, options)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise MobiusError(f"{file}: this is not as `{tool}` prints it: {fault}") from None


def _unknown(file: str) -> MobiusError:
    return MobiusError(
        f"{file}: not the output of iptables-save or `nft -j list ruleset`, a Cisco access list, "
        "or AWS's JSON for security groups or network ACLs"
    )

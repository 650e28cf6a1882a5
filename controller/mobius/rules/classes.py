"""Class types: the standard ones, and those of a classification.config."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from mobius.errors import Location, MobiusError
from mobius.rules.model import Rule
from mobius.rules.source import BadLineError, logical_lines
from mobius.rules.syntax import arguments, integer, readable, shown


class Class(NamedTuple):
    description: str
    priority: int


# Dashboards filter on these exact category names.
DEFAULT_CLASSES = {
    "attempted-admin": Class("Attempted Administrator Privilege Gain", 1),
    "attempted-dos": Class("Attempted Denial of Service", 2),
    "attempted-recon": Class("Attempted Information Leak", 2),
    "attempted-user": Class("Attempted User Privilege Gain", 1),
    "bad-unknown": Class("Potentially Bad Traffic", 2),
    "coin-mining": Class("Crypto Currency Mining Activity Detected", 2),
    "command-and-control": Class("Malware Command and Control Activity Detected", 1),
    "credential-theft": Class("Successful Credential Theft Detected", 1),
    "default-login-attempt": Class("Attempt to login by a default username and password", 2),
    "denial-of-service": Class("Detection of a Denial of Service Attack", 2),
    "domain-c2": Class("Domain Observed Used for C2 Detected", 1),
    "exploit-kit": Class("Exploit Kit Activity Detected", 1),
    "external-ip-check": Class("Device Retrieving External IP Address Detected", 2),
    "icmp-event": Class("Generic ICMP event", 3),
    "inappropriate-content": Class("Inappropriate Content was Detected", 1),
    "misc-activity": Class("Misc activity", 3),
    "misc-attack": Class("Misc Attack", 2),
    "network-scan": Class("Detection of a Network Scan", 3),
    "non-standard-protocol": Class("Detection of a non-standard protocol or event", 2),
    "not-suspicious": Class("Not Suspicious Traffic", 3),
    "policy-violation": Class("Potential Corporate Privacy Violation", 1),
    "protocol-command-decode": Class("Generic Protocol Command Decode", 3),
    "pup-activity": Class("Possibly Unwanted Program Detected", 2),
    "rpc-portmap-decode": Class("Decode of an RPC Query", 2),
    "shellcode-detect": Class("Executable code was detected", 1),
    "social-engineering": Class("Possible Social Engineering Attempted", 2),
    "string-detect": Class("A suspicious string was detected", 3),
    "successful-admin": Class("Successful Administrator Privilege Gain", 1),
    "successful-dos": Class("Denial of Service", 2),
    "successful-recon-largescale": Class("Large Scale Information Leak", 2),
    "successful-recon-limited": Class("Information Leak", 2),
    "successful-user": Class("Successful User Privilege Gain", 1),
    "suspicious-filename-detect": Class("A suspicious filename was detected", 2),
    "suspicious-login": Class("An attempted login using a suspicious username was detected", 2),
    "system-call-detect": Class("A system call was detected", 2),
    "targeted-activity": Class("Targeted Malicious Activity was Detected", 1),
    "tcp-connection": Class("A TCP connection was detected", 4),
    "trojan-activity": Class("A Network Trojan was detected", 1),
    "unknown": Class("Unknown Traffic", 3),
    "unsuccessful-user": Class("Unsuccessful User Privilege Gain", 1),
    "unusual-client-port-connection": Class("A client was using an unusual port", 2),
    "web-application-activity": Class("access to a potentially vulnerable web application", 2),
    "web-application-attack": Class("Web Application Attack", 1),
}
UNKNOWN_CLASS = Class("Unknown Classtype", 3)


def read_classes(paths: Iterable[Path]) -> tuple[dict[str, Class], list[MobiusError]]:
    """The files' class types on top of the standard ones, and the bad lines. The first wins."""
    classes: dict[str, Class] = {}
    errors: list[MobiusError] = []
    for path in paths:
        for location, line in logical_lines(path):
            try:
                classes.setdefault(*_class(line))
            except MobiusError as error:
                errors.append(BadLineError(error.message, location))
    return DEFAULT_CLASSES | classes, errors


def _class(line: str) -> tuple[str, Class]:
    directive, _, value = readable(line).partition(":")
    parts = arguments(value)
    if directive.split() != ["config", "classification"] or len(parts) < 3:
        raise MobiusError("expected 'config classification: NAME,DESCRIPTION,PRIORITY'")
    priority = integer(parts[-1].partition("#")[0], 0, 255)
    return parts[0].lower(), Class(", ".join(parts[1:-1]), priority)


def classify(rules: Iterable[Rule], classes: Mapping[str, Class]) -> list[MobiusError]:
    """Give rules their category and priority. Returns warnings."""
    unknown: dict[str, Location] = {}
    for rule in rules:
        found = classes.get(rule.classtype, UNKNOWN_CLASS)
        if rule.classtype:
            rule.category = found.description
            if found is UNKNOWN_CLASS:
                unknown.setdefault(rule.classtype, rule.location)
        if rule.priority is None:
            rule.priority = found.priority
    return [MobiusError(f"unknown classtype {shown(name)}", at) for name, at in unknown.items()]

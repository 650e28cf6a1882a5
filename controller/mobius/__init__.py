"""Mobius sorts traffic for intrusion sensors with a P4 switch.

The names here, and those of `mobius.plugin` and `mobius.streams`, are public, as is the pytest
plugin `mobius.testing`. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mobius.daemon.client import connect
    from mobius.errors import MobiusError
    from mobius.policy.file import load_policy
    from mobius.policy.match import Match
    from mobius.policy.model import DROP, OUT, SHUNT, Custom, NthPacket, Patterns, Policy, ToPlugin
    from mobius.runtime.remote import Tls
    from mobius.runtime.switch import Outcome, Switch, start

__all__ = [
    "DROP",
    "OUT",
    "SHUNT",
    "Custom",
    "Match",
    "MobiusError",
    "NthPacket",
    "Outcome",
    "Patterns",
    "Policy",
    "Switch",
    "Tls",
    "ToPlugin",
    "connect",
    "load_policy",
    "start",
]

# Imported on first use, so that a worker or a short command does not pay for gRPC.
_MODULES = (
    "errors",
    "policy.match",
    "policy.model",
    "policy.file",
    "runtime.switch",
    "daemon.client",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if hasattr(found := import_module(f"mobius.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'mobius' has no attribute '{name}'")

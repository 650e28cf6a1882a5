"""A general v1model switch that runs BMv2 JSON as native code."""

from mobius.embedded.status import BatchError, StatusError, WriteError
from mobius.embedded.switch import EmbeddedSwitch

__all__ = ["BatchError", "EmbeddedSwitch", "StatusError", "WriteError"]

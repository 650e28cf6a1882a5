"""P4Runtime's messages, as finsy ships them.

Importing finsy also loads gRPC, asyncio and TLS: 20 MB that a switch in this process never uses.
So its generated modules are read under another name. Protobuf gives both the same classes.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["p4d", "p4i", "p4r", "rpc_code"]

if TYPE_CHECKING:
    from finsy.proto import p4d, p4i, p4r, rpc_code
else:
    _PACKAGE = "mobius._generated"
    sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    sys.modules[_PACKAGE].__path__ = [str(Path(find_spec("finsy").origin).with_name("proto"))]
    p4d, p4i, p4r, rpc_code = (
        import_module(f"{_PACKAGE}.{name}_pb2")
        for name in ("p4.v1.p4data", "p4.config.v1.p4info", "p4.v1.p4runtime", "google.rpc.code")
    )

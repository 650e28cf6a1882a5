"""A live switch behind a gRPC server."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc

from mobius._shared.sockets import has_listener
from mobius.embedded.arbitration import MOST_CLIENTS
from mobius.embedded.service import Service
from mobius.embedded.switch import EmbeddedSwitch
from mobius.errors import MobiusError

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second switch would silently share the address
    ("grpc.max_receive_message_length", 256 << 20),
)


@dataclass(frozen=True)
class Tls:
    """PEM texts. With `client_authority`, a client needs a certificate that it has signed."""

    key: bytes
    certificate: bytes
    client_authority: bytes | None = None


class Server:
    """Serves from the moment it is made. `interfaces` maps port numbers to Linux interfaces."""

    def __init__(
        self,
        switch: EmbeddedSwitch,
        address: str,
        *,
        interfaces: dict[int, str] | None = None,
        program: bytes | None = None,
        tls: Tls | None = None,
        pcaps: Path | None = None,
    ) -> None:
        self._service = Service(switch, interfaces or {}, program, pcaps)
        self.follow = self._service.follow
        # A stream holds a thread for as long as it lasts.
        threads = ThreadPoolExecutor(2 * MOST_CLIENTS)
        self._server = grpc.server(threads, [self._service.handler()], options=_OPTIONS)
        usual_mask = os.umask(0o177)  # whoever can open a Unix socket controls the switch
        try:
            # gRPC would take the path from a switch that runs.
            if address.startswith("unix:") and has_listener(Path(address.removeprefix("unix:"))):
                raise RuntimeError(address)
            self.port = self._listen(address, tls)
        except RuntimeError as error:
            self._service.stop()
            causes = "it is in use or is no address" + (", or a PEM file is bad" if tls else "")
            raise MobiusError(f"cannot listen on {address}: {causes}") from error
        finally:
            os.umask(usual_mask)
        self._server.start()

    def _listen(self, address: str, tls: Tls | None) -> int:
        if not tls:
            return int(self._server.add_insecure_port(address))
        credentials = grpc.ssl_server_credentials(
            [(tls.key, tls.certificate)], tls.client_authority, tls.client_authority is not None
        )
        return int(self._server.add_secure_port(address, credentials))

    def stop(self) -> dict[str, int]:
        """Gives the counts of what was lost other than by the program's choice."""
        self._server.stop(grace=None).wait()
        return self._service.stop()

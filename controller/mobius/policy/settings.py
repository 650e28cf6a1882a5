"""The parts of a policy that are plain settings."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WrapValidator,
    model_validator,
)

from mobius.errors import MobiusError
from mobius.pipeline import constants

DataPort = Annotated[int, Field(ge=0, lt=constants.FIRST_HOST_PORT)]
CorePort = Annotated[int, Field(ge=0, lt=constants.LOOP_PORT)]
Mac = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}$")]
Seconds = Annotated[float, Field(gt=0, le=10**9)]


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _entry_by_entry(value: Any, validate: Callable[[Any], Any]) -> Any:
    if not isinstance(value, dict):
        return validate(value)
    return {k: v for entry in value.items() for k, v in validate(dict([entry])).items()}


# These stop at the first fault of a list and of a mapping. Anchors can make millions of faults.
FAIL_FAST = Field(fail_fast=True)
ENTRY_BY_ENTRY = WrapValidator(_entry_by_entry)


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Ports(Model):
    """Where `out` leads."""

    pairs: Annotated[tuple[tuple[DataPort, DataPort], ...], FAIL_FAST] = ((1, 2),)
    static: dict[Mac, DataPort] = {}

    @model_validator(mode="after")
    def _one_partner_each(self) -> Self:
        ports = [port for pair in self.pairs for port in set(pair)]
        if len(ports) != len(set(ports)):
            raise ValueError("a port is in two pairs")
        if len(self.routes()) != len(self.static):
            raise ValueError("a MAC address is listed twice")
        return self

    def partners(self) -> dict[int, int]:
        return {port: other for a, b in self.pairs for port, other in ((a, b), (b, a))}

    def routes(self) -> dict[int, int]:
        return {int(m.replace(":", "").replace("-", ""), 16): p for m, p in self.static.items()}


class Core(Model):
    """A port, or a queue on one. `cpu` is the controller."""

    port: CorePort | Literal["cpu"]
    queue: Annotated[int, Field(ge=0, le=7)] = 0

    @property
    def number(self) -> int:
        return constants.CPU_PORT if self.port == "cpu" else self.port

    @property
    def id(self) -> int:
        """What the switch calls it, in every policy."""
        return self.number << 3 | self.queue

    @classmethod
    def from_id(cls, id: int) -> Self:
        port, queue = divmod(id, 8)
        return cls(port="cpu" if port == constants.CPU_PORT else port, queue=queue)

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(cpu|[0-9]{1,3})(?::([0-7]))?", text.strip())
        if not found or (found[1] != "cpu" and int(found[1]) >= constants.LOOP_PORT):
            raise MobiusError(
                f"'{text}' is not a core: write cpu, a port under {constants.LOOP_PORT}, "
                "or PORT:QUEUE with a queue from 0 to 7"
            )
        return cls(port="cpu" if found[1] == "cpu" else int(found[1]), queue=int(found[2] or 0))

    def __str__(self) -> str:
        return f"{self.port}:{self.queue}" if self.queue else str(self.port)


def _as_core(value: Any) -> Any:
    if not isinstance(value, str):
        return {"port": value} if isinstance(value, int) else value
    try:
        return Core.parse(value)
    except MobiusError as error:
        raise ValueError(error.message) from None


_CoreInput = Core | CorePort | Annotated[str, Field(pattern=r"^(cpu|[0-9]+)(:[0-7])?$")]


class Service(Model):
    """Cores that do one job: Mobius workers or, on ports under 256, stock sensors."""

    cores: Annotated[
        tuple[Annotated[Core, BeforeValidator(_as_core, json_schema_input_type=_CoreInput)], ...],
        FAIL_FAST,
        BeforeValidator(as_list),
    ] = (Core(port="cpu"),)
    mode: Literal["mirror", "flagged"] = "mirror"
    key: Literal["flow", "addresses"] = "flow"
    stateful: bool = True
    safe: bool = True
    threshold: Annotated[int, Field(ge=1, le=10**6)] = 64
    shunt_elephants: bool = False
    sample: Annotated[int, Field(ge=1, le=10**6)] = 1
    rate: Annotated[float, Field(ge=1, le=10**8)] | None = None
    share: bool = True
    idle: Seconds = 5

    @property
    def sensor(self) -> bool:
        return any(core.number < constants.FIRST_HOST_PORT for core in self.cores)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.cores) > constants.SERVICE_CORES:
            raise ValueError(f"a service has at most {constants.SERVICE_CORES} cores")
        for core in self.cores:
            if self.cores.count(core) > 1:
                raise ValueError(f"the core {core} is listed twice")
        if self.sensor and any(core.number >= constants.FIRST_HOST_PORT for core in self.cores):
            raise ValueError("a service has sensors (ports under 256) or workers, not both")
        if self.rate and not self.sensor:
            raise ValueError("`rate` is for sensors; workers report their own progress")
        if self.shunt_elephants and not self.stateful:
            raise ValueError("`shunt_elephants` is for a stateful service; others move them")
        if self.sensor and not self.rate and (self.shunt_elephants or not self.stateful):
            raise ValueError("sensors report no progress, so acting on elephants needs `rate`")
        return self


class PluginUse(Model):
    """A node of the plugin graph."""

    use: str
    id: Annotated[int, Field(ge=1, le=65535)] | None = None
    options: dict[str, Any] = {}
    next: Annotated[tuple[str, ...], FAIL_FAST, BeforeValidator(as_list)] = ()


class Hardware(Model):
    """A device whose idle clock cycles set the pass budget."""

    clock_mhz: Annotated[float, Field(gt=0, le=10**6)]
    chunk_bits: Annotated[int, Field(gt=0, le=10**6)]
    gbps: Annotated[float, Field(ge=0.001, le=10**6)]

    @property
    def passes(self) -> int:
        return min(255, math.floor(self.clock_mhz * self.chunk_bits / (self.gbps * 1000)))


class Timeouts(Model):
    """Seconds of silence after which the switch forgets a flow."""

    open: Seconds = 600
    other: Seconds = 30
    established: Seconds | None = None  # of TCP, for the ACL's `state`; unless set, as `open`


class Shedding(Model):
    """What the cores are spared. Unless it is set, ciphertext is kept from the rules alone."""

    tls: bool | None = None
    ssh: bool | None = None
    quic: bool | None = None
    after_bytes: Annotated[int, Field(ge=1, lt=2**48)] | None = None


class Settings(Model):
    ports: Ports = Ports()
    services: Annotated[dict[str, Service], Field(max_length=constants.SERVICES)] = {}
    plugins: Annotated[dict[str, PluginUse], ENTRY_BY_ENTRY] = {}
    plugin: str | None = None
    inline: bool = False
    uncertain: Literal["forward", "drop"] = "forward"
    fail: Literal["open", "closed"] | None = None
    passes: Annotated[int, Field(ge=1, le=255)] | Hardware | None = None
    capacity: Annotated[int, Field(ge=1)] | None = None
    timeouts: Timeouts = Timeouts()
    shed: Shedding = Shedding()

    @model_validator(mode="after")
    def _cores_are_not_wire(self) -> Self:
        wire = {*self.ports.partners(), *self.ports.static.values()}
        for name, service in self.services.items():
            for core in service.cores:
                if core.number in wire:
                    raise ValueError(f"port {core.number} is a core of '{name}' and in `ports`")
        return self

"""A switch, for programs that use Mobius as a library. See docs/api.md."""

import itertools
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Literal, Self, SupportsBytes

from mobius._shared.batch import Record, pack, unpack
from mobius._shared.messages import p4r
from mobius.compiler.deployment import prepare
from mobius.compiler.profile import V1MODEL, Profile
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.model import Policy
from mobius.runtime import frames, offline
from mobius.runtime.controller import Controller
from mobius.runtime.counters import Branches, Count, Counters
from mobius.runtime.flow_state import FlowState, read_flows
from mobius.runtime.listing import Listing, TableEntry
from mobius.runtime.pipeline import Pipeline
from mobius.runtime.remote import Remote, Tls

_DROPPED, _UNCERTAIN = frames.names("DROPPED_"), frames.names("UNCERTAIN_")


@dataclass(frozen=True)
class Outcome:
    """What the switch decided for one frame."""

    out_port: int | None  # None if it is not forwarded
    dropped: str | None  # the reason
    uncertain: str | None  # the reason
    flagged: bool  # a signature may match
    to_host: bool
    rule: int  # of the classifier, from 1; 0 for none
    policy: int  # the last ID visited; 0 for none
    passes: int


class Switch:
    """Made by `connect` or `start`. Use it from one thread at a time."""

    def __init__(self, controller: Controller, profile: Profile, resources: ExitStack) -> None:
        self._controller = controller
        self._profile = profile
        self._resources = resources
        self._numbers = itertools.count(1)
        self._started_ns = time.monotonic_ns()

    def install(self, policy: Policy) -> None:
        """Replace the running policy in one step. If this raises, the old one still runs."""
        deployment = prepare(policy._definition, self._profile)
        if deployment.rules.errors:
            raise deployment.rules.errors[0]
        self._controller.install(deployment.program)

    def send(self, packets: Iterable[SupportsBytes], *, port: int = 1) -> list[Outcome]:
        """Run Ethernet frames as if they came in on `port`. None of them reaches a wire."""
        if not 0 <= port < constants.FIRST_HOST_PORT:
            raise MobiusError(f"the port {port} is not from 0 to {constants.FIRST_HOST_PORT - 1}")
        if self._controller.program is None:
            raise MobiusError("no policy has been installed")
        now = time.monotonic_ns() - self._started_ns
        sent = (
            frames.from_host(
                constants.OP_PACKET, bytes(p), port=port, time_ns=now, number=next(self._numbers)
            )
            for p in packets
        )
        batch = pack(Record(constants.CPU_PORT, frame) for frame in sent)
        answers = unpack(self._controller.connection.exchange(batch))
        return [_outcome(frames.Report.read(answer.frame)) for answer in answers]

    def counters(self) -> Counters:
        return self._controller.counters.totals()

    def rule_hits(self) -> dict[str, Count]:
        """Since the last change, by each classifier rule's name, or else its file and line."""
        hits = self._controller.rule_hits()[1:]
        assert self._controller.program
        labels = (rule.label for rule in self._controller.program.acl)
        return by_label(zip(labels, hits, strict=True))

    def branches(self) -> dict[int, Branches]:
        """Since the last change, how many packets matched each policy ID and how many did not."""
        return self._controller.branches()

    def tables(self) -> dict[str, int]:
        """How many entries each table has for the running policy, by its P4 name."""
        return self._listing().counts()

    def table(self, name: str) -> list[TableEntry]:
        return self._listing().entries(name)

    def flow(
        self, one: frames.End, other: frames.End, *, vlans: Sequence[int] = ()
    ) -> list[FlowState]:
        """The flow table's entries for the flows between these two, each an address and a port."""
        connection = self._running().connection
        # Only frames from `send` reach a switch of the program's own, and they bring their time.
        now = time.monotonic_ns() - self._started_ns if self._profile is offline.PROFILE else 0
        return read_flows(connection, one, other, vlans, now)

    def _listing(self) -> Listing:
        return Listing(self._running().connection, self._controller.pipeline.p4info)

    def _running(self) -> Controller:
        if self._controller.connection.cookie() != self._controller.pipeline.cookie:
            raise MobiusError("the switch does not run this version's program")
        return self._controller

    def close(self) -> None:
        """A switch that was connected to goes on forwarding. One that was started stops."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def by_label(hits: Iterable[tuple[str, Count]]) -> dict[str, Count]:
    totals: dict[str, Count] = {}
    for label, count in hits:
        before = totals.get(label, Count())  # a loop makes many rules on one line
        totals[label] = Count(before.packets + count.packets, before.bytes + count.bytes)
    return totals


class _Reader(Remote):
    """It stands in no election, so it never takes a switch from a daemon that restarts."""

    def _claim(self) -> None:
        self._settled.set()

    def write(self, request: p4r.WriteRequest) -> None:
        raise self._error("another controller is primary")

    def set_pipeline(self, pipeline: Pipeline) -> None:
        raise self._error("another controller is primary")


def reach(
    address: str, device_id: int, election_id: int | None, tls: Tls | None, timeout: float
) -> Switch:
    """With no election ID, a switch that has a primary controller is only read."""
    try:
        chosen = 1 if election_id is None else election_id
        remote = Remote(address, device_id=device_id, election_id=chosen, tls=tls, timeout=timeout)
    except MobiusError as refusal:  # perhaps because the primary has the same ID
        if election_id is not None:
            raise
        remote = _reader(address, device_id, tls, refusal)
    else:
        if election_id is None and not remote.primary.is_set():
            remote.close()
            remote = _Reader(address, device_id=device_id, tls=tls)
    resources = ExitStack()
    resources.enter_context(closing(remote))
    return Switch(Controller(remote), V1MODEL, resources)


def _reader(address: str, device_id: int, tls: Tls | None, refusal: MobiusError) -> Remote:
    with ExitStack() as stack, suppress(MobiusError):
        reader = stack.enter_context(closing(_Reader(address, device_id=device_id, tls=tls)))
        reader.cookie()
        stack.pop_all()
        return reader
    raise refusal


def start(target: Literal["embedded", "bmv2"] = "embedded") -> Switch:
    """A switch of this program's own, with no ports."""
    if target not in ("embedded", "bmv2"):
        raise MobiusError(f"the target '{target}' is neither embedded nor bmv2")
    resources = ExitStack()
    controller = resources.enter_context(offline.offline_switch(target))
    return Switch(controller, offline.PROFILE, resources)


def _outcome(report: frames.Report) -> Outcome:
    return Outcome(
        out_port=report.out_port if report.flags & constants.FLAG_FORWARDED else None,
        dropped=_DROPPED.get(report.dropped),
        uncertain=_UNCERTAIN.get(report.uncertain),
        flagged=bool(report.flags & constants.FLAG_FLAGGED),
        to_host=bool(report.flags & constants.FLAG_TO_CORE),
        rule=report.rule,
        policy=report.policy,
        passes=report.passes,
    )

"""A switch, for programs that use Mobius as a library. See docs/api.md."""

import itertools
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Literal, Self, SupportsBytes

from mobius._shared.batch import Record, pack, unpack
from mobius._shared.sockets import local_switch
from mobius.compiler.deployment import prepare
from mobius.compiler.profile import V1MODEL, Profile
from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy.model import Policy
from mobius.runtime import frames, offline
from mobius.runtime.controller import Controller
from mobius.runtime.counters import Branches, Count, Counters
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
        totals: dict[str, Count] = {}
        for rule, count in zip(self._controller.program.acl, hits, strict=True):
            before = totals.get(rule.label, Count())  # a loop makes many rules on one line
            totals[rule.label] = Count(before.packets + count.packets, before.bytes + count.bytes)
        return totals

    def branches(self) -> dict[int, Branches]:
        """Since the last change, how many packets matched each policy ID and how many did not."""
        return self._controller.branches()

    def close(self) -> None:
        """A switch that was connected to goes on forwarding. One that was started stops."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str | None = None,
    *,
    device_id: int = 1,
    election_id: int = 1,
    tls: Tls | None = None,
    timeout: float = 10,
) -> Switch:
    """Control a running BMv2 or `mobius switch`, whose CPU port must be 510.

    With no address, it is this user's `mobius switch` if one runs, or else 127.0.0.1:9559.
    """
    address = address or local_switch()
    remote = Remote(address, device_id=device_id, election_id=election_id, tls=tls, timeout=timeout)
    resources = ExitStack()
    resources.enter_context(closing(remote))
    return Switch(Controller(remote), V1MODEL, resources)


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

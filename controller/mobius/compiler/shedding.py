"""Who is spared which ciphertext."""

from typing import NamedTuple

from mobius.pipeline import constants
from mobius.policy.settings import Shedding


class ShedReasons(NamedTuple):
    """The first three have a bit for each SHED_ reason."""

    sheds: int  # what the switch sheds by its own reading of a handshake
    releases: int  # what the rules' parsers may release
    spares: int  # and of that, what no plugin needs either
    sheds_for_workers: bool  # and not for sensors alone


def shed_reasons(shed: Shedding, has_rules: bool, has_plugins: bool) -> ShedReasons:
    choices = {
        constants.SHED_TLS: shed.tls,
        constants.SHED_SSH: shed.ssh,
        constants.SHED_QUIC: shed.quic,
    }
    asked = sum(1 << reason for reason, choice in choices.items() if choice)
    allowed = sum(1 << reason for reason, choice in choices.items() if choice is not False)
    return ShedReasons(
        sheds=asked,
        releases=allowed if has_rules else 0,
        spares=asked if has_plugins else allowed,
        # A parser knows better when a handshake is over, but it speaks only for the rules.
        sheds_for_workers=has_plugins or not has_rules,
    )

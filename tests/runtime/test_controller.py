"""A change is made whole or not at all."""

import socket
from dataclasses import replace

import pytest

import mobius
from mobius import MobiusError, Switch
from mobius.compiler.deployment import prepare
from mobius.runtime import offline
from mobius.runtime.connection import InProcess
from mobius.runtime.controller import Controller
from mobius.runtime.launch import SwitchProcess
from support.policies import dropping, udp


class Failing(InProcess):
    """Applies half of one write, and then fails."""

    writes_left = None

    def write(self, request):
        if self.writes_left == 0:
            del request.updates[len(request.updates) // 2 :]
            super().write(request)
            raise MobiusError("cut off")
        if self.writes_left:
            self.writes_left -= 1
        super().write(request)


def dropped(switch):
    words = [b"old", b"new", b"stale"]
    return [w for w, seen in zip(words, switch.send(map(udp, words)), strict=True) if seen.dropped]


def on(connection):
    return Switch(Controller(connection), offline.PROFILE, None)


@pytest.mark.parametrize("restarted", [False, True])
def test_a_failure_at_any_write_leaves_the_old_policy_and_can_be_repaired(restarted):
    connection, failures = Failing(), 0
    while True:
        switch = on(connection)
        switch.install(dropping(["stale"]))
        switch.install(dropping(["old"]))
        connection.writes_left = failures
        try:
            switch.install(dropping(["new"]))
        except MobiusError:
            failures += 1
        else:
            break
        connection.writes_left = None
        assert dropped(switch) == [b"old"]
        switch = on(connection) if restarted else switch
        switch.install(dropping(["new"]))
        assert dropped(switch) == [b"new"]
    assert failures >= 3


def test_a_policy_that_does_not_fit_is_refused_before_any_write():
    small = replace(offline.PROFILE, capacities={**offline.PROFILE.capacities, "lanes": 2})
    switch = Switch(Controller(InProcess()), small, None)
    switch.install(dropping(["old"]))
    with pytest.raises(MobiusError, match="needs 3 entries in lanes, which holds 2"):
        switch.install(dropping(["new", "b", "c"]))
    assert dropped(switch) == [b"old"]


def test_a_new_controller_writes_nothing_to_a_switch_that_has_its_policy():
    connection, program = Failing(), prepare(dropping(["old"])._definition).program
    assert Controller(connection).install(program)
    connection.writes_left = 0
    assert not Controller(connection).install(program)


def test_a_switch_keeps_its_policy_after_its_controller_leaves():
    with SwitchProcess("embedded") as process:
        with mobius.connect(process.address, timeout=120) as switch:
            switch.install(dropping(["old"]))
            assert dropped(switch) == [b"old"]
        with mobius.connect(process.address, timeout=120, election_id=2) as switch:
            switch.install(dropping(["old"]))
            assert switch.branches()[1] == (1, 2)


def test_a_switch_that_does_not_answer_is_named():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(MobiusError, match=f"^{address}: no P4Runtime server answers$"):
            mobius.connect(address, timeout=0.2)

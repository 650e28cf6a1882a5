"""The daemon's totals over a worker that is killed."""

import os
import signal
from contextlib import closing

from bench._live import Serve, datagram, private_links, switch_on, tap, until
from support.live import events
from support.rules import rule


def test_they_survive_its_restart_and_count_it_once(mininet, folder):
    (folder / "rules").write_text(rule('content:"attack";', "alert udp any any -> any any"))
    (folder / "p.yaml").write_text("version: 1\nservices: {workers: {cores: 256}}")
    words = ["-c", folder / "p.yaml", "-S", folder / "rules", "--worker=256@far256"]
    with (
        private_links([1, 2, 256]),
        switch_on([1, 2, 256]) as switch,
        closing(Serve(folder, [*words, "--switch", switch.address])) as daemon,
        tap(1) as wire,
    ):
        daemon.wait()
        wire.send(datagram(b"attack"))
        until(lambda: daemon.ask("stats")["detect"]["alert"] == 1)
        os.kill(daemon.ask("stats")["workers"][0]["pid"], signal.SIGKILL)
        until(lambda: daemon.ask("stats")["workers"][0]["restarts"])
        daemon.wait()
        wire.send(datagram(b"attack", client=2))
        until(lambda: len(events(daemon)) == 2)
        assert daemon.stop() == 0
    assert events(daemon, "stats")[-1]["stats"]["detect"] == {"alert": 2}

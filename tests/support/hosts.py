"""A live host with no switch: tests give it reports, and read its answers."""

from mobius._shared.batch import unpack
from mobius.host.host import Host, open_log, start_all
from mobius.host.plugins import Starter
from support.host_traffic import from_host
from support.rules import logged


class LiveHost(Host):
    """`events` gets what is logged."""

    def __init__(self, folder, specs, events, *, timeout=5):
        starter = Starter(folder, timeout)
        super().__init__(open_log(folder), starter)
        self.arrange(start_all(specs, starter))
        self.folder, self.events = folder, events

    def _noting_events(self, frames):
        self.events[:] = logged(self.folder)
        return frames

    def feed(self, batch):
        return self._noting_events(self.worker.feed(batch))

    def tick(self, time_ns):
        return self._noting_events(self.worker.tick(time_ns))

    def finish(self):
        return self._noting_events(self.worker.finish())


def answers(batch):
    return [(fields["op"], fields["number"]) for fields in map(from_host, unpack(batch))]

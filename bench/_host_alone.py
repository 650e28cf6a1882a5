"""The host's share of a scan, as if a hardware switch had done the rest."""

import tempfile
import time
from pathlib import Path

from mobius._shared.batch import unpack
from mobius.compiler.deployment import prepare
from mobius.host.capture import Capture
from mobius.host.host import Host, open_log, start_all
from mobius.host.plugins import Starter
from mobius.host.scan import scanning
from mobius.pipeline import constants
from mobius.policy.model import Definition, RuleSources
from mobius.runtime import offline


class HostAlone:
    """Records what the embedded switch gives its core, and then gives a fresh worker only that."""

    def __init__(self, capture: Path, rules: Path) -> None:
        self._deployment = prepare(Definition(rules=RuleSources((rules,))), offline.PROFILE)
        with (
            tempfile.TemporaryDirectory() as folder,
            scanning(Capture(capture), self._deployment, "embedded", Path(folder), None) as scan,
        ):
            scan.host.merger.keep_reports(constants.FLAG_TO_CORE, None)
            self._batches = [scan.host.merger.take_reports() for _ in scan.replay.run()]
        self.bytes = sum(len(record.frame) for batch in self._batches for record in unpack(batch))

    def run(self) -> tuple[float, int]:
        """CPU seconds, and alerts."""
        with tempfile.TemporaryDirectory() as folder:
            starter, log = Starter(Path(folder)), open_log(Path(folder))
            host = Host(log, starter)
            host.arrange(start_all(self._deployment.plugin_specs(), starter))
            start = time.process_time()
            for batch in self._batches:
                host.worker.feed(batch)
            host.worker.finish()
            return time.process_time() - start, log.alerts()

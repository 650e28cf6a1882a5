"""Mininet's prompt, with two more commands. It also takes its commands from a pipe."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from mininet.cli import CLI
from mininet.log import setLogLevel

from mobius._shared.output import say

_ALERT_SECONDS = 30


class Prompt(CLI):  # type: ignore[misc]
    def run(self) -> None:
        setLogLevel("output")
        try:
            if self.isatty():
                self._converse()
            else:
                for line in map(str.strip, sys.stdin):
                    say([self.prompt + line])
                    if self.onecmd(self.precmd(line)):
                        break
        finally:
            setLogLevel("warning")

    def _converse(self) -> None:
        try:
            self.cmdloop()
        except KeyboardInterrupt:
            say([""])

    def onecmd(self, line: str) -> Any:
        """Ctrl-C ends a command that is running, and only otherwise the lab."""
        try:
            return super().onecmd(line)
        except KeyboardInterrupt:
            say([""])
            return False

    def waitForNode(self, node: Any) -> None:
        if self.isatty():
            super().waitForNode(node)
            subprocess.run(["stty", "sane"])  # Mininet leaves it reading single characters
        else:  # or the node would be given the next commands as its input
            say(node.waitOutput().expandtabs().splitlines())

    def do_mobius(self, line: str) -> None:
        """Run the mobius command. For example: mobius ctl stats"""
        self.do_sh(f"mobius {line}")

    def do_alerts(self, line: str) -> None:
        """Show every alert so far. `alerts N` first waits a while for there to be N."""
        wanted = int(line) if line.isdecimal() else 0
        deadline = time.monotonic() + _ALERT_SECONDS
        while len(alerts := _alerts()) < wanted and time.monotonic() < deadline:
            time.sleep(0.1)
        say(alerts or ["no alerts"])


def _alerts() -> list[str]:
    return [
        f"{log.parent.name or 'mobius'}: {line.partition('  ')[2].replace('[**] ', '')}"
        for log in sorted(Path().glob("**/fast.log"))
        for line in log.read_text(errors="replace").split("\n")[:-1]
    ]

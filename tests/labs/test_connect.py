"""`mobius.connect()` finds a lab's switch with no address."""

import subprocess
import sys

PROGRAM = "import mobius; print('lanes:', len(mobius.connect().table('lane0.patterns')) > 0)"


def test_a_program_in_a_lab_reads_its_switch(mininet):
    script = "".join(f'{place} python3 -c "{PROGRAM}"\n' for place in ("sh", "h1"))
    lab = [sys.executable, "-m", "mobius", "lab", "streams"]
    assert subprocess.check_output(lab, input=script, text=True).count("lanes: True") == 2

"""The table in which a machine's worker processes count thresholds."""

import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def test_it_is_bounded_and_outlasts_a_process_that_stops_or_dies_in_it(tmp_path):
    program, native = tmp_path / "table", HERE.parents[1] / "native"
    subprocess.run(
        ["c++", "-std=c++20", f"-I{native}", HERE / "shared_table.cpp", "-o", program], check=True
    )
    said = subprocess.run([program], capture_output=True, text=True, check=True, timeout=120).stdout
    assert said.splitlines() == [
        "bounded 63 937 1000",  # the newest are kept, and one that stays in use
        "shared 41000",
        "stopped 1",
        "killed 41001",
        f"whole {50 * 64}",
    ]

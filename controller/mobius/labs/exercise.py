"""The copy of the P4 in which a student writes a new kind of policy."""

import re
import shutil
from pathlib import Path

from mobius.runtime.changed_p4 import copy_sources

GAP = "v1model/syn_limit.p4"
_FILES = Path(__file__).parent / "files" / "policy" / "exercise"

# What the new kind adds to policy.p4, each before the first match of a pattern.
_ADDITIONS = {
    r"control RunPolicy\b": '#include "syn_limit.p4"\n\n',
    r'@name\("\.policy_memory"\) table': """bit<32> most_syns = 0;
    @name(".syn_limit") action syn_limit(bit<32> most, next_t on_match, next_t on_mismatch) {
        branch(on_match, on_mismatch);
        most_syns = most;
    }
    """,
    r"test_headers;": "syn_limit; ",
    r"test_headers: \{": """syn_limit: {
                    LimitSyns.apply(meta.outer, meta.carried.epoch, most_syns, meta.search.matched);
                }
                """,
}


def copy_exercise(folder: Path) -> None:
    copy_sources(folder)
    policy = folder / "v1model/policy.p4"
    text = policy.read_text()
    for pattern, addition in _ADDITIONS.items():
        place = re.search(pattern, text)
        assert place, f"policy.p4 has no {pattern}"
        text = text[: place.start()] + addition + text[place.start() :]
    policy.write_text(text)
    for file in _FILES.glob("*.*"):
        shutil.copyfile(file, folder / (GAP if file.suffix == ".p4" else file.name))

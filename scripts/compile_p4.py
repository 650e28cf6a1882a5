"""`make p4`: compiles the v1model program into the package, so that users need no p4c."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ROOT / "p4src"
PIPELINE = ROOT / "controller/mobius/pipeline"
_SOURCE_KEYS = ("source_info", "program")
_HEADER_FILES = ("shared/host_headers.p4", "v1model/spared.p4", "v1model/flow_state.p4")
_NUMBERS = {8: "B", 16: "H", 32: "I", 64: "Q"}
_HEADER = """\
_{struct} = struct.Struct("{layout}")


class {name}(NamedTuple):
{fields}    frame: bytes = b""  # what follows the header

    @classmethod
    def read(cls, data: bytes) -> Self:
        return cls._make((*_{struct}.unpack_from(data), data[_{struct}.size :]))

    def pack(self) -> bytes:
        return _{struct}.pack(*self[:-1]) + self.frame
"""


def source_hash(architecture: str) -> str:
    digest = hashlib.sha256()
    for folder in ("shared", architecture):
        for path in sorted((SOURCES / folder).glob("*.p4")):
            digest.update(f"{folder}/{path.name}\0{path.read_text()}\0".encode())
    return digest.hexdigest() + "\n"


def constants_module(source: str = "shared/constants.p4", writer: str = "make p4") -> str:
    text = (SOURCES / source).read_text()
    lines = [
        f"{name} = {value}\n" for name, value in re.findall(r"^#define (\w+) +(\w+)", text, re.M)
    ]
    return f'"""Written by `{writer}` from p4src/{source}."""\n\n' + "".join(lines)


def headers_module() -> str:
    """A named tuple for each header. Fields narrower than a byte share that of the last of them."""
    text = re.sub(r"//.*", "", "".join((SOURCES / name).read_text() for name in _HEADER_FILES))
    parts = ['"""Written by `make p4` from the host\'s headers in p4src/."""\n']
    parts.append("import struct\nfrom typing import NamedTuple, Self\n")
    for name, body in re.findall(r"header (\w+)_t \{(.*?)\}", text, re.S):
        layout, fields, bits = "!", "", 0
        for width, field in re.findall(r"bit<(\d+)> +(\w+);", body):
            if (bits := bits + int(width)) % 8 == 0:
                layout += _NUMBERS.get(bits, f"{bits // 8}s")
                fields += f"    {field}: " + ("int = 0\n" if bits in _NUMBERS else 'bytes = b""\n')
                bits = 0
        title = name.title().replace("_", "")
        parts.append(_HEADER.format(name=title, struct=name.upper(), layout=layout, fields=fields))
    return "\n".join(parts[:2]) + "\n" + "\n\n".join(parts[2:])


def compile_v1model() -> dict[str, str]:
    """The package's files, by name."""
    with tempfile.TemporaryDirectory() as scratch:
        program, p4info = Path(scratch, "v1model.json"), Path(scratch, "v1model.txtpb")
        command = ["p4c-bm2-ss", "--Werror", "mobius.p4", "-o", str(program)]
        subprocess.run(
            [*command, "--p4runtime-files", str(p4info)], cwd=SOURCES / "v1model", check=True
        )
        stripped = json.loads(program.read_text(), object_hook=_without_sources)
        return {
            program.name: json.dumps(stripped, separators=(",", ":")) + "\n",
            p4info.name: p4info.read_text(),
            "v1model.sha256": source_hash("v1model"),
            "constants.py": constants_module(),
            "host_headers.py": headers_module(),
        }


def _without_sources(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in _SOURCE_KEYS}


def main() -> None:
    if not shutil.which("p4c-bm2-ss"):
        sys.exit("p4c-bm2-ss is not on PATH; see https://github.com/p4lang/p4c#getting-started")
    try:
        files = compile_v1model()
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    for name, text in files.items():
        path = PIPELINE / name
        if not path.exists() or path.read_text() != text:  # or make would rebuild for nothing
            path.write_text(text)


if __name__ == "__main__":
    main()

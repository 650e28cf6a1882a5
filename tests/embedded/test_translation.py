import json
import re

import pytest
from finsy.proto import p4i

from mobius._shared.batch import Record, pack, unpack
from mobius.embedded import EmbeddedSwitch, StatusError
from mobius.embedded.programs import compile_program
from mobius.embedded.translate import values as v
from mobius.embedded.translate.build import translate
from mobius.embedded.translate.checks import ProgramError
from mobius.embedded.translate.reader import read_program
from mobius.embedded.translate.rounds import find_rounds
from mobius.embedded.translate.sweeps import find_sweeps
from mobius.embedded.translate.values import Variable
from mobius.embedded.translate.wires import reversed_word
from support.embedded_programs import program


def router(change):
    document = json.loads(program("router").json)
    change(document)
    return json.dumps(document).encode()


def prepend(*primitives):
    """A change that makes the ingress begin with these."""

    def change(document):
        ingress = document["pipelines"][0]
        (first,) = (each for each in ingress["tables"] if each["name"] == ingress["init_table"])
        (action,) = (each for each in document["actions"] if each["id"] == first["action_ids"][0])
        action["primitives"][:0] = [{"op": op, "parameters": rest} for op, *rest in primitives]

    return change


def test_no_name_reaches_the_code():
    source = program("calculator").json.decode()
    for name in ("Calculate", "signed_a", "wide_cells", "items", "scalars", "tbl_"):
        assert name in source
        source = source.replace(name, f'{name}\\"; $(id) \\n#error */')
    assert translate(source.encode())[0] == translate(program("calculator").json)[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(extern_instances=[{"name": "e"}]), "the extern 'e' is not"),
        (lambda d: d["calculations"][0].update(algo="xxh64"), "hash algorithm 'xxh64' is not"),
        (prepend(["shout\n"]), r"the primitive 'shout\n' is not"),
        (lambda d: d["header_types"][1]["fields"].append(["f", "8; x"]), "not '8; x'"),
        (lambda d: d["counter_arrays"][-1].update(size=2**32, is_direct=False), "all registers"),
        (lambda d: d["__meta__"].update(version=[3, 0]), "version must be from 2 to 2"),
        (lambda d: d.pop("parsers"), "not BMv2 JSON: 'parsers' is missing"),
    ],
)
def test_a_refusal_names_its_cause(change, message):
    with pytest.raises(ProgramError, match=re.escape(message)):
        translate(router(change))


@pytest.mark.parametrize("source", [b"", b"\xff", b"[]", b"[" * 100_000])
def test_what_is_no_program_is_refused(source):
    with pytest.raises(ProgramError):
        translate(source)


def test_passes_that_must_resubmit_are_compiled_apart():
    crawler = read_program(program("crawler").json)
    find_sweeps(crawler)
    find_rounds(crawler)
    guards = {turn.value: list(turn.guards.values()) for turn in crawler.rounds}
    assert {value: len(each) for value, each in guards.items()} == {0: 0, 1: 1, 2: 0}
    assert [leaf.width for leaf in guards[1][0].leaves() if isinstance(leaf, Variable)] == [32]


def test_bytes_that_are_turned_round_are_recognised():
    field = Variable(80)

    def arranged(order):
        bytes_ = (v.low_bits(v.binary(">>", v.read(field), v.const(8 * at)), 8) for at in order)
        return v.assemble(zip(bytes_, range(0, 64, 8), strict=True))

    assert reversed_word(arranged(range(8, 0, -1)), 0) == (field, 8)
    assert reversed_word(arranged(range(8)), 0) is None
    assert reversed_word(arranged([7, 6, 5, 3, 4, 2, 1, 0]), 0) is None


def test_a_compiled_program_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = compile_program(program("router").json)
    assert first.library.is_relative_to(tmp_path)
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    assert compile_program(program("router").json) == first
    with pytest.raises(StatusError, match=r"needs a C\+\+ compiler"):
        compile_program(program("calculator").json)


def run(change, record):
    switch = EmbeddedSwitch()
    switch.set_pipeline(p4i.P4Info(), router(change))
    return list(unpack(switch.process(pack([record])))), switch.losses()["looping"]


def test_time_is_the_record_s():
    copy = [
        "assign",
        {"type": "field", "value": ["ethernet", "source"]},
        {"type": "field", "value": ["standard_metadata", "ingress_global_timestamp"]},
    ]
    (record,), _ = run(prepend(copy), Record(1, bytes(16), 123_456_789))
    assert (record.port, record.time_ns) == (510, 123_456_789)
    assert int.from_bytes(record.frame[-8:-2]) == 123_456


def test_an_endless_action_is_cut():
    forever = ["_jump", {"type": "hexstr", "value": "0x0"}]
    assert run(prepend(forever), Record(1, bytes(16))) == ([], 1)

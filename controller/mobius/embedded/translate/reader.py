"""Reads p4c's BMv2 JSON into the model."""

import json

from . import values as v
from .checks import Json, ProgramError, find, number, quote, text, unsupported
from .controls import ControlReader
from .manifest import ArrayShape, DigestShape, Manifest, pack
from .model import Array, Program
from .parser import ParserReader
from .primitives import Primitives, header_of
from .symbols import Symbols


def read_program(source: bytes) -> Program:
    try:
        return _read(json.loads(source))
    except KeyError as error:
        raise ProgramError(f"it is not BMv2 JSON: {quote(error.args[0])} is missing") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ProgramError(f"it is not BMv2 JSON: {str(error)[:100]}") from error


def _field_list(symbols: Symbols, item: Json) -> list[v.Variable]:
    members = []
    for element in item["elements"]:
        member = symbols.named(*element["value"]) if element["type"] == "field" else None
        if not isinstance(member, v.Variable):
            raise unsupported("what is not metadata in the field list", item["name"])
        members.append(member)
    return members


def _shapes(arrays: dict[str, Array]) -> dict[str, ArrayShape]:
    return {
        text(name): ArrayShape(offset=a.offset, size=a.size, width=a.width, cell_bytes=a.cell_bytes)
        for name, a in arrays.items()
    }


def _read(document: Json) -> Program:
    number(document["__meta__"]["version"][0], "the format's version", 2, 2)
    if externs := document.get("extern_instances"):
        raise unsupported("the extern", externs[0]["name"])
    symbols = Symbols(document)
    primitives = Primitives(document, symbols)
    controls = ControlReader(document, symbols, primitives)

    def named(section: str, name: str) -> Json:
        return find({item["name"]: item for item in document[section]}, name, "v1model block")

    parser_reader = ParserReader(symbols, primitives, controls)
    parser, after_parser = parser_reader.read(named("parsers", "parser"))
    ingress, egress = (controls.read(named("pipelines", name)) for name in ("ingress", "egress"))
    deparser = named("deparsers", "deparser")
    if deparser.get("primitives"):
        raise unsupported("in a deparser, the primitive", deparser["primitives"][0]["op"])
    checksums = document.get("checksums", ())

    digests, digest_shapes = {}, {}
    for item in document.get("learn_lists", ()):
        elements = [symbols.bits(element) for element in item["elements"]]
        places, _ = pack([width for _, width in elements])
        list_id = number(item["id"], "a digest's ID", 1, v.ones(16))
        digest_shapes[text(item["name"])] = DigestShape(number=list_id, fields=places)
        positions = (place["position"] for place in places)
        digests[list_id] = v.assemble(zip((x for x, _ in elements), positions, strict=True))

    return Program(
        parser=parser,
        after_parser=after_parser + primitives.checksums(checksums, verify=True),
        ingress=ingress,
        egress=egress,
        before_deparser=primitives.checksums(checksums, verify=False),
        emitted=[header_of(find(symbols.instances, name, "header")) for name in deparser["order"]],
        headers=symbols.headers,
        field_lists={
            number(item["id"], "a field list's ID", 0, v.ones(16)): _field_list(symbols, item)
            for item in document.get("field_lists", ())
        },
        digests=digests,
        manifest=Manifest(
            memory_bytes=symbols.memory_bytes,
            tables=controls.tables,
            sweeps=[],
            counters=_shapes(symbols.counters),
            registers=_shapes(symbols.registers),
            meters=_shapes(symbols.meters),
            value_sets=controls.value_sets,
            digests=digest_shapes,
            messages=primitives.messages,
        ),
    )

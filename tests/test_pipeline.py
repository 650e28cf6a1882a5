import pytest

from scripts import compile_p4


def test_the_committed_program_was_compiled_from_these_sources():
    stored = (compile_p4.PIPELINE / "v1model.sha256").read_text()
    assert stored == compile_p4.source_hash("v1model"), "run `make p4`"


def test_python_has_the_p4_constants():
    stored = (compile_p4.PIPELINE / "constants.py").read_text()
    assert stored == compile_p4.constants_module(), "run `make p4`"


def test_python_has_the_p4_host_headers():
    stored = (compile_p4.PIPELINE / "host_headers.py").read_text()
    assert stored == compile_p4.headers_module(), "run `make p4`"


def test_the_committed_program_holds_no_source_text_or_path():
    for name in ("v1model.json", "v1model.txtpb"):
        text = (compile_p4.PIPELINE / name).read_text()
        assert "source_fragment" not in text
        assert ".p4" not in text.replace("p4.config", "")


@pytest.mark.timeout(900)
def test_p4c_compiles_it_without_warnings_to_the_committed_tables(p4c):
    p4info = compile_p4.compile_v1model()["v1model.txtpb"]
    assert p4info == (compile_p4.PIPELINE / "v1model.txtpb").read_text()

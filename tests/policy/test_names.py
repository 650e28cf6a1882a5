import pytest

from mobius.policy.names import folder_name


@pytest.mark.parametrize("name", ["../x", "..", "/tmp/x", "//x", "a/../../x", "./..", "a\0b"])
def test_a_name_does_not_lead_out_of_the_log_folder(tmp_path, name):
    assert (tmp_path / folder_name(name)).resolve().parent == tmp_path.resolve()


@pytest.mark.parametrize("name", ["capture", "dmz/web", "v1..2", "caf\u00e9 100%"])
def test_another_name_is_its_own_folder(name):
    assert folder_name(name) == name

import pytest

from streamer.errors import InputError
from streamer.kafka.settings import gather_properties

PREFIX = "STREAMER_EXAMPLE_"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "client.properties"


def test_a_file_may_hold_comments_spaces_and_equals_signs_in_values(file):
    file.write_text("# a comment\n! another\n\n  sasl.username = ada \r\nsasl.password=a=b#c==\nclient.rack=\n")
    assert gather_properties(file, PREFIX) == {"sasl.username": "ada", "sasl.password": "a=b#c==", "client.rack": ""}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_by_any_editor_is_read(file, encoding):
    file.write_text("client.id=année", encoding=encoding)
    assert gather_properties(str(file), PREFIX) == {"client.id": "année"}


def test_variables_override_the_file_and_a_mapping_overrides_both(file, monkeypatch):
    file.write_text("a=file\nb.c=file\nd=file\nempty=file")
    for name, value in {"CONFIG": str(file), "B_C": "variable", "D": "variable", "EMPTY": ""}.items():
        monkeypatch.setenv(PREFIX + name, value)
    assert gather_properties({"d": 1}, PREFIX) == {"a": "file", "b.c": "variable", "d": 1, "empty": "file"}


def test_a_given_file_replaces_the_one_that_the_variable_names(file, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}CONFIG", str(file.with_name("absent")))
    file.write_text("a=given")
    assert gather_properties(file, PREFIX) == {"a": "given"}


def test_a_bad_line_is_named_by_number_and_not_quoted(file):
    file.write_text("sasl.username=ada\nsasl.password swordfish\n")
    with pytest.raises(InputError, match=r"client\.properties, line 2: write each setting as name=value") as failure:
        gather_properties(file, PREFIX)
    assert "swordfish" not in str(failure.value)


def test_an_absent_file_is_named(file):
    with pytest.raises(InputError, match=r"Cannot read the settings in .*client\.properties: No such file"):
        gather_properties(file, PREFIX)


def test_a_file_that_is_not_text_is_named(file):
    file.write_bytes(b"\x80\x81")
    with pytest.raises(InputError, match=r"client\.properties is not UTF-8 text"):
        gather_properties(file, PREFIX)

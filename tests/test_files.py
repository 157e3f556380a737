"""Files as editors save them."""

import pytest

from fleetcuda.files import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ['rack = "Zürich, 5 € “a day”"\n', "gpu[01-16]\n"], ids=len)
def test_every_character_survives(tmp_path, text, encoding):
    (tmp_path / "file").write_text(text, encoding, newline="\r\n")
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("text", ["", "BM01\n", "MZé\n", "+AGE-~{a~}", "\x1b[1mé"])
def test_utf_8_is_never_taken_for_something_else(tmp_path, text):
    (tmp_path / "file").write_text(text, "utf-8")
    assert read_text(tmp_path / "file") == text

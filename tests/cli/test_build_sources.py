"""A bad SOURCE is refused before any host is touched."""

import tarfile

import pytest

from fleetcuda.building.sources import read_source
from tests.support.cli import fleetcuda


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("./absent", "No such file"),
        ("./empty", "neither pyproject.toml nor setup.py"),
        ("notes.tar.gz", "cannot be unpacked"),
        ("climbs.tar.gz", "outside its folder"),
        ("some-1.0-py3-none-any.whl", "is a wheel already"),
        ("a b; rm", "neither a requirement"),
        ("", "neither a requirement"),
        ("x @ https://example.com/x", "is an address"),
        ("~nobody-at-all/x", "home directory"),
        ("torch==2.9.1", "replace-torch"),
    ],
)
def test_bad_source(tmp_path, source, said):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.tar.gz").write_text("not an archive")
    with tarfile.open(tmp_path / "climbs.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../setup.py"))

    result = fleetcuda("build", "--hosts", "127.0.0.1:1", source, "--yes", "-v", cwd=tmp_path)

    assert result.returncode == 2 and said in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_folder_is_known_by_its_content(tmp_path):
    project = tmp_path / "project"
    (project / "src/build").mkdir(parents=True)
    (project / "build").mkdir()
    (project / "setup.py").write_text("")

    def identity():
        return read_source(str(project), tmp_path).identity

    first = identity()
    (project / "build/CMakeCache.txt").write_text("")
    (project / "setup.py").touch()
    assert identity() == first
    (project / "src/build/part.cu").write_text("")
    assert identity() != first

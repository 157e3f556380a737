import pytest

from tests.support.nights import Site


@pytest.fixture
def site(tmp_path, monkeypatch, capsys):
    return Site(tmp_path, monkeypatch, capsys)


@pytest.fixture
def recorded(site):
    """A site after its first drift run."""
    assert site.night().code == 0
    return site

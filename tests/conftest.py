import pytest


@pytest.fixture(autouse=True)
def _state_stays_in_the_test(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FLEETCUDA_STATE_DIR", str(tmp_path_factory.mktemp("state")))

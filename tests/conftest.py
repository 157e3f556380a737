import signal

import pytest


def pytest_configure():
    # A run in the background, or under nohup, would pass its deafness on to the commands that it tests.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(autouse=True)
def _state_stays_in_the_test(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FLEETCUDA_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("FLEETCUDA_RUNFILES", "/nonexistent")  # and never NVIDIA's server

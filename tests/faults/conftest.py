"""Bad nights. docs/reference/limits.md says what each fault must look like to the operator."""

import os

import pytest

from tests.faults.night import Night
from tests.lab import machine
from tests.lab.rack import Rack


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if "night" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.rack)


@pytest.fixture
def night(tmp_path):
    """A rack with a healthy host. After the test, no process may be left on a host or on the controller."""
    if obstacle := machine.obstacle():
        if os.environ.get("FLEETCUDA_REQUIRE_RACK") == "1":
            pytest.fail(obstacle, pytrace=False)
        pytest.skip(obstacle)
    with Rack(tmp_path / "rack") as rack:
        night = Night(rack, tmp_path)
        yield night
        night.check_nothing_is_left()

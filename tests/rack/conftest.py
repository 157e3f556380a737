"""Fixtures for the tests that run on the rack. docs/lab.md describes it."""

import os
from pathlib import Path

import pytest

from tests.lab import machine, practice
from tests.lab.rack import Rack


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.rack)


@pytest.fixture(scope="session", autouse=True)
def _layers():
    if obstacle := machine.obstacle():
        if os.environ.get("FLEETCUDA_REQUIRE_RACK") == "1":
            pytest.fail(obstacle, pytrace=False)
        pytest.skip(obstacle)
    practice.build_layers()


@pytest.fixture(scope="session")
def rack(tmp_path_factory):
    """The practice rack. All tests share it, so none may change it."""
    with Rack(tmp_path_factory.mktemp("rack")) as rack:
        practice.populate(rack)
        yield rack


@pytest.fixture
def new_rack(tmp_path_factory):
    """An empty rack for one test to fill and to break."""
    with Rack(tmp_path_factory.mktemp("rack")) as rack:
        yield rack

"""Logs of real builds, explained and checked against the target that wrote them."""

import json

import pytest

from tests.lab import builds
from tests.logs.recipes import RECIPES
from tests.support.cli import fleetcuda

# The survey cannot see these: a folder that the inventory does not name, a killed compiler, and no ninja at all.
NOT_IN_THE_FACTS = {"cmake-cache-stale", "build-memory-risk", "ninja-missing"}


def test_a_piped_log_is_checked_on_its_target(rack):
    log = rack["gpu04"].run(builds.COMPILE_AND_LINK, login=True).stderr

    result = fleetcuda("explain", rack.inventory, "gpu04", stdin=log)

    assert (result.returncode, result.stdout.splitlines()[0]) == (0, "On gpu04 it is headers-missing.")


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_the_log_and_the_survey_agree(new_rack, tmp_path, name):
    recipe, log = RECIPES[name], tmp_path / "build.log"
    target = recipe.build(new_rack)
    log.write_text(recipe.log(target))

    where = ["--inventory", new_rack.inventory, "--target", target.name]
    causes = json.loads(fleetcuda("explain", "--log", log, *where, "--format", "json").stdout)["causes"]

    verdict = "not-found" if recipe.cause in NOT_IN_THE_FACTS else "confirmed"
    assert [(each["code"], each["verdict"]) for each in causes[:1]] == [(recipe.cause, verdict)] * bool(recipe.cause)

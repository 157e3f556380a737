"""The proof for real GPUs, as far as it goes on a host whose driver is a stand-in."""

import pytest

from tests import gpu_check
from tests.gpu_check import STAGINGS, Staging
from tests.lab import layers


@pytest.fixture
def host(new_rack):
    return new_rack.add_host("host", [layers.TORCH])


def test_each_staging_is_judged_as_on_a_real_gpu_and_leaves_nothing(host):
    stagings = {name: each for name, each in STAGINGS.items() if each.program != "jax"}

    named = {name: gpu_check.codes(gpu_check.survey(host.run, each)) for name, each in stagings.items()}

    assert named == {name: {each.code} - {""} for name, each in stagings.items()}
    assert gpu_check.survey(host.run, Staging("driver")).findings == ()
    assert "zzz" not in host.check("ls /etc/profile.d")


@pytest.mark.slow
def test_a_driver_that_cannot_compute_disagrees(host):
    stagings = {name: STAGINGS[name] for name in ("a small /dev/shm", "true in lower case")}

    verdicts = {name: agrees for name, agrees, _ in gpu_check.check(host.run, stagings)}

    assert verdicts == {"nothing staged": False, "a small /dev/shm": True, "true in lower case": None}

"""The real dnf, with a local repository of small packages that have NVIDIA's names."""

import pytest

from tests.lab import drivers
from tests.lab.drivers import NEW, OLD, OLDER, UNBUILDABLE
from tests.support.drivers import plan, versions
from tests.support.fixing import endings, operate, playbook

pytestmark = pytest.mark.slow

INSTALLED = "rpm -qa | sort"


@pytest.fixture
def host(new_rack):
    return new_rack.add_host("rocky", [drivers.RPMS], drivers.INSTALL_RPMS)


def installing(rack, package, **keys):
    return "--playbook", playbook(rack, {"action": "system_packages", "packages": package, **keys})


def test_a_package_is_installed_mended_and_removed(new_rack, host):
    before, header = host.check(INSTALLED), "/usr/local/cuda-13.0/include/curand.h"

    assert endings(operate(new_rack, "fix", *installing(new_rack, "libcurand-devel-13-0"))) == (0, {"rocky": "fixed"})
    assert endings(operate(new_rack, "rollback")) == (0, {"rocky": "rolled back"}) and host.check(INSTALLED) == before

    host.check(f"dnf install --assumeyes libcurand-devel-13-0; rm {header}")
    assert operate(new_rack, "fix", *installing(new_rack, "libcurand-devel-13-0", reinstall=True))[0] == 0
    assert host.check(f"ls {header}")


def test_what_could_not_be_undone_is_refused(new_rack, host):
    refusals = {
        "cuda-13-0": "would touch the driver (kmod-nvidia-open-dkms",
        "cuda-cudart-13-0": "would replace cuda-toolkit-config-common",
        "cuda-cccl-13-0": "would remove old-headers",
        "cuda-curand-dev-13-0": "No match for argument: cuda-curand-dev-13-0",
    }
    for package, refusal in refusals.items():
        assert refusal in plan(new_rack, *installing(new_rack, package))


@pytest.mark.parametrize("version", [NEW, OLDER])
def test_the_driver_moves_and_comes_back_offline(new_rack, host, version):
    before = host.check(INSTALLED)

    assert endings(operate(new_rack, "fix", "--driver-version", version)) == (0, {"rocky": "fixed"})
    assert versions(host) == {version} and OLD not in host.check(INSTALLED)

    host.check(f"rm -r {drivers.FOLDER}")
    assert endings(operate(new_rack, "rollback")) == (0, {"rocky": "rolled back"})
    assert versions(host) == {OLD} and host.check(INSTALLED) == before


def test_a_build_that_fails_in_silence_is_noticed(new_rack, host):
    before = host.check(INSTALLED)

    assert endings(operate(new_rack, "fix", "--driver-version", UNBUILDABLE[:3])) == (1, {"rocky": "failed"})

    assert versions(host) == {OLD} and host.check(INSTALLED) == before


def test_a_lock_keeps_upgrades_away_and_follows_a_move(new_rack, host):
    timers = "/etc/systemd/system/timers.target.wants"
    host.check(f"mkdir -p {timers}; ln -s ../dnf-automatic-install.timer {timers}")
    upgrade = "dnf upgrade --assumeyes"

    assert endings(operate(new_rack, "fix", "--driver")) == (0, {"rocky": "fixed"})
    host.check(upgrade)
    assert versions(host) == {OLD}

    assert endings(operate(new_rack, "fix", "--driver-version", NEW)) == (0, {"rocky": "fixed"})
    host.check(upgrade)
    assert versions(host) == {NEW}

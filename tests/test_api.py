"""The API refuses bad input before it connects, and prints nothing."""

import subprocess
import sys

import pytest

from fleetcuda import api
from tests.cli.test_saved_plans import OLD_PLAN
from tests.inventory.test_ansible import written
from tests.support.sshd import free_port


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        *((api.Pace, {"batch": each}) for each in (0, -1, 1.5, "25%")),
        (api.Pace, {"batch": 101, "batch_is_percent": True}),
        *((api.Pace, {name: -1}) for name in ("canary", "max_failures", "pause")),
        (api.Pace, {"pause": float("nan")}),
        *((api.Settings, {name: 0}) for name in ("concurrency", "per_node", "connect_seconds")),
        *((api.Settings, {name: "no"}) for name in ("transport", "sudo", "accept_new_host_keys")),
    ],
)
def test_a_bad_value_is_named(kind, values):
    with pytest.raises(api.InputError, match=f"^{next(iter(values))} should be"):
        kind(**values)


@pytest.mark.parametrize("function", [api.targets, api.survey, api.plan])
@pytest.mark.parametrize("limit", [[], (), ""])
async def test_an_empty_limit_is_not_the_whole_fleet(function, limit):
    with pytest.raises(api.InputError, match="limit is empty"):
        await function(api.load(hosts=f"127.0.0.1:{free_port()}"), limit)


async def test_paths_may_be_strings(tmp_path):
    hosts = (
        f"a ansible_host=127.0.0.1 ansible_port={free_port()} fleetcuda_containers=200 fleetcuda_ssh_config=/dev/null"
    )
    plan = api.load_plan(str(written(tmp_path, {"plan.toml": OLD_PLAN, "hosts.ini": hosts})))
    applied = await api.apply(api.load(f"{tmp_path}/hosts.ini"), plan, state_dir=f"{tmp_path}/state")
    assert [each.stem for each in tmp_path.glob("state/*/runs/*")] == [applied.run]


def test_a_warning_is_logged_and_not_printed(tmp_path):
    path = written(tmp_path, {"hosts.ini": "a\nwin ansible_connection=winrm"})
    load = f"api.load({str(path)!r})"
    script = f"import logging; from fleetcuda import api; {load}; logging.basicConfig(); {load}"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert [line.partition(":")[0] for line in said.splitlines()] == ["WARNING"]

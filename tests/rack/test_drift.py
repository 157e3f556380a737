"""A nightly drift run under real systemd: fleetcuda is installed in a container, and watches the rack from there."""

import json
import shlex
import sys
import tomllib
from datetime import time
from pathlib import Path

import tomli_w

from fleetcuda.schedule import Job
from tests.lab import builds, layers, practice
from tests.lab.cache import Layer
from tests.lab.shell import check
from tests.support import receivers
from tests.support.cli import fleetcuda

PROJECT = Path(__file__).parents[2]
SITE = "/usr/local/lib/python3.11/dist-packages"
FIX = "/srv/venv/bin/python -m pip install 'cuda-toolkit[nvcc,crt,nvvm,cudart,cccl]==13.0.3'"


def _install(tree, *requirements):
    check(
        *(sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--python-version=3.11"),
        *("--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64", f"--target={tree}{SITE}"),
        *requirements,
    )


def add_controller(rack):
    """A container with fleetcuda, an inventory of the rack so far, and the loopback that the rack's hosts share."""
    inventory = tomllib.loads(rack.inventory.read_text())
    inventory["defaults"] |= {"identity_file": "key", "known_hosts": "known_hosts"}
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    requirements = (*project["dependencies"], *project["optional-dependencies"]["alerts"])
    node = rack.add_node("office", gpu=False)
    stack = [Layer("controller", fetch=_install, inputs=requirements)]
    controller = rack.add_container(node, 100, stack, gpu=False, running=False)
    node.check(f"sed -i 's/^lxc.net.0.type = empty/lxc.net.0.type = none/' {node.lxc_path}/100/config")
    controller.start()
    source = check("sh", "-c", 'tar -cC "$0" --exclude __pycache__ fleetcuda playbooks | base64', PROJECT)
    controller.check(f"base64 -d | tar -xC {SITE}", stdin=source)
    controller.write("/etc/fleet/inventory.toml", tomli_w.dumps(inventory))
    controller.write("/etc/fleet/key", rack.identity_file.read_text())
    controller.write("/etc/fleet/known_hosts", rack.known_hosts.read_text())
    return controller


def night(controller, unit):
    """Lets the timer fire. Returns the service's exit status, and what it printed."""
    status, result, *printed = controller.check(f"""
        show() {{ systemctl show --value --property "$1" {unit}.service; }}
        journal() {{ journalctl --sync; journalctl --quiet --output cat --identifier fleetcuda; }}
        last=$(show ExecMainExitTimestampMonotonic) lines=$(journal | wc -l)
        systemctl restart {unit}.timer
        while [ "$(show ExecMainExitTimestampMonotonic)" = "$last" ] || [ "$(show ActiveState)" = activating ]; do
            sleep 0.2
        done
        show ExecMainStatus; show Result
        journal | tail -n +$((lines + 1))
    """).splitlines()
    assert result == "success", printed
    return int(status), "\n".join(printed)


def test_a_timer_is_silent_until_someone_upgrades_nvvm(new_rack):
    new_rack.add_host("gpu01", [layers.toolkits("13.0"), layers.TORCH], practice.select(practice.CUDA_13_0))
    node = new_rack.add_node("pve1")
    setup = practice.ADD_LINK_NAMES + practice.select(layers.PIP_CUDA_HOME) + practice.serve(layers.PIP_CUDA_HOME)
    bystander, victim = (new_rack.add_container(node, vmid, [layers.PIP_TOOLKIT], setup) for vmid in (200, 201))
    controller = add_controller(new_rack)

    with receivers.webhook() as hook:
        controller.write("/etc/fleet/alerts", hook.url)
        unit = controller.check("""
            cd /etc/fleet
            python3 -m fleetcuda schedule inventory.toml --write /etc/systemd/system \\
                --alerts-file alerts --html /srv/drift.html --prometheus /srv/drift.prom >/dev/null
            cd /etc/systemd/system
            basename fleetcuda-*.timer .timer
        """).strip()
        assert controller.check(f"systemd-analyze verify /etc/systemd/system/{unit}.* 2>&1") == ""
        controller.check(f"systemctl daemon-reload; systemctl enable --now {unit}.timer")
        assert "03:00:00" in controller.check(f"systemctl show --property NextElapseUSecRealtime {unit}.timer")
        controller.write(f"/etc/systemd/system/{unit}.timer.d/now.conf", "[Timer]\nOnActiveSec=1ms\nAccuracySec=1ms")
        controller.check(f"systemctl stop {unit}.timer; systemctl daemon-reload")

        status, printed = night(controller, unit)
        assert (status, printed.partition(".")[0]) == (0, "First run: 4 targets recorded")

        bystander.stop()
        bystander.start()
        assert night(controller, unit) == (0, "")
        assert hook.messages == []

        victim.check(f"{layers.VENV}/bin/pip install -U nvidia-nvvm")
        status, printed = night(controller, unit)
        assert status == 1
        (message,) = hook.messages
        page = controller.check("cat /srv/drift.html").replace("&#39;", "'")
        for text in (printed, message["message"], page[page.index("<h1>") : page.index('id="map"')]):
            for words in ("pve1/201", "nvidia-nvvm", "cicc", "13.0.88", "13.2.78", "builds there now fail", FIX):
                assert words in text
            assert "pve1/200" not in text
        assert 'code="compiler-parts-mismatch"' in controller.check("cat /srv/drift.prom")
        assert night(controller, unit) == (0, "")
        assert len(hook.messages) == 1

        # What the report said is true: the build fails, and its command mends it.
        assert "Unsupported .version" in victim.run(builds.COMPILE_AND_LINK, login=True).stderr
        victim.check(FIX)
        assert victim.run(builds.COMPILE_AND_LINK, login=True).returncode == 0
        assert "no error is left" in night(controller, unit)[1]
        assert hook.messages[1]["type"] == "success"


def test_units_keep_arguments_as_text(new_rack):
    container = new_rack.add_container(new_rack.add_node("office", gpu=False), 100, gpu=False)
    words = ["a b", "100%n", "$HOME", "${HOME}", "it's", '"', "\\n", "\\", ";", "#", "é"]
    python = "/opt/my 100% $HOME/python3"
    record = "import json, sys; json.dump(sys.argv[1:], open('/run/arguments', 'w'))"
    job = Job("odd", "50%n\nUser=nobody\\", [python, "-c", record, *words], time(3), "root")
    for name, text in job.units().items():
        container.write(f"/etc/systemd/system/{name}", text)
    container.check(f"install -D /usr/bin/python3 {shlex.quote(python)}; systemctl start odd.service")
    assert json.loads(container.check("cat /run/arguments")) == words
    assert container.check("systemctl show --value --property Description odd").strip().endswith("50%n\\nUser=nobody")


def test_a_login_and_nvidia_smi_that_really_hang_are_unseen(new_rack, tmp_path):
    host = new_rack.add_host("gpu05", *practice.HOSTS["gpu05"][2:])

    def drift(*arguments):
        result = fleetcuda("drift", new_rack.inventory, "--state-dir", tmp_path, "--format", "json", *arguments)
        return result.returncode, json.loads(result.stdout)

    assert drift()[1]["targets"][0]["status"] == "error"
    host.write("/etc/profile.d/hang.sh", "sleep 600")
    host.check("cp /usr/bin/nvidia-smi /run; printf '#!/bin/sh\\nexec sleep 600\\n' >/usr/bin/nvidia-smi")
    status, hung = drift("--probe-timeout", "3")
    assert (status, hung["changes"], hung["unseen"]) == (3, [], ["gpu05"])
    assert {"gpus", "logins"} <= set(hung["unseen_details"][0]["sections"])
    host.check("rm /etc/profile.d/hang.sh; cp /run/nvidia-smi /usr/bin")
    status, back = drift()
    assert (status, back["changes"], back["returned"]) == (0, [], ["gpu05"])

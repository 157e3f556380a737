"""Containers of the real Docker and Podman. Each verdict is held against the container's own nvidia-smi."""

import json

import pytest

from fleetcuda.logs.scanning import clues_in
from tests.lab import engines, layers
from tests.lab.engines import CDI, DOCKER, ENGINES, IMAGE, PODMAN, TOOLKIT
from tests.support.cases import HELPERS
from tests.support.cli import codes, fleetcuda, surveyed
from tests.support.fixing import endings, operate

REGISTER = "nvidia-ctk runtime configure --runtime=docker\n"
BY_CDI = "--device nvidia.com/gpu=all"
UPGRADE = "load-nvidia 595.45.04; load-nvidia --libraries 595.45.04"
SMALL_TORCH = f"{HELPERS}\nold_env /srv/venv\n"
WITH_VENV = "-v /srv/venv:/srv/venv --shm-size 1g -e PATH=/srv/venv/bin:/usr/bin"
IDLE = f"{IMAGE} /srv/venv/bin/python -c 'import signal; signal.pause()' hunter2"
SLEEP = f"{IMAGE} sleep 999"


def run(runtime, name, arguments):
    return f"{runtime} run -d --network none --stop-timeout 0 --name {name} {arguments}\n"


def sees_gpus(target, runtime, name):
    return target.run(f"{runtime} exec {name} nvidia-smi -L").returncode == 0


def verdicts(rack, *arguments):
    targets = surveyed(rack.inventory, *arguments)
    return {
        name: [each["code"] for each in target["findings"] if each["severity"] != "info"]
        for name, target in targets.items()
    }


def names_in_exec(rack, *arguments):
    result = fleetcuda("exec", rack.inventory, "--format", "json", *arguments, "--", "true")
    return [each["name"] for each in json.loads(result.stdout)["targets"] if each["exit_code"] == 0]


def test_a_survey_takes_gpu_containers_and_judges_their_main_process(new_rack):
    entrypoint = "sh -c 'export CUDA_VISIBLE_DEVICES=7; /srv/venv/bin/python -c \"import signal; signal.pause()\"; :'"
    setup = SMALL_TORCH + REGISTER + DOCKER + PODMAN + CDI + "mv /srv/venv /srv/.hidden\n"
    venv = WITH_VENV.replace("-v /srv/venv", "-v /srv/.hidden")
    setup += run("docker", "good", f"--gpus all -e HF_TOKEN=hunter2 -l token=hunter2 {venv} {IDLE}")
    setup += run("docker", "blind", f"--init --user 1234 --gpus all {venv} {IMAGE} {entrypoint}")
    setup += run("docker", "web", SLEEP) + run("podman", "cdi", f"{BY_CDI} {venv} {IDLE}")
    host = new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)
    assert sees_gpus(host, "docker", "good") and sees_gpus(host, "podman", "cdi")

    targets = surveyed(new_rack.inventory)

    assert {name: (each["status"], codes(each)) for name, each in targets.items()} == {
        "gpu01": ("ok", []),
        "gpu01/docker:blind": ("error", ["gpus-hidden"]),
        "gpu01/docker:good": ("ok", []),
        "gpu01/podman:cdi": ("ok", []),
    }
    assert "hunter2" not in json.dumps(targets) and "its entrypoint" in json.dumps(targets["gpu01/docker:blind"])
    assert targets["gpu01/podman:cdi"]["facts"]["logins"][0]["python"] == "/srv/venv"
    assert list(surveyed(new_rack.inventory, "--limit", "gpu01/docker:web")) == ["gpu01/docker:web"]
    assert names_in_exec(new_rack) == ["gpu01"]
    assert names_in_exec(new_rack, "--limit", "*/docker:*,!*/docker:blind") == ["gpu01/docker:good", "gpu01/docker:web"]
    typo = fleetcuda("survey", new_rack.inventory, "--limit", "gpu01/docker:god")
    assert typo.returncode == 2 and "gpu01/docker:good" in typo.stderr


@pytest.mark.slow
def test_the_inventory_chooses_guests(new_rack):
    setup = DOCKER + PODMAN + CDI + run("docker", "web", SLEEP) + run("docker", "db", SLEEP)
    setup += run("podman", "cdi", f"{BY_CDI} {SLEEP}")
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], REGISTER + setup, docker=["web", "gone"], podman=[])

    targets = surveyed(new_rack.inventory)

    assert {name: each["reason"] for name, each in targets.items()} == {
        "gpu01": None,
        "gpu01/docker:web": None,
        "gpu01/docker:gone": "there is no such container",
    }
    assert names_in_exec(new_rack) == ["gpu01", "gpu01/docker:web"]
    new_rack.inventory.write_text(new_rack.inventory.read_text().replace('"gone"', '"all"'))
    assert names_in_exec(new_rack) == ["gpu01", "gpu01/docker:db", "gpu01/docker:web"]


@pytest.mark.slow
def test_rootless_podman_is_seen_by_root_and_by_its_user(new_rack):
    setup = CDI + PODMAN + engines.rootless_podman("ann") + run("podman", "train", f"{BY_CDI} {SLEEP}")
    setup += run("as_ann podman", "train", f"{BY_CDI} -e CUDA_VISIBLE_DEVICES=7 {SLEEP}")
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)

    assert verdicts(new_rack) == {"gpu01": [], "gpu01/podman:train": [], "gpu01/podman:train@ann": ["gpus-hidden"]}

    new_rack.inventory.write_text(new_rack.inventory.read_text().replace('"root"', '"ann"'))
    assert verdicts(new_rack) == {"gpu01": [], "gpu01/podman:train": ["gpus-hidden"]}
    assert "root's Podman" in str(surveyed(new_rack.inventory)["gpu01"]["unchecked"])


def test_containers_that_cannot_be_entered_are_judged_by_their_files_and_log(new_rack):
    setup = (
        SMALL_TORCH
        + "SITE=$site; torch_is 2.14.1 \"'13.0'\"; load-nvidia 570.86.15; load-nvidia --libraries 570.86.15\n"
    )
    setup += REGISTER + DOCKER + "mv /srv/venv /srv/.hidden\n"
    venv = "--gpus all -v /srv/.hidden:/srv/venv -e PATH=/srv/venv/bin:/usr/bin"
    crash = "sh -c 'echo hunter2 RuntimeError: The NVIDIA driver on your system is too old; exit 1'"
    setup += run("docker", "crashed", f"{venv} {IMAGE} {crash}") + run("docker", "done", f"{venv} {IMAGE} true")
    setup += run("docker", "bare", f"{venv} {SLEEP}") + "docker exec bare rm /usr/bin/sh; docker wait crashed done\n"
    setup += "! " + run("docker", "new", f"--gpus all -e 'NVIDIA_REQUIRE_CUDA=cuda>=13.0' {SLEEP}")
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)

    assert verdicts(new_rack) == {
        "gpu01": [],
        "gpu01/docker:bare": ["driver-too-old"],
        "gpu01/docker:crashed": ["driver-too-old", "container-failed"],
        "gpu01/docker:new": ["container-failed", "image-needs-newer-driver"],
    }
    text = fleetcuda("survey", new_rack.inventory, "--deep", "--format", "json").stdout
    assert "Its log points to driver-too-old" in text and "its image has no shell" in text and "hunter2" not in text
    assert surveyed(new_rack.inventory, "-l", "gpu01/docker:done")["gpu01/docker:done"]["status"] == "stopped"


@pytest.mark.slow
def test_faults_of_an_image_get_lines_for_its_dockerfile(new_rack):
    compat = "/usr/local/cuda/compat"
    setup = (
        SMALL_TORCH
        + REGISTER
        + DOCKER
        + "library /srv/compat libcuda.so.1 libcuda.so.570.86.15; wheel triton 3.6.0; wheel vllm 0.20.0\n"
    )
    setup += "mv /srv/venv /srv/.hidden\n"
    venv = WITH_VENV.replace("-v /srv/venv", "-v /srv/.hidden")
    setup += run("docker", "compat", f"--gpus all -v /srv/compat:{compat} -e LD_LIBRARY_PATH={compat} {venv} {IDLE}")
    setup += run("docker", "forgot", f"-e CUDA_VERSION=12.8.1 {venv} {IDLE}")
    setup += run("docker", "small", f"--gpus all {venv.replace('--shm-size 1g', '')} {IDLE}")
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)

    targets = surveyed(new_rack.inventory)

    advice = {
        (name[13:], each["code"]): " ".join(each["remedy"]) for name in targets for each in targets[name]["findings"]
    }
    assert "LD_LIBRARY_PATH" in advice["compat", "compat-library-conflict"]
    assert "--gpus all" in advice["forgot", "container-without-gpus"]
    assert "shm_size" in advice["small", "shared-memory-small"]
    assert any("in its Dockerfile: RUN apt-get update && apt-get install -y" in each for each in advice.values()), (
        advice
    )
    assert not any(each["fixable"] for target in targets.values() for each in target["findings"])


def test_a_reload_of_systemd_takes_the_gpus_of_docker_in_a_proxmox_container(new_rack):
    devices = " ".join(f"--device /dev/nvidia{each}" for each in ("0", "1", "ctl", "-uvm"))
    setup = REGISTER + DOCKER + run("docker", "hooked", f"--gpus all {SLEEP}")
    setup += "mkdir /dev/char; for each in /dev/nvidia*; do ln -s $each /dev/char/$(stat -c %Hr:%Lr $each); done\n"
    setup += run("docker", "named", f"--gpus all {devices} {SLEEP}")
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, [ENGINES, TOOLKIT], setup)
    healthy = {"pve1": [], "pve1/200": [], "pve1/200/docker:named": []}
    assert sees_gpus(container, "docker", "hooked")
    assert verdicts(new_rack) == healthy | {"pve1/200/docker:hooked": ["container-gpus-at-risk"]}

    container.check("systemctl daemon-reload")

    assert not sees_gpus(container, "docker", "hooked") and sees_gpus(container, "docker", "named")
    assert verdicts(new_rack) == healthy | {"pve1/200/docker:hooked": ["container-gpus-lost"]}
    assert names_in_exec(new_rack, "-l", "pve1/200/docker:named") == ["pve1/200/docker:named"]


@pytest.mark.slow
def test_docker_without_the_toolkit_and_with_no_cgroups(new_rack):
    new_rack.add_host("bare", [ENGINES], DOCKER + "! " + run("docker", "vllm", f"--gpus all {SLEEP}"))
    setup = "echo 'no-cgroups = true' >>/etc/nvidia-container-runtime/config.toml\n"
    host = new_rack.add_host(
        "set", [ENGINES, TOOLKIT], setup + REGISTER + DOCKER + run("docker", "vllm", f"--gpus all {SLEEP}")
    )
    assert not sees_gpus(host, "docker", "vllm")

    assert verdicts(new_rack) == {
        "bare": ["container-toolkit-missing"],
        "bare/docker:vllm": ["container-failed"],
        "set": ["no-cgroups-wrong"],
        "set/docker:vllm": ["container-gpus-lost"],
    }


def test_a_stale_cdi_spec_is_generated_again_and_proven_by_a_container(new_rack):
    host = new_rack.add_host("gpu01", [ENGINES, TOOLKIT], PODMAN + CDI + UPGRADE)
    own_command = f"podman run --rm {BY_CDI} {IMAGE} nvidia-smi -L"
    said = host.run(own_command).stderr
    assert [clue.code for clue in clues_in(said)] == verdicts(new_rack)["gpu01"] == ["cdi-spec-stale"], said

    assert endings(operate(new_rack, "fix")) == (0, {"gpu01": "fixed"})
    assert "GPU 1" in host.check(own_command) and host.check("podman images -q | wc -l") == "1\n"

    assert endings(operate(new_rack, "rollback")) == (0, {"gpu01": "rolled back"})
    host.check("sed -i 's|^KERNEL_FOLDERS.*|KERNEL_FOLDERS = ()|' /usr/bin/nvidia-ctk")  # its containers find no driver
    code, outcomes = operate(new_rack, "fix")
    assert code == 1 and "gets no GPU" in outcomes["gpu01"]["reason"] and "590.48" in host.check("cat /etc/cdi/*")


@pytest.mark.slow
def test_the_runtime_is_registered_only_with_leave_to_restart_docker(new_rack):
    setup = DOCKER + run("docker", "web", SLEEP) + run("docker", "once", f"--rm {SLEEP}")
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, [ENGINES, TOOLKIT], setup)
    own_command = f"docker run --rm --network none --runtime nvidia --gpus all {IMAGE} nvidia-smi -L"
    assert container.run(own_command).returncode and verdicts(new_rack)["pve1/200"] == [
        "container-runtime-unregistered"
    ]
    assert endings(operate(new_rack, "fix")) == (0, {})
    assert "would remove once" in fleetcuda("plan", new_rack.inventory, "--restart-services").stdout
    container.check("docker rm -f once")

    assert endings(operate(new_rack, "fix", "--restart-services")) == (0, {"pve1/200": "fixed"})
    assert "GPU 1" in container.check(own_command) and container.check("docker ps --format {{.Names}}") == "web\n"

    assert endings(operate(new_rack, "rollback", "--restart-services")) == (0, {"pve1/200": "rolled back"})
    assert container.run(own_command).returncode and container.check("docker ps --format {{.Names}}") == "web\n"


@pytest.mark.parametrize("runtime", ["docker", pytest.param("podman", marks=pytest.mark.slow)])
def test_a_guest_is_fixed_in_place_only_by_name(new_rack, tmp_path, runtime):
    setup = REGISTER + CDI + (DOCKER if runtime == "docker" else PODMAN)
    setup += run(runtime, "app", f"{'--gpus all' if runtime == 'docker' else BY_CDI} {SLEEP}")
    host, name = new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup), f"gpu01/{runtime}:app"
    book = tmp_path / "mark.toml"
    book.write_text(
        'name = "mark"\n[[steps]]\nname = "mark"\naction = "write_file"\npath = "/etc/mark"\ncontent = "x"\n'
    )
    assert endings(operate(new_rack, "fix", "--playbook", book)) == (0, {"gpu01": "fixed"})

    code, outcomes = operate(new_rack, "fix", "--playbook", book, "--limit", name)
    assert endings((code, outcomes)) == (0, {name: "fixed"}) and "made anew" in str(outcomes[name]["notes"])
    host.check(f"{runtime} exec app test -e /etc/mark")

    assert endings(operate(new_rack, "rollback")) == (0, {name: "rolled back"})
    host.check(f"test -e /etc/mark; {runtime} exec app test ! -e /etc/mark")


@pytest.mark.slow
def test_drift_follows_a_compose_service_and_outlasts_a_hung_daemon(new_rack, tmp_path):
    labels = (
        "-l com.docker.compose.project=chat -l com.docker.compose.service=llm -l com.docker.compose.container-number=1"
    )
    setup = REGISTER + DOCKER + run("docker", "chat_llm_1", f"--gpus all {labels} {SLEEP}")
    host = new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)

    def night():
        arguments = ("--state-dir", tmp_path, "--format", "json", "--probe-timeout", 6)
        found = json.loads(fleetcuda("drift", new_rack.inventory, *arguments).stdout)
        changes = [(each["target"], each["key"]) for each in found["changes"]]
        return changes, {each["target"]: each["reason"] for each in found["unseen_details"]}

    assert night() == ([], {})
    host.check(
        f"docker commit chat_llm_1 {IMAGE}; docker rm -f chat_llm_1\n"
        + run("docker", "chat-llm-1", f"--gpus all {labels} {SLEEP}")
    )
    assert night() == ([("gpu01/docker:chat-llm-1", "image")], {})
    host.check("kill -STOP $(cat /run/docker.pid)")
    assert night() == ([], {"gpu01": "guests: Docker hangs", "gpu01/docker:chat-llm-1": "its host: Docker hangs"})
    host.check("kill -CONT $(cat /run/docker.pid)")
    assert night() == ([], {})
    host.check("docker rm -f chat-llm-1")
    assert night() == ([("gpu01/docker:chat-llm-1", "container")], {})


@pytest.mark.slow
def test_a_daemon_that_refuses_the_user_is_named(new_rack):
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], "useradd -m ann\n" + DOCKER, user="ann")

    assert (
        surveyed(new_rack.inventory)["gpu01"]["reason"]
        == "guests: Docker refuses this user: set sudo = true, or docker = []"
    )


@pytest.mark.slow
def test_real_torch_is_imported_inside_a_guest(new_rack):
    setup = REGISTER + DOCKER + run("docker", "app", f"--gpus all {WITH_VENV} {IDLE}")
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT, layers.TORCH], setup)

    guest = surveyed(new_rack.inventory, "--deep", "--limit", "gpu01/docker:app")["gpu01/docker:app"]

    assert {"workload": "the main process with /srv/venv", "check": "import", "passed": True} in guest["facts"][
        "checks"
    ]
    ask = ("--limit", "gpu01/docker:app", "--python", "/srv/venv", "--", "python", "-c", "import torch; print(6 * 7)")
    assert "42" in fleetcuda("exec", new_rack.inventory, *ask).stdout
    exports = fleetcuda("env", new_rack.inventory, "gpu01/docker:app")
    assert "/srv/venv" in exports.stdout + exports.stderr


@pytest.mark.slow
def test_entrypoints_of_any_name_and_a_request_that_podman_ignores(new_rack):
    pause = "python3 -c 'import signal; signal.pause()'"
    scripts = {
        "start-inference-server": f"export CUDA_VISIBLE_DEVICES=7; {pause}; :",
        "helper": f"(while sleep 1; do :; done) & export CUDA_VISIBLE_DEVICES=7; {pause}; :",
        "stranger": f"export CUDA_VISIBLE_DEVICES=7; exec setpriv --reuid 1234 --regid 1234 --clear-groups {pause}",
    }
    host = new_rack.add_host("gpu01", [ENGINES, TOOLKIT], REGISTER + DOCKER + PODMAN + CDI)
    for name, script in scripts.items():
        host.write(f"/srv/bin/{name}", f"#!/bin/sh\n{script}\n")
        host.check("chmod +x /srv/bin/*\n" + run("docker", name, f"--gpus all -v /srv/bin:/app {IMAGE} /app/{name}"))
    host.check(run("podman", "ignored", f"--gpus all {SLEEP}"))
    assert not sees_gpus(host, "podman", "ignored")

    hidden = {f"gpu01/docker:{name}": ["gpus-hidden"] for name in scripts}
    assert verdicts(new_rack) == {"gpu01": [], **hidden, "gpu01/podman:ignored": ["container-without-gpus"]}

    host.check("kill $(cat /run/docker.pid); timeout 30 sh -c 'while [ -e /run/docker.pid ]; do sleep 0.1; done'")
    assert "Docker is not running" in surveyed(new_rack.inventory)["gpu01"]["reason"]


@pytest.mark.slow
def test_containers_that_keep_restarting_or_are_unhealthy(new_rack, tmp_path):
    setup = REGISTER + DOCKER + run("docker", "looping", f"--gpus all --restart always {IMAGE} false")
    for name, check in {"sick": "false", "well": "true"}.items():
        setup += run("docker", name, f"--gpus all --health-cmd {check} --health-interval 1s --health-retries 1 {SLEEP}")
    setup += """timeout 60 sh -c 'until docker ps | grep -q unhealthy &&
        [ $(docker inspect -f {{.RestartCount}} looping) -gt 5 ]; do sleep 0.2; done'"""
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)

    targets = surveyed(new_rack.inventory)

    assert "keeps restarting" in targets["gpu01/docker:looping"]["findings"][0]["message"]
    assert "is unhealthy" in targets["gpu01/docker:sick"]["findings"][0]["message"]
    assert targets["gpu01/docker:well"]["status"] == "ok"
    alone = surveyed("--hosts=gpu01/docker:sick", **new_rack.home(tmp_path))
    assert {name: each["status"] for name, each in alone.items()} == {"gpu01/docker:sick": "error"}


@pytest.mark.slow
def test_an_images_newer_compat_library_on_a_geforce(new_rack):
    compat = "/usr/local/cuda/compat"
    setup = SMALL_TORCH + "sed -i 's/RTX PRO.*/GeForce RTX 5090/' /proc/driver/nvidia/gpus/*/information\n"
    setup += REGISTER + DOCKER + "library /srv/compat libcuda.so.1 libcuda.so.595.45.04\n"
    setup += run("docker", "app", f"--gpus all -v /srv/compat:{compat} -e LD_LIBRARY_PATH={compat} {WITH_VENV} {IDLE}")
    new_rack.add_host("gpu01", [ENGINES, TOOLKIT], setup)

    findings = surveyed(new_rack.inventory)["gpu01/docker:app"]["findings"]

    assert any(each["code"] == "compat-library-conflict" and "Error 804" in each["symptom"] for each in findings)

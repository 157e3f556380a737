"""One service is stopped, fixed and started, while others go on."""

from pathlib import Path

import pytest

from tests.lab import layers, practice
from tests.support.cases import HELPERS, TESTS
from tests.support.cli import fleetcuda
from tests.support.fixing import endings, operate, playbook

SERVER = (Path(layers.__file__).with_name("standins") / "vllm").read_text()
TINY_MODEL = (TESTS / "support/tiny_model.py").read_text()


def serving(rack, node, layer):
    setup = f"{HELPERS}\ncat >/srv/venv/bin/vllm <<'END'\n{SERVER}END\n"
    setup += "chmod +x /srv/venv/bin/vllm; busybox ip link set lo up\n"
    setup += practice.select(layers.PIP_CUDA_HOME)
    setup += "unit 'ExecStart=/srv/venv/bin/vllm serve model --port 8123 --api-key hunter2' "
    setup += f"Environment=CUDA_HOME={layers.PIP_CUDA_HOME} "
    setup += f"'ExecStopPost=/bin/sh -c \"ls {layers.SITE} | grep nvvm- >>/tmp/stopped-with\"'"
    return rack.add_container(node, 200, [layer], setup)


def on_the_gpus(node, *programs):
    node.check(
        "".join(f"echo $(pgrep -of '{each}') 9000 {each.split()[0]};" for each in programs).join(
            ["{ ", " } >/run/gpu-apps"]
        )
    )


@pytest.mark.slow
def test_the_service_rests_during_its_fix_and_a_sibling_is_no_obstacle(new_rack):
    node = new_rack.add_node("pve1")
    container = serving(new_rack, node, practice.NEWER_COMPILER)
    sibling = new_rack.add_container(node, 201, setup=f"{HELPERS}\nunit 'ExecStart=/bin/sleep 9001'")
    trainer = sibling.check("pgrep sleep")
    on_the_gpus(node, "vllm [s]erve", "sleep [9]001")
    assert operate(new_rack, "fix")[1]["pve1/200"]["reason"].startswith("busy: vllm on")

    code, outcomes = operate(new_rack, "fix", "--restart-services")

    assert endings((code, outcomes)) == (0, {"pve1/200": "fixed"}) and "hunter2" not in str(outcomes)
    assert container.check("cat /tmp/stopped-with") == "nvidia_nvvm-13.2.78.dist-info\n"
    assert container.check("cat /tmp/requests").splitlines() == ["GET /health", "POST /v1/completions"]
    assert sibling.check("pgrep sleep") == trainer

    on_the_gpus(node, "vllm [s]erve")
    assert endings(operate(new_rack, "rollback")) == (3, {"pve1/200": "skipped"})
    assert endings(operate(new_rack, "rollback", "--restart-services")) == (0, {"pve1/200": "rolled back"})
    container.check("systemctl is-active serve")


def test_a_server_that_is_up_and_cannot_generate_is_not_healthy(new_rack):
    container = serving(new_rack, new_rack.add_node("pve1"), layers.TORCH)
    container.check("touch /tmp/engine-dead")
    book = playbook(new_rack, {"action": "restart_service", "service": "serve", "timeout": 2})

    code, outcomes = operate(new_rack, "fix", "--playbook", book, "--restart-services", "--limit", "pve1/200")

    assert code == 1 and "/v1/completions on port 8123 answers 500" in outcomes["pve1/200"]["reason"]


def restart(rack):
    book = playbook(rack, {"action": "restart_service", "service": "serve", "timeout": 15})
    return operate(rack, "fix", "--playbook", book, "--restart-services", "--limit", "pve1/200")


@pytest.mark.slow
def test_sglang_is_asked_to_generate_on_its_default_port(new_rack):
    setup = f"{HELPERS}\ncat >/srv/venv/bin/sglang <<'END'\n{SERVER}END\nchmod +x /srv/venv/bin/sglang\n"
    setup += "busybox ip link set lo up; unit 'ExecStart=/srv/venv/bin/sglang serve --model-path model'"
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, [layers.TORCH], setup)

    assert restart(new_rack)[0] == 0 and container.check("cat /tmp/requests") == "GET /health_generate\n"

    container.check("touch /tmp/engine-dead")
    assert "/health_generate on port 30000 answers 503" in restart(new_rack)[1]["pve1/200"]["reason"]


@pytest.mark.slow
def test_the_real_llama_server_must_load_its_model_and_give_a_token(new_rack):
    container = new_rack.add_container(new_rack.add_node("pve1"), 200, [layers.LLAMA_CPP], "busybox ip link set lo up")
    container.check("/opt/llama/bin/python - /srv/model.gguf", stdin=TINY_MODEL)
    container.check(f"{HELPERS}\nunit 'ExecStart=/opt/llama/bin/llama-server -m /srv/model.gguf --port 8124'")

    code, outcomes = restart(new_rack)
    assert code == 0 and "is healthy" in str(outcomes), outcomes
    assert "eval time" in container.check("journalctl -u serve")

    container.check("truncate -s 20000 /srv/model.gguf")
    assert "did not become healthy" in restart(new_rack)[1]["pve1/200"]["reason"]


@pytest.mark.parametrize(
    ("devices", "is_refused"),
    [("/dev/null rw", True), pytest.param("/dev/nvidiactl rw", False, marks=pytest.mark.slow)],
)
def test_no_reload_takes_the_gpus_from_a_container(new_rack, devices, is_refused):
    scope = f"systemd-run --scope --unit docker-4f2a -p DevicePolicy=strict -p 'DeviceAllow={devices}' sleep 999"
    setup = f"{HELPERS}\nunit 'ExecStart=/bin/sleep 998'; {scope} </dev/null >/dev/null 2>&1 &\n"
    setup += "timeout 20 sh -c 'until systemctl is-active -q docker-4f2a.scope; do sleep 0.05; done'"
    container = new_rack.add_container(new_rack.add_node("pve1", services=["serve"]), 200, setup=setup)
    book = playbook(
        new_rack, {"action": "set_environment", "scope": "service", "owner": "serve", "set": {"MAX_JOBS": 2}}
    )

    result = fleetcuda(
        "fix", new_rack.inventory, "-l", "pve1/200", "--playbook", book, "--yes", "--state-dir", book.parent
    )

    assert ("would take the GPUs" in " ".join(result.stdout.split())) == is_refused, result.stdout
    assert ("MAX_JOBS" in container.run("cat /etc/systemd/system/serve.service.d/*").stdout) != is_refused

"""What a real H100 printed: the probe's output, and the words of programs that failed on it."""

import pytest

from fleetcuda.logs.scanning import clues_in
from tests.gpu_check import STAGINGS
from tests.support.recordings import replay


def with_variable(setting):
    """The H100's recording, in which the environment's activation sets this."""
    start = "var\tactivation\t/opt/torch/.venv\t"
    line = start + setting.replace("=", "\t", 1)
    return replay("h100", edit=lambda output: output.replace(start, f"{line}\n{start}", 1))


def new_findings(result):
    usual = {each.code for each in replay("h100").findings}
    return [each for each in result.findings if each.code not in usual]


def test_the_gpu_its_driver_and_the_process_on_it_are_read():
    result = replay("h100")

    (gpu,), state = result.facts.gpus, result.facts.driver_state
    assert (gpu.name, gpu.compute_capability, gpu.memory_mib) == ("NVIDIA H100 80GB HBM3", "9.0", 81559)
    assert not (gpu.mig_enabled or gpu.prohibited or gpu.has_memory_errors)
    assert {result.facts.driver, state.loaded.version, *(each.version for each in state.libraries)} == {"580.178.04"}
    assert "root's process 31411 (python3.12) with /opt/torch/.venv" in [
        each.workload.name for each in result.toolchains
    ]
    assert (result.status, result.unchecked) == ("warning", ())
    assert [each.code for each in result.findings] == ["nvcc-not-found", "cpu-fallback", "build-memory-risk"]


@pytest.mark.parametrize("name", [name for name, each in STAGINGS.items() if each.says])
def test_a_programs_words_lead_to_the_cause(name):
    assert STAGINGS[name].code in [clue.code for clue in clues_in(STAGINGS[name].says)]


@pytest.mark.parametrize("name", [name for name, each in STAGINGS.items() if each.program == "jax"])
def test_jaxs_settings(name):
    staging = STAGINGS[name]

    found = new_findings(with_variable(staging.login.removeprefix("export ")))

    assert {each.code for each in found} == {staging.code} - {""}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("CUDA_VISIBLE_DEVICES=0,GPU-e785,0", "CUDA_VISIBLE_DEVICES mixes numbers with UUIDs, so CUDA sees 1."),
        ("CUDA_VISIBLE_DEVICES=0,0,5", "CUDA_VISIBLE_DEVICES names a GPU twice, so CUDA sees none."),
        ("CUDA_VISIBLE_DEVICES=-0", None),
        ("CUDA_VISIBLE_DEVICES=0;1", None),
        ("PYTORCH_ALLOC_CONF=pinned_use_cuda_host_register:true", "must be True or False."),
        ("PYTORCH_ALLOC_CONF=garbage_collection_threshold:0", "must be a number above 0 and below 1."),
        ("PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128m", None),
        ("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\r", None),
        ("JAX_PLATFORMS=cuda,", "must be cuda, or cuda,cpu."),
    ],
)
def test_further_values_are_judged_as_the_real_programs_take_them(setting, message):
    found = [each.message for each in new_findings(with_variable(setting))]

    assert len(found) == bool(message) and all(each.endswith(message) for each in found)

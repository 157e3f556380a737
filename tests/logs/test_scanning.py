"""Logs of real builds, as they were written and as terminals, journals and editors hand them on."""

import gzip
import json
import re
import textwrap
import tracemalloc
from collections import Counter
from itertools import chain, repeat

import pytest

from fleetcuda.errors import InputError
from fleetcuda.logs.reading import read_log
from fleetcuda.logs.scanning import clues_in, scan
from fleetcuda.logs.signs import signs
from fleetcuda.logs.subjects import is_about_another_subject
from fleetcuda.rules import RULES
from tests.logs.recipes import RECIPES, RECORDED
from tests.support.recordings import NAMES, replay

CURAND = "sampling.cuh:21:10: fatal error: curand.h: No such file or directory"
PTX = "ptxas fatal   : Unsupported .version 9.2; current version is '9.0'"


def recorded(name):
    return (RECORDED / f"{name}.log").read_text()


def causes(text):
    return [clue.code for clue in clues_in(text)]


def uncoloured(text):
    return re.sub(r"\x1b\[[0-9;]*[mK]", "", text)


def cut(text, width):
    return "\n".join(line[at : at + width] for line in text.split("\n") for at in range(0, len(line), width))


def filled(text, prefix):
    """Each line wrapped between words, and every piece with the prefix."""
    pieces = (
        piece for line in uncoloured(text).split("\n") for piece in textwrap.wrap(line, 30, break_on_hyphens=False)
    )
    return "\n".join(prefix + piece for piece in pieces)


PREFIXES = {
    "journal": "Dec 25 16:06:20 gpu01 python[58]: ",
    "journal-iso": "2026-12-25T16:06:20.123456+01:00 gpu01 launch.sh[58]: ",
    "journal-full": "Fri 2026-12-25 16:06:20 UTC gpu01 python[58]: ",
    "journal-monotonic": "[  812.123456] gpu01 python[58]: ",
    "ci": "2026-12-25T16:06:20.1234567Z ",
    "kubernetes": "2026-12-25T16:06:20.123456789Z stderr F ",
    "docker-build": "#14 83.21   ",
    "compose": "sglang-1  | ",
    "sglang": "Dec  5 16:06:20 gpu01 python[58]: [2026-12-05 16:06:20 TP0] ",
    "vllm": "\x1b[1;36m(EngineCore_0 pid=9492)\x1b[0;0m ERROR 09-06 23:28:45 [core.py:714] ",
    "torchrun": "[rank3]: E0303 11:40:42.533000 713 site-packages/torch/x.py:533] ",
    "uv": "  \x1b[31m\u2502\x1b[0m   ",
}
FORMS = {
    **{name: lambda text, prefix=prefix: filled(text, prefix) for name, prefix in PREFIXES.items()},
    "as-written": lambda text: text,
    "narrow-terminal": lambda text: cut(uncoloured(text), 23),
    "one-line": lambda text: text.replace("\n", " "),
    "carriage-returns": lambda text: text.replace("\n", "\r"),
    "json": lambda text: "\n".join(json.dumps({"MESSAGE": line}) for line in text.split("\n")),
    "repr": lambda text: repr(text),
    "every-word-coloured": lambda text: re.sub(r"(?<= )\w+", "\x1b[01;31m\x1b[K\\g<0>\x1b[m\x1b[K", text),
}


@pytest.mark.parametrize("form", FORMS)
def test_real_logs_give_their_true_cause_first(form):
    found = {name: next(iter(causes(FORMS[form](recorded(name)))), None) for name in RECIPES}
    assert found == {name: recipe.cause for name, recipe in RECIPES.items()}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("cp1252", "replace").replace(b"running", b"\xff\xfe\x80"),
        lambda text: b"\0" * 5000 + text.encode(),
        lambda text: b"head " + text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_however_it_was_saved(tmp_path, save):
    text = recorded("uv-mixed-wheels")
    (tmp_path / "log").write_bytes(save(text))
    assert scan(read_log(tmp_path / "log")) == clues_in(text) != []


def test_a_damaged_archive_is_named(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"line\n" * 100)[:-12])
    with pytest.raises(InputError, match=r"log\.gz: Compressed file ended"):
        scan(read_log(tmp_path / "log.gz"))


@pytest.mark.parametrize(
    "line",
    [
        "rm: cannot remove '/usr/include/curand.h': No such file or directory",
        "grep: /usr/local/cuda/include/cublas.h: No such file or directory",
        "fatal error: barracuda.h: No such file or directory",
        "fatal error: my-nvrtc.h: No such file or directory",
        "/usr/bin/ld: cannot find -laio: No such file or directory",
        "/usr/bin/ld: cannot find -lcudaext",
        "No such file or directory: 'setup.cfg'\n/usr/local/cuda/bin/nvcc -c 'a.cu'",
        "which: no nvcc in (/usr/bin:/bin)",
        "No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'",
        "Attempted to use ninja as the BuildExtension backend but we could not find ninja.. Falling back",
        "The detected CUDA version (12.3) has a minor version mismatch with the version that was used to compile",
        "nvcc warning : Support for offline compilation for architectures prior to 'sm_75' will be removed",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "Loading checkpoint shards: 50%\nKilled",
    ],
)
def test_look_alikes_are_not_recognised(line):
    assert causes(line) == []


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("sh: 1: nvcc: not found", ["nvcc-not-found"]),
        ("sh: 1: /opt/cuda-12.1/bin/nvcc: not found", ["cuda-home-invalid"]),
        ("sh: 1: /usr/local/cuda/bin/nvcc: not found", ["cuda-link-broken", "nvcc-not-found", "cuda-home-invalid"]),
        ("No such file or directory: '/usr/local/cuda-12.1:/usr/local/cuda-11.8/bin/nvcc'", ["cuda-home-invalid"]),
        (f"Failed to detect a default CUDA architecture.\n{PTX}", ["compiler-parts-mismatch", "nvcc-not-found"]),
        (f"{CURAND}\n{PTX}", ["headers-missing", "compiler-parts-mismatch"]),
        (
            'mathcalls.h(79): error: exception specification is incompatible with that of previous function "cospi"',
            ["glibc-incompatible"],
        ),
        (
            "[ 87.35] NVRM: this GPU is not supported by open\n          NVRM: nvidia.ko because it has no GSP",
            ["kernel-module-flavour"],
        ),
        ("/root/.cache/torch_extensions/py311/a/a.so: undefined symbol: _ZN3c104cuda3fooEv", ["jit-cache-stale"]),
        ("ImportError: libibverbs.so.1: cannot open shared object file: No such file", ["library-missing"]),
        ("_C.so: undefined symbol: _ZN8pybind116detail11type_casterIN2at6TensorEvE4loadEv", ["extension-mismatch"]),
        (
            "symbol cublasLtGetStatusString not defined in file libcublasLt.so.11 with link time reference",
            ["library-too-old"],
        ),
        ("error: invalid value 'c++20' in '-std=c++20'", ["host-compiler-too-old"]),
        ("cudaGetDeviceCount returned 802", ["fabric-manager-mismatch"]),
    ],
)
def test_the_most_specific_cause_comes_first(log, expected):
    assert causes(log)[: len(expected)] == expected


def test_a_services_latest_run_comes_first():
    start = "Dec 25 16:05:39 gpu01 systemd[1]: Started sglang.service.\n"
    prefix, chatter = PREFIXES["journal"], "working\n" * 2500
    log = f"{start}{prefix}{CURAND}\n{start}{prefix}{PTX}\n{start}{chatter}{prefix}{PTX}\n{start}"
    assert [(clue.code, clue.line_number, clue.line) for clue in clues_in(log)] == [
        ("compiler-parts-mismatch", 2506, " ".join(PTX.split())),
        ("headers-missing", 2, CURAND),
    ]


def test_a_wrapped_sign_is_found_across_the_edge_of_a_window():
    wrapped = cut("Unsupported .version 9.2; current version is", 5)
    for before in (*range(950, 965), *range(990, 1003), 1959, 1999):
        (clue,) = clues_in("10%\r100%\n" + "x\n" * before + wrapped + "\nx" * 60)
        assert clue.line_number == before + 2


def test_an_endless_line_shows_the_error():
    for padding in (1990, 50_000):
        (clue,) = clues_in("-I/a " * (padding // 5) + CURAND + " -I/b" * 10_000)
        assert (clue.line_number, len(clue.line) <= 300, "curand.h: No such file" in clue.line) == (1, True, True)


def peak_bytes(lines):
    tracemalloc.start()
    try:
        assert [clue.code for clue in scan(lines)] == ["headers-missing"]
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_log():
    block = [*recorded("pip-passes-with-warnings").splitlines(keepends=True), f"{CURAND}\n"]
    _, short, long = (peak_bytes(chain.from_iterable(repeat(block, times))) for times in (1, 40, 400))
    assert long < 1.5 * short


def test_every_sign_matches_itself_and_points_to_rules():
    for sign in signs():
        example = sign.text.replace("#", "12.8").replace("*", "x")
        assert sign.weights.keys() <= set(causes(example)) & RULES.keys(), sign.text
        assert set(sign.weights.values()) <= {1, 2, 3}


@pytest.mark.parametrize(
    "stem", ["cudart", "cublas", "cublasLt", "cudnn", "cufft", "curand", "cusparse", "nvrtc", "nccl"]
)
def test_any_cuda_library_that_is_not_found_may_be_missing(stem):
    assert "library-missing" in causes(f"ImportError: lib{stem}.so.12: cannot open shared object file")


def test_no_sign_hides_another_that_differs_only_in_its_last_mark():
    assert [text for text, count in Counter(sign.text.rstrip(".:!") for sign in signs()).items() if count > 1] == []


def test_every_fault_that_shows_in_a_log_has_signs():
    silent = {"restart-pending", "build-check-failed", "baseline-departure", "service-failed", "driver-not-pinned"}
    silent |= {"package-shadowed", "process-libraries-stale", "container-failed", "container-gpus-at-risk"}
    silent |= {"iommu-translates"}
    assert {code for sign in signs() for code in sign.weights} == RULES.keys() - silent


def test_what_a_finding_says_you_would_see_leads_back_to_it():
    findings = (each for name in NAMES for each in replay(name).findings)
    # These are too common to mean anything by themselves.
    too_common = (None, "Killed", "undefined symbol", "_C.so: undefined symbol: ball_query_kernel")
    symptoms = {(each.code, each.symptom) for each in findings if each.symptom not in too_common}
    assert len(symptoms) > 20
    assert sorted(pair for pair in symptoms if pair[0] not in causes(pair[1])) == []


def test_no_findings_own_symptom_is_taken_for_anothers():
    findings = [each for name in NAMES for each in replay(name).findings if each.symptom]

    assert findings and [each.subject for each in findings if is_about_another_subject(each.symptom, each)] == []

"""Has a variable a value that its reader refuses?"""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from fleetcuda.cuda.releases import release
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.rules.finding import Finding, Severity
from fleetcuda.rules.rule import Check, Proof, Rule
from fleetcuda.rules.settings import NO_SUCH_DEVICE, computes, wrong_setting
from fleetcuda.stacks import STACKS, Setting
from fleetcuda.workloads import Workload

_DEVICE_ORDER = Setting(pattern="FASTEST_FIRST|PCI_BUS_ID", takes="FASTEST_FIRST or PCI_BUS_ID", symptom=NO_SUCH_DEVICE)
_SWITCH = Setting(pattern="True|False", takes="True or False", symptom="Expected 'True' or 'False'")
# Each release of torch adds options, so others than these are judged only where they are meant as a switch.
_ALLOCATOR_OPTIONS = {
    "expandable_segments": _SWITCH,
    "max_split_size_mb": Setting(
        pattern=r"0*([2-9][0-9]|[1-9][0-9]{2}).*", takes="a number from 20 up", symptom="max_split_size_mb too small"
    ),
    "garbage_collection_threshold": Setting(
        pattern=r"0*\.0*[1-9].*",
        takes="a number above 0 and below 1",
        symptom="garbage_collect_threshold is invalid",
    ),
    "backend": Setting(
        pattern="native|cudaMallocAsync", takes="native or cudaMallocAsync", symptom="Unknown allocator backend"
    ),
}
_NO_PAIR, _NO_OPTION = "Index out of bounds in ConfigTokenizer", "Unrecognized key '*' in CUDA allocator config"

SETTING_MALFORMED = Rule(
    "setting-malformed",
    "A variable has a value that CUDA or a stack refuses",
    "With CUDA_DEVICE_ORDER=pci_bus_id, or an empty one, CUDA does not start. torch stops at expandable_segments:true "
    "in the options of its allocator, since it knows only True. Each stack's file in fleetcuda/stacks lists more such "
    "variables. `survey --deep` finds a wrong TORCH_LOGS or XLA_FLAGS.",
    "Correct the value, where the finding says that it is set.",
    needs=("python", "gpus"),
    proof=Proof((Check.IMPORT,)),
    signs={
        **{each.symptom: 3 for stack in STACKS for each in stack.settings.values()},
        **{each.symptom: 3 for each in _ALLOCATOR_OPTIONS.values()},
        _DEVICE_ORDER.symptom: 2,
        "CUDA_ERROR_INVALID_DEVICE": 2,
        _NO_PAIR: 3,
        _NO_OPTION: 3,
        "Unrecognized CachingAllocator option": 3,
        "Expected a single True/False argument for": 3,
        "Unknown flag in XLA_FLAGS": 3,
        "Unknown flags in XLA_FLAGS": 3,
        "to read flags for environment variable 'XLA_FLAGS'": 3,
        "Invalid log settings:": 3,
    },
)


@SETTING_MALFORMED.per_workload
def refused_values(toolchain: Toolchain) -> Iterator[Finding]:
    workload = toolchain.workload
    settings = {name: each for stack in workload.stacks for name, each in stack.settings.items()}
    for name, setting in ({"CUDA_DEVICE_ORDER": _DEVICE_ORDER} | settings).items() if computes(toolchain) else ():
        if name in workload.variables and not setting.accepts(value := workload.get(name)):
            yield _malformed(workload, name, f'{name} is "{value}", and must be {setting.takes}.', setting.symptom)


@SETTING_MALFORMED.per_workload
def allocator_options(toolchain: Toolchain) -> Iterator[Finding]:
    """torch reads only one variable. The one without CUDA in its name is judged from 2.10 on."""
    workload, env = toolchain.workload, toolchain.workload.python
    version = release(env.torch.version) if env and env.torch and workload.torch_cuda else None
    if not version:
        return
    name = "PYTORCH_CUDA_ALLOC_CONF"
    if name not in workload.variables and version >= (2, 10):
        name = "PYTORCH_ALLOC_CONF"
    options = re.sub(r"\[.*?\]", "list", "".join(workload.get(name).split())).split(",")
    if fault := next(filter(None, map(_fault_of, filter(None, options))), None):
        yield _malformed(workload, name, f"{name} has {fault[0]}.", fault[1])


def _fault_of(option: str) -> tuple[str, str] | None:
    """Return what is wrong with one of the allocator's options, and its symptom."""
    if not re.fullmatch(r"\w+:[\w.]+", option):
        return f'"{option}", which is not written NAME:VALUE', _NO_PAIR
    key, _, value = option.partition(":")
    if setting := _ALLOCATOR_OPTIONS.get(key, _SWITCH if value in ("true", "false") else None):
        return None if setting.accepts(value) else (f'"{option}", and {key} must be {setting.takes}', setting.symptom)
    if meant := get_close_matches(key.lower(), _ALLOCATOR_OPTIONS, n=1, cutoff=0.9):
        return f'"{key}", which torch spells {meant[0]}', _NO_OPTION.replace("*", key)
    return None


def _malformed(workload: Workload, name: str, message: str, symptom: str) -> Finding:
    return wrong_setting(SETTING_MALFORMED, Severity.ERROR, workload, name, message, symptom)

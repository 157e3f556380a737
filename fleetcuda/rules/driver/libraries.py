"""Are the driver's libraries found, and do they belong to the loaded module?"""

from collections.abc import Iterator

from fleetcuda.cuda.environments import has_triton, triton_user
from fleetcuda.cuda.loader import DRIVER_LIBRARY, loaded, loader_of, on_library_path
from fleetcuda.cuda.toolchains import ProbedTarget, Toolchain
from fleetcuda.facts import CannotTellError
from fleetcuda.facts.driver import DriverState
from fleetcuda.rules.driver import steps
from fleetcuda.rules.driver.owner import Owner, driver_of, mismatched_libraries, own_libraries, owner_of
from fleetcuda.rules.finding import Finding, Severity, error_if
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.rules.settings import computes
from fleetcuda.text import listing

MISMATCH_SYMPTOM = "Failed to initialize NVML: Driver/library version mismatch"

DRIVER_LIBRARY_MISMATCH = Rule(
    "driver-library-mismatch",
    "The driver's libraries are not those of the loaded module",
    "libcuda and libnvidia-ml work only with the kernel module of exactly their version. An upgrade replaces them "
    "at once, while the old module stays loaded: running programs go on, and no new one starts. A reboot mends "
    "that only if the module on disk matches the libraries.",
    "Reboot if the module on disk matches. Otherwise first install module and libraries of one version.",
    needs=("driver_state", "gpus"),
    proof=FRESH_FACTS,
    signs={
        "Driver/library version mismatch": 3,
        "NVMLError_LibRmVersionMismatch": 3,
        "API mismatch: the client": 3,
        "system has unsupported display driver": 2,
        "forward compatibility was attempted on non supported HW": 2,
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": 2,
    },
)

DRIVER_LIBRARY_MISSING = Rule(
    "driver-library-missing",
    "The loader does not find the driver's libcuda",
    "The kernel module and libcuda come in separate packages, and some clouds keep the library in a folder of its own. "
    "Without it every stack says that there is no driver, or quietly uses the CPU, although the module is loaded. "
    "An image that was saved from a running GPU container can hold an empty file in its place. "
    "Triton also needs it to be in the loader's cache, or on LD_LIBRARY_PATH.",
    "Install the driver's libraries, or put their folder in ld.so.conf.",
    needs=("driver_state", "gpus", "loader", "python"),
    proof=FRESH_FACTS,
    signs={
        "libcuda.so.1: cannot open shared object": 3,
        "libcuda.so.1: file too short": 3,
        "libnvidia-ml.so.1: file too short": 3,
        "Failed to open libnvidia-ml.so.1": 3,
        "Found no NVIDIA driver on your system": 1,
        "libcuda.so cannot found!": 3,
        "No such file or directory: '/sbin/ldconfig'": 3,
    },
)


@DRIVER_LIBRARY_MISSING.per_workload
def driver_library_missing(toolchain: Toolchain) -> Iterator[Finding]:
    """A container's libraries have a rule of their own."""
    facts, workload, state = toolchain.facts, toolchain.workload, toolchain.facts.driver_state
    if not (state and state.loaded and state.place != "container" and state.libraries is not None):
        return
    if computes(toolchain) and not _has_libcuda(state) and not loaded(facts, workload, DRIVER_LIBRARY):
        yield DRIVER_LIBRARY_MISSING.finding(
            Severity.ERROR,
            workload,
            DRIVER_LIBRARY,
            f"The module of driver {state.loaded.version} is loaded, but the loader finds no {DRIVER_LIBRARY}.",
            evidence=[workload.describe("LD_LIBRARY_PATH")],
            symptom="libcuda.so.1: cannot open shared object file",
            advice=[
                "if this finds it, add its folder to /etc/ld.so.conf.d and run ldconfig:",
                f"$ find / -xdev -name {DRIVER_LIBRARY} ! -path '*/stubs/*'",
                f"otherwise install the libraries of driver {state.loaded.version}",
            ],
        )


@DRIVER_LIBRARY_MISSING.per_workload
def empty_file(toolchain: Toolchain) -> Iterator[Finding]:
    """The loader stops at the first file of a name, even if a sound one comes later."""
    facts, workload, state = toolchain.facts, toolchain.workload, toolchain.facts.driver_state
    if not (state and computes(toolchain)):
        return
    systems = state.libraries or ()
    empty = {*loader_of(facts).empty, *(each.real for each in systems if each.is_empty)}
    for name in (DRIVER_LIBRARY, "libnvidia-ml.so.1"):
        files = [each.real for each in on_library_path(facts, workload, name)]
        files += [each.real for each in systems if each.path.endswith(f"/{name}")]
        if files and files[0] in empty:
            yield DRIVER_LIBRARY_MISSING.finding(
                Severity.ERROR,
                workload,
                files[0],
                f"The {name} that the loader finds is an empty file.",
                evidence=files[:1],
                symptom=f"{name}: file too short",
                advice=["remove that file and its links; if it was the driver's own, install its libraries again"],
            )


@DRIVER_LIBRARY_MISSING.per_workload
def unknown_to_triton(toolchain: Toolchain) -> Iterator[Finding]:
    """Triton runs `ldconfig -p`, and then tries LD_LIBRARY_PATH. It never looks in the loader's own folders."""
    facts, workload, state = toolchain.facts, toolchain.workload, toolchain.facts.driver_state
    if not (state and facts.gpus and has_triton(workload)) or workload.get("TRITON_LIBCUDA_PATH"):
        return
    if state.libraries is None:
        cause, symptom, advice = "there is no ldconfig", "No such file or directory: '/sbin/ldconfig'", []
    elif _has_libcuda(state) and not loaded(facts, workload, DRIVER_LIBRARY):
        cause, symptom, advice = "the loader's cache lacks it", "libcuda.so cannot found!", ["$ ldconfig"]
    else:
        return
    yield DRIVER_LIBRARY_MISSING.finding(
        error_if(triton_user(workload)),
        workload,
        "Triton",
        f"Triton asks ldconfig where {DRIVER_LIBRARY} is, and {cause}.",
        symptom=symptom,
        advice=advice or [f"set TRITON_LIBCUDA_PATH to the folder of {DRIVER_LIBRARY}"],
    )


def _has_libcuda(state: DriverState) -> bool:
    return any(each.path.endswith(f"/{DRIVER_LIBRARY}") for each in state.libraries or ())


@DRIVER_LIBRARY_MISMATCH.per_target
def driver_library_mismatch(target: ProbedTarget) -> Iterator[Finding]:
    state, owner = driver_of(target), owner_of(target)
    if not owner or not owner.version or (state.place == "container" and not shares_upgrade(state, owner)):
        return
    wrong = mismatched_libraries(owner.state, owner.version)
    if not wrong and not (state.smi and state.smi.version_mismatch):
        if state.libraries is None:
            raise CannotTellError("the driver's libraries were not examined: there is no ldconfig")
        return
    versions = listing(each.version for each in wrong if each.version) or "of another version"
    on_disk = owner.state.on_disk.version if owner.state.on_disk else None
    yield DRIVER_LIBRARY_MISMATCH.finding(
        Severity.ERROR,
        None,
        "nvidia",
        f"The loaded module is {owner.version} but the driver's libraries are {versions}, "
        "so no new GPU program starts.",
        evidence=[*(each.real for each in wrong), f"the module on disk is {on_disk}" if on_disk else ""],
        symptom=MISMATCH_SYMPTOM,
        remedies=steps.repair(
            owner.steps(*_remedy(owner, on_disk)),
            *(steps.reload(owner, on_disk) if on_disk and owner.awaits_reboot and state.place != "container" else ()),
        ),
    )


def shares_upgrade(container: DriverState, owner: Owner) -> bool:
    """Tell whether a container was upgraded with its node, and only lacks the node's reboot."""
    ours, theirs = ({each.version for each in own_libraries(state)} for state in (container, owner.state))
    return owner.awaits_reboot and ours == theirs


def _remedy(owner: Owner, on_disk: str | None) -> list[str]:
    if owner.awaits_reboot:
        return ["the module on disk matches the libraries, so when its work allows, reboot:", "$ systemctl reboot"]
    kernels = owner.state.kernels
    if on_disk or (kernels and not kernels.modules.get(kernels.running)):
        first = ["this kernel has no module of the libraries' version on disk, so restarting will not help"]
    else:
        first = ["do not restart the machine before this prints the libraries' version:", "$ modinfo -F version nvidia"]
    return [
        *first,
        "find the packages of the other version, or what a runfile left (nvidia-uninstall removes it):",
        steps.list_packages(owner),
        "install one version of them all, and have the module built:",
        *(steps.build_module(owner, kernels.running) if kernels else ["$ dkms autoinstall"]),
    ]

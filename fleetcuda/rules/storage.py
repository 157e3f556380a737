"""Can the workload write and run code where it keeps it, and has it enough shared memory?"""

import posixpath
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePath

from fleetcuda.cuda.caches import cache_folders, store_folders
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts.settings import Storage
from fleetcuda.rules.finding import Finding, Remedy, Severity, error_if
from fleetcuda.rules.remedies import playbook
from fleetcuda.rules.rule import FRESH_FACTS, Check, Proof, Rule
from fleetcuda.rules.settings import settings_of
from fleetcuda.text import listing
from fleetcuda.workloads import Workload

NOEXEC_MOUNT = Rule(
    "noexec-mount",
    "Code lies on a mount that forbids running it",
    "torch.compile, Triton and FlashInfer compile libraries into their caches and load them from there, which fails on "
    "a mount with noexec. Hardened hosts mount /tmp so, which stops torch.compile for the CPU, and only some of its "
    "kernels for the GPU. It is an error where the workload always compiles there, or where the environment itself is "
    "on such a mount.",
    "Move the cache with its variable, or mount the folder without noexec.",
    needs=("settings", "python", "gpus"),
    proof=Proof((Check.IMPORT,)),
    signs={"failed to map segment from shared object": 3},
    for_guests=("make it anew with the option exec on that mount, as in --tmpfs /tmp:exec, or move the cache",),
)
CACHE_UNWRITABLE = Rule(
    "cache-unwritable",
    "A JIT cache, or a folder for models, cannot be written",
    "The folder is full, read-only, or another user's: root's after a run under sudo, or that of a service whose user "
    "has no home. Or it lies in a home that is closed to the workload. It is an error where the workload always "
    "compiles there.",
    "Give the folder to the user, free some space, or move the cache with its variable.",
    needs=("settings", "python", "gpus"),
    proof=FRESH_FACTS,
    signs={
        f"{cause}: '*{folder}*'": 3
        for cause in ("Permission denied", "Read-only file system", "No space left on device")
        for folder in (".triton", ".cache", "torchinductor", "/nonexistent")
    }
    | {"mkdir *: permission denied": 3, "Disk quota exceeded": 2},
)
SHARED_MEMORY_SMALL = Rule(
    "shared-memory-small",
    "/dev/shm is too small, or full",
    "torch's data loaders, NCCL and the workers of vLLM and SGLang pass their data through /dev/shm. Containers get "
    "64 MiB by default. It is an error for those servers on several GPUs.",
    "Give /dev/shm some gigabytes, or remove what dead jobs have left there.",
    needs=("settings", "python", "gpus"),
    proof=FRESH_FACTS,
    signs={
        "insufficient shared memory (shm)": 3,
        "workers are out of shared memory": 3,
        "Error while creating shared memory segment": 3,
        "failed to extend /dev/shm/*": 3,
        "unable to write to file </torch_*": 3,
        "unable to allocate shared memory": 3,
        "Bus error": 1,
    },
    for_guests=("make it anew with --shm-size 16g or --ipc host, or in Compose with shm_size: 16gb",),
)

_ENOUGH_SHARED_MIB = 256
# systemd gives a folder in these to its service's user at each start.
_OF_DYNAMIC_USERS = ("/var/lib/private/", "/var/cache/private/")


def _always_compiles(toolchain: Toolchain, caches: Collection[str]) -> bool:
    """Tell whether the workload is sure to compile into one of these caches. FlashInfer uses only its own."""
    workload = toolchain.workload
    uses_its_own = bool(workload.flashinfer) and "FLASHINFER_WORKSPACE_BASE" in caches
    return uses_its_own or any(each.always_runs_triton for each in workload.stacks)


def _caches(
    toolchain: Toolchain, folders_of: Callable[[Workload, str], dict[str, str]] = cache_folders
) -> dict[str, tuple[str, Storage]]:
    """Return each cache's folder and its state, by the variable that moves it. Raises CannotTellError."""
    if not (toolchain.workload.stacks and toolchain.facts.gpus):
        return {}
    settings = settings_of(toolchain.facts)
    folders = folders_of(toolchain.workload, _home(toolchain))
    return {name: (path, settings.storage[path]) for name, path in folders.items() if path in settings.storage}


def _home(toolchain: Toolchain) -> str:
    return toolchain.workload.home or settings_of(toolchain.facts).homes.get(toolchain.workload.user, "")


@NOEXEC_MOUNT.per_workload
def noexec(toolchain: Toolchain) -> Iterator[Finding]:
    workload, env = toolchain.workload, toolchain.workload.python
    for site in env.sites[:1] if env else ():
        if env and (storage := settings_of(toolchain.facts).storage.get(site)) and storage.noexec:
            message = f"{env.prefix} is on {storage.noexec}, which is mounted noexec, so none of its binaries load."
            advice = ["move the environment, or:", f"$ mount -o remount,exec {storage.noexec}"]
            symptom = "failed to map segment from shared object"
            yield NOEXEC_MOUNT.finding(Severity.ERROR, workload, env.prefix, message, symptom=symptom, advice=advice)
    caches = _caches(toolchain)
    for mount in dict.fromkeys(storage.noexec for _, storage in caches.values() if storage.noexec):
        folders = {name: path for name, (path, storage) in caches.items() if storage.noexec == mount}
        yield NOEXEC_MOUNT.finding(
            error_if(_always_compiles(toolchain, folders)),
            workload,
            mount,
            f"{mount} is mounted noexec, so what is compiled into a cache there cannot be loaded.",
            evidence=list(folders.values()),
            symptom="failed to map segment from shared object",
            remedies=[_move(toolchain, list(folders), mount)],
        )


@NOEXEC_MOUNT.per_workload
def noexec_in_a_unit(toolchain: Toolchain) -> Iterator[Finding]:
    workload, caches = toolchain.workload, _caches(toolchain).items()
    folders = {name: path for name, (path, each) in caches if not each.noexec and _own_mount(workload, each, "noexec")}
    if folders:
        yield NOEXEC_MOUNT.finding(
            error_if(_always_compiles(toolchain, folders)),
            workload,
            f"caches of {workload.owner}",
            f"The unit of {workload.owner} forbids running code in its caches, so what it compiles cannot be loaded.",
            evidence=folders.values(),
            symptom="failed to map segment from shared object",
            advice=["name those folders in its ExecPaths, or take them out of its NoExecPaths"],
        )


def _move(toolchain: Toolchain, names: list[str], mount: str) -> Remedy:
    """Move the caches into the user's home, if another of their caches there is sound."""
    workload, base = toolchain.workload, f"{_home(toolchain)}/.cache"
    if not any(
        path.startswith(f"{base}/") and not each.noexec and not _why_unwritable(each, workload.user)
        for path, each in _caches(toolchain).values()
    ):
        return Remedy((f"set {listing(names)} to a folder on another mount, or:", f"$ mount -o remount,exec {mount}"))
    variables = {name: posixpath.join(base, name.partition("_")[0].lower()) for name in names}
    place = workload.variable_place(toolchain.facts, names)
    return playbook("move-jit-caches", workload.advise_setting(variables), place, variables=variables)


@CACHE_UNWRITABLE.per_workload
def unwritable(toolchain: Toolchain) -> Iterator[Finding]:
    workload = toolchain.workload
    for name, (path, storage) in _caches(toolchain).items():
        always = _always_compiles(toolchain, [name])
        # A unit that hides the homes on purpose is at fault only where something is sure to be compiled.
        hidden = _why_hidden(workload, storage) if always or not _is_in_a_home(storage) else None
        if why := hidden or _why_unwritable(storage, workload.user):
            yield _unwritable(toolchain, error_if(always), name, path, storage, why)


@CACHE_UNWRITABLE.per_workload
def models(toolchain: Toolchain) -> Iterator[Finding]:
    """A folder that a variable names may be shared and read-only. It is at fault only if out of reach, or full."""
    workload = toolchain.workload
    for name, (path, storage) in _caches(toolchain, store_folders).items():
        if not workload.get(name):
            why = _why_unwritable(storage, workload.user)
        elif not workload.has_own_groups and path in settings_of(toolchain.facts).closed.get(workload.user, ()):
            why = f"{storage.real}, or a folder above it, is closed to that user"
        else:
            why = "its file system is full" if storage.is_full and not storage.read_only else None
        if why := _why_hidden(workload, storage) or why:
            yield _unwritable(toolchain, Severity.WARNING, name, path, storage, why)


def _unwritable(toolchain: Toolchain, severity: Severity, name: str, path: str, storage: Storage, why: str) -> Finding:
    user = toolchain.workload.user
    is_foreign = "belongs" in why and storage.real.startswith((f"{_home(toolchain)}/", path))
    return CACHE_UNWRITABLE.finding(
        severity,
        toolchain.workload,
        f"{storage.real} for {user}",
        f"{user} cannot write {path}: {why}.",
        advice=[f"$ chown -R {user} {storage.real}" if is_foreign else f"mend that, or set {name} to another folder"],
    )


def _is_in_a_home(storage: Storage) -> bool:
    return f"{storage.real}/".startswith(("/home/", "/root/"))


def _why_hidden(workload: Workload, storage: Storage) -> str | None:
    if workload.has_protected_homes and _is_in_a_home(storage):
        return "the unit has ProtectHome"
    point = _own_mount(workload, storage, "ro")
    return f"its unit makes {point} read-only" if point and not storage.read_only else None


def _own_mount(workload: Workload, storage: Storage, flag: str) -> str | None:
    """Return the mount point that holds the folder in a service's own view, if that mount has the flag."""
    point = max((each for each in workload.own_mounts if PurePath(storage.real).is_relative_to(each)), default=None)
    return point if point and workload.own_mounts[point] == flag else None


def _why_unwritable(storage: Storage, user: str) -> str | None:
    """A folder that its group may write to gets the benefit of the doubt."""
    if storage.read_only:
        return f"{storage.read_only} is mounted read-only"
    if user not in ("root", storage.owner) and not (storage.mode & 0o022 or storage.real.startswith(_OF_DYNAMIC_USERS)):
        return f"{storage.real} belongs to {storage.owner}"
    return "its file system is full" if storage.is_full else None


@SHARED_MEMORY_SMALL.per_workload
def shared_memory(toolchain: Toolchain) -> Iterator[Finding]:
    gpus = toolchain.facts.gpus or ()
    if not (gpus and toolchain.workload.torch_cuda and (shm := settings_of(toolchain.facts).storage.get("/dev/shm"))):
        return
    is_small = shm.size_mib is not None and shm.size_mib < _ENOUGH_SHARED_MIB
    if is_small or shm.is_full:
        yield SHARED_MEMORY_SMALL.finding(
            error_if(len(gpus) > 1 and any(each.always_runs_triton for each in toolchain.workload.stacks)),
            toolchain.workload,
            "/dev/shm",
            f"/dev/shm {f'has only {shm.size_mib} MiB' if is_small else 'is full'}, so data loaders and NCCL fail.",
            symptom="insufficient shared memory (shm)",
            advice=["in Docker, give --shm-size; elsewhere, and in /etc/fstab:", "$ mount -o remount,size=16G /dev/shm"]
            if is_small
            else ["remove what dead jobs have left:", "$ ls -lS /dev/shm"],
        )

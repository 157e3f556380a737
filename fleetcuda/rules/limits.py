"""Do the workload's resource limits leave room for a GPU job?"""

from collections.abc import Iterator

from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts.settings import JobSettings, PamLimit
from fleetcuda.rules.finding import Finding, Severity, error_if
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.rules.settings import computes, settings_of

LIMIT_TOO_LOW = Rule(
    "limit-too-low",
    "A resource limit is too low for a GPU job",
    "CUDA reserves much address space as it starts, so under `ulimit -v` it is out of memory before it has used any. "
    "A limit below 18 GiB is an error, and one below the GPUs' memory a warning. "
    "Over InfiniBand, NCCL must also lock its buffers in memory. "
    "A limit on processes counts threads too, and is a warning below 512, or 16 for each core. So are fewer "
    "than the usual 1,024 open files, and less than 8 GiB of data.",
    "Lift the limit: in the rc file, in limits.conf or in the unit.",
    needs=("settings", "gpus", "python", "system"),
    proof=FRESH_FACTS,
    signs={
        "cudaGetDeviceCount(). Did you run some cuda functions before calling NumCudaDevices() that might have already "
        "set an error? Error 2: out of memory": 3,
        "cuInit: CUDA_ERROR_OUT_OF_MEMORY": 3,
        "OpenBLAS error: Memory allocation still failed": 3,
        "pthread_create failed": 3,
        "Thread creation failed": 3,
        "can't start new thread": 3,
        "Too many open files": 3,
        "received 0 items of ancdata": 3,
        "ibv_reg_mr failed": 3,
        "ibv_reg_mr_iova2 failed": 3,
        "ibv_create_cq failed": 3,
        "ibv_create_qp failed": 2,
        "failed to map segment from shared object": 1,
    },
    for_guests=("make it anew with --ulimit memlock=-1 (in Compose, under ulimits), and with no `ulimit -v`",),
)

_GIB = 1 << 30
# Measured on an H100 with driver 580: the driver does not start in 12 GiB, and torch does not compute in 17.
_LEAST_ADDRESS_SPACE = 18 * _GIB


def _limits(toolchain: Toolchain, name: str) -> list[tuple[int, str]]:
    """Return a GPU workload's limits of one kind, each with its origin. The probe starts a login without PAM."""
    workload = toolchain.workload
    if not computes(toolchain):
        return []
    limits = [(workload.limits[name], "")] if name in workload.limits else []
    if workload.is_interactive:
        for kind in ("soft", "hard"):
            line = _deciding_line(settings_of(toolchain.facts), workload.user, name, kind)
            limits += [(line.limit, f"set in {line.origin}")] if line and line.limit else []
    return limits


def _deciding_line(settings: JobSettings, user: str, name: str, kind: str) -> PamLimit | None:
    """A user's line outranks a group's, and that one `*`. Among equals the last counts. Root has only its own."""
    ranks = [[user], [f"@{each}" for each in settings.groups.get(user, ())], ["*"]]
    lines = [each for each in reversed(settings.pam_limits) if each.name == name and each.kind in (kind, "-")]
    return next((each for rank in ranks[: 1 if user == "root" else 3] for each in lines if each.domain in rank), None)


@LIMIT_TOO_LOW.per_workload
def threads(toolchain: Toolchain) -> Iterator[Finding]:
    """OpenBLAS and OpenMP each start a thread for every core, in every worker. Root has no limit on processes."""
    workload, cores = toolchain.workload, (toolchain.facts.system and toolchain.facts.system.cores) or 1
    limits = [*_limits(toolchain, "tasks"), *(_limits(toolchain, "processes") if workload.user != "root" else ())]
    for limit, origin in sorted(limits)[:1]:
        if limit < max(512, 16 * cores):
            yield LIMIT_TOO_LOW.finding(
                Severity.WARNING,
                workload,
                f"threads of {workload.owner}",
                f"Processes and threads are limited to {limit}, and each worker of a job starts some for every core.",
                evidence=[origin],
                symptom="pthread_create failed",
                advice=["raise the limit (ulimit -u, `nproc` in limits.conf, or LimitNPROC and TasksMax)"],
            )


@LIMIT_TOO_LOW.per_workload
def address_space(toolchain: Toolchain) -> Iterator[Finding]:
    facts, workload = toolchain.facts, toolchain.workload
    wanted = sum(gpu.memory_mib or 0 for gpu in facts.gpus or ()) << 20
    for limit, origin in sorted(_limits(toolchain, "address"))[:1]:
        if limit < max(wanted, _LEAST_ADDRESS_SPACE):
            needs = "needs" if limit < _LEAST_ADDRESS_SPACE else "may need"
            yield LIMIT_TOO_LOW.finding(
                error_if(limit < _LEAST_ADDRESS_SPACE),
                workload,
                f"address space of {workload.owner}",
                f"Address space is limited to {limit / _GIB:.1f} GiB, and CUDA {needs} more than that.",
                evidence=[origin],
                symptom="cuInit: CUDA_ERROR_OUT_OF_MEMORY",
                advice=[
                    "remove the limit (ulimit -v, `as` in limits.conf, or LimitAS), and limit memory by cgroup instead"
                ],
            )


@LIMIT_TOO_LOW.per_workload
def data_size(toolchain: Toolchain) -> Iterator[Finding]:
    for limit, _ in _limits(toolchain, "data"):
        if limit < 8 * _GIB:
            yield LIMIT_TOO_LOW.finding(
                Severity.WARNING,
                toolchain.workload,
                f"data size of {toolchain.workload.owner}",
                f"Data is limited to {limit >> 20:,} MiB, which CUDA's libraries and a model soon fill.",
                symptom="failed to map segment from shared object",
                advice=["remove the limit (ulimit -d, or LimitDATA), and limit memory by cgroup instead"],
            )


@LIMIT_TOO_LOW.per_workload
def open_files(toolchain: Toolchain) -> Iterator[Finding]:
    for limit, _ in _limits(toolchain, "open"):
        if limit < 1024:
            yield LIMIT_TOO_LOW.finding(
                Severity.WARNING,
                toolchain.workload,
                f"open files of {toolchain.workload.owner}",
                f"Open files are limited to {limit}, and a data loader holds one for each tensor that it passes on.",
                symptom="Too many open files",
                advice=["raise the limit (ulimit -n, `nofile` in limits.conf, or LimitNOFILE)"],
            )


@LIMIT_TOO_LOW.per_workload
def locked_memory(toolchain: Toolchain) -> Iterator[Finding]:
    facts, workload = toolchain.facts, toolchain.workload
    # Root may lock any amount. Another user's login, started without PAM, has only the limit of the SSH user.
    is_known = workload.user != "root" and (
        not workload.is_interactive or (facts.system and facts.system.probed_as == workload.user)
    )
    limit = workload.limits.get("locked", _GIB)
    if computes(toolchain) and is_known and limit < _GIB and settings_of(facts).has_infiniband:
        yield LIMIT_TOO_LOW.finding(
            Severity.WARNING,
            workload,
            f"locked memory of {workload.owner}",
            f"Locked memory is limited to {limit >> 10:,} KiB, which is too little for NCCL over InfiniBand.",
            symptom="ibv_reg_mr failed",
            advice=["set memlock to unlimited in limits.conf, or LimitMEMLOCK=infinity in the unit"],
        )

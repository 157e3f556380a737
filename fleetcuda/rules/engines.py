"""Can Docker and Podman give their containers a GPU?"""

from collections.abc import Iterator
from shlex import join

from fleetcuda.cuda.toolchains import ProbedTarget
from fleetcuda.facts import CannotTellError
from fleetcuda.facts.guests import Container, Engine, Guests
from fleetcuda.package_managers import system_manager
from fleetcuda.rules.finding import Call, Finding, Remedy, Severity, error_if
from fleetcuda.rules.remedies import playbook
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.text import count, listing

_NEEDS = ("guests", "gpus")
CONTAINER_TOOLKIT_MISSING = Rule(
    "container-toolkit-missing",
    "Docker or Podman has no way to give a container a GPU",
    "Both need NVIDIA's container toolkit, which is not part of the driver. It is an error once a container asks for "
    "a GPU.",
    "Install nvidia-container-toolkit from NVIDIA's repository, and restart Docker.",
    needs=_NEEDS,
    proof=FRESH_FACTS,
    signs={
        "could not select device driver": 3,
        "failed to discover GPU vendor from CDI": 3,
        'exec: "nvidia-container-runtime": executable file not found': 3,
        'exec: "nvidia-container-runtime-hook": executable file not found': 3,
    },
)
CONTAINER_RUNTIME_UNREGISTERED = Rule(
    "container-runtime-unregistered",
    "Docker does not know NVIDIA's runtime",
    "The toolkit is installed, but the daemon was not configured for it, or not restarted since. `--runtime nvidia` "
    "then fails. So does `--gpus` if the daemon is older than the toolkit, since it looks for the hook only as it "
    "starts.",
    "Register the runtime with nvidia-ctk, and restart Docker.",
    needs=_NEEDS,
    proof=FRESH_FACTS,
    signs={
        "unknown or invalid runtime name: nvidia": 3,
        "Unknown runtime specified nvidia": 3,
        "could not select device driver": 2,
    },
)
CDI_SPEC_STALE = Rule(
    "cdi-spec-stale",
    "The CDI spec names files that are gone, or there is none",
    "A spec lists the driver's libraries by their versioned names, so each upgrade of the driver breaks it. Containers "
    "that are running go on, and none can be started. Podman has no other way to a GPU.",
    "Generate the spec again with nvidia-ctk.",
    needs=_NEEDS,
    proof=FRESH_FACTS,
    signs={
        "unresolvable CDI devices": 3,
        "failed to inject CDI devices": 3,
        "crun: cannot stat `*libnvidia*`": 3,
        "crun: cannot stat `*libcuda*`": 3,
        "error stat'ing file `*libnvidia*`": 3,
        "error stat'ing file `*libcuda*`": 3,
        "failed to stat CDI host device": 3,
        "failed to fulfil mount request: open *libnvidia*": 3,
        "failed to fulfil mount request: open *libcuda*": 3,
    },
)
NO_CGROUPS_WRONG = Rule(
    "no-cgroups-wrong",
    "The toolkit's no-cgroups does not suit the engine",
    "NVIDIA's hook lets a container open the GPUs by changing its cgroup. With no-cgroups = true it does not, and the "
    "containers of root's daemon may not open them. A rootless daemon, or one in an unprivileged container, may not "
    "change cgroups, and starts no GPU container without that setting.",
    "Set no-cgroups to suit the engine. Where there are both kinds, give GPUs through CDI.",
    needs=_NEEDS,
    proof=FRESH_FACTS,
    signs={
        "Failed to initialize NVML: Unknown Error": 2,
        "failed to add device rules": 3,
        "bpf_prog_query(BPF_CGROUP_DEVICE) failed": 3,
    },
)
#: The codes that cannot be judged while an engine does not answer.
OF_ENGINES = tuple(
    each.code for each in (CONTAINER_TOOLKIT_MISSING, CONTAINER_RUNTIME_UNREGISTERED, CDI_SPEC_STALE, NO_CGROUPS_WRONG)
)

_CTK, _HOOK = "nvidia-ctk", "nvidia-container-runtime-hook"
_DEFAULT_SPEC = "/etc/cdi/nvidia.yaml"
_REGISTER = (f"$ {_CTK} runtime configure --runtime=docker", "$ systemctl restart docker")


def _engines(target: ProbedTarget) -> Iterator[tuple[Guests, Engine, list[Container]]]:
    """Yield each engine on a machine with GPUs, with its containers that ask for one. Raises CannotTellError."""
    guests = target.facts.guests or Guests()
    engines = guests.engines if target.facts.gpus else ()
    for engine in (each for each in engines if not each.failure):
        own = (each for each in guests.containers if (each.runtime, each.user) == (engine.runtime, engine.user))
        yield guests, engine, [each for each in own if each.gpus_by and each.is_for_gpus]
    if any(each.failure for each in engines):
        raise CannotTellError("an engine for containers did not answer")


def _affected(containers: list[Container]) -> list[str]:
    return [f"asked for by {listing((each.name for each in containers), 3)}"] if containers else []


@CONTAINER_TOOLKIT_MISSING.per_target
def toolkit_missing(target: ProbedTarget) -> Iterator[Finding]:
    for guests, engine, asking in _engines(target):
        is_docker = engine.runtime == "docker"
        needy = [each for each in asking if each.gpus_by != "devices" and not (each.gpus_by == "cdi" and guests.specs)]
        can_serve = _HOOK in guests.programs if is_docker else guests.programs or guests.specs
        # With only nvidia-ctk, or with devices passed by hand, the containers may need nothing more.
        if can_serve or (not needy and (asking or guests.specs)):
            continue
        install = system_manager(target.facts).command(["nvidia-container-toolkit"])
        generate = [f"$ {_CTK} cdi generate --output={_DEFAULT_SPEC}"]
        yield CONTAINER_TOOLKIT_MISSING.finding(
            error_if(needy),
            None,
            engine.runtime,
            f"NVIDIA's container toolkit is not installed, so {engine.name} can give no container a GPU.",
            evidence=_affected(needy),
            symptom='could not select device driver "" with capabilities: [[gpu]]' if is_docker else None,
            advice=["with NVIDIA's repository for it:", install, *(_REGISTER if is_docker else generate)],
        )


@CONTAINER_RUNTIME_UNREGISTERED.per_target
def runtime_unregistered(target: ProbedTarget) -> Iterator[Finding]:
    for guests, engine, asking in _engines(target):
        if engine.runtime != "docker" or _HOOK not in guests.programs or "nvidia" in engine.runtimes:
            continue
        works = any(each.is_running and each.gpus_by == "hook" for each in asking)
        failing = ("runtime",) if works else ("runtime", "hook")
        stuck = [each for each in asking if each.gpus_by == "runtime" or each.trouble == "cannot start"]
        stuck = [each for each in stuck if each.gpus_by in failing]
        is_ours = not engine.user and _CTK in guests.programs and bool(stuck or not asking)
        calls = (Call("register-nvidia-runtime", {}),) if is_ours else ()
        rootless = (
            f"as {engine.user}:",
            f"{_REGISTER[0]} --config=$HOME/.config/docker/daemon.json",
            "$ systemctl --user restart docker",
        )
        yield CONTAINER_RUNTIME_UNREGISTERED.finding(
            Severity.ERROR if stuck else Severity.INFO if asking else Severity.WARNING,
            None,
            engine.name,
            f"NVIDIA's container toolkit is installed, but {engine.name} does not know its runtime.",
            evidence=[f"its runtimes: {listing(engine.runtimes)}", *_affected(stuck)],
            symptom="unknown or invalid runtime name: nvidia",
            remedies=[Remedy(rootless if engine.user else _REGISTER, calls, option="--restart-services" * is_ours)],
        )


@CDI_SPEC_STALE.per_target
def spec_stale(target: ProbedTarget) -> Iterator[Finding]:
    engines = list(_engines(target))
    guests, state = target.facts.guests or Guests(), target.facts.driver_state
    needy = [each for _, _, asking in engines for each in asking if each.gpus_by == "cdi"]
    has_podman = any(engine.runtime == "podman" for _, engine, _ in engines)
    # For the same device, a spec in /var/run wins over one in /etc.
    is_overruled = any(file.startswith("/var/run/") and not gone for file, gone in guests.specs.items())
    for file, gone in guests.specs.items() if state and state.loaded else ():
        if gone:
            is_read = not (is_overruled and file.startswith("/etc/"))
            message = f"{file} names {count(len(gone), 'file')} that the driver no longer has"
            message += ", so no container starts through CDI." if is_read else ". A newer spec hides it until a reboot."
            severity = error_if(is_read and (needy or has_podman))
            yield _stale(guests, file, severity, message, [*gone[:3], *_affected(needy)])
    is_wanted = needy or (has_podman and "podman-hook" not in guests.programs)
    if is_wanted and not guests.specs and _CTK in guests.programs:
        message = "There is no CDI spec for the GPUs, so no container gets one through CDI."
        yield _stale(guests, _DEFAULT_SPEC, error_if(needy), message, _affected(needy))


def _stale(guests: Guests, file: str, severity: Severity, message: str, evidence: list[str]) -> Finding:
    advice = [f"$ {join([_CTK, 'cdi', 'generate', f'--output={file}'])}"]
    remedy = playbook("generate-cdi-spec", advice, file=file) if _CTK in guests.programs else Remedy(tuple(advice))
    symptom = None if guests.specs else "unresolvable CDI devices"
    return CDI_SPEC_STALE.finding(severity, None, file, message, evidence=evidence, symptom=symptom, remedies=[remedy])


@NO_CGROUPS_WRONG.per_target
def no_cgroups_wrong(target: ProbedTarget) -> Iterator[Finding]:
    for guests, engine, asking in _engines(target):
        is_needed = bool(engine.user) or guests.is_in_user_namespace
        if engine.runtime != "docker" or _HOOK not in guests.programs or guests.no_cgroups == is_needed:
            continue
        # A newer toolkit serves --runtime nvidia through CDI, and a rootless user may have settings of their own.
        by_hook = [each for each in asking if each.gpus_by == "hook"]
        if is_needed and any(each.is_running for each in asking):
            continue
        harmed = [each for each in by_hook if is_needed or not each.has_devices]
        consequence = "cannot start a container with a GPU" if is_needed else "starts containers that cannot use a GPU"
        value = str(is_needed).lower()
        advice = [f"$ {_CTK} config --in-place --set nvidia-container-cli.no-cgroups={value}", "then start them anew"]
        if len({bool(each.user) for each in guests.engines if each.runtime == "docker"}) > 1:
            advice = ["root's daemon and a rootless one need opposite values, so give GPUs through CDI"]
        yield NO_CGROUPS_WRONG.finding(
            error_if(harmed),
            None,
            engine.name,
            f"no-cgroups is {str(guests.no_cgroups).lower()}, so {engine.name} {consequence}.",
            evidence=["/etc/nvidia-container-runtime/config.toml", *_affected(harmed)],
            symptom="failed to add device rules" if is_needed else "Failed to initialize NVML: Unknown Error",
            advice=advice,
        )

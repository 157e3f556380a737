"""Is a container of Docker or Podman running, and has it the GPUs that it needs?"""

from collections.abc import Iterator
from shlex import join

from fleetcuda.cuda.drivers import newest_cuda
from fleetcuda.cuda.image_needs import is_met
from fleetcuda.cuda.toolchains import ProbedTarget
from fleetcuda.facts.guests import Container
from fleetcuda.rules.driver.owner import driver_of, was_given_gpu
from fleetcuda.rules.finding import Finding, Severity, error_if
from fleetcuda.rules.rule import FRESH_FACTS, Rule
from fleetcuda.text import count, listing

CONTAINER_FAILED = Rule(
    "container-failed",
    "A GPU container has failed",
    "It cannot start, has exited with an error, keeps restarting or is unhealthy. Its log is searched on the host for "
    "the signs of every other rule, and only those words leave it. One with no restart policy that is no Compose "
    "service counts for a day.",
    "Mend the cause that its log names, and start it again, or remove it.",
    needs=("guests",),
    proof=FRESH_FACTS,
)
IMAGE_NEEDS_NEWER_DRIVER = Rule(
    "image-needs-newer-driver",
    "The image asks for a newer driver than the host has",
    "CUDA's images state their needs in NVIDIA_REQUIRE_CUDA, and NVIDIA's hook refuses to start one whose needs are "
    "not met. Some older branches are allowed, but only for data-centre GPUs.",
    "Use an image for an older CUDA, or upgrade the host's driver.",
    needs=("driver_state", "gpus"),
    proof=FRESH_FACTS,
    signs={"unsatisfied condition: cuda": 3, "please update your driver to a newer version": 3},
)
CONTAINER_WITHOUT_GPUS = Rule(
    "container-without-gpus",
    "A container with a GPU stack was started without GPUs",
    "An engine gives a container no GPU unless it is asked to. It is an error for a stack that is of no use without "
    "one, and a warning where torch would fall back to the CPU.",
    "Start it with --gpus all, or with --device nvidia.com/gpu=all.",
    needs=("driver_state", "python"),
    proof=FRESH_FACTS,
    signs={
        "The NVIDIA Driver was not detected": 3,
        "Failed to infer device type": 2,
        "Found no NVIDIA driver on your system": 1,
        "libcuda.so.1: cannot open shared object": 1,
    },
)
CONTAINER_GPUS_LOST = Rule(
    "container-gpus-lost",
    "A container sees its GPUs, and may not open them",
    "Its cgroup forbids them. Either systemd was reloaded after NVIDIA's older hook had allowed them, or the hook "
    "never did, under no-cgroups = true. A process that had them open goes on, and every new one fails.",
    "Start it anew, with its GPUs through CDI or with each device named.",
    needs=("driver_state", "gpus"),
    proof=FRESH_FACTS,
    signs={"Failed to initialize NVML: Unknown Error": 3, "No CUDA GPUs are available": 1},
)
CONTAINER_GPUS_AT_RISK = Rule(
    "container-gpus-at-risk",
    "A reload of systemd would take a container's GPUs",
    "NVIDIA's older hook allows the devices without telling systemd. At any `systemctl daemon-reload`, as most package "
    "upgrades cause, systemd applies its own list again. Only root's survey can see this.",
    "Give the container its GPUs through CDI, or name each device.",
    needs=("guests",),
    proof=FRESH_FACTS,
)

_CDI_IN_COMPOSE = "in Compose: devices: [nvidia.com/gpu=all]"


def _command(container: Container, verb: str) -> str:
    as_user = ["sudo", "-iu", container.user] if container.user else []
    return f"$ {join([*as_user, container.runtime, verb, container.name.partition('@')[0]])}"


@CONTAINER_FAILED.per_target
def failed(target: ProbedTarget) -> Iterator[Finding]:
    if not (guest := target.facts.as_guest) or not (log := guest.log):
        return
    container, clue = guest.container, next(iter(log.clues), None)
    if not (container.trouble or clue):
        return
    cause = f"Its log points to {clue.code}: {clue.title}." if clue else "Its log has no sign that a rule knows."
    ending = [
        container.exit_code and f"exit status {container.exit_code}",
        container.was_out_of_memory and "killed for want of memory",
        container.restarts and f"after {count(container.restarts, 'restart')}",
        log.exceptions and f"raised {listing(log.exceptions, 3)}",
    ]
    first = [clue.remedy] if clue else ["read why, on the host:", _command(container, "logs")]
    yield CONTAINER_FAILED.finding(
        error_if(container.trouble),
        None,
        "container",
        f"The container {container.trouble or 'runs, and cannot be entered'}. {cause}",
        evidence=[", ".join(map(str, filter(None, ending))), *(f"{each.code}: {each.words}" for each in log.clues[:3])],
        advice=[*first, "then, on the host:", _command(container, "restart")],
    )


@IMAGE_NEEDS_NEWER_DRIVER.per_target
def image_needs_newer_driver(target: ProbedTarget) -> Iterator[Finding]:
    facts = target.facts
    if not facts.as_guest or not facts.driver:
        return
    container = facts.as_guest.container
    requirement = container.variables.get("NVIDIA_REQUIRE_CUDA", "")
    is_checked = container.gpus_by in ("hook", "runtime") and not container.variables.get("NVIDIA_DISABLE_REQUIRE")
    # One that runs has passed the check, and its own binaries say more.
    if is_checked and not container.is_running and not is_met(requirement, facts.driver, facts.gpus or ()):
        asked, cuda = requirement.split()[0], newest_cuda(facts.driver)
        yield IMAGE_NEEDS_NEWER_DRIVER.finding(
            Severity.ERROR,
            None,
            "image",
            f"The image asks for {asked}, and driver {facts.driver} serves CUDA {cuda}, so it is not started.",
            evidence=[container.image],
            symptom="unsatisfied condition: cuda>=",
            advice=[f"use an image for CUDA {cuda} or older, or upgrade the host's driver"],
        )


@CONTAINER_WITHOUT_GPUS.per_target
def without_gpus(target: ProbedTarget) -> Iterator[Finding]:
    guest = target.facts.as_guest
    if not guest or was_given_gpu(driver_of(target)) or (guest.container.gpus_by and not guest.container.is_running):
        return
    users = [each.workload for each in target.toolchains if each.workload.torch_cuda or each.workload.needs_gpu]
    is_meant = guest.container.variables.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if (users or guest.container.gpus_by) and not is_meant:
        stacks = [stack.name for each in users for stack in each.stacks] or ["a GPU program"]
        option = "--gpus all" if guest.container.runtime == "docker" else "--device nvidia.com/gpu=all"
        yield CONTAINER_WITHOUT_GPUS.finding(
            error_if(guest.container.gpus_by or any(each.needs_gpu and each.definite for each in users)),
            None,
            "container",
            "The container asks for GPUs in a way that its engine ignores, and has none."
            if guest.container.gpus_by
            else f"The container holds {listing(stacks, 2)}, and was started without GPUs.",
            symptom="Found no NVIDIA driver on your system",
            advice=[
                f"make it anew with {option}, or "
                + (_CDI_IN_COMPOSE if "device" in option else "in Compose: gpus: all"),
                "or, if it is meant to use the CPU, with an empty CUDA_VISIBLE_DEVICES",
            ],
        )


def _lasting_gpus(target: ProbedTarget) -> list[str]:
    devices = " ".join(f"--device {path}" for path in sorted(driver_of(target).devices))
    return [
        f"make it anew with --device nvidia.com/gpu=all in place of --gpus ({_CDI_IN_COMPOSE}).",
        f"Before Docker 28.2, keep --gpus and add: {devices}",
    ]


@CONTAINER_GPUS_LOST.per_target
def gpus_lost(target: ProbedTarget) -> Iterator[Finding]:
    if not (guest := target.facts.as_guest) or not (forbidden := driver_of(target).forbidden):
        return
    if guest.no_cgroups:
        cause, advice = "the host's toolkit has no-cgroups = true", ["mend no-cgroups on the host, or else"]
    else:
        cause, advice = "as after a reload of systemd", ["for now, on the host:", _command(guest.container, "restart")]
    yield CONTAINER_GPUS_LOST.finding(
        Severity.ERROR,
        None,
        "/dev",
        f"The container may not open {listing(forbidden)}, so no new GPU program starts: {cause}.",
        symptom="Failed to initialize NVML: Unknown Error",
        advice=[*advice, *_lasting_gpus(target)],
    )


@CONTAINER_GPUS_AT_RISK.per_target
def gpus_at_risk(target: ProbedTarget) -> Iterator[Finding]:
    if (guest := target.facts.as_guest) and guest.container.is_at_risk and not driver_of(target).forbidden:
        yield CONTAINER_GPUS_AT_RISK.finding(
            Severity.WARNING,
            None,
            "/dev",
            "The container has its GPUs without systemd's knowledge, and loses them at the next daemon-reload.",
            symptom="Failed to initialize NVML: Unknown Error",
            advice=_lasting_gpus(target),
        )

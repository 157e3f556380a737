"""The engines of Docker and Podman, and their containers."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from fleetcuda.facts import Gap
from fleetcuda.facts.guests import GUESTS_SECTION, Container, Engine, Guests
from fleetcuda.inventory.targets import GUEST_NAME
from fleetcuda.probe.sections import Section
from fleetcuda.text import without_secrets

_GPU_IMAGE = re.compile(r"vllm|sglang|cuda|tritonserver|tensorrt|text-generation-inference", re.IGNORECASE)
# What a container ends with when it is told to stop.
_STOPPED_ON_PURPOSE = (0, 130, 137, 143)
_NEWS_SECONDS = 86400
_SETTLING_SECONDS = 300
_RESTARTS_IN_A_LOOP = 3
_KILLED = "137"
_COMPOSE = "Config.Labels.com.docker.compose"


def parse_guests(section: Section, gaps: list[Gap]) -> Guests:
    engines = [_engine(section, runtime, user) for runtime, user in sorted(section.records("engine", fields=2))]
    gaps += [Gap(section=GUESTS_SECTION, reason=each.failure) for each in engines if each.failure]
    containers: dict[tuple[str, str], Container] = {}
    for container in (each for engine in engines for each in _containers(section, engine)):
        if (container.runtime, container.name) in containers:
            container = container.model_copy(update={"name": f"{container.name}@{container.user}"})
        containers[container.runtime, container.name] = container
    return Guests(
        engines=tuple(engines),
        containers=tuple(container for _, container in sorted(containers.items())),
        programs=tuple(section.values("program")),
        no_cgroups=bool(section.values("no-cgroups")),
        is_in_user_namespace=bool(section.values("user-namespace")),
        specs={file: tuple(section.values("gone", file)) for file in section.values("spec")},
    )


def _engine(section: Section, runtime: str, user: str) -> Engine:
    who, failure = Engine(runtime=runtime, user=user).name, None
    for status, words in section.records("failure", runtime, user, fields=2):
        if status == _KILLED:
            failure = f"{who} hangs"
        elif status == "off":
            failure = f"{who} is not running: start it, or set {runtime} = []"
        elif "permission denied" in words:
            failure = f"{who} refuses this user: set sudo = true, or {runtime} = []"
        else:
            failure = f"{who} fails: {without_secrets(words).strip() or f'exit status {status}'}"
    runtimes = (section.first("runtimes", runtime, user) or "").split()
    return Engine(runtime=runtime, user=user, failure=failure, runtimes=tuple(runtimes))


class _Fields:
    """The values of one container, by their path in the output of `inspect`."""

    def __init__(self) -> None:
        self.by_path: dict[str, list[Any]] = defaultdict(list)

    def texts(self, path: str) -> list[str]:
        return [each for each in self.by_path[path] if isinstance(each, str)]

    def text(self, path: str) -> str:
        return next(iter(self.texts(path)), "")

    def number(self, path: str) -> int:
        return next((each for each in self.by_path[path] if isinstance(each, int)), 0)

    def flag(self, path: str) -> bool:
        return True in self.by_path[path]

    def time(self, path: str) -> int:
        with suppress(ValueError, OverflowError):
            return max(0, int(datetime.fromisoformat(self.text(path)).timestamp()))
        return 0


def _containers(section: Section, engine: Engine) -> Iterator[Container]:
    listed: dict[str, _Fields] = defaultdict(_Fields)
    for number, path, value in section.records("field", engine.runtime, engine.user, fields=3):
        with suppress(ValueError, RecursionError):
            listed[number].by_path[path.removeprefix(".")].append(json.loads(value))
    for fields in listed.values():
        name = fields.text("Name").removeprefix("/")
        if re.fullmatch(GUEST_NAME, name, re.ASCII) and not fields.text("Config.Labels.io.kubernetes.pod.name"):
            yield _container(section, engine, name, fields)


def _container(section: Section, engine: Engine, name: str, fields: _Fields) -> Container:
    variables = dict(each.partition("=")[::2] for each in fields.texts("Config.Env"))
    compose = [fields.text(f"{_COMPOSE}.{part}") for part in ("project", "service", "container-number")]
    is_service = all(compose) and fields.text(f"{_COMPOSE}.oneoff") != "True"
    is_restarted = fields.text("HostConfig.RestartPolicy.Name") not in ("", "no")
    own_id, sharing = fields.text("Id"), fields.text("HostConfig.PidMode")
    is_cuda_image = variables.keys() & {"CUDA_VERSION", "NVIDIA_REQUIRE_CUDA"} or _GPU_IMAGE.search(
        fields.text("Config.Image").rpartition("/")[2]
    )
    return Container(
        runtime=engine.runtime,
        name=name,
        user=engine.user,
        id=own_id[:12],
        image=fields.text("Config.Image"),
        image_id=fields.text("Image").removeprefix("sha256:")[:12],
        compose="/".join(compose) if is_service else None,
        is_running=fields.text("State.Status") in ("running", "paused"),
        started=fields.time("State.StartedAt"),
        trouble=_trouble(fields, section.number("now") or 0, is_meant_to_run=is_service or is_restarted),
        exit_code=fields.number("State.ExitCode"),
        was_out_of_memory=fields.flag("State.OOMKilled"),
        restarts=fields.number("RestartCount"),
        gpus_by=_gpus_by(fields, variables),
        has_devices=fields.flag("HostConfig.Privileged") or bool(fields.texts("HostConfig.Devices.PathOnHost")),
        looks_like_gpu_work=bool(is_cuda_image) or fields.flag("server"),
        is_at_risk=bool(own_id) and any(own_id in scope for scope in section.values("at-risk")),
        main_process=fields.number("State.Pid") if sharing == "host" else int(not sharing.startswith("container:")),
        variables=variables,
        mounts=tuple(sorted(fields.texts("Mounts.Destination"))),
    )


def _trouble(fields: _Fields, now: int, *, is_meant_to_run: bool) -> Any:
    status = fields.text("State.Status")
    is_looping = fields.number("RestartCount") >= _RESTARTS_IN_A_LOOP
    if status == "restarting" or (
        status == "running" and is_looping and now - fields.time("State.StartedAt") < _SETTLING_SECONDS
    ):
        return "keeps restarting"
    if status in ("running", "paused"):
        health = fields.text("State.Health.Status") or fields.text("State.Healthcheck.Status")
        return "is unhealthy" if health == "unhealthy" else None
    age = now - max(fields.time("Created"), fields.time("State.FinishedAt"))
    if not is_meant_to_run and age > _NEWS_SECONDS:
        return None
    if fields.flag("State.Error"):
        return "cannot start"
    policy = fields.text("HostConfig.RestartPolicy.Name")
    if policy in ("always", "unless-stopped"):
        return None  # the engine would have started it again, unless someone has stopped it
    innocent = (0,) if policy == "on-failure" and fields.number("RestartCount") else _STOPPED_ON_PURPOSE
    has_failed = fields.number("State.ExitCode") not in innocent or fields.flag("State.OOMKilled")
    return "has exited" if has_failed else None


def _gpus_by(fields: _Fields, variables: dict[str, str]) -> Any:
    requests = [
        each
        for key in ("Driver", "Capabilities", "DeviceIDs")
        for each in fields.texts(f"HostConfig.DeviceRequests.{key}")
    ]
    if fields.flag("cdi") or any(each.startswith("nvidia.com/") for each in requests):
        return "cdi"
    is_asking = variables.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "void", "none")
    if fields.text("HostConfig.Runtime") == "nvidia" and (is_asking or "gpu" in requests):
        return "runtime"
    if {"gpu", "nvidia"} & set(requests):
        return "hook"
    return "devices" if fields.texts("HostConfig.Devices.PathOnHost") else None

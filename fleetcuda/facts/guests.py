"""The engines of Docker and Podman on a machine, their containers, and NVIDIA's container toolkit."""

from typing import Literal

from fleetcuda.facts.base import Fact
from fleetcuda.facts.workloads import Failure

#: The section of the gap that a machine has when one of its engines did not answer.
GUESTS_SECTION = "guests"


class Container(Fact):
    """A container as its engine lists it. `user` owns a rootless engine, and is empty for the system's."""

    runtime: str
    name: str
    user: str = ""
    id: str = ""
    image: str = ""
    image_id: str = ""
    #: Its Compose project, service and number, as in `chat/vllm/1`.
    compose: str | None = None
    is_running: bool = False
    #: When it was last started, in seconds since 1970.
    started: int = 0
    #: How it has failed, unless that is old news of a container that nothing starts again.
    trouble: Literal["cannot start", "has exited", "keeps restarting", "is unhealthy"] | None = None
    exit_code: int = 0
    was_out_of_memory: bool = False
    restarts: int = 0
    #: `hook` is Docker's --gpus, `runtime` its --runtime nvidia, and `devices` a list of files.
    gpus_by: Literal["hook", "runtime", "cdi", "devices"] | None = None
    #: Whether the engine itself lets it open the GPUs, because it is privileged or was given their files.
    has_devices: bool = False
    #: Whether its image or its command is one for GPU work.
    looks_like_gpu_work: bool = False
    #: Whether a reload of systemd would take its GPUs.
    is_at_risk: bool = False
    #: The id that its first process has inside it, or 0 where that is not known.
    main_process: int = 1
    variables: dict[str, str] = {}
    #: The paths in it that come from the host or a volume, and not from its image.
    mounts: tuple[str, ...] = ()

    @property
    def is_for_gpus(self) -> bool:
        """Whether a survey takes it by default."""
        return bool((self.is_running or self.trouble) and (self.gpus_by or self.looks_like_gpu_work))


class Engine(Fact):
    runtime: str
    user: str = ""
    #: Why it did not answer.
    failure: str | None = None
    #: The OCI runtimes that Docker's daemon knows.
    runtimes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.user}'s {self.runtime.title()}" if self.user else self.runtime.title()


class Guests(Fact):
    engines: tuple[Engine, ...] = ()
    containers: tuple[Container, ...] = ()
    #: Which programs of NVIDIA's container toolkit are installed.
    programs: tuple[str, ...] = ()
    no_cgroups: bool = False
    is_in_user_namespace: bool = False
    #: Each of NVIDIA's CDI specs, with the files that it names and that are gone.
    specs: dict[str, tuple[str, ...]] = {}

    def find(self, runtime: str, name: str) -> Container | None:
        return next((each for each in self.containers if (each.runtime, each.name) == (runtime, name)), None)


class AsGuest(Fact):
    """What a guest's own probe cannot see of it."""

    container: Container
    #: The distribution of the machine that has the driver.
    host_os: str = ""
    host_family: tuple[str, ...] = ()
    #: Whether the toolkit there leaves it to the engine to allow the devices.
    no_cgroups: bool = False
    #: The signs in its log. They are read only if it is in trouble, or could not be entered.
    log: Failure | None = None

"""A guest as it is seen from outside: by what its engine says, its log and its files."""

from fleetcuda.cuda.variables import ALLOWED_VARIABLES
from fleetcuda.facts import Facts, Gap, Login, Variable
from fleetcuda.facts.driver import DriverState
from fleetcuda.facts.guests import AsGuest, Container
from fleetcuda.facts.loader import Loader
from fleetcuda.facts.workloads import ENTRYPOINT, Failure
from fleetcuda.inventory import Guest
from fleetcuda.probe.parsers.environments import Locator, parse_environments
from fleetcuda.probe.parsers.services import with_signs
from fleetcuda.probe.parsers.variables import parse_variables
from fleetcuda.probe.playbook import Probe
from fleetcuda.probe.sections import Section
from fleetcuda.remote import shell
from fleetcuda.resources import source

SECTION = "from-outside"
_SECONDS = 30
_MAIN = "main"


def outside_probe(container: Container, *, reads_files: bool) -> Probe:
    """Make the probe that runs where the guest's engine does."""
    guest = Guest(container.runtime, container.name, container.user)
    # An engine notes the time of a start only after the first lines may have been logged.
    inputs = {"A_STARTED": str(max(1, container.started - 5)), "A_READS_FILES": "yes" * reads_files}
    script = shell.with_engine_of(guest) + shell.assignments(inputs) + source("probe/outside.sh")
    return Probe(SECTION, script, _SECONDS, built_in=True)


def facts_from_files(section: Section, container: Container, host: Facts, why: str) -> Facts:
    """Stand in for the probe of a guest that cannot be entered. What only that could tell stays unknown."""
    gaps, notes = [], [f"{why}, so only its log and the names of its packages were judged"]
    can_read = bool(section.values("files"))
    if not can_read and not container.trouble:
        gaps.append(Gap(section=SECTION, reason=section.failure or f"{why}, and only root can read its files"))
    environments = parse_environments(section, Section(), [], [])
    configured = {name: Variable(value=each) for name, each in container.variables.items() if name in ALLOWED_VARIABLES}
    variables = parse_variables(section, "login", _MAIN) or configured
    env = Locator(section, environments).on_path(variables)
    state = host.driver_state or DriverState()
    has_gpus = container.gpus_by or container.has_devices
    # With no compat library among its files, it can load only the host's driver.
    folders = variables.get("LD_LIBRARY_PATH", Variable(value="")).value.split(":")
    is_plain = can_read and not section.values("compat")
    return Facts(
        loader=Loader(entries=dict.fromkeys(folders)) if is_plain else None,
        gpus=host.gpus if has_gpus else (),
        driver=host.driver,
        driver_state=DriverState(place="container", loaded=state.loaded, devices=state.devices if has_gpus else {}),
        python=environments if can_read else None,
        logins=(Login(user=_MAIN, variables=variables, python=env and env.prefix, is_main_process=True),),
        gaps=tuple(gaps),
        notes=tuple(notes),
    )


def as_guest(facts: Facts, container: Container, host: Facts, outside: Section | None) -> Facts:
    """Add to a guest's facts what its engine and its host know."""
    failure = Failure(state="failed", status=str(container.exit_code), restarts=container.restarts)
    known = AsGuest(
        container=container,
        host_os=(host.system and host.system.os) or "",
        host_family=host.system.family if host.system else (),
        no_cgroups=bool(host.guests and host.guests.no_cgroups),
        log=with_signs(failure, outside.values("said")) if outside else None,
    )
    logins = facts.logins and tuple(_with_origins(each, container) for each in facts.logins)
    return facts.model_copy(update={"as_guest": known, "logins": logins})


def _with_origins(login: Login, container: Container) -> Login:
    """A value that is not the configured one was set after the container had started."""
    variables = {
        name: each if container.variables.get(name) == each.value else each.model_copy(update={"origin": ENTRYPOINT})
        for name, each in login.variables.items()
    }
    return login.model_copy(update={"variables": variables}) if login.is_main_process else login

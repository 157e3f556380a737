"""The remedies that several rules share. A remedy that only one rule has is written beside that rule."""

from collections.abc import Sequence
from shlex import join
from typing import Any

from fleetcuda.facts import Facts, PythonEnv
from fleetcuda.package_managers import pip_command, system_manager
from fleetcuda.rules.finding import Call, Remedy
from fleetcuda.workloads import Place, Workload
from fleetcuda.workloads.service import systemctl


def playbook(
    name: str, advice: Sequence[str], place: Place | None = None, *, only_by_name: bool = False, **params: Any
) -> Remedy:
    """Make a remedy of one built-in playbook. `place` is where it sets its variables."""
    wanted = {key: join(value) if isinstance(value, list) else str(value) for key, value in params.items()}
    call = Call(name, params | (place.params if place else {}))
    return Remedy(tuple(advice), (call,), option=f"--playbook {name}" if only_by_name else "", wanted=wanted)


def install_packages(facts: Facts, packages: list[str], *, again: bool = False) -> Remedy:
    advice = [system_manager(facts).command(packages, again=again)]
    if not facts.package_manager:
        return Remedy(tuple(advice))
    reinstall: dict[str, Any] = {"reinstall": True} if again else {}
    return playbook("install-packages", advice, packages=packages, **reinstall)


def install_wheel(facts: Facts, env: PythonEnv, requirement: str, *, again: bool = False) -> Remedy:
    advice = [pip_command(facts, env, "install", *(("--force-reinstall", "--no-deps") if again else ()), requirement)]
    if env.kind in ("system", "user"):  # the system's Python is its package manager's to change
        return Remedy(tuple(advice))
    return playbook(
        "reinstall-wheels" if again else "install-wheels", advice, python=env.prefix, requirements=[requirement]
    )


def stop(workload: Workload) -> Remedy:
    return Remedy((systemctl("stop", workload.owner),), (Call("stop-service", {"service": workload.owner}),))


def restart(workload: Workload) -> Remedy:
    unit = workload.running_unit or workload.owner
    calls = () if "/" in unit else (Call("restart-service", {"service": unit}),)
    return Remedy((systemctl("restart", unit),), calls, option="--restart-services" if calls else "")

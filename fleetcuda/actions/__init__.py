"""Typed actions. Logic belongs here, so that playbooks need no loops and no template language."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from fleetcuda.actions.base import Action, Assessment
from fleetcuda.actions.commands import BuildCheck, Precondition, RunScript
from fleetcuda.actions.containers import GenerateCdiSpec, RegisterDockerRuntime, RestartDocker
from fleetcuda.actions.driver import (
    BuildModule,
    DriverPackages,
    LoadDriver,
    NoteDriver,
    PassDevices,
    PinDriver,
    StartFabricManager,
)
from fleetcuda.actions.environment import SetEnvironment
from fleetcuda.actions.files import AddHeaders, DefaultToolkit, Link, MoveAside, WriteFile
from fleetcuda.actions.python_packages import GuardPackages, PythonPackages
from fleetcuda.actions.services import RestartService, StopService
from fleetcuda.actions.system_packages import SystemPackages
from fleetcuda.actions.wheels import ChooseWheels, InstallWheel, ReplaceCondaTorch, ReplaceTorch
from fleetcuda.errors import did_you_mean

__all__ = ["ACTIONS", "Action", "AnyAction", "Assessment", "parse_action"]

ACTIONS: dict[str, type[Action]] = {
    "run": RunScript,
    "check": Precondition,
    "set_environment": SetEnvironment,
    "link": Link,
    "write_file": WriteFile,
    "move_aside": MoveAside,
    "add_headers": AddHeaders,
    "system_packages": SystemPackages,
    "python_packages": PythonPackages,
    "choose_wheels": ChooseWheels,
    "replace_torch": ReplaceTorch,
    "replace_conda_torch": ReplaceCondaTorch,
    "install_wheel": InstallWheel,
    "guard_packages": GuardPackages,
    "default_toolkit": DefaultToolkit,
    "generate_cdi_spec": GenerateCdiSpec,
    "register_docker_runtime": RegisterDockerRuntime,
    "restart_docker": RestartDocker,
    "driver_packages": DriverPackages,
    "load_driver": LoadDriver,
    "note_driver": NoteDriver,
    "build_module": BuildModule,
    "pin_driver": PinDriver,
    "start_fabric_manager": StartFabricManager,
    "pass_devices": PassDevices,
    "stop_service": StopService,
    "restart_service": RestartService,
    "build_check": BuildCheck,
}


def parse_action(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    name = str(data.get("action", ""))
    if name not in ACTIONS:
        hint = did_you_mean(name, ACTIONS) or f" Actions: {', '.join(ACTIONS)}."
        raise ValueError(f'"{name}" is not an action.{hint}' if name else f'"action" is missing.{hint}')
    return ACTIONS[name].model_validate(data)


AnyAction = Annotated[SerializeAsAny[Action], BeforeValidator(parse_action)]

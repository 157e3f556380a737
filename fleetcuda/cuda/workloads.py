"""Pairs logins and services with Python environments: the settings in which something gets built."""

from dataclasses import dataclass
from typing import Literal

from fleetcuda.facts import Facts, Login, PythonEnv, Variable, Variables


@dataclass(frozen=True)
class Workload:
    """`definite` is false for a pairing that is merely possible, whose faults are never errors."""

    kind: Literal["login", "service"]
    owner: str
    user: str
    variables: Variables
    python: PythonEnv | None = None
    definite: bool = True

    @property
    def name(self) -> str:
        base = f"{self.owner}'s login" if self.kind == "login" else f"service {self.owner}"
        return f"{base} with {self.python.prefix}" if self.python else base

    def get(self, name: str) -> str:
        """Empty and unset are the same to every tool that we model."""
        return self.variables[name].value if name in self.variables else ""

    def entries(self, name: str) -> list[str]:
        """The absolute folders in a colon-separated variable."""
        return [entry for entry in self.get(name).split(":") if entry.startswith("/")]

    def package(self, name: str) -> str | None:
        return self.python.packages.get(name) if self.python else None

    @property
    def torch_cuda(self) -> str | None:
        return self.python.torch.cuda if self.python and self.python.torch else None

    @property
    def flashinfer(self) -> str | None:
        """FlashInfer's version, if it is installed and compiles kernels at run time."""
        if self.get("FLASHINFER_DISABLE_JIT"):
            return None
        return self.package("flashinfer-python") or self.package("flashinfer")

    @property
    def reason_to_build(self) -> str | None:
        """What shows that this workload needs an nvcc. Triton brings its own compiler."""
        if self.flashinfer:
            return "FlashInfer is installed"
        if self.package("deepspeed"):
            return "DeepSpeed is installed"
        return "CUDA_HOME is set" if self.get("CUDA_HOME") else None

    @property
    def insists_on_minor(self) -> str | None:
        """The package that refuses an nvcc of another minor than torch's."""
        if self.package("apex"):
            return "Apex"
        unlisted = not (self.torch_cuda or "").startswith(("10.", "11.", "12."))
        return "DeepSpeed" if self.package("deepspeed") and unlisted and self.get("DS_SKIP_CUDA_CHECK") != "1" else None

    def describe(self, name: str) -> str:
        """A variable as evidence, with the place that set it."""
        if name not in self.variables:
            return f"{name} is not set"
        variable = self.variables[name]
        return f"{name}={variable.value}" + (f" (set in {variable.origin})" if variable.origin else "")


def find_workloads(facts: Facts) -> list[Workload]:
    workloads = [
        Workload("service", service.name, service.user, service.variables, facts.environment(service.python))
        for service in facts.services or ()
        if service.variables is not None
    ]
    for login in facts.logins or ():
        active = facts.environment(login.python)
        workloads.append(Workload("login", login.user, login.user, login.variables, active))
        workloads += [
            Workload("login", login.user, login.user, _activated(login, env), env, _is_definite(env, facts))
            for env in facts.python or ()
            if env is not active and env.activation is not None and _login_for(env, facts) is login
        ]
    # Those with an environment need the most, so their findings should speak for a shared cause.
    return sorted(workloads, key=lambda workload: workload.python is None)


def _login_for(env: PythonEnv, facts: Facts) -> Login | None:
    """Its owner's. One that is named or shared, and whose owner is not examined, goes with the SSH user's."""
    logins = facts.logins or ()
    fallback = logins[0] if logins and (env.named or env.owner == "root") else None
    return next((login for login in logins if login.user == env.owner), fallback)


def _is_definite(env: PythonEnv, facts: Facts) -> bool:
    if env.named or any(service.python == env.prefix for service in facts.services or ()):
        return True
    return [each for each in facts.python or () if each.owner == env.owner and each.torch] in ([env], [])


def _activated(login: Login, env: PythonEnv) -> Variables:
    """The login's variables after `activate`."""
    path = login.variables.get("PATH", Variable(value=""))
    own_path = {"PATH": path.model_copy(update={"value": f"{env.prefix}/bin:{path.value}"})}
    variables = login.variables | (own_path if env.can_be_activated else {}) | (env.activation or {})
    return {name: variable for name, variable in variables.items() if variable.value}

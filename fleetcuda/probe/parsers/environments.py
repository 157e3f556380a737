"""Python environments, from the names of their metadata folders and torch's version.py."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, get_args

from packaging.utils import canonicalize_name

from fleetcuda.facts import Gap, PythonEnv, Torch, Variable, Variables, clean_path
from fleetcuda.probe.parsers.variables import parse_variables
from fleetcuda.probe.sections import Section
from fleetcuda.stacks import BUILD_TOOLS, is_surveyed_package

_KINDS: tuple[Any, ...] = get_args(PythonEnv.model_fields["kind"].annotation)
_METADATA_FOLDER = re.compile(r"(.+?)-(\d[^-]*).*\.(?:dist|egg)-info")


def parse_environments(section: Section, logins: Section, gaps: list[Gap], notes: list[str]) -> tuple[PythonEnv, ...]:
    named = set(section.pairs("named").values())
    environments = []
    for prefix, kind, owner, version in section.records("python", fields=4):
        packages = _packages(section, prefix)
        has_gpu_code = packages.keys() - BUILD_TOOLS or prefix in section.values("gpu-binaries")
        if kind not in _KINDS or not (has_gpu_code or prefix in named or kind == "conda"):
            continue
        sites = tuple(section.values("site", prefix))
        in_path = re.search(r"/python(3\.\d+)", " ".join(sites))
        environments.append(
            PythonEnv(
                prefix=prefix,
                kind=kind,
                owner=owner,
                version=".".join(version.split(".")[:3]) or (in_path[1] if in_path else None),
                named=prefix in named,
                sites=sites,
                packages=packages,
                torch=_torch(section, prefix),
                wrong_interpreter=section.first("wrong-interpreter", prefix),
                lacks_modules=tuple(section.values("lacks-module", prefix)),
                lock_file=section.first("lock-file", prefix),
                has_conda_torch=prefix in section.values("conda-torch"),
                torch_mkl=section.first("torch-mkl", prefix),
                activation=_activation(section, logins, prefix, gaps, notes),
            )
        )
    notes += [f"{path} is not a Python environment" for path in sorted(named - {e.prefix for e in environments})]
    gaps += [
        Gap(section="python", reason=f"{path} is closed to the SSH user: set sudo = true")
        for path in section.values("closed", "named")
    ]
    return tuple(sorted(environments, key=lambda env: env.prefix))


class Locator:
    """Finds the environment that a path stands for, under whatever name a workload knows it."""

    def __init__(self, section: Section, environments: Sequence[PythonEnv]) -> None:
        self._real = {clean_path(given): real for given, real in section.pairs("used").items()}
        self._by_prefix = {env.prefix: env for env in environments}

    def at(self, prefix: str) -> PythonEnv | None:
        return self._by_prefix.get(self._real.get(clean_path(prefix), prefix))

    def of_program(self, program: str) -> PythonEnv | None:
        return self.at(posixpath.dirname(posixpath.dirname(program)))

    def activated_in(self, variables: Variables) -> PythonEnv | None:
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            if name in variables and variables[name].value:
                return self.at(variables[name].value)
        return next((env for env in self._on_path(variables) if env.kind not in ("system", "user")), None)

    def on_path(self, variables: Variables) -> PythonEnv | None:
        """The first on PATH, even if it is the system's."""
        return next(self._on_path(variables), None)

    def _on_path(self, variables: Variables) -> Iterator[PythonEnv]:
        folders = variables["PATH"].value.split(":") if "PATH" in variables else []
        return filter(None, (self.of_program(f"{folder.rstrip('/')}/python") for folder in folders))


@lru_cache(4096)
def name_and_version(metadata_folder: str) -> tuple[str, str] | None:
    match = _METADATA_FOLDER.fullmatch(metadata_folder)
    return (canonicalize_name(match[1]), match[2]) if match else None


def _packages(section: Section, prefix: str) -> dict[str, str]:
    packages: dict[str, str] = {}
    for name, version in filter(None, map(name_and_version, section.values("package", prefix))):
        if is_surveyed_package(name):
            packages.setdefault(name, version)
    return dict(sorted(packages.items()))


def _torch(section: Section, prefix: str) -> Torch | None:
    source = "\n".join(section.values("torch", prefix))
    values = dict(re.findall(r"""^(\w+)[^=\n]*=\s*['"]([^'"]*)""", source, re.MULTILINE))
    if "__version__" not in values:
        return None
    requires = "\n".join(section.values("torch-requires", prefix))
    pin = re.search(r"^cuda-toolkit[^=;\n]*==\s*([\d.]*\d)", requires, re.MULTILINE)
    return Torch(version=values["__version__"], cuda=values.get("cuda"), pinned_toolkit=pin[1] if pin else None)


def _activation(section: Section, logins: Section, prefix: str, gaps: list[Gap], notes: list[str]) -> Variables | None:
    """What activation sets or changes. A variable that it unsets is empty."""
    if reasons := section.values("activation-unknown", prefix):
        reason = f"{prefix} was not judged with a login: {reasons[0]}"
        if section.first("paired", prefix) in logins.values("discovered"):
            notes.append(reason)
        else:
            gaps.append(Gap(section="python", reason=reason))
        return None
    login = section.pairs("activated").get(prefix, "")
    if not logins.pairs("examined") or (login and not logins.pairs("login", login)):
        return None  # without the login that it starts from, activation tells nothing
    after = parse_variables(section, "activation", prefix)
    before = {name: each.value for name, each in parse_variables(logins, "login", login).items()}
    changed = {name: each for name, each in after.items() if each.origin or each.value != before.get(name)}
    return changed | {name: Variable(value="") for name in before if name not in after}

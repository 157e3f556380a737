"""A user's login, alone or with a Python environment activated, and the files that give it its variables."""

import posixpath
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import quote
from typing import Any

from fleetcuda.errors import CannotPlanError
from fleetcuda.facts import Facts, Login, PythonEnv, Variable, Variables
from fleetcuda.stacks import STACKS, stacks_in
from fleetcuda.text import listing
from fleetcuda.workloads.base import ShellEntry, Workload, export_command, settings_in_words
from fleetcuda.workloads.edits import Edit
from fleetcuda.workloads.places import HEADER, File, Place
from fleetcuda.workloads.rc_files import files_that_win, main_rc_file, reads_shared_profile

_CSH_FILES = ("cshrc", "/.login")
# Any other variable that is empty counts as unset.
_READ_IF_EMPTY = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "TORCH_DISTRIBUTED_DEBUG", "PYTORCH_CUDA_ALLOC_CONF")
# Any other variable could give root a compiler or headers from one user's folder.
_SAFE_FOR_EVERYONE = {"NVCC_CCBIN", "CUDAHOSTCXX", "LD_LIBRARY_PATH", "MAX_JOBS"}
_PREFIX_VARIABLES = {"venv": "VIRTUAL_ENV", "conda": "CONDA_PREFIX"}


@dataclass(frozen=True)
class LoginWorkload(Workload):
    is_interactive = True
    can_host_a_build = True

    login: Login = field(default_factory=lambda: Login(user=""))

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Workload]:
        for login in filter(cls.is_kind_of, facts.logins or ()):
            active = facts.environment(login.python)
            plain = cls(
                login.user,
                login.user,
                login.variables,
                active,
                binary=login.binary,
                home=login.home if login.is_main_process else "",
                limits=login.limits,
                proxies=login.proxies,
                login=login,
            )
            yield plain
            for env in facts.python or ():
                if env is not active and env.activation is not None and _login_for(env, facts) is login:
                    yield replace(
                        plain,
                        variables=with_activation(login.variables, env),
                        python=env,
                        binary=None,
                        definite=_is_definite(env, facts),
                    )

    @classmethod
    def is_kind_of(cls, login: Login) -> bool:
        return not login.is_main_process

    @classmethod
    def id_from_name(cls, name: str) -> str | None:
        match = re.fullmatch(r"(.+?)'s login(?: with (.+))?", name)
        return ":".join(["login", *filter(None, match.groups())]) if match else None

    @property
    def id(self) -> str:
        return f"login:{self.owner}:{self.python.prefix}" if self.python else f"login:{self.owner}"

    @property
    def label(self) -> str:
        return f"{self.owner}'s login"

    @property
    def reads_shared_toolkit(self) -> bool:
        """Nothing is selected for all logins on account of a user that the inventory does not name."""
        is_activated = self.python and {"CUDA_HOME", "CUDACXX"} & {*(self.python.activation or ())}
        return not is_activated and not self.login.discovered

    def shell_entry(self) -> ShellEntry:
        env = self.python
        if env is None:
            return ShellEntry("python", self.owner)
        name = _PREFIX_VARIABLES.get(env.kind)
        return ShellEntry("python", env.prefix, {name: env.prefix} if name else {})

    def toolkit_place(self, *, shared: bool, wrong: Sequence[str] = ()) -> Place:
        own = self._files_that_win(wrong)
        # A login that activates the environment itself may set its own values afterwards.
        if self.python and not shared and not (own and self.python.prefix == self.login.python):
            return Activation(self.python.prefix)
        return self._place_in(own, may_be_shared=True)

    def variable_place(self, facts: Facts, names: Sequence[str], *, at_the_source: bool = False) -> Place:
        env = self.python
        for_login = env is None or (at_the_source and bool(self._inherited(names)))
        if env and env.can_be_activated and env.prefix != self.login.python and not for_login:
            return Activation(env.prefix)
        may_be_shared = for_login and _SAFE_FOR_EVERYONE.issuperset(names)
        return self._place_in(self._files_that_win(names), may_be_shared=may_be_shared)

    def places_that_follow(self, place: Place) -> list[Place]:
        """Plain SSH commands read the same .bashrc, but return before they reach its end."""
        ssh, bashrc = self.login.plain_ssh, f"{self.login.home}/.bashrc"
        is_passed_by = ssh and ssh.guard and "CUDA_HOME" not in ssh.variables
        return [EarlyRcFile(bashrc, (self.user,))] if is_passed_by and place.owner == bashrc else []

    def _inherited(self, names: Sequence[str]) -> list[Variable]:
        """Return those that the login sets, and no activation replaces."""
        activated = (self.python.activation or {}) if self.python and self.python.prefix != self.login.python else {}
        return [self.login.variables[name] for name in names if name in self.login.variables.keys() - activated.keys()]

    def _files_that_win(self, names: Sequence[str]) -> list[str]:
        return files_that_win(self.login, self._inherited(names))

    def _place_in(self, files: Sequence[str], *, may_be_shared: bool) -> Place:
        if may_be_shared and not files and not self.login.discovered and reads_shared_profile(self.login):
            return Profile(users=(self.user,))
        first, *others = files or [main_rc_file(self.login)]
        return RcFile(first, (self.user,), tuple(others))

    def advise_setting(self, values: Mapping[str, str], first_on_path: str | None = None) -> list[str]:
        files = self._files_that_win(list(values))
        if posixpath.basename(self.login.shell) in ("tcsh", "csh", "fish"):
            return [
                f"in {listing(files or [main_rc_file(self.login)])}, set {settings_in_words(values, first_on_path)}"
            ]
        where = listing(files) or "the login's profile, or in the environment's activation script"
        return [*([f"in {where}:"] if first_on_path or files else []), export_command(values, first_on_path)]


@dataclass(frozen=True)
class RcFile(Place):
    """A block at the end of one user's .bashrc or the like."""

    scope = "login"

    def files(self, edit: Edit) -> list[File]:
        return [File(path, "block", _spelled_for(path, edit)) for path in (self.owner, *self.also)]

    def completed(self, edit: Edit, facts: Facts) -> dict[str, Any]:
        for path in (self.owner, *self.also):
            if path.endswith((*_CSH_FILES, ".fish")):
                edit.require_plain_text(path)
        return {}

    def label_for(self, edit: Edit) -> str:
        """A script removes only its own entries, so a later one for other entries must not take its place."""
        removed = repr(sorted(edit.remove.items())).encode()
        return f"{edit.label}-{zlib.crc32(removed):08x}" if edit.remove else edit.label

    def readers(self, facts: Facts) -> list[Workload] | None:
        logins = [each for each in facts.logins or () if each.user in self.users or not (self.users or each.discovered)]
        return [LoginWorkload(each.user, each.user, each.variables) for each in logins] or None


@dataclass(frozen=True)
class EarlyRcFile(RcFile):
    """A block in the part of a .bashrc that every bash reads, also that of a plain SSH command."""

    scope = "ssh"

    def files(self, edit: Edit) -> list[File]:
        return [File(self.owner, "early-block", edit.as_script())]

    def label_for(self, edit: Edit) -> str:
        return f"{super().label_for(edit)}-ssh"

    def readers(self, facts: Facts) -> list[Workload] | None:
        logins = [each for each in facts.logins or () if each.user in self.users]
        return [
            LoginWorkload(each.user, each.user, each.plain_ssh.variables) for each in logins if each.plain_ssh
        ] or None


@dataclass(frozen=True)
class Profile(RcFile):
    """A file in /etc/profile.d."""

    scope = "target"
    is_shared = True
    owner_form = (".*", "")

    def files(self, edit: Edit) -> list[File]:
        return [File(f"/etc/profile.d/zz-fleetcuda-{self.label_for(edit)}.sh", "644", HEADER + edit.as_script())]


@dataclass(frozen=True)
class Activation(RcFile):
    """The activation script of a virtual environment, or a file in a conda environment's activate.d."""

    scope = "python"

    def files(self, edit: Edit) -> list[File]:
        own = replace(edit, label=self.label_for(edit))
        script, undo = own.saving() + own.as_script(), own.restoring()
        if not edit.for_conda:
            path = f"{self.owner}/bin/activate"
            return [File(path, "block", script), *([File(path, "deactivate-block", undo)] if undo else [])]
        return [
            File(f"{self.owner}/etc/conda/{folder}/zz-fleetcuda-{own.label}.sh", "644", HEADER + text)
            for folder, text in (("activate.d", script), ("deactivate.d", undo + own.leaving_path()))
        ]

    @property
    def caveat(self) -> str:
        return (
            f"{self.owner} gets this only once it is activated, so not when its python is started by its path. "
            f"Activate it first, or use: fleetcuda exec INVENTORY --python {quote(self.owner)} -- COMMAND"
        )

    def readers(self, facts: Facts) -> list[Workload] | None:
        env = facts.environment(self.owner)
        if facts.python is None or (env and env.activation is None):
            return None
        return [each for each in LoginWorkload.find(facts) if env and each.python is env]

    def completed(self, edit: Edit, facts: Facts) -> dict[str, Any]:
        env = facts.environment(self.owner)
        if env is None or not env.can_be_activated:
            raise CannotPlanError(f"{self.owner} is not a Python environment with an activation script")
        return {"conda": env.kind == "conda"}


def _spelled_for(path: str, edit: Edit) -> str:
    if path.endswith(_CSH_FILES):
        return edit.as_csh()
    return edit.as_fish() if path.endswith(".fish") else edit.as_script()


def _login_for(env: PythonEnv, facts: Facts) -> Login | None:
    """Its owner's. One that is named or shared, and whose owner is not examined, goes with the SSH user's."""
    logins = facts.logins or ()
    fallback = logins[0] if logins and (env.named or env.owner == "root") else None
    return next((login for login in logins if login.user == env.owner), fallback)


def _is_definite(env: PythonEnv, facts: Facts) -> bool:
    if env.named or any(service.python == env.prefix for service in facts.services or ()):
        return True
    # Someone with several environments for one stack may have given up any of them.
    main = next(iter(stacks_in(env)), STACKS[0])
    return [each for each in facts.python or () if each.owner == env.owner and main in stacks_in(each)] in ([env], [])


def with_activation(before: Variables, env: PythonEnv) -> Variables:
    """Return a shell's variables after `activate`."""
    path = before.get("PATH", Variable(value=""))
    own_path = {"PATH": path.model_copy(update={"value": f"{env.prefix}/bin:{path.value}"})}
    variables = before | (own_path if env.can_be_activated else {}) | (env.activation or {})
    if env.kind == "venv":
        variables.pop("PYTHONHOME", None)
    return {name: each for name, each in variables.items() if each.value or (name in _READ_IF_EMPTY and each.origin)}

"""Which of a user's own files their shell reads, and which of them set a variable."""

import posixpath
from collections.abc import Iterable

from fleetcuda.facts import Login, Variable

# For each shell, the file that every interactive one reads comes first.
_OWN_FILES = {
    "bash": (".bashrc", ".bash_profile", ".profile"),
    "zsh": (".zshrc", ".zshenv", ".zprofile", ".zlogin"),
    "tcsh": (".cshrc", ".tcshrc", ".login"),
    "csh": (".cshrc", ".tcshrc", ".login"),
    "fish": (".config/fish/config.fish",),
}
_OUR_PROFILE = "/etc/profile.d/zz-fleetcuda-~"


def reads_shared_profile(login: Login) -> bool:
    """tcsh, fish and Debian's zsh do not read /etc/profile.d/*.sh."""
    return posixpath.basename(login.shell) not in ("zsh", "tcsh", "csh", "fish")


def main_rc_file(login: Login) -> str:
    is_tcsh = login.shell.endswith("csh") and login.has_tcshrc
    return f"{login.home}/.tcshrc" if is_tcsh else _own_files(login)[0]


def files_that_win(login: Login, variables: Iterable[Variable]) -> list[str]:
    """Return the user's files that must change for these variables to, or none if the shared profile would win."""
    files = {file for each in variables for file in each.files}
    is_late = any(
        file == "/etc/bashrc" or (file.startswith("/etc/profile.d/") and file > _OUR_PROFILE) for file in files
    )
    return [file for file in _own_files(login) if file in files] or ([main_rc_file(login)] if is_late else [])


def _own_files(login: Login) -> list[str]:
    return [f"{login.home}/{name}" for name in _OWN_FILES.get(posixpath.basename(login.shell), (".profile",))]

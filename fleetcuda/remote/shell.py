"""Builds the shell text that runs on targets. All quoting for their shells happens here.

The SSH command is always `sh -s`, which every login shell understands. sudo, pct and engines are layers
inside the script, each feeding the next through the builtin `printf`, so neither the script nor
a password appears on a command line.
"""

import re
import secrets
import shlex
from collections.abc import Iterable, Mapping, Sequence

from fleetcuda.inventory import Guest
from fleetcuda.resources import source

quote = shlex.quote
join = shlex.join

CONTAINER_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# An rc file that reads from standard input eats one of these instead of the script.
_SPARE_LINES = "\n" * 8
# dash reads a whole buffer to get its script, and sudo-rs to get the password. They get this many blanks to drop.
_READ_AHEAD = 16384
_BEFORE_PCT = 'cd /\nPATH="$PATH:/usr/sbin:/sbin"\n'


def new_marker() -> str:
    return f"fleetcuda-{secrets.token_hex(12)}"


def exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={quote(value)}\n" for name, value in variables.items())


def assignments(variables: Mapping[str, str]) -> str:
    """Set shell variables without exporting them, so that no child inherits them."""
    return "".join(f"{name}={quote(value)}\n" for name, value in variables.items())


def call(*words: str) -> str:
    return f"{join(words)}\n"


def for_each(name: str, rows: Iterable[Sequence[str]]) -> str:
    """Defines `name FUNCTION`, which calls FUNCTION with each row and stops at the first failure."""
    calls = " &&\n".join(f'"$1" {join(row)}' for row in rows)
    return f"{name}() {{\n{calls or ':'}\n}}\n"


def with_arguments(name: str, arguments: Sequence[str]) -> str:
    """Defines `name ARGV...`, which runs ARGV with the arguments appended."""
    return f'{name}() {{ "$@" {join(arguments)}; }}\n'


def for_standard_input(body: str, *, has_input: bool = False) -> str:
    """Make a script for `sh -s` that runs only once it has arrived whole, and that no child can swallow.

    With `has_input`, the body reads whatever is sent after the script.
    """
    definition = f"{_SPARE_LINES}fleetcuda_main() {{\n{body}\n}}\n"
    if not has_input:
        return f"{definition}fleetcuda_main </dev/null\n"
    marker = new_marker()
    return f"{definition}{{ {_skip_to(marker)}; fleetcuda_main; exit; }}\n{' ' * _READ_AHEAD}\n{marker}\n"


def framed(body: str, marker: str) -> str:
    """Marks where the body's output starts and ends, past anything that a login script prints."""
    return f"printf '\\n%s\\n' {marker}-begin\n(\n{body}\n)\nprintf '\\n%s %s\\n' {marker}-end \"$?\""


def with_tether(script: str) -> str:
    """Lets the script call `fleetcuda_tether`."""
    return source("remote/tether.sh") + script


def tethered(command: Sequence[str], seconds: int) -> str:
    """Runs a command, with standard error joined to its output, for no longer than its channel is open."""
    runner = ("sh", "-c", with_tether(source("remote/command.sh")), "fleetcuda", str(seconds))
    return (
        f'{call("set", "--", *runner, *command)}if command -v setsid >/dev/null; then set -- setsid "$@"; fi\nexec "$@"'
    )


def in_container(body: str, container: int, *, has_input: bool = False) -> str:
    """Run the body in a Proxmox container. A node that lacks the container says which other node has it."""
    config = f"lxc/{container}.conf"
    elsewhere = f'for file in /etc/pve/nodes/*/{config}; do echo "fleetcuda-elsewhere $file"; done'
    feed = _feed(quote(for_standard_input(body, has_input=has_input)), has_input)
    return f"{_BEFORE_PCT}[ -e /etc/pve/{config} ] || {elsewhere}\n{feed} | {_pct_exec(container)} sh -s"


def in_guest(body: str, guest: Guest, *, has_input: bool = False) -> str:
    """Run the body as the container's own user, as `docker exec` does."""
    command = 'engine exec -i "$guest" sh -s'
    if has_input:
        return f"{with_engine_of(guest)}{_feed(quote(for_standard_input(body, has_input=True)), True)} | {command}"
    script = f"{_SPARE_LINES}fleetcuda_main() {{\n{body}\n}}\n{source('remote/lifeline.sh')}"
    # Opened for writing too, the pipe stays open for as long as the engine's command lives.
    return f"{with_engine_of(guest)}printf '%s' {quote(script)} | {command} <>/dev/stdin"


def with_engine_of(guest: Guest) -> str:
    """Define `engine`, so that it runs the commands of the guest's engine, and set $guest to the name that it knows."""
    name, _, user = guest.name.partition("@")
    if guest.user is None and not user:
        return f"cd /\n{source('remote/engines.sh')}{call('find_guest', guest.runtime, name)}"
    known = {"runtime": guest.runtime, "engine_user": user or guest.user or "", "guest": name}
    return f"cd /\n{source('remote/engines.sh')}{assignments(known)}"


def as_command(
    script: str, container: int | None = None, guest: Guest | None = None, *, sudo: bool = False, terminal: bool = True
) -> str:
    """Make an SSH command that runs the script and leaves standard input to it, under any login shell."""
    if guest:
        script = f'{with_engine_of(guest)}engine exec {"-it" if terminal else "-i"} "$guest" sh -c {quote(script)}'
    if container is not None:
        script = f'{_BEFORE_PCT}exec {_pct_exec(container)} TERM="$TERM" sh -c {quote(script)}'
    if sudo:
        run = f"sh -c {quote(script)}"
        script = f'set -- {run}\n[ "$(id -u)" = 0 ] || set -- sudo {"" if terminal else "-n "}"$@"\nexec "$@"'
    # tcsh and fish read some characters even inside single quotes, so only plain ones are sent as they are.
    spelled = re.sub(rb"[^\w /=.,:]", lambda byte: b"\\%03o" % ord(byte[0]), f" {script}".encode())
    return f"""exec sh -c 'eval "$(printf "{spelled.decode()}")"'"""


def as_root(body: str, password: str | None, *, has_input: bool = False) -> str:
    """Run the body as root, through sudo unless the login is root's already."""
    head = f"fleetcuda_script={quote(for_standard_input(body, has_input=has_input))}\n"
    feed = _feed('"$fleetcuda_script"', has_input)
    head += f'if [ "$(id -u)" = 0 ]; then {feed} | sh -s; return; fi\n'
    if password is None:
        return f"{head}{feed} | LC_ALL=C sudo -n sh -s"
    # Where sudo does not ask, the password reaches the shell, which must discard it and not run it.
    marker = new_marker()
    skip_to_marker = quote(f"{_skip_to(marker)}; exec sh -s")
    lines = f"printf '%s\\n%{_READ_AHEAD}s\\n%s\\n' {quote(password)} '' {marker}"
    return f"{head}{{ {lines}; {feed}; }} | LC_ALL=C sudo -k -S -p '' sh -c {skip_to_marker}"


def try_sudo(password: str | None) -> str:
    """Make a script that succeeds if sudo works. The password alone is sent, so a wrong one costs one try."""
    if password is None:
        return '[ "$(id -u)" = 0 ] || LC_ALL=C sudo -k -n true 2>&1'
    return f"printf '%s\\n' {quote(password)} | LC_ALL=C sudo -k -S -p '' true 2>&1"


def _pct_exec(container: int) -> str:
    """Enter a container under `env -i`: pct passes the node's variables in, and older versions cannot help it."""
    return f"pct exec {container} -- /usr/bin/env -i PATH={CONTAINER_PATH} HOME=/root USER=root LOGNAME=root"


def _feed(word: str, has_input: bool) -> str:
    return f"{{ printf '%s' {word}; cat; }}" if has_input else f"printf '%s' {word}"


def _skip_to(marker: str) -> str:
    return f'while read -r line && [ "$line" != {marker} ]; do :; done'

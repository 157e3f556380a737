"""Builds the shell text that runs on targets. All quoting for their shells happens here.

The SSH command is always `sh -s`, which every login shell understands. sudo and pct are layers
inside the script, each feeding the next through the builtin `printf`, so neither the script nor
a password appears on a command line.
"""

import secrets
import shlex
from collections.abc import Mapping

quote = shlex.quote
join = shlex.join

SUDO_REFUSED = "fleetcuda: sudo refused the password"
CONTAINER_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# An rc file that reads from standard input eats one of these instead of the script.
_SPARE_LINES = "\n" * 8


def new_marker() -> str:
    return f"fleetcuda-{secrets.token_hex(12)}"


def exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={quote(value)}\n" for name, value in variables.items())


def for_standard_input(body: str) -> str:
    """A script for `sh -s`. It runs only once it has arrived whole, and no child can swallow it."""
    return f"{_SPARE_LINES}fleetcuda_main() {{\n{body}\n}}\nfleetcuda_main </dev/null\n"


def framed(body: str, marker: str) -> str:
    """Marks where the body's output starts and ends, past anything that a login script prints."""
    return f"printf '\\n%s\\n' {marker}-begin\n(\n{body}\n)\nprintf '\\n%s %s\\n' {marker}-end \"$?\""


def in_container(body: str, container: int) -> str:
    """pct passes the node's variables in, and older versions cannot be told not to: hence `env -i`."""
    clean_shell = f"/usr/bin/env -i PATH={CONTAINER_PATH} HOME=/root USER=root LOGNAME=root sh -s"
    return f'cd /\nPATH="$PATH:/usr/sbin:/sbin"\n{_feed(body)} | pct exec {container} -- {clean_shell}'


def as_root(body: str, password: str | None) -> str:
    head = f"fleetcuda_script={quote(for_standard_input(body))}\n"
    feed = "printf '%s' \"$fleetcuda_script\""
    head += f'if [ "$(id -u)" = 0 ]; then {feed} | sh -s; return; fi\n'
    if password is None:
        return f"{head}{feed} | LC_ALL=C sudo -n sh -s"
    # Where sudo does not ask, the password reaches the shell, which must discard it and not run it.
    marker = new_marker()
    skip_to_marker = quote(f'while read -r line && [ "$line" != {marker} ]; do :; done; exec sh -s')
    send_password = f"printf '%s\\n' {quote(password)}"
    return (
        f"{head}{send_password} | LC_ALL=C sudo -k -S -p '' true ||"
        f" {{ echo {quote(SUDO_REFUSED)} >&2; return 1; }}\n"
        f"{{ {send_password} {marker}; {feed}; }} | sudo -k -S -p '' sh -c {skip_to_marker}"
    )


def _feed(body: str) -> str:
    return f"printf '%s' {quote(for_standard_input(body))}"

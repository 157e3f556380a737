"""Why a login failed, in words that are the same whichever client tried."""

import errno

from fleetcuda.remote.transport import UnreachableError

WAY_OUT = 'use --transport openssh, or transport = "openssh"'

CLOSED_PORT = "connection refused: nothing listens on the SSH port"
CLOSED_DURING_LOGIN = "the host closed the connection during login"
NO_OPEN_FILES = "the controller has run out of open files: lower --concurrency, or raise `ulimit -n`"
NO_SUCH_NAME = "the name does not resolve"
NOWHERE_TO_RECORD = "unknown host key, and no file to record it in: set known_hosts"
REVOKED_KEY = "host key refused: it is revoked"
TOO_MANY_KEYS = "login refused after too many keys: set identity_file"
UNKNOWN_KEY = "unknown host key: add it to known_hosts, or use --accept-new-host-keys"


class DroppedError(UnreachableError):
    """Dropped before any key was offered. The only failure worth retrying: others earn penalties."""

    def __init__(self) -> None:
        super().__init__("the host closed the connection before login")


def changed_key(name: str, offered: str) -> UnreachableError:
    return UnreachableError(
        "host key has CHANGED: the host was reinstalled, or someone is intercepting",
        f"{offered}. If that is right, remove the old key with ssh-keygen -R '{name}'",
    )


def timed_out(seconds: float, *, began_login: bool) -> UnreachableError:
    return UnreachableError(f"timed out: {'login did not finish' if began_login else 'no answer'} within {seconds:g} s")


def no_room_for_sockets(error: OSError) -> UnreachableError:
    return unless_out_of_files(error, f"the controller's temporary folder cannot be used: {error.strerror}; set TMPDIR")


def unless_out_of_files(error: OSError, reason: str) -> UnreachableError:
    return UnreachableError(NO_OPEN_FILES if error.errno == errno.EMFILE else reason)

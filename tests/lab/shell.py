"""Running commands, with failures that show what the command said."""

import subprocess


class LabError(Exception):
    """The rack could not do what it was asked."""


def capture(argv, *, stdin="", **options):
    """Run `argv` away from the caller's terminal and return what it printed, whatever its exit code."""
    return subprocess.run(
        [str(word) for word in argv],
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        umask=0o022,
        start_new_session=True,
        **options,
    )


def output_of(result):
    """The standard output of a command that had to succeed."""
    if result.returncode != 0:
        raise LabError(f"exit {result.returncode} from {result.args}\n{result.stdout}{result.stderr}")
    return result.stdout


def check(*argv, **options):
    return output_of(capture(argv, **options))

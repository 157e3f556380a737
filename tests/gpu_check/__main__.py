"""The proof on this machine's own GPUs: make gpu-check. Exits 1 if a verdict disagrees."""

import os
import shlex
import subprocess
import sys

from tests.gpu_check import PROGRAMS, Staging, check, staged

_WORDS = {True: "agrees", False: "DISAGREES", None: "skipped"}


def run_here(script, stdin):
    return subprocess.run(["sh", "-c", script], input=stdin, capture_output=True, text=True, timeout=600)


def why_skipped():
    if run_here(shlex.join([sys.executable, "-c", PROGRAMS["driver"]]), "").returncode:
        return "the driver shows no GPU on this machine"
    if os.geteuid() or run_here(staged(Staging("driver"), "true"), "").returncode:
        return "private mounts need root, and in a container the capability SYS_ADMIN"
    return None


if __name__ == "__main__":
    if reason := why_skipped():
        sys.exit(print(f"skipped: {reason}"))
    verdicts = []
    for name, agrees, words in check(run_here):
        verdicts.append(agrees)
        print(f"{_WORDS[agrees]:10} {name}: {words}")
    sys.exit(False in verdicts)

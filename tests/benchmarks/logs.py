"""Time and peak memory of `explain --log` on large logs: python -m tests.benchmarks.logs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.logs.recipes import RECORDED

ERROR = "kernel.cu:1:10: fatal error: curand.h: No such file or directory\n"


def measure(path, text, mebibytes):
    with path.open("w") as file:
        file.writelines(text for _ in range((mebibytes << 20) // len(text)))
        file.write(ERROR)
    process = subprocess.Popen([sys.executable, "-m", "fleetcuda", "explain", "--log", path], stdout=subprocess.PIPE)
    assert b"headers-missing" in process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def main():
    passing = "".join(path.read_text() for path in sorted(RECORDED.glob("*passes*")))
    journal = "".join(f"Dec 25 16:06:20 gpu01 python[58]: {line}\n" for line in passing.splitlines())
    logs = [
        ("a journal", journal, 1),
        ("a journal", journal, 100),
        ("one line", passing.replace("\n", " "), 100),
        ("an error on every line", ERROR, 100),
    ]
    print("| Log | Size | Processor time | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, text, size in logs:
            seconds, peak = measure(Path(folder, "log"), text, size)
            print(f"| {name} | {size} MiB | {seconds:.0f} s | {peak} MiB |", flush=True)


if __name__ == "__main__":
    main()

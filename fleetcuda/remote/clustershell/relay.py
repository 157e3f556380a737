"""Runs on a gateway, under its own Python (3.6 or newer), and makes up for what ClusterShell does not carry.

ClusterShell passes lines of text: it drops what precedes a bare carriage return, and holds a line until it ends.
So a program's output travels as lines of base64, each led by the number of its stream.

    relay.py watch                    says how many files may be open, again and again while the tree stands
    relay.py TAG MAX_BYTES ARGV...    runs ARGV on our standard input. TAG only marks our command line
"""

import binascii
import os
import resource
import select
import signal
import subprocess
import sys
import time

HEARTBEAT_SECONDS = 3
SSH_FAILED = 255
_CHUNK = 1 << 16
# Each message costs the controller the same, whatever its size, so small writes are left to add up.
_GATHER_SECONDS = 0.05


def say(kind: int, data: bytes) -> None:
    sys.stdout.buffer.write(b"%d %s" % (kind, binascii.b2a_base64(data)))
    sys.stdout.buffer.flush()


def gateways_end() -> "select.poll":
    """Reports our standard output once nobody reads it."""
    events = select.poll()
    events.register(1, select.POLLHUP)
    return events


def watch() -> None:
    while True:
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], flush=True)
        if gateways_end().poll(HEARTBEAT_SECONDS * 1000):
            return


def pass_on(streams: "dict[int, int]", room: int) -> bool:
    """False if the gateway ended first. Past `room` bytes, it only waits for that or for a signal."""
    events = gateways_end()
    for descriptor in streams:
        events.register(descriptor, select.POLLIN)
    while streams and room >= 0:
        before = room
        for descriptor, _ in events.poll():
            if descriptor not in streams:
                return False
            data = os.read(descriptor, _CHUNK)
            room -= len(data)
            if data:
                say(streams[descriptor], data)
            else:
                events.unregister(descriptor)
                del streams[descriptor]
        if 0 < before - room < _CHUNK // 4:
            time.sleep(_GATHER_SECONDS)
    return room >= 0 or not gateways_end().poll()


def run(room: int, argv: "list[str]") -> int:
    """Exits only with 0 or 255, so that no host can imitate the status that stands for a lost gateway."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(SSH_FAILED))
    words = [os.path.expanduser(word) for word in argv]  # noqa: PTH111 - pathlib is slow to load
    try:
        child = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as error:
        say(2, f"cannot start {argv[0]} on the gateway: {error.strerror}\n".encode())
        return SSH_FAILED
    try:
        assert child.stdout and child.stderr
        say(0, b"%d" % os.getpid())
        is_whole = pass_on({child.stdout.fileno(): 1, child.stderr.fileno(): 2}, room)
        return 0 if is_whole and 0 <= child.wait() < SSH_FAILED else SSH_FAILED
    finally:
        child.kill()
        child.wait()


if __name__ == "__main__":
    if sys.argv[1] == "watch":
        watch()
    else:
        sys.exit(run(int(sys.argv[2]), sys.argv[3:]))

"""Keeping the practice rack up after the command that started it has ended."""

import fcntl
import json
import os
import shutil
import signal
import sys
import traceback

from tests.lab import practice
from tests.lab.rack import Rack
from tests.lab.shell import LabError

# Locked for as long as the rack is up, so a process id in it is believed only while it is still true.
STATE = "rack.json"


def state(folder):
    """The keeper's process id and the way into each target, or None if no rack is up in `folder`."""
    try:
        with (folder / STATE).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return json.load(file)
    except FileNotFoundError:
        pass
    return None


def start(folder):
    """Leave a keeper process behind that owns the rack. Returns once the rack is up."""
    folder.mkdir(parents=True, exist_ok=True)
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            _detach(complaints=writer)
            _keep(folder)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as complaints:
        shutil.copyfileobj(complaints, sys.stderr)
    if state(folder) is None:
        raise LabError("the rack did not come up")


def stop(folder):
    """End the rack in `folder` and wait until it is gone."""
    os.kill(state(folder)["pid"], signal.SIGTERM)
    with (folder / STATE).open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def _detach(complaints):
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for source, stream in ((null, 0), (null, 1), (complaints, 2)):
        os.dup2(source, stream)
    os.close(complaints)


def _keep(folder):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with (folder / STATE).open("w") as file, Rack(folder) as rack:
        practice.populate(rack)
        enter = {name: target.enter for name, target in rack.targets.items()}
        print(json.dumps({"pid": os.getpid(), "enter": enter}), file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
        os.dup2(1, 2)  # closes the pipe on which `start` waits
        signal.pause()

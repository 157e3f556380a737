"""Layers: file trees that are built once, kept under the hash of their recipe, and stacked by overlayfs."""

import fcntl
import hashlib
import logging
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.lab import machine
from tests.lab.sandbox import Sandbox
from tests.lab.shell import check

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layer:
    """What `fetch` puts in an empty tree, and what `script` then changes, run as root on top of `parents`.

    `fetch(tree, *inputs)` runs on the machine itself; its inputs are part of the recipe, but not its code.
    `files` are (path, text) pairs to add before the script. New folders above them get mode 755, which
    hides the mode that a lower layer gave them.
    """

    name: str
    parents: tuple["Layer", ...] = ()
    script: str = ""
    files: tuple[tuple[str, str], ...] = ()
    fetch: Callable | None = None
    inputs: tuple = ()

    @cached_property
    def key(self):
        recipe = (self.script, self.files, self.inputs, [parent.key for parent in self.parents])
        return f"{self.name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"

    def folder(self):
        """The built layer; builds it first, or waits for whoever is building it."""
        folder = machine.cache() / self.key
        with Path(f"{folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                self._build(folder)
        return folder

    def _build(self, folder):
        scratch = Path(f"{folder}.partial")
        tree = scratch / "upper"
        shutil.rmtree(scratch, ignore_errors=True)
        check("mkdir", "-p", tree)
        log.info("building layer %s", self.name)
        started = time.monotonic()
        if self.fetch:  # before the parents, so that downloads overlap with their builds
            self.fetch(tree, *self.inputs)
        for path, text in self.files:
            mode = "755" if text.startswith("#!") else "644"
            check("install", "-D", "-m", mode, "/dev/stdin", f"{tree}{path}", stdin=text)
        if self.script:
            with closing(Sandbox(stack(self.parents), scratch=scratch)) as sandbox:
                check(*sandbox.enter, "sh", "-ec", self.script)
        tree.rename(folder)
        shutil.rmtree(scratch)
        log.info("built layer %s after %.0f s", self.name, time.monotonic() - started)


def lineage(layers):
    """`layers` and all that they stand on, each once, bottom first."""
    return list(dict.fromkeys(each for layer in layers for each in (*lineage(layer.parents), layer)))


def stack(layers):
    """The folders of the whole lineage of `layers`. Missing ones are built, side by side."""
    layers = lineage(layers)
    with ThreadPoolExecutor(len(layers)) as pool:
        return list(pool.map(Layer.folder, layers))

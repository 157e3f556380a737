"""The watcher that ends a script whose channel has closed."""

import os
import subprocess

import pytest

from fleetcuda.remote import shell

# The watcher dies, and the kernel is told to give its id to the next process, whose parent then leaves.
STRANGER_TAKES_ITS_ID = """
(
    fleetcuda_tether true
    watcher=$!
    kill -KILL $watcher; wait $watcher
    (echo $((watcher - 1)) >/proc/sys/kernel/ns_last_pid; sleep 60 >/dev/null & echo $watcher $!)
) >ids
read watcher stranger <ids
[ "$watcher" = "$stranger" ] || exit 1
kill -0 $stranger && grep -E '^(State|SigPnd|ShdPnd)' /proc/$stranger/status
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a process namespace of its own")
@pytest.mark.parametrize("sh", ["sh", "bash"])
def test_a_process_that_inherits_the_watchers_id_is_left_alone(tmp_path, sh):
    alone = ["unshare", "--pid", "--fork", "--mount-proc", sh, "-c", shell.with_tether(STRANGER_TAKES_ITS_ID)]
    status = subprocess.run(alone, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=True).stdout
    assert status.count("\t0000000000000000") == 2 and "zombie" not in status

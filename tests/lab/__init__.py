"""The test rack: real sshd hosts and LXC containers that hold real CUDA toolchains. See docs/lab.md."""

import fleetcuda.remote  # noqa: F401 - before asyncssh, whose warnings it silences

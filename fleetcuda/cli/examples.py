"""The examples at the end of each command's --help."""

EXAMPLES = {
    "init": ["init inventory.toml"],
    "import": ["import hosts.ini -o inventory.toml", "import --hosts 'root@gpu[01-16]'"],
    "discover": [
        "discover root@pve1 -o cluster.toml",
        "discover root@pve1 --survey",
        "discover login01 --scheduler slurm",
    ],
    "validate": ["validate inventory.toml --limit 'inference,!gpu03'"],
    "survey": ["survey --hosts 'gpu[01-16]'", "survey hosts.ini --limit inference --html report.html"],
    "show": ["show inventory.toml pve1/200"],
    "explain": [
        "explain headers-missing",
        "explain --log build.log",
        "explain --log build.log --inventory inventory.toml --target gpu04",
    ],
    "env": ["env inventory.toml gpu01 --python /srv/venv"],
    "exec": [
        "exec inventory.toml -- nvidia-smi -L",
        "exec --hosts 'pve1/*' -- sh -c 'ls /usr/local | grep cuda'",
        "exec inventory.toml --limit gpu01 --python /srv/venv -- cmake -B build",
    ],
    "build": [
        "build inventory.toml flash-attn==2.8.3 --python /srv/venv",
        "build inventory.toml ./sgl-kernel --limit r1",
    ],
    "shell": ["shell inventory.toml gpu04 --python /srv/venv", "shell inventory.toml pve1/200 --service sglang"],
    "script": ["script"],
    "plan": ["plan inventory.toml --limit r1 -o plan.toml"],
    "apply": ["apply plan.toml --canary 1 --batch 25%"],
    "fix": ["fix inventory.toml --limit gpu04", "fix inventory.toml --playbook nccl.toml --param interface=ib0"],
    "resume": ["resume inventory.toml"],
    "rollback": ["rollback inventory.toml --limit gpu04"],
    "runs": ["runs inventory.toml"],
    "prune": ["prune inventory.toml --older-than 90"],
    "playbooks": ["playbooks", "playbooks select-toolkit"],
    "drift": ["drift inventory.toml --quiet --html report.html"],
    "history": ["history inventory.toml gpu04 --key nvcc"],
    "diff": ["diff inventory.toml gpu01 gpu04", "diff inventory.toml 2027-03-01 now"],
    "baseline": ["baseline inventory.toml --from gpu01 --for inference"],
    "accept": [
        "accept inventory.toml headers-missing --limit gpu04 --reason 'nothing uses cuRAND'",
        "accept inventory.toml gpus-hidden --workload ann --reason 'on purpose' --until 2099-03-31",
    ],
    "schedule": ["schedule inventory.toml --at 02:30 --user --write ~/.config/systemd/user"],
    "schema": ["schema inventory"],
}


def epilog(*examples: str) -> str:
    """Format examples for the end of a help page. Typer does not wrap a paragraph that starts with a backspace."""
    return "\n".join(["\b", "Examples:" if examples[1:] else "Example:", *(f"  fleetcuda {each}" for each in examples)])

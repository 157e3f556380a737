"""Every command, grouped by job, with the line of `--help` that says when to use it.

It imports no command, so that `--help` and Tab can list them all at once.
"""

JOBS = {
    "Start here": {
        "survey": "Find out what is broken, and why. It changes nothing.",
        "fix": "Repair what a survey finds. It asks first, and undoes what fails.",
        "drift": "Learn each night what has changed since the last drift run.",
    },
    "List your hosts in an inventory": {
        "init": "When you have no list yet: write an inventory to fill in.",
        "import": "When you have an Ansible inventory or a list: turn it into TOML.",
        "discover": "When Proxmox, Slurm or Kubernetes knows the hosts: ask it.",
        "validate": "After an edit: check the inventory, without connecting.",
    },
    "Understand a finding": {
        "show": "When one target puzzles you: see which compiler each tool picks.",
        "explain": "When you have a finding's code or a failed log: learn the cause.",
    },
    "Control a fix": {
        "plan": "Before a fix: see its steps, or save them for review.",
        "apply": "After the review: carry out the saved plan.",
        "resume": "When a fix was cut off or stopped: finish it.",
        "rollback": "When you regret a fix or a build: undo it.",
        "runs": "To see who ran which fix or build, and when.",
        "prune": "When backups fill the targets' disks: delete those of old runs.",
        "playbooks": "To choose a fix yourself: list the playbooks, or check one.",
    },
    "Work on targets": {
        "build": "To compile a package once, and install it on all like targets.",
        "exec": "To run one command on many targets.",
        "shell": "To work by hand on one target, as a user or a service does.",
        "env": "To build in a shell of your own: print the exports that it needs.",
    },
    "Follow drift": {
        "schedule": "To run drift every night: write a systemd timer or a cron line.",
        "history": "To learn when something changed, from what drift recorded.",
        "diff": "To learn how two targets, dates or saved surveys differ.",
        "baseline": "When one target is right: hold its group to its versions.",
        "accept": "When you can live with a finding: record why, and until when.",
    },
    "Use with other tools": {
        "script": "To audit the probe, or run it without SSH: print it.",
        "schema": "For an editor or a script: print a JSON Schema.",
    },
}
COMMANDS = {name: line for commands in JOBS.values() for name, line in commands.items()}

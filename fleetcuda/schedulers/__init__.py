"""Slurm and Kubernetes, through their own commands: which nodes there are, and taking one out of service."""

from fleetcuda.schedulers.base import Scheduler, SchedulerError
from fleetcuda.schedulers.kubernetes import Kubernetes
from fleetcuda.schedulers.slurm import Slurm

__all__ = ["SCHEDULERS", "Scheduler", "SchedulerError"]

SCHEDULERS: dict[str, type[Scheduler]] = {"slurm": Slurm, "kubernetes": Kubernetes}

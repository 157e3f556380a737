"""Finds the workload that `--python` or `--service` names on a target."""

from dataclasses import replace

from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.facts import Facts, clean_path
from fleetcuda.inventory import Target
from fleetcuda.prober import Prober
from fleetcuda.remote import ContainerStoppedError, Node, UnreachableError
from fleetcuda.results import TargetResult
from fleetcuda.text import listing, printable
from fleetcuda.workloads import Workload
from fleetcuda.workloads.login import LoginWorkload
from fleetcuda.workloads.main_process import MainProcessWorkload
from fleetcuda.workloads.service import ServiceWorkload


def service_named(name: str) -> str:
    """Check the value of --service, and return it without ".service". Raises InputError."""
    if not (name[:1].isalnum() and name.isprintable()) or "/" in name:
        raise InputError(f'--service "{printable(name)}" is not the name of a systemd service')
    return name.removesuffix(".service")


async def examined(node: Node, target: Target, prober: Prober) -> tuple[TargetResult, Facts]:
    """Probe a target that must answer. Raises UnreachableError or ContainerStoppedError."""
    result = await prober.probe(node, target)
    if result.facts is None:
        raise UnreachableError(result.reason) if result.reason else ContainerStoppedError()
    return result, result.facts


async def login_with(node: Node, target: Target, prober: Prober, path: str) -> Workload:
    """Find the workload that uses the Python environment at a path. Raises as `service_of` does."""
    _, facts = await examined(node, replace(target, python=(path,)), prober)
    prefixes = [env.prefix for env in facts.python or ()]
    wanted = [env.prefix for env in facts.python or () if env.named or env.prefix == clean_path(path)]
    for workload in (*LoginWorkload.find(facts), *MainProcessWorkload.find(facts)):
        if workload.python and workload.python.prefix in wanted:
            return workload
    if wanted or facts.python is None:
        raise UnreachableError(f"cannot tell what a login with {path} gets: {_gaps(facts)}")
    raise _not_there(target, f"Python environment {path}", path, prefixes)


async def service_of(node: Node, target: Target, prober: Prober, name: str) -> Workload:
    """Find a service's workload. Raises UnreachableError, ContainerStoppedError, or InputError if there is none."""
    _, facts = await examined(node, replace(target, services=(name,)), prober)
    names = [service.name for service in facts.services or ()]
    for workload in ServiceWorkload.find(facts):
        if workload.owner == name:
            return workload
    if name in names or facts.services is None:
        raise UnreachableError(f"cannot tell what {name} gets: {_gaps(facts)}")
    raise _not_there(target, f"service {name}", name, names)


def _gaps(facts: Facts) -> str:
    return "; ".join([*(gap.reason for gap in facts.gaps), *facts.notes]) or "the probe did not say why"


def _not_there(target: Target, what: str, name: str, others: list[str]) -> InputError:
    hint = did_you_mean(name, others) or (f" It has {listing(others, 5)}." if others else "")
    return InputError(printable(f"{target.name} has no {what}.{hint}"))

"""Results made from recorded probe output, for tests that need no host."""

from fleetcuda.inventory import Host, Target
from fleetcuda.probe import load_probes, parse_facts
from fleetcuda.results import TargetResult
from tests.support.cases import RECORDED

PROBES = load_probes()


def recording(name):
    return (RECORDED / f"{name}.txt").read_text()


def target(name="gpu01", **keys):
    return Target(Host(name, name), **keys)


def replay(name, as_target=None, edit=lambda output: output):
    return TargetResult.judged(as_target or target(), parse_facts(edit(recording(name)), PROBES))

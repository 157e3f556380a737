import sys

from fleetcuda.cli.options import ProbePlaybooks
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.remote.shell import for_standard_input


def script(playbook: ProbePlaybooks = None) -> None:
    """Print the probe script, to read or to run with `sh -s`."""
    sys.stdout.write(for_standard_input(ProbeScript(load_probes(playbook or ())).body()))

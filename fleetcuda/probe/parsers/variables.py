"""Environment variables, as the login, service and Python probes all report them."""

from fleetcuda.cuda.variables import ALLOWED_VARIABLES
from fleetcuda.facts import Variable, Variables
from fleetcuda.probe.sections import Section


def parse_variables(section: Section, scope: str, owner: str) -> Variables:
    """The last line that sets a variable is taken for its origin."""
    origins = section.pairs("origin", scope, owner)
    return {
        name: Variable(value=value, origin=origins.get(name))
        for name, value in section.pairs("var", scope, owner).items()
        if name in ALLOWED_VARIABLES
    }

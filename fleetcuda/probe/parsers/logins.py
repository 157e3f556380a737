"""Logins, and what a plain SSH command gets."""

from fleetcuda.facts import Login
from fleetcuda.facts.workloads import PlainSsh
from fleetcuda.probe.parsers.environments import Locator
from fleetcuda.probe.parsers.variables import parse_limits, parse_variables
from fleetcuda.probe.sections import Section


def parse_logins(section: Section, locator: Locator) -> tuple[Login, ...]:
    order = list(section.pairs("examined"))
    logins = (_login(section, locator, *record) for record in section.records("login", fields=3))
    return tuple(sorted(logins, key=lambda login: order.index(login.user) if login.user in order else len(order)))


def _login(section: Section, locator: Locator, user: str, home: str, shell: str) -> Login:
    variables = parse_variables(section, "login", user)
    env = locator.activated_in(variables)
    plain_ssh = PlainSsh(variables=parse_variables(section, "ssh", user), guard=section.number("ssh", user))
    return Login(
        user=user,
        home=home,
        shell=shell,
        has_tcshrc=user in section.values("tcshrc"),
        variables=variables,
        python=env.prefix if env else None,
        discovered=user in section.values("discovered"),
        limits=parse_limits(section, "login", user),
        plain_ssh=plain_ssh if section.values("ssh", user) else None,
    )

"""Will an unattended upgrade move the driver under the programs that use it?"""

from collections.abc import Iterator

from fleetcuda.cuda.toolchains import ProbedTarget
from fleetcuda.rules.driver import steps
from fleetcuda.rules.finding import Call, Finding, Severity
from fleetcuda.rules.rule import FRESH_FACTS, Rule

DRIVER_NOT_PINNED = Rule(
    "driver-not-pinned",
    "Unattended upgrades may move the driver",
    "The machine installs upgrades by itself, and nothing holds the driver's packages back. An upgrade replaces the "
    "libraries while the old module stays loaded, so no new GPU program starts until someone reloads it.",
    "Hold the driver's packages, and move them on purpose with fix --driver-version.",
    needs=("driver_state",),
    proof=FRESH_FACTS,
)

_HOLD = {
    "unattended-upgrades": "$ dpkg-query -W -f '${Package} ${Version}\\n' '*nvidia*' 'libcuda*' | "
    "awk '$2 ~ /^[3-9][0-9][0-9][.]/ { print $1 }' | xargs apt-mark hold",
    "dnf-automatic": "$ dnf versionlock add '*nvidia*'",
}


@DRIVER_NOT_PINNED.per_target
def driver_not_pinned(target: ProbedTarget) -> Iterator[Finding]:
    upgrader = target.facts.driver_state and target.facts.driver_state.upgraded_by
    if upgrader and not target.facts.as_guest:
        yield DRIVER_NOT_PINNED.finding(
            Severity.INFO,
            None,
            "nvidia",
            f"{upgrader} is on and the driver's packages are not held, so it may replace them under the loaded module.",
            remedies=steps.repair([_HOLD[upgrader]], Call("pin-driver", {})),
        )

"""Probes and checks a target during a run, and does neither twice while nothing changes."""

from fleetcuda.checks.runner import CheckRunner
from fleetcuda.history.policy import Policy
from fleetcuda.inventory import Target
from fleetcuda.prober import Prober
from fleetcuda.remote.target_shell import LostError, TargetShell
from fleetcuda.results import TargetResult


class Examiner:
    def __init__(self, target_shell: TargetShell, prober: Prober, policy: Policy) -> None:
        self.shell = TargetShell(target_shell.node, target_shell.target)
        self._prober = prober
        self._policy = policy
        self._known_gaps: set[str] | None = None
        self.latest: TargetResult | None = None
        self.checks = CheckRunner(self.shell)

    def forget(self) -> None:
        """Call this whenever the target may have changed."""
        self.latest, self.checks = None, CheckRunner(self.shell)

    async def probe(self) -> TargetResult:
        """Return the target as it is now. A newly failing probe gets a second try, in case the host was only busy.

        Raises LostError.
        """
        if self.latest is None:
            result = await self._probe_once()
            if self._known_gaps is not None and gaps_of(result) - self._known_gaps:
                result = await self._probe_once()
            self.latest, self._known_gaps = result, gaps_of(result)
        return self.latest

    async def probe_other(self, target: Target) -> TargetResult:
        """Probe a container or a guest on the same host."""
        return self._policy.applied_to(await self._prober.probe(self.shell.node, target))

    async def _probe_once(self) -> TargetResult:
        result = await self._prober.probe(self.shell.node, self.shell.target)
        if result.facts is None or result.cut_short:
            raise LostError(result.reason or "the container is stopped")
        return self._policy.applied_to(result)


def gaps_of(result: TargetResult) -> set[str]:
    return {f"{gap.section}: {gap.reason}" for gap in (result.facts.gaps if result.facts else ())}

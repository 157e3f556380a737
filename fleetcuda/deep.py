"""`survey --deep`: real builds and imports, which confirm or withdraw findings and show what no rule knows."""

from dataclasses import replace

from fleetcuda.checks import CheckOutput, CheckRunner, worth_checking
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CheckResult
from fleetcuda.prober import FollowUp
from fleetcuda.remote import Node
from fleetcuda.remote.target_shell import LostError, TargetShell
from fleetcuda.results import TargetResult
from fleetcuda.rules import RULES, Check, Finding, Severity
from fleetcuda.rules.diagnosis import merged
from fleetcuda.rules.outside import BUILD_CHECK_FAILED

# A check is not tried where the one that it rests on has failed.
_RESTS_ON = {Check.CMAKE: Check.COMPILE, Check.KERNEL: Check.COMPILE, Check.DEPENDENTS: Check.IMPORT}
# These are tried even in an environment that may never be used.
_FOR_ANY = (Check.IMPORT, Check.COMPUTE)
_USE_THE_GPU = (Check.KERNEL, Check.COMPUTE)


def deep_checks(run_kernel: bool) -> FollowUp:
    checks = [check for check in Check if run_kernel or check not in _USE_THE_GPU]

    async def follow_up(node: Node, result: TargetResult) -> TargetResult:
        survey = _DeepSurvey(CheckRunner(TargetShell(node, result.target)), result)
        try:
            await survey.run(checks)
        except LostError as error:
            return replace(result, reason="; ".join(filter(None, [result.reason, f"builds: {error}"])))
        return survey.result()

    return follow_up


class _DeepSurvey:
    def __init__(self, runner: CheckRunner, result: TargetResult) -> None:
        self._runner = runner
        self._result = result
        self._toolchains = [each for each in result.toolchains if each.workload.definite]
        self._findings = {(each.code, each.subject): each for each in result.findings}
        self._new: list[Finding] = []
        self._ran: list[CheckResult] = []
        self._unchecked: list[str] = []

    async def run(self, checks: list[Check]) -> None:
        unsure = [each for each in self._result.toolchains if not each.workload.definite]
        for toolchain in [*worth_checking(self._toolchains), *unsure]:
            failed: set[Check] = set()
            for check in checks:
                if _RESTS_ON.get(check) in failed or (toolchain in unsure and check not in _FOR_ANY):
                    continue
                if await self._try(toolchain, check) is False:
                    failed.add(check)
        for finding in list(self._findings.values()):
            proof = RULES[finding.code].proof
            if finding.severity is Severity.ERROR and not finding.proof and proof.is_conclusive:
                await self._challenge(finding, proof.checks[0])

    def result(self) -> TargetResult:
        result = self._result
        built = {each.workload: each.passed for each in self._ran if each.check == Check.COMPILE}
        facts = result.facts and result.facts.model_copy(update={"builds": built, "checks": tuple(self._ran)})
        findings = merged([*self._findings.values(), *self._new])
        return replace(result, facts=facts, findings=findings, unchecked=(*result.unchecked, *self._unchecked))

    async def _try(self, toolchain: Toolchain, check: Check) -> bool | None:
        """Run the check and note what it shows. One package that fails does not keep the others from being tried."""
        name = toolchain.workload.name
        if check is Check.DEPENDENTS:
            await self._runner.run_ahead([(toolchain, check)])
            outputs = [each async for each in self._runner.run_each(toolchain, check)]
        else:
            outputs = list(filter(None, [await self._runner.run(toolchain, check)]))
        for output in outputs:
            if output.passed is None:
                self._unchecked.append(f"no {output.what} was tried in {name}: {output.text}")
            elif not output.passed:
                self._account_for(output)
        passed = min((each.passed for each in outputs if each.passed is not None), default=None)
        if outputs:
            self._ran.append(CheckResult(workload=name, check=check, passed=passed))
        return passed

    def _account_for(self, output: CheckOutput) -> None:
        causes = output.causes_among(self._result.diagnosis.suspects_in(output.toolchain.workload.id))[:1]
        if not causes:
            self._new.append(_unexplained(output).model_copy(update={"proof": "proven"}))
        for cause in causes:
            finding = self._findings[cause.code, cause.subject]
            severity = Severity.ERROR if output.toolchain.workload.definite else finding.severity
            self._findings[cause.code, cause.subject] = finding.model_copy(
                update={"proof": "proven", "severity": severity}
            )

    async def _challenge(self, finding: Finding, check: Check) -> None:
        """Withdraw the finding if the check passes for every tool, in every workload that has it."""
        for toolchain in (each for each in self._toolchains if each.workload.name in finding.workloads):
            output = await self._runner.run(toolchain, check, every_tool=True)
            if not (output and output.passed):
                return
        evidence = (f"a real {check} passes all the same", *finding.evidence)
        withdrawn = {"severity": Severity.INFO, "proof": "withdrawn", "fixable": False, "symptom": None, "remedy": ()}
        self._findings[finding.code, finding.subject] = finding.model_copy(update={**withdrawn, "evidence": evidence})


def _unexplained(output: CheckOutput) -> Finding:
    toolchain, check, words = output.toolchain, output.check, output.words
    env = toolchain.workload.python
    of_python = env and check in (Check.IMPORT, Check.DEPENDENTS, Check.TRITON, Check.COMPUTE)
    subject = env.prefix if env and of_python else next((each.toolkit.root for each in toolchain.builds), "CMake")
    return BUILD_CHECK_FAILED.finding(
        Severity.WARNING if output.package else Severity.ERROR,  # nothing shows that this package is still used
        toolchain.workload,
        subject if check is Check.COMPILE else f"{output.what} with {subject}",
        f"A real {output.what} fails, for a reason that no rule explains.",
        evidence=words,
    )

from fleetcuda import prober, survey
from fleetcuda.inventory import Host, Inventory, Selection, Target
from fleetcuda.probe import ProbeScript, parse_facts
from fleetcuda.remote import Fleet, Settings
from fleetcuda.report.console import make_console
from fleetcuda.report.progress import SurveyProgress
from fleetcuda.results import Judge, TargetResult
from tests.support.recordings import PROBES, recording, target


async def test_a_bug_set_off_by_one_target_costs_only_its_row(monkeypatch, tmp_path):
    parse = prober.parse_facts
    monkeypatch.setattr(prober, "parse_facts", lambda *args: 1 / 0 if args[2] else parse(*args))
    targets = [Target(Host(name, name, "local"), services=services) for name, services in (("a", ("x",)), ("b", ()))]

    async with Fleet(Settings()) as fleet:
        probing, progress = prober.Prober(ProbeScript(PROBES[:1])), SurveyProgress(make_console())
        odd, other = await survey.survey(Inventory("", tmp_path, tuple(targets)), Selection(), fleet, probing, progress)

    assert (odd.status, other.status) == ("unreachable", "ok")
    assert odd.detail.startswith("ZeroDivisionError")


def test_targets_share_what_they_have_in_common_and_keep_what_they_have_not():
    judge, output = Judge(), recording("gpu01")
    cases = {
        "first": (target("first"), output),
        "twin": (target("twin"), output),
        "smaller": (target("smaller"), output.replace("glibc\t2.36", "glibc\t2.35")),
        "older": (target("older", gpu_arch="7.0"), output),
        "short": (target("short", gpus=8), output),
    }

    results = {name: judge.judged(each, parse_facts(text, PROBES)) for name, (each, text) in cases.items()}

    assert results == {
        name: TargetResult.judged(each, parse_facts(text, PROBES)) for name, (each, text) in cases.items()
    }
    assert [finding.code for finding in results["short"].findings] == ["gpu-missing"]
    assert results["twin"].facts is results["first"].facts
    assert results["smaller"].facts.wheels is results["first"].facts.wheels

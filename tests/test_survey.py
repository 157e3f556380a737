from fleetcuda import survey
from fleetcuda.inventory import Host, Inventory, Selection, Target
from fleetcuda.probe import ProbeScript
from fleetcuda.remote import Fleet, Settings
from fleetcuda.report.console import make_console
from fleetcuda.report.progress import SurveyProgress
from tests.support.recordings import PROBES


async def test_a_bug_set_off_by_one_target_costs_only_its_row(monkeypatch, tmp_path):
    parse = survey.parse_facts
    monkeypatch.setattr(survey, "parse_facts", lambda *args: 1 / 0 if args[2] else parse(*args))
    targets = [Target(Host(name, name, "local"), services=services) for name, services in (("a", ("x",)), ("b", ()))]

    async with Fleet(Settings()) as fleet:
        prober, progress = survey.Prober(ProbeScript(PROBES[:1])), SurveyProgress(make_console())
        odd, other = await survey.survey(Inventory("", tmp_path, tuple(targets)), Selection(), fleet, prober, progress)

    assert (odd.status, other.status) == ("unreachable", "ok")
    assert odd.detail.startswith("ZeroDivisionError")

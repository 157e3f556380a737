"""One state on the rack: surveyed, built and judged."""

import hashlib
import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from fleetcuda.inventory import load_inventory
from fleetcuda.probe import ProbeScript, load_probes, parse_facts
from fleetcuda.remote.shell import for_standard_input
from fleetcuda.results import TargetResult
from tests.agreement import oracle, parts
from tests.agreement.states import State
from tests.agreement.verdicts import DISAGREEMENTS, Verdict, judge
from tests.lab.rack import Rack


@dataclass(frozen=True)
class Trial:
    state: State
    outcomes: dict[str, oracle.Outcome]
    builds: list[Verdict]
    survey: Verdict

    @property
    def disagreements(self):
        return [verdict for verdict in (*self.builds, self.survey) if verdict.result in DISAGREEMENTS]


def try_state(state, kept=None):
    """`kept` is a folder for the builds' outcomes, so that changed rules can be judged without building again."""
    with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
        keys = {} if state.gpu == "12.0" else {"gpu_arch": state.gpu}
        host = rack.add_host("host", state.layers, state.setup, gpu=not keys, **keys)
        survey = _survey(rack, host)
        outcomes = _built_once(host, state, kept) if kept else oracle.build(host, state)
    return Trial(state, outcomes, *judge(state, survey, outcomes))


def _survey(rack, host):
    """The survey's own script, parsers and rules. SSH and the command line would only add their start-up time."""
    (target,), probes = load_inventory(rack.inventory).targets, load_probes()
    output = host.check("sh -s", stdin=for_standard_input(ProbeScript(probes).body(target)))
    survey = TargetResult.judged(target, parse_facts(output, probes))
    assert survey.reason is None, survey.reason
    return survey


def _built_once(host, state, folder):
    recipe = repr([state, parts.FUNCTIONS, [layer.key for layer in state.layers], oracle.BUILDER])
    file = folder / f"{state.seed}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.json"
    if not file.exists():
        outcomes = oracle.build(host, state)
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({tool: asdict(outcome) for tool, outcome in outcomes.items()}))
    return {tool: oracle.Outcome(**outcome) for tool, outcome in json.loads(file.read_text()).items()}

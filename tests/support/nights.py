"""Fleets made from recorded probe output, and the real commands run on them without any host."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache

from fleetcuda import cli
from fleetcuda.facts import Gap
from fleetcuda.history.database import FILE_NAME
from fleetcuda.history.location import state_folder
from fleetcuda.history.recording import compare, record
from fleetcuda.history.store import History
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import parse_facts
from fleetcuda.results import TargetResult
from tests.support.recordings import PROBES, recording

START = datetime(2026, 3, 1, 3).astimezone()
HOSTILE = '</script><img src=x onerror=alert(1)> | `x` [a](http://example.com) <!channel> @everyone \x1b[2J\n"\\'
INVENTORY = """
name = "lab"

[[hosts]]
name = "gpu[01-04]"
rack = "r1"
groups = ["inference"]

[[hosts]]
name = "pve1"
rack = "r2"
containers = "all"
"""


@cache
def seen(name, *replacements, without=()):
    """A recording's facts, with pairs of old and new text replaced, and the sections `without` timed out."""
    output = recording(name)
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in output, old
        output = output.replace(old, new)
    for section in without:
        start = output.index(f"fleetcuda-0 begin {section}\n")
        end = output.index("fleetcuda-0 done", start)
        output = f"{output[:start]}fleetcuda-0 begin {section}\n{output[end:]}"
    return parse_facts(output, PROBES)


def changed(facts, **fields):
    return facts.model_copy(update=fields)


def with_kernel(facts, kernel):
    return changed(facts, system=changed(facts.system, kernel=kernel))


def with_gap(facts, section, reason):
    return changed(facts, gaps=(*facts.gaps, Gap(section=section, reason=reason)))


def upgraded_nvvm():
    """pve1/203 after `pip install -U nvidia-nvvm`."""
    facts = seen("pve1-203", "nvidia_nvvm-13.0.88", "nvidia_nvvm-13.2.78")
    (toolkit,) = facts.toolkits
    return changed(facts, toolkits=(changed(toolkit, parts=toolkit.parts | {"cicc": "13.2.78"}),))


def result_for(target, sight):
    """`sight` is facts, the reason for being unreachable, or None for stopped."""
    if sight is None or isinstance(sight, str):
        return TargetResult(target, reason=sight)
    return TargetResult.judged(target, sight)


def large_fleet(folder, size):
    """An inventory of racks of 40, and results in which most targets are healthy and no two are the same."""
    tables = (
        f'[[hosts]]\nname = "gpu[{first:04}-{min(first + 39, size - 1):04}]"\nrack = "r{first // 40 + 1}"\n'
        for first in range(0, size, 40)
    )
    (folder / "fleet.toml").write_text('name = "production"\n' + "".join(tables))
    inventory = load_inventory(folder / "fleet.toml")
    odd = {7: "gpu04", 31: "gpu06", 58: "pve1-200", 90: "gpu05"}
    judged = {name: result_for(inventory.targets[0], seen(name)) for name in ("gpu01", *odd.values())}
    results = []
    for number, target in enumerate(inventory.targets):
        model = judged[odd.get(number % 151, "gpu01")]
        results.append(replace(model, target=target, facts=changed(model.facts, custom={"serial": f"S{number}"})))
    return inventory, results


def record_night(history, inventory, results, time):
    with history.transaction():
        return record(history, compare(history, inventory, Selection(), results, time), inventory.drift.keep_days)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Site:
    """An inventory and its state folder. `fleet` says what a survey sees; each drift run takes a day."""

    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys
        self.inventory = folder / "inventory.toml"
        self.baseline = folder / "inventory.baseline.toml"
        self.inventory.write_text(INVENTORY)
        self.time = START
        self.fleet = {f"gpu0{number}": seen("gpu01") for number in range(1, 5)}
        self.fleet |= {"pve1": seen("pve1"), "pve1/203": seen("pve1-203"), "pve1/204": None}
        monkeypatch.setenv("FLEETCUDA_STATE_DIR", str(folder / "state"))
        monkeypatch.setenv("COLUMNS", "200")
        monkeypatch.delenv("FLEETCUDA_ALERT_URLS", raising=False)
        for module in ("drift", "survey", "diff", "baseline", "show"):
            monkeypatch.setattr(f"fleetcuda.cli.{module}.run_survey", self._survey)
        for module in ("nightly", "cli.survey", "history.store"):
            monkeypatch.setattr(f"fleetcuda.{module}.now", lambda: self.time)

    @property
    def database(self):
        return state_folder(load_inventory(self.inventory), self.folder / "state") / FILE_NAME

    def history(self):
        return History.open(self.database.parent)

    def configure(self, text):
        self.inventory.write_text(INVENTORY + text)

    def command(self, *arguments):
        self._monkeypatch.setattr("sys.argv", ["fleetcuda", *map(str, arguments)])
        try:
            cli.main()
        except SystemExit as exit_:
            return Outcome(int(exit_.code or 0), *self._capsys.readouterr())

    def run(self, command, *arguments):
        return self.command(command, self.inventory, *arguments)

    def drift(self, *arguments):
        outcome = self.run("drift", *arguments)
        self.time += timedelta(days=1)
        return outcome

    def night(self, *arguments):
        return self.drift("--format", "json", *arguments)

    def changes(self, *arguments):
        """The next night's, as (target, key): (before, after)."""
        changes = self.night(*arguments).json["changes"]
        return {(each["target"], each["key"]): (each["before"], each["after"]) for each in changes}

    def _survey(self, inventory, selection, _probes, _reach, _then=None):
        hosts = {target.name: target for target in inventory.targets}
        results = []
        for name, sight in self.fleet.items():
            host, _, container = name.partition("/")
            with suppress(KeyError):
                target = hosts[host].inside(int(container)) if container else hosts[host]
                results += [result_for(target, sight)] if selection.selects(target) else []
        selection.check([*(result.target for result in results), *inventory.targets])
        return results

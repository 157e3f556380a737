"""Writes the files that are made from code or from the rack: python -m tests.generated docs|picture|recordings."""

import io
import re
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from fleetcuda.inventory import load_inventory
from fleetcuda.probe import ProbeScript, load_probes
from fleetcuda.remedy.playbook import built_in_playbooks
from fleetcuda.remote.shell import for_standard_input
from fleetcuda.report.documents import schemas
from fleetcuda.rules import RULES
from tests.lab import practice
from tests.lab.rack import Rack
from tests.support.cases import CASES, build_case
from tests.support.cli import fleetcuda
from tests.support.recordings import save

DOCS = Path(__file__).parents[1] / "docs"
PICTURE_COLUMNS = 132


def rules_page(rules):
    head = "# Rules\n\n`make docs` writes this page from the records that `fleetcuda explain CODE` prints.\n"
    return head + "".join(
        f"\n## {rule.code}\n\n**{rule.title}.** {rule.explanation}\n\nFix: {rule.remedy}\n\n"
        f"Proof of a fix: {', '.join(['fresh facts', *rule.proof.checks])}.\n"
        for rule in rules
    )


def playbooks_page():
    head = "# Built-in playbooks\n\n`make docs` writes this page. [Repairs](repairs.md) says how to use them.\n"
    rows = (f"| `{name}` | {each.content.description} |\n" for name, each in built_in_playbooks().items())
    return f"{head}\n| Playbook | Does |\n|---|---|\n{''.join(rows)}"


def docs():
    (DOCS / "reference/rules.md").write_text(rules_page(RULES.values()))
    (DOCS / "reference/built-in-playbooks.md").write_text(playbooks_page())
    for name, text in schemas().items():
        (DOCS / "schema" / f"{name}.json").write_text(text)


def picture():
    with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
        practice.populate(rack)
        terminal = {"FORCE_COLOR": "1", "TERM": "xterm-256color", "COLUMNS": str(PICTURE_COLUMNS)}
        output = fleetcuda("survey", "inventory.toml", cwd=folder, **terminal).stdout
    console = Console(record=True, width=PICTURE_COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(output))
    svg = console.export_svg(title="fleetcuda survey inventory.toml", unique_id="survey")
    (DOCS / "survey.svg").write_text(re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL))


def recordings(*names):
    """Of the named cases, or of all of them and the practice rack."""
    outputs = {}
    try:
        for name, output in _outputs(names):
            outputs[name] = output
    finally:
        save(outputs)


def _outputs(names):
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
            yield name, _output(rack, build_case(rack, name))
    if names:
        return
    with tempfile.TemporaryDirectory() as folder, Rack(Path(folder)) as rack:
        practice.populate(rack)
        for name in ("gpu01", "gpu04", "gpu05", "gpu06", "pve1", "pve1/200", "pve1/201", "pve1/202", "pve1/203"):
            yield name.replace("/", "-"), _output(rack, rack[name])


def _output(rack, where):
    host = where.name.partition("/")[0]
    target = next(each for each in load_inventory(rack.inventory).targets if each.name == host)
    output = where.check("sh -s", stdin=for_standard_input(ProbeScript(load_probes()).body(target)))
    output = re.sub(r"^kernel\t[^\t]+", "kernel\t6.8.0", output, flags=re.MULTILINE)
    return re.sub(r"fleetcuda-[0-9a-f]{24}", "fleetcuda-0", output)


if __name__ == "__main__":
    {"docs": docs, "picture": picture, "recordings": recordings}[sys.argv[1]](*sys.argv[2:])

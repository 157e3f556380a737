"""Drift and surveys as JSON, CSV, Markdown and metrics."""

import csv
import io
import json
import shlex
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families

from fleetcuda.errors import InputError
from fleetcuda.files import write_atomically
from fleetcuda.history.policy import Policy
from fleetcuda.report.commands import fix_command
from fleetcuda.report.documents import SurveyedTarget, schemas
from fleetcuda.text import printable
from tests.support.nights import HOSTILE, changed, seen, upgraded_nvvm, with_kernel

SCHEMAS = Path(__file__).parents[2] / "docs/schema"


@pytest.fixture
def eventful(recorded):
    """A site whose next night has something of everything."""
    recorded.configure('[[accept]]\ncode = "headers-missing"\nreason = "unused"\nexpires = 2999-01-01')
    recorded.baseline.write_text('[[wanted]]\ndriver = "590"')
    recorded.fleet |= {
        "gpu01": changed(with_kernel(seen("gpu01"), HOSTILE), driver="=1+1"),
        "gpu02": "connection refused",
        "gpu04": seen("gpu04"),
        "pve1/203": upgraded_nvvm(),
    }
    return recorded


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_the_published_schemas_are_current():
    assert {path.stem: path.read_text() for path in SCHEMAS.glob("*.json")} == schemas(), "run `make docs`"


def test_real_output_meets_its_schema(eventful):
    for command in (["survey"], ["drift"], ["history"], ["diff", "2026-03-01", "now"]):
        schema = json.loads((SCHEMAS / f"{command[0]}.json").read_text())
        document = eventful.run(*command, "--format", "json").json
        jsonschema.validate(document, schema)
        assert document.keys() == schema["properties"].keys()
        assert not jsonschema.Draft202012Validator(schema).is_valid(document | {"schema": 2})
    assert eventful.run("survey", "--format", "json").json["targets"][0].keys() == SurveyedTarget.model_fields.keys()


def test_markdown_keeps_a_hosts_words_as_text(eventful):
    page = MarkdownIt().enable("table").render(eventful.drift("--format", "markdown").out)
    assert "<h2>Changed on pve1/203: builds there now fail</h2>" in page
    assert "<td>13.0.88</td>\n<td>13.2.78</td>" in page
    assert "&lt;img src=x onerror=alert(1)&gt; | `x` [a](http://example.com)" in page
    assert not [tag for tag in ("<img", "<a ", "</script") if tag in page]


def test_csv_has_no_formulas(eventful):
    rows = list(csv.DictReader(io.StringIO(eventful.drift("--format", "csv").out)))
    after = {row["key"]: row["after"] for row in rows if row["target"] == "gpu01"}
    assert after == {"driver": "'=1+1", "kernel": printable(HOSTILE)}


def test_the_terminal_gets_no_control_characters_and_fits_80_columns(eventful, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    out = eventful.drift().out + eventful.run("history").out + eventful.run("diff", "gpu01", "gpu04").out
    assert "\x1b" not in out
    to_copy = ("fleetcuda fix ", "pip install", "report: ")
    assert [line for line in out.splitlines() if len(line) > 80 and not any(each in line for each in to_copy)] == []


def test_the_table_can_be_had_alone(eventful):
    whole, alone = eventful.run("survey"), eventful.run("survey", "--format", "table")
    table, *findings, totals = whole.out.split("\n\n")
    assert findings
    assert (alone.code, alone.out) == (1, f"{table}\n\n{totals}")


def test_metrics(eventful):
    time, file = eventful.time, eventful.folder / "fleetcuda.prom"
    eventful.drift("--prometheus", file)
    found = samples(file.read_text())

    def value(name, **labels):
        (sample,) = (
            each for each in found if each.name == f"fleetcuda_{name}" and each.labels.items() >= labels.items()
        )
        return sample.value

    assert value("last_run_timestamp_seconds", inventory="lab", command="drift") == time.timestamp()
    assert value("targets", status="error") == 1
    assert value("targets", status="incomplete") == 0
    assert value("findings", target="pve1/203", code="compiler-parts-mismatch", severity="error") == 1
    assert value("accepted_findings", target="gpu04") == 1
    assert value("target_info", kernel=printable(HOSTILE)) == 1
    assert value("changes", target="gpu01") == 2
    assert value("unseen_since_timestamp_seconds", target="gpu02") == time.timestamp() - 86400
    of_survey = samples(eventful.run("survey", "--format", "prometheus").out)
    assert {each.labels["command"] for each in of_survey} == {"survey"}


def test_a_report_that_cannot_be_written_stops_the_run_before_it_swallows_a_change(eventful):
    assert eventful.night("--html", eventful.folder / "missing/report.html").code == 2
    assert eventful.night().code == 1


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch):
    (file := tmp_path / "a.prom").write_text("old")
    file.chmod(0o640)
    with file.open() as reader:
        write_atomically(file, "new")
        assert (reader.read(), file.read_text(), file.stat().st_mode & 0o777) == ("old", "new", 0o640)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(InputError, match="No space"):
        write_atomically(file, "newer")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.prom", "new")]


def test_the_page_names_the_targets_before_what_was_not_checked(site):
    site.fleet["gpu02"] = changed(seen("gpu01"), notes=("there is no service x",))
    assert "<b>gpu02</b><span>there is no service x</span>" in site.run("survey", "--format", "html").out


def test_the_fix_command_is_quoted():
    command = fix_command(Path("it's $HOME.toml"), ["pve1/200", "pve1/201"])
    assert shlex.split(command) == ["fleetcuda", "fix", "it's $HOME.toml", "--limit", "pve1/[200-201]"]
    assert fix_command(Path("a.toml"), ["gpu01"]) == "fleetcuda fix a.toml --limit 'gpu01'"


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
@pytest.mark.parametrize("fixable", [True, False])
def test_a_fixable_finding_comes_with_its_command(recorded, monkeypatch, output_format, fixable):
    def marked(_policy, result):
        return replace(result, findings=tuple(changed(each, fixable=fixable) for each in result.findings))

    monkeypatch.setattr(Policy, "applied_to", marked)
    recorded.fleet["pve1/203"] = upgraded_nvvm()
    for _new_then_standing in range(2):
        out = recorded.drift("--format", output_format).out.replace("&#39;", "'")
        assert (fix_command(recorded.inventory, ["pve1/203"]) in out) == fixable
        assert "-m pip install 'cuda-toolkit" in out

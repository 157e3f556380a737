import csv
import io
import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from fleetcuda.facts import Gpu
from fleetcuda.report import formats, progress
from fleetcuda.report.markdown import survey_markdown
from fleetcuda.report.spreadsheet import survey_csv
from fleetcuda.report.target import print_target
from fleetcuda.report.terminal import print_survey
from fleetcuda.results import TargetResult
from tests.support.recordings import PROBES, replay, target

HOSTILE = "=cmd|' /C calc'!A0 \x1b[2J[red]<script>`x`\n# | ![a](http://example.com)"


def copies(recording, names):
    result = replay(recording)
    return [replace(result, target=target(name)) for name in names]


def printed(results, width=80):
    console = Console(file=io.StringIO(), width=width, markup=False)
    print_survey(console, results, PROBES)
    return console.file.getvalue().splitlines()


@pytest.fixture
def hostile():
    result = replay("gpu04")
    finding = result.findings[0].model_copy(
        update={"message": HOSTILE, "remedy": (f"$ {HOSTILE}",), "symptom": HOSTILE}
    )
    facts = result.facts.model_copy(update={"gpus": (Gpu(name=HOSTILE),), "driver": HOSTILE})
    return [
        replace(result, facts=facts, findings=(finding,), unchecked=(HOSTILE,)),
        TargetResult(target("b"), reason=HOSTILE),
    ]


def test_500_hosts_fit_a_screen_with_outliers_first():
    results = copies("gpu01", (f"gpu{n:03}" for n in range(1, 498))) + copies("gpu04", ["gpu498"])
    results += [TargetResult(target(name), reason="connection refused") for name in ("gpu499", "gpu500")]

    lines = printed(results)

    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert [line.split()[:2] for line in lines[1:5]] == [
        ["gpu498", "error"],
        ["headers-missing"],
        ["gpu[499-500]", "unreachable"],
        ["gpu[001-497]", "ok"],
    ]
    assert lines[3].endswith("connection refused")
    assert lines[-1] == "500 targets: 1 error, 2 unreachable, 497 ok"


def test_scattered_faults_leave_the_table_on_one_screen():
    names = [f"gpu{n:03}" for n in range(500)]
    results = copies("gpu04", names[::17]) + copies("gpu06", names[5::34])
    results += copies("gpu01", set(names) - {result.target.name for result in results})

    table = "\n".join(printed(results)).partition("\n\n")[0].splitlines()

    assert len(table) <= 12 and table[-1].startswith("455 targets")
    assert "gpu[005,039," in table[3]


def test_a_wide_table_has_one_line_a_row():
    assert printed(copies("gpu06", ["a"]), 200)[1].split() == [
        *("a", "error", "2x", "RTX", "PRO", "6000", "590.48.01", "12.8", "12.8", "13.0", "torch-toolkit-mismatch")
    ]


def test_a_long_cause_wraps_in_its_column_even_beside_long_names():
    (long,) = (replace(each, reason="it took far too long " * 8) for each in copies("gpu06", ["long"]))
    results = [long, *copies("gpu04", ["short"]), *copies("gpu01", (f"gpu{n}" for n in range(0, 500, 7)))]
    header, *table = "\n".join(printed(results, 110)).partition("\n\n")[0].splitlines()
    causes = " ".join(line[header.index("CAUSE") :] for line in table)
    assert (causes.count("it took far too long"), "headers-missing" in causes) == (8, True)


def test_a_shared_cause_is_told_once():
    lines = printed(copies("pve1-200", ["a1"]) + copies("pve1-202", ["a2"]))
    assert [line for line in lines if line.startswith("error  link")] == ["error  link-libraries-missing  a[1-2]"]


def test_show_says_who_picks_what_and_why():
    console = Console(file=io.StringIO(), width=200)
    print_target(console, replay("nvcc-beside-the-compiler-beats-path"))
    lines = [" ".join(line.split()) for line in console.file.getvalue().splitlines()]
    assert "torch nvcc 13.0.88, /usr/local/cuda-13.0/bin/nvcc (CUDA_HOME is set)" in lines
    assert "CMake nvcc 12.8.93, /usr/bin/nvcc (beside the C++ compiler)" in lines


def test_host_text_cannot_steer_the_terminal(hostile):
    output = "\n".join(printed(hostile, 200))
    assert "\x1b" not in output and r"\x1b[2J[red]<script>" in output


def test_host_text_is_no_formula(hostile):
    _, first, second = csv.reader(io.StringIO(survey_csv(hostile, PROBES)))
    assert first[4].startswith("'=cmd") and second[-1].startswith("'=cmd")


def test_host_text_is_no_markup(hostile):
    html = MarkdownIt("commonmark").enable("table").render(survey_markdown(hostile, PROBES))
    assert not any(tag in html for tag in ("<script", "<img", "<a ", "<h1"))
    assert (html.count("<tr>"), html.count("<td>")) == (3, 16)


def test_json_keeps_host_text_whole(hostile):
    assert json.loads("".join(formats.survey_json(hostile)))["targets"][0]["facts"]["driver"] == HOSTILE


def test_progress_names_slow_targets(monkeypatch):
    monkeypatch.setattr(progress, "SLOW_SECONDS", 0)
    watcher = progress.SurveyProgress(Console(file=io.StringIO()))
    with watcher.waiting_for("gpu01"), watcher.waiting_for("gpu02"):
        assert watcher.render(None).plain.endswith("gpu[01-02]")
    assert watcher.render(None).plain == ""


@pytest.mark.parametrize("names", [(), ("gpu01",), ("gpu01", "gpu04", "pve1-200")])
def test_json_written_in_pieces_is_the_whole_document(names):
    results = [replay(name) for name in names]
    whole = formats.json_document(targets=[formats.target_json(result) for result in results])
    assert "".join(formats.survey_json(results)) == whole

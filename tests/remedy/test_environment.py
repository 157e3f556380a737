"""The lines that fleetcuda adds to people's own shell files, under real shells."""

import shutil
import subprocess

import pytest

from fleetcuda.resources import source
from fleetcuda.workloads import Edit

ODD = "/opt/it's *$(odd) [a]"


@pytest.mark.parametrize("program", [name for name in ("dash", "bash", "zsh") if shutil.which(name)])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, ""),
        ("/gone", ""),
        ("/a:/gone:/b:/gone:/gone", "/a:/b"),
        ("/gone/below:/not/gone", "/gone/below:/not/gone"),
        (f"{ODD}:/opt/it's x$(odd) a", "/opt/it's x$(odd) a"),
    ],
)
def test_only_the_named_entries_leave_a_search_path(program, before, after):
    script = Edit("label", {}, {}, {"SEARCH": ["/gone", ODD]}).as_script() + 'printf %s "$SEARCH"'
    variables = {"SEARCH": before} if before else {}

    result = subprocess.run([shutil.which(program), "-euc", script], env=variables, capture_output=True, text=True)

    assert (result.stdout, result.stderr) == (after, "")


@pytest.mark.parametrize("program", [name for name in ("dash", "bash", "zsh") if shutil.which(name)])
@pytest.mark.parametrize("before", [None, "", ODD])
def test_a_value_is_restored_as_it_was(program, before):
    edit = Edit("a-label", {"VALUE": "new"}, {}, {})
    script = edit.restoring() + edit.saving() + edit.as_script() + edit.restoring() * 2 + 'printf %s "${VALUE-unset}"'
    variables = {} if before is None else {"VALUE": before}

    result = subprocess.run([shutil.which(program), "-euc", script], env=variables, capture_output=True, text=True)

    assert (result.stdout, result.stderr) == ("unset" if before is None else before, "")


SET = "export CUDA_HOME=/old"


@pytest.mark.parametrize(
    ("lines", "place"),
    [
        (["exec serve"], 2),
        ([SET, "case $1 in", "a) exec serve ;;", "b) exec other ;;", "esac"], 3),
        ([SET, "if test -e x; then", "exec serve", "else", "exec other", "fi"], 3),
        ([SET, "serve &", "pid=$!", "wait $pid"], 3),
        ([SET, "cat >run <<-'END'", "export PATH=/x", "exec serve", "END", "serve"], 3),
        ([SET, "cd /srv && source venv/bin/activate", "export TOKEN=1", "while true; do", "serve", "done"], 4),
        (["if test -e x; then", SET, "else", "echo none", "fi", "serve"], 7),
        ([f"{SET} \\", "  PATH=/old/bin:$PATH", "serve"], 4),
        (["CUDA_HOME=/old exec serve"], 0),
        (["exec env \\", "CUDA_HOME=/old serve"], 0),
        ([f"{SET}; serve"], 0),
        (["while true; do", SET, "serve", "done"], 0),
        (["prepare() {", SET, "}", "prepare", "serve"], 0),
        (["serve &", SET, "other"], 0),
        ([SET, "exec sudo -u ann serve"], 0),
    ],
)
def test_where_a_launcher_takes_a_block(lines, place):
    script = f"{source('probe/helpers.sh', 'probe/launchers.sh')}\nplace_for_block"
    text = "\n".join(["#!/bin/bash", *lines])

    assert subprocess.check_output(["sh", "-c", script], input=text, text=True) == f"{place}\n"

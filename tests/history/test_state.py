import itertools
import subprocess
import sys

import pytest

from fleetcuda.facts import RunMark
from fleetcuda.history.snapshot import SEARCH_CUT_SHORT, Snapshot, differences
from fleetcuda.history.state import state_of
from fleetcuda.resources import playbooks_folder
from tests.support.nights import changed, result_for, seen, upgraded_nvvm, with_gap
from tests.support.recordings import NAMES, PROBES, target

SECTIONS = [probe.name for probe in PROBES]
CU13 = "/srv/venv/lib/python3.11/site-packages/nvidia/cu13"


def state(facts):
    return state_of(result_for(target(), facts))


def changes_over(*nights):
    """The keys that change on each night after the first."""
    snapshots = [Snapshot.of(result_for(target(), facts)) for facts in nights]
    known = itertools.accumulate(snapshots, Snapshot.updated)
    return [[key for key, _, _ in differences(old, new)] for old, new in itertools.pairwise(known)]


def test_keys_read_as_words():
    expected = {
        "driver": "590.48.01",
        "kernel": "6.8.0",
        "python /srv/venv: nvidia-nvvm": "13.0.88",
        "python /srv/venv: torch's CUDA": "13.0",
        f"toolkit {CU13}: cicc": "13.0.88",
        "service sglang: $CUDA_HOME": CU13,
        "nvcc in service:sglang": "13.0.88",
    }
    assert state(seen("pve1-203")).items() >= expected.items()


def test_tools_that_disagree_are_named():
    assert state(seen("gpu05"))["nvcc in login:root:/srv/venv"] == "13.0.88 (torch), none (CMake, the shell)"


def test_what_moves_by_itself_is_no_part_of_the_state():
    def with_session(number):
        return seen(
            "pve1-203", "/usr/local/sbin:", f"/run/user/0/fnm_multishells/{number}_17{number}/bin:/usr/local/sbin:"
        )

    facts = with_session(4711)
    restless = changed(
        with_session(90210),
        services=[changed(each, active=False, running_variables=None) for each in with_session(90210).services],
        paths=dict(reversed(facts.paths.items())),
        gpus=tuple(changed(gpu, memory_mib=1) for gpu in facts.gpus),
        runs=(RunMark(id="1", who="ops", state="done", changed={}),),
    )
    assert list(state(restless).items()) == list(state(facts).items())


def test_state_needs_neither_the_command_line_nor_reports():
    code = "import sys, fleetcuda.history.state; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in modules if name.startswith(("fleetcuda.cli", "fleetcuda.report", "fleetcuda.remedy"))]


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("step", [16, pytest.param(1, marks=pytest.mark.slow)])
def test_a_section_that_times_out_changes_nothing_on_any_recorded_host(section, step):
    for name in NAMES[SECTIONS.index(section) % step :: step]:
        whole, partial = seen(name), seen(name, without=(section,))
        assert [gap.section for gap in partial.gaps if gap.reason == "timed out"] == [section]
        assert changes_over(whole, partial, partial, whole) == [[], [], []], name
        assert changes_over(partial, partial, whole) == [[], []], name


@pytest.mark.parametrize("name", ["cupy-for-cuda-11", "onnxruntime-without-cuda"])
def test_a_fault_that_is_told_in_other_words_without_the_binaries_has_not_changed(name):
    whole, partial = seen(name), seen(name, without=("gpu-binaries",))
    assert state(whole) != state(partial)
    assert changes_over(whole, partial, partial, whole) == [[], [], []]


def test_what_changed_out_of_sight_shows_on_return():
    nights = changes_over(seen("pve1-203"), seen("pve1-203", without=("python",)), upgraded_nvvm())
    assert nights[0] == []
    assert "python /srv/venv: nvidia-nvvm" in nights[1]


def test_a_new_error_is_reported_although_another_section_hangs():
    broken = with_gap(changed(upgraded_nvvm(), gpus=None), "gpus", "timed out")
    assert f"finding compiler-parts-mismatch: {CU13}" in changes_over(seen("pve1-203"), broken)[0]


def test_a_login_that_hangs_is_not_removed():
    hung = with_gap(changed(seen("gpu05"), logins=()), "logins", "the login shell of root hung")
    assert changes_over(seen("gpu05"), hung, hung, seen("gpu05")) == [[], [], []]


def test_a_search_that_runs_out_of_time_removes_no_environment():
    assert SEARCH_CUT_SHORT in (playbooks_folder() / "probes/python-search.sh").read_text()
    cut_short = changed(seen("gpu01"), python=(), notes=(SEARCH_CUT_SHORT,))
    assert changes_over(seen("gpu01"), cut_short) == [[]]
    assert "python /srv/venv" in changes_over(seen("gpu01"), changed(cut_short, notes=()))[0]


def test_a_permanent_gap_does_not_hide_that_a_finding_is_resolved():
    broken, mended = (with_gap(each, "logins", "needs root") for each in (upgraded_nvvm(), seen("pve1-203")))
    assert f"finding compiler-parts-mismatch: {CU13}" in changes_over(broken, mended)[0]


def test_a_custom_probe_changes_only_between_runs_that_have_it():
    one, two = (changed(seen("pve1"), custom={"bios": version}) for version in "12")
    assert changes_over(seen("pve1"), one, seen("pve1"), two) == [[], [], ["probe bios"]]

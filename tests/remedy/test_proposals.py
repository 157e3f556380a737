"""The pure planner, from recorded hosts."""

import re

import pytest

from fleetcuda.remedy.playbook import built_in_playbooks
from fleetcuda.remedy.proposals import Scope, propose
from fleetcuda.remedy.rollout import Pace
from fleetcuda.rules import Severity
from tests.support.cases import CASES
from tests.support.recordings import replay, target


def uses(name, scope=None):
    return [use for proposal in propose(replay(name), scope or Scope()).proposals for use in proposal.options[0]]


@pytest.mark.parametrize(
    ("name", "playbooks"),
    [
        ("gpu01", []),
        ("gpu04", ["complete-headers"]),
        ("gpu05", ["select-toolkit"]),
        ("gpu06", ["install-toolkit", "select-toolkit"]),
        ("pve1-200", ["align-wheels"]),
        ("pve1-202", ["add-link-names"]),
        ("one-of-several-environments", []),
        ("fault-in-an-unselected-toolkit", []),
        ("flag-shadows-headers", ["reorder-includes"]),
    ],
)
def test_playbooks_follow_from_findings(name, playbooks):
    assert [use.playbook for use in uses(name)] == playbooks


@pytest.mark.parametrize("name", CASES)
def test_a_finding_is_called_fixable_exactly_where_a_valid_playbook_is_proposed(name):
    result = replay(name)
    proposals = propose(result, Scope()).proposals

    goals = {goal.code for proposal in proposals for goal in proposal.goals}
    # Stale modules are planned last, once it is known what else will be fixed.
    assert goals == {finding.code for finding in result.findings if finding.fixable} - {"jit-cache-stale"}
    assert all(
        built_in_playbooks()[use.playbook].steps(use.params)
        for each in proposals
        for way in each.options
        for use in way
    )


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("gpu05", ("target", None)),
        ("service-differs-from-login", ("service", "serve")),
        ("named-among-several-environments", ("python", "/var/lib/my env")),
    ],
)
def test_a_variable_is_set_as_narrowly_as_the_environments_demand(name, where):
    params = uses(name)[-1].params
    assert (params["scope"], params.get("owner")) == where


def test_repairs_are_planned_against_the_toolkit_that_will_be_selected():
    def without_curand_in_13(output):
        lines = (
            line
            for line in output.split("\n")
            if not (line.startswith("file\t/usr/local/cuda-13") and "curand" in line)
        )
        return "\n".join(lines)

    proposals = propose(replay("cuda-home-is-a-list", edit=without_curand_in_13), Scope()).proposals
    assert [each.options[0][0].playbook for each in proposals] == ["select-toolkit", "complete-headers"]


def test_a_family_that_only_dangles_is_installed_although_no_tool_needs_it():
    def with_dangling_nvrtc(output):
        header = re.search(r"^file\t(.*)\tcuda_runtime\.h$", output, re.MULTILINE)
        return output.replace(header[0], f"{header[0]}\ndangling\t{header[1]}\tnvrtc.h\t/opt/gone/nvrtc.h")

    (proposal,) = propose(replay("only-compiler-and-runtime", edit=with_dangling_nvrtc), Scope()).proposals
    assert proposal.options[0][0].params["packages"] == ["cuda-nvrtc-dev-13-0"]


def test_warnings_and_accepted_findings_can_be_left_alone():
    assert uses("curand-borrowed") and not uses("curand-borrowed", Scope(mildest=Severity.ERROR))
    assert not uses("gpu04", Scope(accepted=frozenset(["headers-missing"])))


@pytest.mark.parametrize(
    ("pace", "batches"),
    [
        (Pace(), "a | c c/200 | e | b | d"),
        (Pace(batch=2), "a c c/200 | e | b d"),
        (Pace(canary=1, batch=9), "a | c c/200 e | b d"),
        (Pace(batch=1, batch_is_percent=True), "a | c c/200 | e | b | d"),
        (Pace(batch=60, batch_is_percent=True), "a c c/200 e | b d"),
    ],
)
def test_batches_go_rack_by_rack_and_keep_a_node_with_its_containers(pace, batches):
    targets = [target(name, rack=f"r{index % 2}") for index, name in enumerate("abcde")]
    targets.insert(3, targets[2].inside(200))
    assert (
        " | ".join(" ".join(each.name for host in batch for each in host) for batch in pace.batches(targets)) == batches
    )

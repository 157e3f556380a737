import pytest

from fleetcuda import hostsets
from fleetcuda.errors import InputError
from fleetcuda.inventory import Selection
from tests.support.recordings import target

NODE = target("pve1", rack="r2")
UNLISTED = target("pve2", has_unlisted_containers=True)
TARGETS = [
    *(target(name, rack="r1", groups=("inference",)) for name in ("gpu01", "gpu02")),
    target("gpu03", rack="r2", groups=("big memory",)),
    *(NODE, NODE.inside(200), NODE.inside(201), UNLISTED),
]


def selected(*limits):
    selection = Selection(limits)
    selection.check(TARGETS)
    return hostsets.fold(each.name for each in TARGETS if selection.selects(each))


@pytest.mark.parametrize(
    ("limit", "names"),
    [
        ("gpu02", "gpu02"),
        ("gpu[01,03], pve1/200", "gpu[01,03],pve1/200"),
        ("gpu*", "gpu[01-03]"),
        ("inference", "gpu[01-02]"),
        ("@inference", "gpu[01-02]"),
        ("group:big memory", "gpu03"),
        ("rack:r2", "gpu03,pve1,pve1/[200-201]"),
        ("pve1", "pve1,pve1/[200-201]"),
        ("pve1,!pve1/*", "pve1"),
        ("!pve*", "gpu[01-03]"),
        ("r1,!gpu01", "gpu02"),
    ],
)
def test_limit(limit, names):
    assert selected(limit) == names
    assert selected(names, *(["!pve1/*"] if names == "pve1" else [])) == names, "folded names are valid input"


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("gpu01,inferense", 'Did you mean "inference"?'),
        ("!gpu1", 'Did you mean "gpu01"?'),
        ("rack:inference", "matches no rack"),
        ("pve1/999", "matches no target"),
        ("gpu01,!r1", "leave no target"),
        ("", "is empty"),
        ("gpu[1-9999999999]", "the limit is"),
    ],
)
def test_a_selection_that_cannot_be_meant_is_an_error(limit, message):
    with pytest.raises(InputError) as raised:
        selected(limit)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("limit", "looks"), [("pve2", True), ("pve2/300", True), ("*/3*", True), ("pve1", False), ("!pve2", False)]
)
def test_a_node_is_asked_for_containers_only_where_one_could_match(limit, looks):
    assert Selection([limit]).looks_inside(UNLISTED) is looks

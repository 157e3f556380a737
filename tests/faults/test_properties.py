"""What must hold for any input. The seeds are fixed."""

import random
import re
import string

import pytest

from fleetcuda import hostsets
from fleetcuda.inventory import Host, Selection, Target
from fleetcuda.probe import parse_facts
from fleetcuda.results import TargetResult
from fleetcuda.text import decode
from tests.faults.night import ANN
from tests.support.recordings import PROBES, recording, replay, target

INCIDENTS = ("gpu01", "gpu04", "gpu05", "pve1", "pve1-200", "pve1-202")
SHELL_SYNTAX = [
    *string.punctuation,
    *("\n", "\r\n", "\t", " ", "\\\n", "'\\''", '"$@"', "$(id)", "`id`", "${x:-y}", "%s", "%b", "\\c", "\\0", "\\101"),
    *("\n}\n", "\nexit\n", "\nEOF\n", "!!", "--", "-n", "\x01", "\x03", "\x04", "\x1b", "\x7f", "ü", "漢", "🙂", "a"),
    *(chr(0xDC00 + byte) for byte in (0x81, 0x82, 0x88, 0xC3, 0xFF)),  # no UTF-8, and dash's own escapes
]


def seeds(quick, more=20):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, quick + more))]


def judged(data):
    return TargetResult.judged(target(), parse_facts(decode(bytes(data)), PROBES))


def errors(result):
    return {finding.code for finding in result.findings if finding.severity == "error"}


@pytest.mark.parametrize("seed", seeds(1))
def test_any_bytes_amid_real_output_give_facts_or_gaps(seed):
    chance, statuses = random.Random(seed), set()
    for name in INCIDENTS * 20:
        data = bytearray(recording(name).encode())
        for _ in range(chance.randint(1, 8)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(40)] = chance.randbytes(chance.randrange(40))
        statuses.add(judged(data).status)
    assert {"ok", "error", "incomplete"} <= statuses


@pytest.mark.parametrize("seed", seeds(1))
def test_output_cut_at_any_byte_brings_no_new_error(seed):
    chance = random.Random(seed)
    for name in INCIDENTS:
        data, whole = recording(name).encode(), replay(name)
        for length in chance.sample(range(data.rindex(b"\t")), 25):
            cut = judged(data[:length])
            assert cut.reason and errors(cut) <= errors(whole), (name, length)


@pytest.mark.parametrize("seed", seeds(1))
def test_forged_markers_change_nothing(seed):
    """A forger has seen every kind of marker line, but not this run's marker."""
    chance = random.Random(seed)
    for name in INCIDENTS:
        lines = recording(name).split("\n")
        marker = re.search(r"fleetcuda-[0-9a-f]+", recording(name))[0]
        forgeries = [
            line.replace(marker, f"fleetcuda-{chance.randbytes(12).hex()}") for line in lines if marker in line
        ]
        for forgery in forgeries:
            lines.insert(chance.choice([at for at, line in enumerate(lines) if "\t" in line]), forgery)
        assert forgeries and judged("\n".join(lines).encode()).facts == replay(name).facts


@pytest.mark.parametrize("seed", seeds(1, more=3))
def test_any_string_survives_sudo_and_pct(night, seed):
    chance = random.Random(seed)
    password, *words = ("".join(chance.choices(SHELL_SYNTAX, k=chance.randrange(12))) for _ in range(400))
    password = "p" + re.sub(r"[^ -~]", "", password)
    node = night.rack.add_node("node", setup=f"{ANN}echo 'ann ALL=ALL' >>/etc/sudoers", user="ann", sudo=True)
    node.check("chpasswd", stdin=f"ann:{password}\n")
    night.rack.add_container(node, 200)
    in_hex = ("sh", "-c", """printf '%s\\0' "$@" | od -An -v -tx1""", "sh")

    ended = night.run("exec", "-K", "--format", "json", "--", *in_hex, *words, stdin=f"{password}\n")

    sent = [word.encode(errors="surrogateescape") for word in words]
    arrived = {name: bytes.fromhex(each["output"]).split(b"\0")[:-1] for name, each in ended.targets.items()}
    assert arrived == dict.fromkeys(["healthy", "node", "node/200"], sent)


def any_names(chance):
    """Few shapes and few numbers, so that they fold: with every padding, and in several dimensions."""
    shapes = [
        "gpu#",
        "gpu#",
        "r#n#",
        "#",
        "10.0.#.#",
        "a#-b#.example.com",
        "#x",
        "n_#",
        "fe80::#",
        "größe#",
        "gpu٣#",
        "head",
    ]
    start, shapes = chance.choice([0, 7, 96, 998, 10**17]), chance.sample(shapes, 3)

    def number(_):
        return str(start + chance.randrange(6)).zfill(chance.choice([1, 1, 2, 3]))

    return {re.sub("#", number, chance.choice(shapes)) for _ in range(chance.randint(1, 40))}


@pytest.mark.parametrize("seed", seeds(1))
def test_a_folded_selection_expands_to_itself(seed):
    chance = random.Random(seed)
    for _ in range(150):
        hosts = [Target(Host(name, name)) for name in sorted(any_names(chance))]
        fleet = [*hosts, *(host.inside(vmid) for host in hosts[:3] for vmid in (200, 201, 999, 1000))]
        chosen = chance.sample(fleet, chance.randint(1, len(fleet)))
        names = sorted(each.name for each in chosen)

        folded = hostsets.fold(names)

        assert sorted(hostsets.expand(folded)) == names, folded
        selected = set(filter(Selection([folded]).selects, fleet))
        assert selected == {each for each in fleet if each.name in names or each.host.name in names}, folded
